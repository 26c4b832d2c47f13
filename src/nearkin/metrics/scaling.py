"""Means and standard deviations that survive constant columns, offsets and extreme scales."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.core.arrays import Csr, Floats, Points, Rows
from nearkin.core.maps import project
from nearkin.core.whole_numbers import EXACT_INTEGERS
from nearkin.metrics.row_maps import Rescale

_ROUNDINGS = 8  # a spread of so few epsilons of a column's size is what arithmetic leaves behind
_VALUES_IN_HAND = 2**16


@dataclass(frozen=True, eq=False)
class Standardiser(Rescale):
    """Gives each feature mean 0 and variance 1: `(x - centre) * factors`.

    A feature that was constant, but for rounding, has no unit to measure in, so its factor is 0.
    """

    @classmethod
    def fit(cls, points: Points, ddof: int = 0) -> Self:
        """Measure finite `points`. The variance divides by `len(points) - ddof`."""
        n_rows, n_features = points.shape
        means, deviations = np.empty(n_features), np.empty(n_features)
        step = max(8, _VALUES_IN_HAND // n_rows)
        for start in range(0, n_features, step):
            part = slice(start, start + step)
            means[part], deviations[part] = _means_and_deviations(points[:, part], ddof)
        return cls(means, reciprocal(deviations))

    @property
    def scale(self) -> Floats:
        """Each feature's standard deviation."""
        return reciprocal(self.factors)

    def restore(self, standardised: Floats) -> Floats:
        """Return standardised rows in the original units."""
        return standardised * self.scale + self.centre


def sparse_deviations(points: Csr) -> Floats:
    """Return the sample standard deviation of each column of a CSR array."""
    n_rows, n_features = points.shape
    order = points.data.argsort()  # so that the order of the rows changes no sum
    columns, stored = points.indices[order], points.data[order]
    n_zeros = n_rows - np.bincount(columns, minlength=n_features)
    lows = np.where(n_zeros, 0, np.inf)
    highs = -lows
    np.minimum.at(lows, columns, stored)
    np.maximum.at(highs, columns, stored)
    units = power_of_two(np.maximum(-lows, highs))
    values = stored / units[columns] - np.where(n_zeros, 0, lows / units)[columns]
    means = np.bincount(columns, values, n_features) / n_rows
    squares = np.bincount(columns, (values - means[columns]) ** 2, n_features) + n_zeros * means**2
    return np.where(is_constant(lows, highs), 0, np.sqrt(squares / max(1, n_rows - 1)) * units)


def is_constant(lows: Points, highs: Points) -> NDArray[np.bool_]:
    """Mark the columns whose extremes differ only by rounding, as 0.3 and 0.1 + 0.2 do.

    Whole numbers that float64 holds are counts or times, so any gap between them is real.
    """
    if lows.dtype.kind != "f":
        return lows == highs
    sizes = np.maximum(np.abs(lows), np.abs(highs), dtype=np.float64)
    counted = (lows % 1 == 0) & (highs % 1 == 0) & (sizes <= EXACT_INTEGERS)
    rounding = _ROUNDINGS * np.finfo(np.result_type(lows, np.float32)).eps * sizes
    return highs - np.where(counted, 0, rounding) <= lows


def order_by_value(standardised: Floats, classes: Rows | None) -> Rows:
    """Return an order of the rows that their values alone decide.

    What is learnt in this order rounds alike, and so breaks ties alike, however a table is sorted.
    """
    n_features = standardised.shape[1]
    direction = np.random.default_rng(0).random((n_features, 1))
    keys = project(standardised, np.zeros(n_features), direction)[:, 0]
    return keys.argsort() if classes is None else np.lexsort((keys, classes))


def typical_row(points: Points) -> Floats:
    """Return a middling value of each column, taken from the data so that subtracting is exact."""
    sample = np.sort(points[:: -(-len(points) // 63)], axis=0)
    middles = (sample == sample).sum(axis=0) // 2  # missing values sort last
    return sample[middles, np.arange(len(middles))].astype(np.float64)


def power_of_two(magnitudes: ArrayLike) -> Floats:
    """Return a power of two near each magnitude: a unit that divides without rounding."""
    return np.ldexp(0.5, np.frexp(magnitudes)[1])


def reciprocal(values: Floats) -> Floats:
    """Return `1 / values`, with 0 for those too small to divide by."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 1 / np.finfo(float).max)


def _means_and_deviations(points: Points, ddof: int) -> tuple[Floats, Floats]:
    """Sum in ascending order, so that columns of the same values get the same bits."""
    columns = np.array(points.T, np.result_type(points, np.float32), order="C")
    columns.sort(axis=1)
    constant = is_constant(columns[:, 0], columns[:, -1])
    gaps = columns.astype(np.float64, copy=False)
    units = power_of_two(np.maximum(-gaps[:, 0], gaps[:, -1]))
    gaps /= units[:, None]
    origins = gaps[:, len(points) // 2].copy()
    gaps -= origins[:, None]
    shifts = gaps.mean(axis=1)
    gaps -= shifts[:, None]
    variances = np.square(gaps, out=gaps).sum(axis=1) / max(1, len(points) - ddof)
    return (origins + shifts) * units, np.where(constant, 0, np.sqrt(variances) * units)
