"""The references inside each query's sphere, listed in batches of bounded memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import BLOCK_VALUES
from nearkin.estimators.indexed import Queries, count_queries, take_queries
from nearkin.search import Index
from nearkin.search.terms import Neighbors

Mask = NDArray[np.bool_] | None


def sphere_sizes(index: Index, queries: Queries, radii: Floats, where: Mask) -> Rows:
    """Count the references within each of the ascending `radii`: queries x radii."""
    one_class = np.zeros(len(index), np.intp)
    return index.sphere_votes(queries, radii, one_class, where=where)[:, :, 0].astype(np.intp)


def list_spheres(
    index: Index, queries: Queries, radius: float, where: Mask
) -> Iterator[tuple[Rows, Neighbors]]:
    """Yield the positions of some queries and their neighbours, until all have had their turn."""
    for positions in _batches(index, queries, radius, where):
        batch = take_queries(queries, positions)
        yield positions, _padded(*index.query_radius(batch, radius, where=where))


def _batches(index: Index, queries: Queries, radius: float, where: Mask) -> Iterator[Rows]:
    n_queries = count_queries(queries)
    if n_queries * len(index) <= BLOCK_VALUES:
        yield np.arange(n_queries)
        return
    # Spheres of like size go together, so that little of a batch is padding.
    sizes = sphere_sizes(index, queries, np.array([radius]), where)[:, 0]
    order = np.argsort(-sizes, kind="stable")
    while len(order):
        largest = max(16, sizes[order[0]])
        batch = order[: max(1, BLOCK_VALUES // largest)]
        batch = batch[(8 * sizes[batch] >= largest) | (largest == 16)]
        yield batch
        order = order[len(batch) :]


def _padded(distances: Floats, rows: Rows, offsets: Rows) -> Neighbors:
    sizes = np.diff(offsets)
    inside = np.arange(sizes.max(initial=1)) < sizes[:, None]
    neighbors = Neighbors(np.full(inside.shape, np.inf), np.full(inside.shape, -1))
    neighbors.distances[inside], neighbors.rows[inside] = distances, rows
    return neighbors


def inner_spheres(neighbors: Neighbors, counts: Rows) -> Neighbors:
    """Keep so many neighbours of each query."""
    width = max(1, counts.max())
    kept = np.arange(width) < counts[:, None]
    return Neighbors(
        np.where(kept, neighbors.distances[:, :width], np.inf),
        np.where(kept, neighbors.rows[:, :width], -1),
    )
