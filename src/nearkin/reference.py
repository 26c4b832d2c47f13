"""Each operation in a few lines of plain numpy: the truth for tests, the baseline for benchmarks.

The reductions take a matrix of distances, in which NaN marks a pair that is left out.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]


def minkowski(queries: ArrayLike, references: ArrayLike, p: float = 2) -> Floats:
    """Return the Lp distance of every query to every reference, from direct differences."""
    queries, references = np.asarray(queries, np.float64), np.asarray(references, np.float64)
    distances = np.empty((len(queries), len(references)))
    for query, row in zip(queries, distances, strict=True):
        gaps = np.abs(references - query)
        # Dividing by a power of two is exact, and keeps the powers from overflowing.
        unit = np.ldexp(0.5, np.frexp(gaps.max(axis=1))[1])
        row[:] = unit * np.linalg.norm(gaps / unit[:, None], ord=p, axis=1)
    return distances


def leave_out(distances: Floats, query_groups: ArrayLike, reference_groups: ArrayLike) -> Floats:
    """Mark the pairs whose query and reference are in the same group."""
    return np.where(np.equal.outer(query_groups, reference_groups), np.nan, distances)


def nearest(distances: Floats, k: int) -> tuple[Floats, Rows]:
    """Return the k smallest distances of each query and their rows, by (distance, row)."""
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def ties(
    distances: Floats, k: int, cells: Rows, amounts: Floats | None, width: int
) -> tuple[Rows, Floats]:
    """Count the rows at a finite k-th distance that `nearest` omits, and sum their ballots."""
    listed, rows = nearest(distances, k)
    unlisted = (distances == listed[:, -1:]) & np.isfinite(distances)
    np.put_along_axis(unlisted, rows, False, axis=1)
    marks = np.equal.outer(cells, np.arange(width)) * 1.0
    ballots = marks if amounts is None else marks * amounts[..., None]
    return unlisted.sum(axis=1), unlisted @ ballots.sum(axis=1)


def within(distances: Floats, radius: ArrayLike) -> tuple[Floats, Rows, Rows]:
    """Return the distances up to `radius`, their rows, and where each query's part starts."""
    ordered, rows = nearest(distances, distances.shape[1])
    inside = ordered <= np.reshape(radius, (-1, 1))
    return ordered[inside], rows[inside], np.r_[0, inside.sum(axis=1).cumsum()]


def log_potential(distances: Floats, kernel: str, width: float, power: float) -> Floats:
    """Return the logarithm of the potential that a reference has at each distance."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = distances / width
        if kernel == "exponential":
            return -(ratio**power)
        if kernel == "power":
            return -np.logaddexp(0, power * np.log(ratio))
        if kernel == "inverse":
            return -power * np.log(np.maximum(ratio, 1))
        compact = {"cap": 1 - ratio**power, "cosine": np.cos(np.pi / 2 * ratio)}
        compact["tophat"] = np.where(np.isnan(ratio), np.nan, 1)
        if kernel in compact:
            return np.log(np.where(distances >= width, 0, compact[kernel]))
        return np.log(ratio)


def class_sums(terms: Floats, labels: Rows, n_classes: int, weights: ArrayLike = 1.0) -> Floats:
    """Add up each query's weighted terms for each class."""
    weighted = np.nan_to_num(terms) * np.asarray(weights)
    return weighted @ np.equal.outer(labels, np.arange(n_classes))


def query(references: ArrayLike, queries: ArrayLike | None, k: int) -> tuple[Floats, Rows]:
    """Return the k Euclidean neighbours of each query, or of each row among the others."""
    if queries is not None:
        return nearest(minkowski(queries, references), k)
    distances = minkowski(references, references)
    np.fill_diagonal(distances, np.nan)
    return nearest(distances, k)
