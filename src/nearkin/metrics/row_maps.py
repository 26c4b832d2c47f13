"""The maps that metrics are made of. Each gives a row the same bits alone and in a batch.

A map's fields are saved in model files, so their names and meanings are a format.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nearkin.core.arrays import Floats, Points, Table
from nearkin.core.inputs import require
from nearkin.core.maps import project, unit_rows

OVERFLOWS = ", and that row overflows float64 in the units of this metric"


class RowMap(Protocol):
    """A function of one row at a time."""

    def apply(self, points: Points, n_threads: int = 1) -> Points: ...


def require_bits(values: Points, points: Table) -> None:
    """Refuse `points` unless their `values` are all 0 or 1."""
    if values.dtype != np.uint8 or values.max(initial=0) > 1:
        reason = ", but this metric takes only 0 and 1. For packed bits, pass packed=True"
        require((values == 0) | (values == 1), points, reason)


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
