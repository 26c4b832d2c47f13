"""The references inside each query's sphere, listed in batches of bounded memory."""

from collections.abc import Iterator

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.classifiers.base import BLOCK_VALUES
from nearkin.classifiers.indexed import Queries, count_queries, take_queries
from nearkin.classifiers.neighborhoods import Neighbors
from nearkin.search import Index


def sphere_sizes(index: Index, queries: Queries, radii: Floats) -> Rows:
    """Count the references within each of the ascending `radii`: queries x radii."""
    one_class = np.zeros(len(index), np.intp)
    return index.sphere_votes(queries, radii, one_class)[:, :, 0].astype(np.intp)


def list_spheres(
    index: Index, queries: Queries, radius: float, *, or_nearest: bool
) -> Iterator[tuple[Rows, Neighbors]]:
    """Yield the positions of some queries and their neighbours, until all have had their turn.

    With `or_nearest`, an empty sphere gets the nearest reference.
    """
    for positions in _batches(index, queries, radius):
        batch = take_queries(queries, positions)
        neighbors = _padded(*index.query_radius(batch, radius))
        empty = np.flatnonzero(neighbors.rows[:, 0] < 0)
        if or_nearest and len(empty):
            nearest = index.query(take_queries(batch, empty), 1)
            neighbors.distances[empty, :1], neighbors.rows[empty, :1] = nearest
        yield positions, neighbors


def _batches(index: Index, queries: Queries, radius: float) -> Iterator[Rows]:
    n_queries = count_queries(queries)
    if n_queries * len(index) <= BLOCK_VALUES:
        yield np.arange(n_queries)
        return
    # Spheres of like size go together, so that little of a batch is padding.
    sizes = sphere_sizes(index, queries, np.array([radius]))[:, 0]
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
