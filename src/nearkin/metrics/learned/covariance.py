"""Metrics that come from a covariance matrix: whitening and principal components.

All go through eigenvectors and never invert, so collinear columns and more features than rows
are ordinary input. Whitening works in standardised units, where the scales cannot hide an axis.
"""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Floats, Points, Rows
from nearkin.core.base_distance import EUCLIDEAN
from nearkin.core.inputs import as_points
from nearkin.core.limits import check_size
from nearkin.metrics.fitted import MappedMetric, Metric
from nearkin.metrics.learned.labels import classes_of
from nearkin.metrics.row_maps import Projection, Rescale, RowMap, Stretch
from nearkin.metrics.scaling import Standardiser, order_by_value, power_of_two, typical_row

_ROWS_PER_FEATURE_WITHOUT_SHRINKAGE = 10
_LARGEST_NOISE = 1e-8  # a standardised variance above this is never put down to rounding


def mahalanobis(
    points: Points,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    pooled: bool | None = None,
    shrinkage: float | str | None = "auto",
) -> Metric:
    if pooled and labels is None:
        raise ValueError("pooled=True needs labels: the class of each reference.")
    if pooled is not None and not pooled:
        labels = None
    if V is None and VI is None:
        classes = None if labels is None else classes_of(labels, points)
        return MappedMetric(EUCLIDEAN, learnt_whitening(points, classes, shrinkage))
    if (V is not None and VI is not None) or labels is not None or shrinkage != "auto":
        raise ValueError(
            "mahalanobis takes V, or VI, or else learns the covariance with labels and shrinkage. "
            "Pass only one of the three."
        )
    given, name = (V, "V") if VI is None else (VI, "VI")
    return MappedMetric(EUCLIDEAN, (given_whitening(points, np.asarray(given), name),))


def given_whitening(points: Points, given: ArrayLike, name: str) -> Projection:
    """Return the whitening for a covariance matrix named "V", or for its inverse, "VI"."""
    checked = as_points(np.atleast_2d(given), name)
    n_features = points.shape[1]
    if checked.shape != (n_features, n_features):
        raise ValueError(
            f"{name} must be {n_features} x {n_features}, as there are {n_features} features, "
            f"but its shape is {checked.shape}."
        )
    roots = np.sqrt(np.abs(checked.diagonal(), dtype=np.float64))
    roots[roots == 0] = roots.max() or 1
    matrix = checked / roots / roots[:, None]
    if name == "V" and not np.allclose(matrix, matrix.T, atol=1e-6):
        raise ValueError("V must be symmetric, as a covariance matrix is.")
    values, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    rounding = np.finfo(np.float32).eps if checked.dtype == np.float32 else 0
    if values[0] < -max(_LARGEST_NOISE, rounding) * abs(values[-1]):
        raise ValueError(
            f"{name} must be positive semi-definite, but it has a negative eigenvalue. "
            "Leave it out to learn the metric from the references."
        )
    centre = typical_row(np.sort(points, axis=0))  # the same in any order of the rows
    if name == "VI":
        kept = values > 0
        return _projection(centre, roots, axes[:, kept] * np.sqrt(values[kept]))
    kept = values > max(_solver_noise(values), -2 * values[0], rounding)
    return _projection(centre, 1 / roots, axes[:, kept] / np.sqrt(values[kept]))


def learnt_whitening(
    points: Points, classes: Rows | None, shrinkage: float | str | None
) -> tuple[RowMap, ...]:
    """Return the whitening for the covariance of `points`, pooled within `classes` if given."""
    named = isinstance(shrinkage, str) and shrinkage in ("auto", "ledoit-wolf")
    if not (named or shrinkage is None or _is_between(shrinkage, 0, 1)):
        raise ValueError(
            f'shrinkage must be "auto", "ledoit-wolf" or a number from 0 to 1, not {shrinkage!r}.'
        )
    standardiser = Standardiser.fit(points)
    varying = standardiser.factors > 0
    if not varying.any():
        return (standardiser,)
    centre, factors = standardiser.centre, standardiser.factors
    residuals = standardiser.apply(points)
    order = order_by_value(residuals, classes)
    residuals = residuals[order]
    means = _remove_means(residuals, None if classes is None else classes[order])
    squares, axes = _principal_axes(residuals)
    variances = squares / max(1, len(points) - len(means))

    # Rounding of the input, in its own dtype, gives a collinear column a little false variance.
    ulps = np.finfo(np.result_type(points, np.float32)).eps * (np.abs(centre) * factors + varying)
    noise = np.minimum(ulps**2 @ axes**2, _LARGEST_NOISE) + _solver_noise(variances)
    kept = variances > noise
    if shrinkage == "auto":
        few_rows = len(points) < _ROWS_PER_FEATURE_WITHOUT_SHRINKAGE * varying.sum()
        # An axis along which only the classes differ is the best there is, and must not be lost.
        separating = (np.square((means - means[0]) @ axes[:, ~kept]) > _LARGEST_NOISE).any()
        shrinkage = "ledoit-wolf" if few_rows or separating else 0
    if shrinkage == "ledoit-wolf":
        shrinkage = _ledoit_wolf(residuals, squares, int(varying.sum()))
    if not kept.any():  # every class is a single point
        return (standardiser,)
    if not shrinkage:
        return (_projection(centre, factors, axes[:, kept] / np.sqrt(variances[kept])),)

    shrinkage = float(shrinkage)
    floor = shrinkage * variances.sum() / varying.sum()
    gains = ((1 - shrinkage) * variances + floor) ** -0.5
    if axes.shape[0] == axes.shape[1]:
        return (_projection(centre, factors, axes * gains),)
    steps = np.ascontiguousarray(axes * (gains * floor**0.5 - 1))
    return Rescale(centre, factors * floor**-0.5), Stretch(np.ascontiguousarray(axes.T), steps)


