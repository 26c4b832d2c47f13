"""Means and standard deviations that survive constant columns, offsets and extreme scales."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearkin.arrays import Floats, Points
from nearkin.metrics.row_maps import Rescale

_SAFE_SQUARES = (1e-280, 1e280)  # a sum of squares in this range lost nothing to its exponent


@dataclass(frozen=True, eq=False)
class Standardiser(Rescale):
    """Gives each feature mean 0 and variance 1: `(x - centre) * factors`.

    A feature that was constant has no unit to measure in, so its factor is 0.
    """

    @classmethod
    def fit(cls, points: Points, ddof: int = 0) -> Self:
        """Measure finite `points`. The variance divides by `len(points) - ddof`."""
        with np.errstate(over="ignore", invalid="ignore"):
            means, squares = _means_and_squares(points)
        units = np.ones(len(means))
        unsafe = ~((_SAFE_SQUARES[0] < squares) & (squares < _SAFE_SQUARES[1]))
        if unsafe.any():
            columns = points[:, unsafe].astype(np.float64)
            units[unsafe] = power_of_two(np.abs(columns).max(axis=0))
            means[unsafe], squares[unsafe] = _means_and_squares(columns / units[unsafe])
        deviations = np.sqrt(squares / max(1, len(points) - ddof)) * units
        return cls(means * units, reciprocal(deviations))

    @property
    def scale(self) -> Floats:
        """Each feature's standard deviation."""
        return reciprocal(self.factors)

    def restore(self, standardised: Floats) -> Floats:
        """Return standardised rows in the original units."""
        return standardised * self.scale + self.centre


def sparse_deviations(points: Any) -> Floats:
    """Return the sample standard deviation of each column of a CSR array."""
    n_rows, n_features = points.shape
    columns, largest = points.indices, np.zeros(n_features)
    np.maximum.at(largest, columns, np.abs(points.data))
    units = power_of_two(largest)
    n_zeros = n_rows - np.bincount(columns, minlength=n_features)
    # Measuring a full column from one of its own values makes a constant one exactly 0.
    origins = np.where(n_zeros == 0, points[[0]].toarray()[0] / units, 0)
    values = points.data / units[columns] - origins[columns]
    means = np.bincount(columns, values, n_features) / n_rows
    squares = np.bincount(columns, (values - means[columns]) ** 2, n_features) + n_zeros * means**2
    return np.sqrt(squares / max(1, n_rows - 1)) * units


def typical_row(points: Points) -> Floats:
    """Return a middling value of each column, taken from the data so that subtracting is exact."""
    sample = np.sort(points[:: -(-len(points) // 63)], axis=0)
    middles = (sample == sample).sum(axis=0) // 2  # missing values sort last
    return sample[middles, np.arange(len(middles))].astype(np.float64)


def power_of_two(magnitudes: Any) -> Floats:
    """Return a power of two near each magnitude: a unit that divides without rounding."""
    return np.ldexp(0.5, np.frexp(magnitudes)[1])


def reciprocal(values: Floats) -> Floats:
    """Return `1 / values`, with 0 for those too small to divide by."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 1 / np.finfo(float).max)


def _means_and_squares(points: Points) -> tuple[Floats, Floats]:
    origin = points[0].astype(np.float64)
    gaps = points - origin
    shift = np.einsum("ij->j", gaps) / len(gaps)
    gaps -= shift
    return origin + shift, np.einsum("ij,ij->j", gaps, gaps)
