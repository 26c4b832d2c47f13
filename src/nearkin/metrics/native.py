"""The metrics that run on the kernels. Each is a function of the references and its parameters.

`points` is a finite array, or a CSR array of float64.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np

from nearkin.core.arrays import Floats, Rows
from nearkin.core.base_distance import BaseDistance, BaseName
from nearkin.core.frames import require_present
from nearkin.metrics.fitted import GeneralMetric, MappedMetric, Metric, PerClassMetric
from nearkin.metrics.learned import covariance
from nearkin.metrics.learned.dissipative import feature_weights
from nearkin.metrics.row_maps import Bits, Rescale, UnitLength
from nearkin.metrics.scaling import (
    Standardiser,
    order_by_value,
    power_of_two,
    reciprocal,
    sparse_deviations,
)

_EUCLIDEAN = BaseDistance("euclidean")
_LARGEST_FACTOR = 1e60  # within this and its reciprocal, a weight overflows no term too early
_LARGEST_IGNORED = 1e290  # below this no gap overflows, which even a weight of 0 would not undo
_NAMED_POWERS: dict[Any, BaseName] = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def minkowski(points: Any, p: Any = 2, w: Any = None) -> Metric:
    if not (isinstance(p, Real) and float(p) > 0):
        raise ValueError(f"p must be a number above 0, not {p!r}.")
    power = float(p)
    named = _NAMED_POWERS.get(power)
    base = BaseDistance(named) if named else BaseDistance("minkowski", power)
    if w is None:
        return MappedMetric(base)
    weights = per_feature(w, "w", points)
    factors = np.where(weights > 0, weights ** (1 / power), 0)
    return _weighted(base, points, factors, weights if power == 2 else None)


def euclidean(points: Any, w: Any = None) -> Metric:
    return MappedMetric(_EUCLIDEAN) if w is None else minkowski(points, 2, w)


def manhattan(points: Any, w: Any = None) -> Metric:
    return minkowski(points, 1, w)


def chebyshev(points: Any, w: Any = None) -> Metric:
    return minkowski(points, np.inf, w)


def sqeuclidean(points: Any, w: Any = None) -> Metric:
    if w is None:
        return MappedMetric(BaseDistance("sqeuclidean"))
    weights = per_feature(w, "w", points)
    return _weighted(BaseDistance("sqeuclidean"), points, np.sqrt(weights), weights)


def cosine(points: Any, w: Any = None) -> Metric:
    if w is None:
        return MappedMetric(BaseDistance("cosine"), (UnitLength(centred=False),))
    weighting = Rescale(np.zeros(points.shape[1]), np.sqrt(per_feature(w, "w", points)))
    return MappedMetric(BaseDistance("cosine"), (weighting, UnitLength(centred=False)))


def correlation(points: Any, w: Any = None) -> Metric:
    if w is not None:
        return GeneralMetric("correlation", {"w": per_feature(w, "w", points)})
    return MappedMetric(BaseDistance("cosine"), (UnitLength(centred=True),))


def hamming(points: Any, w: Any = None, packed: bool = False, n_bits: Any = None) -> Metric:
    width = points.shape[1]
    if n_bits is not None and not (
        packed and isinstance(n_bits, Integral) and -(-int(n_bits) // 8) == width
    ):
        raise ValueError(
            f"n_bits needs packed=True and, for rows of {width} bytes, a whole number from "
            f"{8 * width - 7} to {8 * width}. Got {n_bits!r}."
        )
    if w is not None:
        return _weighted_bits("hamming", points, w, packed)
    if packed:
        _require_dense(points, "packed=True")
        return MappedMetric(BaseDistance("hamming", int(n_bits or 8 * width)), (Bits(packed=True),))
    if isinstance(points, np.ndarray) and _is_binary(points):
        return MappedMetric(BaseDistance("hamming", width), (Bits(packed=False),))
    return MappedMetric(BaseDistance("unequal"))


def jaccard(points: Any, w: Any = None, packed: bool = False) -> Metric:
    if w is not None:
        return _weighted_bits("jaccard", points, w, packed)
    if packed:
        _require_dense(points, "packed=True")
    return MappedMetric(BaseDistance("tanimoto"), (Bits(bool(packed)),))


def seuclidean(points: Any, V: Any = None) -> Metric:
    if V is not None:
        variances = per_feature(V, "V", points)
        return _weighted(_EUCLIDEAN, points, reciprocal(np.sqrt(variances)), reciprocal(variances))
    if isinstance(points, np.ndarray):
        return _weighted(_EUCLIDEAN, points, Standardiser.fit(points, ddof=1).factors)
    return _weighted(_EUCLIDEAN, points, reciprocal(sparse_deviations(points)))


def mahalanobis(
    points: Any,
    V: Any = None,
    VI: Any = None,
    labels: Any = None,
    pooled: bool | None = None,
    shrinkage: Any = "auto",
) -> Metric:
    _require_dense(points, 'metric="mahalanobis"')
    if pooled and labels is None:
        raise ValueError("pooled=True needs labels: the class of each reference.")
    if pooled is not None and not pooled:
        labels = None
    if V is None and VI is None:
        classes = None if labels is None else _classes(labels, points)
        return MappedMetric(_EUCLIDEAN, covariance.learnt_whitening(points, classes, shrinkage))
    if (V is not None and VI is not None) or labels is not None or shrinkage != "auto":
        raise ValueError(
            "mahalanobis takes V, or VI, or else learns the covariance with labels and shrinkage. "
            "Pass only one of the three."
        )
    given, name = (V, "V") if VI is None else (VI, "VI")
    return MappedMetric(_EUCLIDEAN, (covariance.given_whitening(points, given, name),))


def principal(points: Any, n_components: Any = 0.95, standardize: bool = False) -> Metric:
    _require_dense(points, 'metric="principal"')
    projection = covariance.principal_components(points, n_components, standardize)
    return MappedMetric(_EUCLIDEAN, (projection,))


def dissipative(points: Any, labels: Any = None, per_class: bool = False) -> Metric:
    _require_dense(points, 'metric="dissipative"')
    if labels is None:
        raise ValueError('metric="dissipative" needs labels: the class of each reference.')
    classes, standardiser = _classes(labels, points), Standardiser.fit(points)
    standardised = standardiser.apply(points)
    order = order_by_value(standardised, classes)
    weights = feature_weights(standardised[order], classes[order])
    shared = _weighted(_EUCLIDEAN, points, standardiser.factors)
    metric = PerClassMetric(shared.base, shared.maps, classes=classes, weights=weights)
    return metric if per_class else metric.pooled()


def per_feature(values: Any, name: str, points: Any) -> Floats:
    """Return a copy of a parameter that has a non-negative number for each feature."""
    checked = np.array(values, np.float64)
    if checked.shape != points.shape[1:]:
        raise ValueError(
            f"{name} must have a value for each of the {points.shape[1]} features, "
            f"but its shape is {checked.shape}."
        )
    usable = np.isfinite(checked) & (checked >= 0)
    if not usable.all():
        first = usable.argmin()
        raise ValueError(
            f"{name} must be finite and non-negative, but {name}[{first}] is {checked[first]}."
        )
    return checked


def _weighted(
    base: BaseDistance, points: Any, factors: Floats, squares: Floats | None = None
) -> MappedMetric:
    """Return `base` with each gap multiplied by a factor. Pass their `squares` if those are exact.

    Rows are left as they are, unless a feature is so extreme that it needs a unit of its own.
    That is a power of two, which rounds nothing.
    """
    if np.isinf(factors).any():
        raise ValueError(f"w[{factors.argmax()}] ** (1 / p) overflows float64.")
    extreme = (factors > _LARGEST_FACTOR) | ((factors < 1 / _LARGEST_FACTOR) & (factors > 0))
    units = np.where(extreme, power_of_two(factors), 1.0)
    weights = factors / units
    if base.weighs_squares:
        weights = np.where(extreme, weights**2, weights**2 if squares is None else squares)
    ignored = np.flatnonzero(factors == 0)
    if len(ignored) and float(abs(points[:, ignored]).max()) > _LARGEST_IGNORED:
        units[ignored] = 0
    maps = (Rescale(np.zeros(len(units)), units),) if (units != 1).any() else ()
    return MappedMetric(base._replace(weights=weights), maps)


def _weighted_bits(name: str, points: Any, w: Any, packed: bool) -> Metric:
    if packed:
        raise ValueError("w cannot be used with packed=True. Unpack the bits first.")
    return GeneralMetric(name, {"w": per_feature(w, "w", points)})


def _is_binary(points: Any) -> bool:
    if points.dtype == np.uint8:
        return points.max() <= 1
    return all(((part == 0) | (part == 1)).all() for part in (points[:1], points))


def _classes(labels: Any, points: Any) -> Rows:
    checked = np.asarray(labels)
    if checked.shape != (len(points),):
        raise ValueError(
            f"labels must have one value for each of the {len(points)} references, "
            f"but its shape is {checked.shape}."
        )
    require_present(labels, "labels")
    return np.unique(checked, return_inverse=True)[1]


def _require_dense(points: Any, what: str) -> None:
    if not isinstance(points, np.ndarray):
        raise TypeError(f"{what} needs dense references, not sparse ones. Use X.toarray().")
