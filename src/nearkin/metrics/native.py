"""The plain metrics of the kernels, each a function of the references and its parameters."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Table
from nearkin.core.base_distance import EUCLIDEAN, BaseDistance, BaseName
from nearkin.core.inputs import is_binary
from nearkin.metrics.fitted import MappedMetric, Metric
from nearkin.metrics.general import of_scipy
from nearkin.metrics.row_maps import Bits, UnitLength
from nearkin.metrics.scaling import Standardiser, reciprocal, sparse_deviations
from nearkin.metrics.weighting import per_feature, weighted

NAMED_POWERS: dict[object, BaseName] = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def minkowski(points: Table, p: float = 2, w: ArrayLike | None = None) -> Metric:
    if not (isinstance(p, Real) and float(p) > 0):
        raise ValueError(f"p must be a number above 0, not {p!r}.")
    power = float(p)
    named = NAMED_POWERS.get(power)
    base = BaseDistance(named) if named else BaseDistance("minkowski", power)
    if w is None:
        return MappedMetric(base)
    weights = per_feature(w, "w", points)
    factors = np.where(weights > 0, weights ** (1 / power), 0)
    return weighted(base, points, factors, weights if power == 2 else None)


def of_power(p: float, points: Table, w: ArrayLike | None = None) -> Metric:
    """Fit a Minkowski metric whose name fixes its power."""
    return minkowski(points, p, w)


def of_squares(name: BaseName, points: Table, w: ArrayLike | None = None) -> Metric:
    """Fit a base distance whose weights multiply squared terms."""
    if w is None:
        return MappedMetric(BaseDistance(name))
    weights = per_feature(w, "w", points)
    return weighted(BaseDistance(name), points, np.sqrt(weights), weights)


def inner_product(points: Table) -> Metric:
    return MappedMetric(BaseDistance("inner_product"))


def canberra(points: Table, w: ArrayLike | None = None) -> Metric:
    return MappedMetric(BaseDistance("canberra")) if w is None else of_scipy("canberra", points, w)


def correlation(points: Table, w: ArrayLike | None = None) -> Metric:
    if w is not None:
        return of_scipy("correlation", points, w)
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
    if packed:
        _check_packed(points, w)
        return MappedMetric(BaseDistance("hamming", int(n_bits or 8 * width)), (Bits(packed=True),))
    if w is not None:
        return of_scipy("hamming", points, w)
    if isinstance(points, np.ndarray) and is_binary(points):
        return MappedMetric(BaseDistance("hamming", width), (Bits(packed=False),))
    return MappedMetric(BaseDistance("unequal"))


def jaccard(points: Table, w: ArrayLike | None = None, packed: bool = False) -> Metric:
    if packed:
        _check_packed(points, w)
    if w is not None:
        return of_scipy("jaccard", points, w)
    return MappedMetric(BaseDistance("tanimoto"), (Bits(bool(packed)),))


def seuclidean(points: Table, V: ArrayLike | None = None) -> Metric:
    if V is not None:
        variances = per_feature(V, "V", points)
        return weighted(EUCLIDEAN, points, reciprocal(np.sqrt(variances)), reciprocal(variances))
    if isinstance(points, np.ndarray):
        return weighted(EUCLIDEAN, points, Standardiser.fit(points, ddof=1).factors)
    return weighted(EUCLIDEAN, points, reciprocal(sparse_deviations(points)))


def _check_packed(points: Table, w: ArrayLike | None) -> None:
    if w is not None:
        raise ValueError("w cannot be used with packed=True. Unpack the bits first.")
    if not isinstance(points, np.ndarray):
        raise TypeError("packed=True needs dense references, not sparse ones. Use X.toarray().")
