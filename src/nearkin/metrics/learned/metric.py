"""`metric="learned"`: the metric under which charged potentials best predict held-out rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Array, Floats, Points, Rows, to_points
from nearkin.core.base_distance import EUCLIDEAN
from nearkin.core.blas import one_blas_thread
from nearkin.core.maps import project
from nearkin.core.pieces import in_pieces
from nearkin.metrics.curves import Curves
from nearkin.metrics.fitted import MappedMetric
from nearkin.metrics.learned.labels import classes_of

_MOST_ROWS, _MOST_VALUES, _FEWEST_ROWS = 50_000, 2**23, 4000
_PIECE_VALUES = 2**16


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnedMetric(MappedMetric):
    """The Euclidean distance after `maps`: a rising curve for each feature, and then a mixing.

    Attributes
    ----------
    weights : array of shape (source columns,)
        Each column's share of the squared distances.
    sources : array of shape (features,)
        The column that each feature came from.
    noise : float
        The variance of a target about its smooth part, in units of that part's variance.
    """

    weights: Floats
    sources: Rows
    noise: float

    @property
    def curves(self) -> Curves:
        """Each feature's `knots`, in its own units, and the `heights` that they are mapped to."""
        assert isinstance(self.maps[0], Curves)
        return self.maps[0]

    def apply(self, points: Points, n_threads: int = 1) -> Points:
        """Take small pieces through both maps. The curves end flat, so nothing can overflow."""
        curves, mixing = self.maps
        return in_pieces(
            lambda rows: mixing.apply(curves.apply(points[rows])),
            len(points),
            max(96, _PIECE_VALUES // points.shape[1]),
            n_threads,
        )


def learned(
    points: Points,
    labels: ArrayLike | None = None,
    values: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sources: ArrayLike | None = None,
) -> LearnedMetric:
    """Learn from the references' `values`, if they have any, or else from their `labels`.

    Rows of one of the `groups` never predict each other. `sources` names for each feature the
    column that it came from, so that the levels of one category share a weight.
    """
    # These import SciPy, which a search has no other need to wait for.
    from nearkin.metrics.learned.descent import descend
    from nearkin.metrics.learned.shape import Shape

    points, (n_rows, n_features) = to_points(points), points.shape
    if values is not None:
        targets: Array = _numbers(values, "values", n_rows).reshape(n_rows, -1)
    elif labels is not None:
        targets = classes_of(labels, points)
    else:
        raise TypeError('metric="learned" needs the labels or the values of the references.')
    weights = np.ones(n_rows) if weights is None else _numbers(weights, "weights", n_rows)
    if weights.ndim > 1 or weights.min() < 0 or not weights.any():
        raise ValueError("weights must be one number for each row: none negative, and not all 0.")
    codes = None if groups is None else classes_of(groups, points, "groups")
    origins = np.arange(n_features) if sources is None else np.asarray(sources)
    if origins.shape != (n_features,):
        raise ValueError(f"sources has shape {origins.shape}, but there are {n_features} features.")
    columns = np.unique(origins, return_inverse=True)[1]
    rows = shuffled(points, targets, weights)[: most_rows(n_features)]
    rng, codes = np.random.default_rng(0), None if codes is None else codes[rows]
    with one_blas_thread():
        shape = Shape(points[rows], columns, rng)
        noise = descend(shape, targets[rows], weights[rows], codes, rng)
        maps, shares = shape.row_maps(), shape.source_weights()
    return LearnedMetric(EUCLIDEAN, maps, "learned", weights=shares, sources=origins, noise=noise)


def most_rows(n_features: int) -> int:
    """Return how many rows are learnt from. More would add little but time."""
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // n_features))


def shuffled(points: Points, targets: Array, weights: Floats | None) -> Rows:
    """Return the rows that have weight, in a random order that does not depend on the table's."""
    rng, width = np.random.default_rng(0), points.shape[1]
    keys = project(points, np.zeros(width), rng.random((width, 1)) / width)[:, 0]
    order = keys.argsort()
    if not np.diff(keys[order]).all():
        order = np.lexsort((*targets.reshape(len(keys), -1).T, keys))
    return rng.permutation(order if weights is None else order[weights[order] > 0])


def _numbers(given: ArrayLike, name: str, n_rows: int) -> Floats:
    numbers = np.asarray(given, np.float64)
    if numbers.shape[:1] != (n_rows,) or not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite, and as many as the {n_rows} references.")
    return numbers