def principal(points: Points, n_components: float = 0.95, standardize: bool = False) -> Metric:
    """Return the projection on the leading components, by count or by share of the variance."""
    most = min(points.shape)
    counted = isinstance(n_components, Integral)
    if not (_is_between(n_components, 0, most if counted else 1) and n_components):
        raise ValueError(
            f"n_components must be a count from 1 to {most}, or a share of the variance above 0.0 "
            f"and up to 1.0, not {n_components!r}."
        )
    standardiser = Standardiser.fit(points)
    factors = standardiser.factors if standardize else np.ones(points.shape[1])
    unit = power_of_two((standardiser.scale * factors).max())
    residuals = Rescale(standardiser.centre, factors / unit).apply(points)
    residuals = residuals[order_by_value(residuals, None)]
    _remove_means(residuals, None)
    squares, axes = _principal_axes(residuals)
    if not counted:
        explained = squares.cumsum()
        n_components = int(np.searchsorted(explained, n_components * explained[-1])) + 1
    projection = _projection(standardiser.centre, factors, axes[:, :n_components])
    return MappedMetric(EUCLIDEAN, (projection,))


def _is_between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


def _projection(centre: Floats, factors: Floats, axes: Floats) -> Projection:
    matrix = factors[:, None] * axes if axes.size else np.zeros((len(centre), 1))
    return Projection(centre, np.ascontiguousarray(matrix.T))


def _remove_means(rows: Floats, classes: Rows | None) -> Floats:
    """Centre each class, or all rows, in place, and return the means."""
    if classes is None:
        means = np.einsum("ij->j", rows)[None] / len(rows)
        rows -= means
        return means
    counts = np.bincount(classes)
    grouped = rows.take(np.argsort(classes, kind="stable"), axis=0)
    means = np.array([part.mean(axis=0) for part in np.split(grouped, counts.cumsum()[:-1])])
    rows -= means.take(classes, axis=0, out=grouped, mode="clip")
    return means


def _principal_axes(residuals: Floats) -> tuple[Floats, Floats]:
    """Return the sum of squares along each axis, largest first, and the axes as columns."""
    n_rows, n_features = residuals.shape
    check_size((4, min(n_rows, n_features), n_features), 8, "The covariance's workspace")
    if n_features > 2 * n_rows:
        axes, lengths, _ = np.linalg.svd(residuals.T, full_matrices=False)
        return lengths**2, axes
    squares, axes = np.linalg.eigh(residuals.T @ residuals)
    return np.maximum(squares[::-1], 0), axes[:, ::-1]


def _solver_noise(eigenvalues: Floats) -> float:
    return 4 * max(len(eigenvalues), 100) * np.finfo(float).eps * max(eigenvalues.max(), 0)


def _ledoit_wolf(residuals: Floats, squares: Floats, n_features: int) -> float:
    """Return Ledoit and Wolf's shrinkage: the sampling error over the distance to the target."""
    n_rows = len(residuals)
    variances, lengths = squares / n_rows, np.einsum("ij,ij->i", residuals, residuals)
    size = variances @ variances
    from_target = size - variances.sum() ** 2 / n_features
    error = (lengths @ lengths / n_rows - size) / n_rows
    # The estimate is 0 for two rows, where it is least to be trusted.
    return float(min(1, error / from_target)) if min(from_target, error) > 1e-12 * size else 1.0
