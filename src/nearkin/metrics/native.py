"""The plain metrics of the kernels, each a function of the references and its parameters."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Table
from nearkin.core.base_distance import EUCLIDEAN, BaseDistance, BaseName
from nearkin.core.inputs import is_binary
from nearkin.metrics.fitted import GeneralMetric, MappedMetric, Metric
from nearkin.metrics.row_maps import Bits, UnitLength
from nearkin.metrics.scaling import Standardiser, reciprocal, sparse_deviations
from nearkin.metrics.weighting import per_feature, weighted

_NAMED_POWERS: dict[float, BaseName] = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def minkowski(points: Table, p: float = 2, w: ArrayLike | None = None) -> Metric:
    if not (isinstance(p, Real) and float(p) > 0):
        raise ValueError(f"p must be a number above 0, not {p!r}.")
    power = float(p)
    named = _NAMED_POWERS.get(power)
    base = BaseDistance(named) if named else BaseDistance("minkowski", power)
    if w is None:
        return MappedMetric(base)
    weights = per_feature(w, "w", points)
    factors = np.where(weights > 0, weights ** (1 / power), 0)
    return weighted(base, points, factors, weights if power == 2 else None)


def euclidean(points: Table, w: ArrayLike | None = None) -> Metric:
    return MappedMetric(EUCLIDEAN) if w is None else minkowski(points, 2, w)


def manhattan(points: Table, w: ArrayLike | None = None) -> Metric:
    return minkowski(points, 1, w)


def chebyshev(points: Table, w: ArrayLike | None = None) -> Metric:
    return minkowski(points, np.inf, w)


def sqeuclidean(points: Table, w: ArrayLike | None = None) -> Metric:
    return _squared(BaseDistance("sqeuclidean"), points, w)


def cosine(points: Table, w: ArrayLike | None = None) -> Metric:
    return _squared(BaseDistance("cosine"), points, w)


def inner_product(points: Table) -> Metric:
    return MappedMetric(BaseDistance("inner_product"))


def canberra(points: Table, w: ArrayLike | None = None) -> Metric:
    if w is not None:
        return GeneralMetric("canberra", {"w": per_feature(w, "w", points)})
    return MappedMetric(BaseDistance("canberra"))


def correlation(points: Table, w: ArrayLike | None = None) -> Metric:
    if w is not None:
        return GeneralMetric("correlation", {"w": per_feature(w, "w", points)})
    return MappedMetric(BaseDistance("cosine"), (UnitLength(centred=True),))


def hamming(
    points: Table, w: ArrayLike | None = None, packed: bool = False, n_bits: int | None = None
) -> Metric:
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
        _require_dense(points)
        return MappedMetric(BaseDistance("hamming", int(n_bits or 8 * width)), (Bits(packed=True),))
    if isinstance(points, np.ndarray) and is_binary(points):
        return MappedMetric(BaseDistance("hamming", width), (Bits(packed=False),))
    return MappedMetric(BaseDistance("unequal"))


def jaccard(points: Table, w: ArrayLike | None = None, packed: bool = False) -> Metric:
    if w is not None:
        return _weighted_bits("jaccard", points, w, packed)
    if packed:
        _require_dense(points)
    return MappedMetric(BaseDistance("tanimoto"), (Bits(bool(packed)),))


def seuclidean(points: Table, V: ArrayLike | None = None) -> Metric:
    if V is not None:
        variances = per_feature(V, "V", points)
        return weighted(EUCLIDEAN, points, reciprocal(np.sqrt(variances)), reciprocal(variances))
    if isinstance(points, np.ndarray):
        return weighted(EUCLIDEAN, points, Standardiser.fit(points, ddof=1).factors)
    return weighted(EUCLIDEAN, points, reciprocal(sparse_deviations(points)))


def _squared(base: BaseDistance, points: Table, w: ArrayLike | None) -> Metric:
    if w is None:
        return MappedMetric(base)
    weights = per_feature(w, "w", points)
    return weighted(base, points, np.sqrt(weights), weights)


def _weighted_bits(name: str, points: Table, w: ArrayLike, packed: bool) -> Metric:
    if packed:
        raise ValueError("w cannot be used with packed=True. Unpack the bits first.")
    return GeneralMetric(name, {"w": per_feature(w, "w", points)})


def _require_dense(points: Table) -> None:
    if not isinstance(points, np.ndarray):
        raise TypeError("packed=True needs dense references, not sparse ones. Use X.toarray().")
