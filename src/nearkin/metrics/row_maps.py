"""The maps that metrics are made of. Each gives a row the same bits alone and in a batch.

A map's fields are saved in model files, so their names and meanings are a format.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Floats, Points
from nearkin.core.maps import project, unit_rows

OVERFLOWS = ", and that row overflows float64 in the units of this metric"


class RowMap(Protocol):
    """A function of one row at a time."""

    def apply(self, points: Points, n_threads: int = 1) -> Points: ...


class UnusableValueError(ValueError):
    """A value that a metric cannot take. The caller knows which input it is in, and says so."""

    def __init__(self, value: Any, row: int, column: int, reason: str) -> None:
        super().__init__(value, row, column, reason)

    def located(self, name: str, first_row: int, columns: list[str] | None) -> ValueError:
        """Return the error to show for the input `name`, of which we saw `first_row` onwards."""
        value, row, column, reason = self.args
        shown = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else value
        named = f" ({columns[column]!r})" if columns else ""
        return ValueError(
            f"{name} contains {shown} at row {first_row + row}, column {column}{named}{reason}."
        )


def all_finite(values: NDArray[Any]) -> bool:
    """Say whether no value is NaN or infinite. Counting starts quicker than `all` does."""
    return values.itemsize == 1 or int(np.count_nonzero(np.isfinite(values))) == values.size


def require(usable: NDArray[np.bool_], points: Any, reason: str = "") -> None:
    """Refuse the first value that is not `usable`. Of a CSR array, these are the stored values."""
    if usable.all():
        return
    first = int(usable.argmin())
    if isinstance(points, np.ndarray):
        row, column = divmod(first, points.shape[1])
        raise UnusableValueError(points[row, column], row, column, reason)
    row = int(np.searchsorted(points.indptr, first, side="right")) - 1
    raise UnusableValueError(points.data[first], row, points.indices[first], reason)


def require_bits(values: NDArray[Any], points: Any) -> None:
    """Refuse `points` unless their `values` are all 0 or 1."""
    if values.dtype != np.uint8 or values.max(initial=0) > 1:
        reason = ", but this metric takes only 0 and 1. For packed bits, pass packed=True"
        require((values == 0) | (values == 1), points, reason)


def are_radians(places: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the latitudes and longitudes that lie on the globe, give or take float32's rounding."""
    return np.abs(places, dtype=np.float64) <= np.array([np.pi / 2, 2 * np.pi]) * (1 + 1e-6)


def require_radians(points: Any) -> None:
    """Refuse dense or CSR places that can only be in degrees, or have the longitude first."""
    places = points if isinstance(points, np.ndarray) else points.toarray()
    reason = (
        ", but haversine takes the latitude, then the longitude, in radians. "
        "Convert degrees with np.radians"
    )
    require(are_radians(places), places, reason)


@dataclass(frozen=True, eq=False)
class Rescale:
    """`(x - centre) * factors`. Centring first keeps a large offset from costing digits."""

    centre: Floats
    factors: Floats

    def apply(self, points: Points, n_threads: int = 1) -> Floats:
        """Return the mapped rows, in float64."""
        mapped = np.subtract(points, self.centre, order="C")
        mapped *= self.factors
        return mapped


@dataclass(frozen=True, eq=False)
class Projection:
    """`(x - centre) @ axes.T`."""

    centre: Floats
    axes: Floats

    def apply(self, points: Points, n_threads: int = 1) -> Floats:
        return project(points, self.centre, self.axes.T, n_threads)


@dataclass(frozen=True, eq=False)
class Stretch:
    """`x + x @ axes.T @ steps.T`: a change along a few axes, with no square matrix."""

    axes: Floats
    steps: Floats

    def apply(self, points: Points, n_threads: int = 1) -> Floats:
        along = project(points, np.zeros(points.shape[1]), self.axes.T, n_threads)
        mapped = project(along, np.zeros(along.shape[1]), self.steps.T, n_threads)
        mapped += points
        return mapped


@dataclass(frozen=True)
class UnitLength:
    """Each row at length 1, after subtracting its own mean if `centred`."""

    centred: bool

    def apply(self, points: Points, n_threads: int = 1) -> Floats:
        return unit_rows(points, centred=self.centred, n_threads=n_threads)


@dataclass(frozen=True)
class Bits:
    """Zeros and ones, eight to a byte. If `packed`, the rows are such bytes already."""

    packed: bool

    def apply(self, points: Points, n_threads: int = 1) -> Points:
        if not self.packed:
            require_bits(points, points)
            return np.packbits(points if points.itemsize == 1 else points != 0, axis=1)
        if points.dtype == np.uint8:
            return points
        octets = points.astype(np.uint8)
        require(octets == points, points, ", but packed=True takes bytes, from 0 to 255")
        return octets
