"""Means and standard deviations that survive constant columns, offsets and extreme scales."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.core import _core
from nearkin.core.arrays import Csr, Floats, Mask, Points, Rows, to_points
from nearkin.core.maps import project
from nearkin.core.whole_numbers import EXACT_INTEGERS
from nearkin.metrics.row_maps import Rescale

_ROUNDINGS = 8  # a spread of so few epsilons of a column's size is what arithmetic leaves behind
_LONG_ROW = 16  # numpy reduces shorter rows slowly
_SMALLEST_SIZE = 1e-300  # whose reciprocal is finite
_WIDEST_SPAN = 1e308


@dataclass(frozen=True, eq=False)
class Standardiser(Rescale):
    """Gives each feature mean 0 and variance 1: `(x - centre) * factors`.

    A feature that was constant, but for rounding, has no unit to measure in, so its factor is 0.
    One that spans most of float64's range keeps its centre at 0, or subtracting could overflow.
    """

    @classmethod
    def fit(cls, points: Points, ddof: int = 0) -> Self:
        """Measure finite `points`. The variance divides by `len(points) - ddof`."""
        points = to_points(points, narrow=False)
        columns = points.T.copy() if points.shape[1] < _LONG_ROW else points.T
        lows, highs = columns.min(axis=1), columns.max(axis=1)
        # Powers of two keep every term below 1 without rounding it.
        sizes = np.abs(np.array([lows, highs], np.float64)).max(axis=0)
        units = 1 / power_of_two(np.maximum(sizes, _SMALLEST_SIZE))
        origins = lows * units
        stretches = 0.25 / power_of_two(highs * units - origins)
        sums = _core.column_sums(points, units, origins, stretches, False)
        means = origins + sums / (len(points) * stretches)
        # On a large offset the mean is rounded, and what that adds to the squares is taken out.
        excess = (sums - (means - origins) * stretches * len(points)) ** 2 / len(points)
        squares = _core.column_sums(points, units, means, stretches, True) - excess
        deviations = np.sqrt(np.maximum(squares, 0) / max(1, len(points) - ddof)) / stretches
        with np.errstate(over="ignore"):
            spans, scales = (highs * units - origins) / units, deviations / units
        factors = reciprocal(np.where(is_constant(lows, highs), 0, scales))
        np.divide(units, deviations, out=factors, where=np.isinf(scales))
        return cls(np.where(spans > _WIDEST_SPAN, 0, means / units), factors)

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


def is_constant(lows: Points, highs: Points) -> Mask:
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


def power_of_two(magnitudes: Floats | np.floating) -> Floats:
    """Return a power of two near each magnitude: a unit that divides without rounding."""
    return np.ldexp(0.5, np.frexp(magnitudes)[1])


def reciprocal(values: Floats) -> Floats:
    """Return `1 / values`, with 0 for those too small to divide by."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 1 / np.finfo(float).max)
