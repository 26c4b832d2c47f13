"""Feature weights, which apply to the differences when a pair is scored."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Floats, Table
from nearkin.core.base_distance import BaseDistance
from nearkin.metrics.fitted import MappedMetric
from nearkin.metrics.row_maps import Rescale
from nearkin.metrics.scaling import power_of_two

_LARGEST_FACTOR = 1e60  # within this and its reciprocal, a weight overflows no term too early
_LARGEST_IGNORED = 1e290  # below this no gap overflows, which even a weight of 0 would not undo


def per_feature(values: ArrayLike, name: str, points: Table) -> Floats:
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


def weighted(
    base: BaseDistance, points: Table, factors: Floats, squares: Floats | None = None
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
