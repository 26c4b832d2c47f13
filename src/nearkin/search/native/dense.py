"""The reductions that need every distance: the matrix, and sums of potentials."""

from collections.abc import Callable, Sequence

import numpy as np

from nearkin.core import _core, costs
from nearkin.core.arrays import Array, Floats, Points
from nearkin.core.limits import check_size
from nearkin.core.threads import run_chunks, run_tasks
from nearkin.search.searcher import Request
from nearkin.search.terms import KERNELS, Potential, Voters

_PANEL_QUERIES = _core.PANEL_ROWS // 2  # the kernel takes as long for fewer
_PATCH_SECONDS = 5e-3
_STRIP_VALUES = 2**18  # of queries, which a patch holds as float64
_MIN_FEATURES_TO_MIRROR = 48  # with fewer, computing a distance is as quick as copying it
_MAX_ROUGH_FEATURES = 4096  # a float32 sum of more might be off by over 2e-5
_CENTRE_SAMPLE = 32


def can_be_rough(space: _core.Space) -> bool:
    """Say whether the kernels can take this space's differences in float32."""
    squared = space.base.name in ("euclidean", "sqeuclidean", "cosine")
    return squared and space.references.shape[1] <= _MAX_ROUGH_FEATURES


def centre_of(space: _core.Space) -> Floats:
    """Return a point amid the references, from which float32 keeps most digits of their gaps."""
    n_rows, width = space.references.shape
    sample = np.asarray(space.coordinates[:: n_rows // _CENTRE_SAMPLE + 1], np.float64)
    return np.append(np.sort(sample, axis=0)[len(sample) // 2], np.zeros(-width % 8))


def matrix(space: _core.Space, queries: Points | None, n_threads: int, exact: bool) -> Floats:
    """Return every distance. None stands for the references themselves."""

    def write(points: Points, first: int, last: int, out: Array) -> None:
        space.matrix(points, first, last, exact, out)

    cost = (costs.exact_pair if exact else costs.dense_pair)(space.references.shape[1], space.base)
    return _in_patches(write, space.references, queries, np.dtype(np.float64), cost, n_threads)


def rough_matrix(space: _core.Space, queries: Points | None, n_threads: int) -> Array:
    """Return the same in float32, to a relative error of 2e-5, for a space that `can_be_rough`."""
    references = space.references
    as_they_are = references.itemsize <= 4 and space.coordinates is references
    centre = None if as_they_are and space.factors is None else centre_of(space)

    def write(points: Points, first: int, last: int, out: Array) -> None:
        space.rough_matrix(points, centre, first, last, out)

    cost = costs.dense_pair(references.shape[1], space.base) / 2
    return _in_patches(write, references, queries, np.dtype(np.float32), cost, n_threads)


def _in_patches(
    write: Callable[[Points, int, int, Array], None],
    references: Points,
    queries: Points | None,
    dtype: np.dtype[np.floating],
    pair_cost: float,
    n_threads: int,
) -> Array:
    n_columns, width = references.shape
    mirrored = queries is None and width >= _MIN_FEATURES_TO_MIRROR
    points = references if queries is None else queries
    check_size((len(points), n_columns), dtype.itemsize, "A matrix of distances")
    distances = np.empty((len(points), n_columns), dtype)
    total = distances.size * pair_cost
    if total < costs.BRIEF and points.size <= _STRIP_VALUES:
        write(points, 0, n_columns, distances)
        return distances

    def fill(patch: tuple[slice, slice]) -> None:
        rows, columns = patch
        write(points[rows], columns.start, columns.stop, distances[rows])
        if mirrored:
            beyond = slice(max(columns.start, rows.stop), columns.stop)
            distances[beyond, rows] = distances[rows, beyond].T

    # Tall patches spread the cost of packing the references; wide ones write memory in order.
    patch_pairs = min(_PATCH_SECONDS, total / (2 * n_threads)) / pair_cost
    height = max(min(6 * width + 48, 384) * 8 // dtype.itemsize, int(patch_pairs / n_columns))
    height = min(height, max(6, _STRIP_VALUES * 8 // dtype.itemsize // max(1, width)), len(points))
    length = max(64, int(patch_pairs / height) // 64 * 64)
    patches = [
        (slice(top, top + height), slice(left, min(left + length, n_columns)))
        for top in range(0, len(points), height)
        for left in range(top if mirrored else 0, n_columns, length)
    ]
    patches.sort(key=lambda patch: patch[1].start)  # so that threads do not clear one page twice
    run_tasks(fill, patches, n_threads)
    return distances


def potential_sums(
    space: _core.Space,
    request: Request,
    potentials: Sequence[Potential],
    voters: Voters,
    rough: tuple[Floats, Floats] | None = None,
) -> tuple[Floats, Floats]:
    """Return sums relative to the potential of each query's nearest voter, and its distance.

    For distances in float32, `rough` is a centre, and an array for the queries' lengths from it.
    """
    queries, (n_rows, n_features) = request.points, space.references.shape
    sums = np.empty((len(queries), len(potentials), voters.n_classes))
    nearest = np.empty(len(queries))
    terms = [(KERNELS.index(kernel), width, power) for kernel, width, power in potentials]

    def fill(panels: slice) -> None:
        chunk = slice(panels.start * _PANEL_QUERIES, panels.stop * _PANEL_QUERIES)
        own = request.exclusion.of_queries(chunk)
        frame = (rough[0], rough[1][chunk]) if rough else ()
        space.potential_sums(
            queries[chunk], own, voters, terms, sums[chunk], nearest[chunk], *frame
        )

    pair_cost = costs.dense_pair(n_features, space.base) + len(terms) * costs.TERM
    cost = _PANEL_QUERIES * (n_rows * pair_cost + sums[:1].size * costs.SUM)
    n_panels = -(-len(queries) // _PANEL_QUERIES)
    # Each chunk reads all references, so it takes several panels unless that would delay Ctrl-C.
    run_chunks(fill, n_panels, cost, request.n_threads, at_least=max(1, min(16, int(0.1 / cost))))
    return sums, nearest
