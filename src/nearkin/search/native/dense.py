"""The reductions that need every distance: the matrix, and sums of potentials."""

from collections.abc import Sequence

import numpy as np

from nearkin.core import _core, costs
from nearkin.core.arrays import Floats, Points
from nearkin.core.limits import check_size
from nearkin.core.threads import run_chunks, run_tasks
from nearkin.search.searcher import Request
from nearkin.search.terms import KERNELS, Potential, Voters

_PANEL_QUERIES = _core.PANEL_ROWS // 2  # the kernel takes as long for fewer
_PATCH_SECONDS = 5e-3
_STRIP_VALUES = 2**18  # of queries, which a patch holds as float64
_MIN_FEATURES_TO_MIRROR = 48  # with fewer, computing a distance is as quick as copying it


def matrix(space: _core.Space, queries: Points | None, n_threads: int, exact: bool) -> Floats:
    """Return every distance. None stands for the references themselves."""
    references = space.references
    n_columns, width = references.shape
    mirrored = queries is None and width >= _MIN_FEATURES_TO_MIRROR
    points = references if queries is None else queries
    check_size((len(points), n_columns), 8, "A matrix of distances")
    distances = np.empty((len(points), n_columns))
    pair_cost = (costs.exact_pair if exact else costs.dense_pair)(width, space.base)
    total = distances.size * pair_cost
    if total < costs.BRIEF and points.size <= _STRIP_VALUES:
        space.matrix(points, 0, n_columns, exact, distances)
        return distances

    def fill(patch: tuple[slice, slice]) -> None:
        rows, columns = patch
        space.matrix(points[rows], columns.start, columns.stop, exact, distances[rows])
        if mirrored:
            beyond = slice(max(columns.start, rows.stop), columns.stop)
            distances[beyond, rows] = distances[rows, beyond].T

    # Tall patches spread the cost of packing the references; wide ones write memory in order.
    patch_pairs = min(_PATCH_SECONDS, total / (2 * n_threads)) / pair_cost
    height = max(min(6 * width + 48, 384), int(patch_pairs / n_columns))
    height = min(height, max(6, _STRIP_VALUES // max(1, width)), len(points))
    length = max(64, int(patch_pairs / height) // 64 * 64)
    patches = [
        (slice(top, top + height), slice(left, min(left + length, n_columns)))
        for top in range(0, len(points), height)
        for left in range(top if mirrored else 0, n_columns, length)
    ]
    run_tasks(fill, patches, n_threads)
    return distances


def potential_sums(
    space: _core.Space, request: Request, potentials: Sequence[Potential], voters: Voters
) -> tuple[Floats, Floats]:
    """Return sums relative to the potential of each query's nearest voter, and its distance."""
    queries, (n_rows, n_features) = request.points, space.references.shape
    sums = np.empty((len(queries), len(potentials), voters.n_classes))
    nearest = np.empty(len(queries))
    terms = [(KERNELS.index(kernel), width, power) for kernel, width, power in potentials]

    def fill(panels: slice) -> None:
        chunk = slice(panels.start * _PANEL_QUERIES, panels.stop * _PANEL_QUERIES)
        own = request.exclusion.of_queries(chunk)
        space.potential_sums(queries[chunk], own, voters, terms, sums[chunk], nearest[chunk])

    pair_cost = costs.dense_pair(n_features, space.base) + len(terms) * costs.TERM
    cost = _PANEL_QUERIES * (n_rows * pair_cost + sums[:1].size * costs.SUM)
    n_panels = -(-len(queries) // _PANEL_QUERIES)
    # Each chunk reads all references, so it takes several panels unless that would delay Ctrl-C.
    run_chunks(fill, n_panels, cost, request.n_threads, at_least=max(1, min(8, int(0.1 / cost))))
    return sums, nearest
