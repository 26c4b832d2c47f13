"""Put numbers of any unit and any tail on one scale.

A number's feature is the standardised sum of its standardised mid-rank and the asinh of its
z-score. The rank spreads crowded values, and the asinh keeps far ones apart without letting them
rule. The curve is kept as straight pieces, so applying it takes only sums and products, which give
a row the same bits in any batch and on any CPU.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Floats, Mask, Points, Rows
from nearkin.core.maps import bend

_KNOTS = 64  # a power of 2, for the bisection
_BEYOND = np.array([1.0, 4.0, 32.0, 1024.0])  # knots past each end, in standard deviations
_MOST_RANKS = 2**15
_VALUES_AT_ONCE = 2**15  # so that the temporaries stay in the cache
_LARGEST = np.finfo(np.float64).max / 4  # differences of knots stay finite


@dataclass(frozen=True, eq=False)
class Curves:
    """A rising function for each column: straight between its knots, and flat past them."""

    knots: Floats  # columns x knots, ascending
    heights: Floats

    def __post_init__(self) -> None:
        if not self.knots.shape == self.heights.shape == (len(self.knots), _KNOTS):
            raise ValueError("The curves' knots do not fit their heights.")

    @classmethod
    def fit(cls, values: NDArray[np.floating], varies: Mask) -> Self:
        """Fit on finite rows x columns. A column that is not marked as varying gets 0."""
        knots, heights = np.zeros((2, values.shape[1], _KNOTS))
        step, varying = max(1, 4 * _VALUES_AT_ONCE // len(values)), np.flatnonzero(varies)
        for start in range(0, len(varying), step):
            part = varying[start : start + step]
            columns = np.array(values[:, part].T, np.float64, order="C")
            columns.sort()
            knots[part], heights[part] = _fit_sorted(columns.clip(-_LARGEST, _LARGEST))
        return cls(knots, heights)

    def seen(self) -> tuple[Floats, Floats]:
        """Return the knots and heights that lie within the values that were fitted on."""
        inner = np.s_[:, len(_BEYOND) : -len(_BEYOND)]
        return self.knots[inner], self.heights[inner]

    def apply(self, points: Points, n_threads: int = 1) -> Floats:
        """Return the heights of the curves at finite rows x columns."""
        return bend(points, self.knots, self.heights, n_threads)


def _fit_sorted(columns: Floats) -> tuple[Floats, Floats]:
    """Return the knots and heights for columns x ascending values."""
    size = np.abs(columns[:, [0, -1]]).max(axis=1, keepdims=True)  # squares must not overflow
    mean, deviation = _moments(columns / size)
    if columns.shape[1] > _MOST_RANKS:
        columns = columns[:, np.linspace(0, columns.shape[1] - 1, _MOST_RANKS).round().astype(int)]
    z, ranks = (columns / size - mean) / deviation, _mid_ranks(columns)
    ranks = (ranks - ranks.mean(axis=1, keepdims=True)) / ranks.std(axis=1, keepdims=True)
    curve = ranks + np.arcsinh(z)
    inner = _evenly_rising(curve, _KNOTS - 2 * len(_BEYOND))
    offsets = np.concatenate([-_BEYOND[::-1], np.zeros(inner.shape[1]), _BEYOND])
    at = np.pad(inner, [(0, 0), (len(_BEYOND),) * 2], mode="edge")
    values, z, ranks = (np.take_along_axis(each, at, axis=1) for each in (columns, z, ranks))
    with np.errstate(over="ignore"):
        knots = (values + offsets * deviation * size).clip(-_LARGEST, _LARGEST)
    centre, spread = _moments(curve)
    return knots, (ranks + np.arcsinh(z + offsets) - centre) / spread


def _mid_ranks(columns: Floats) -> Floats:
    """Give each ascending value the sum of the first and last position of its equals."""
    positions, last = np.arange(columns.shape[1], dtype=np.float64), columns.shape[1] - 1
    rises = columns[:, 1:] > columns[:, :-1]
    starts = np.pad(rises, [(0, 0), (1, 0)]) * positions
    ends_reversed = np.pad(rises[:, ::-1], [(0, 0), (1, 0)]) * positions
    firsts, lasts = (np.maximum.accumulate(each, axis=1) for each in (starts, ends_reversed))
    return firsts + last - lasts[:, ::-1]


def _evenly_rising(curve: Floats, count: int) -> Rows:
    """Return the positions at which each rising row reaches `count` evenly spaced heights."""
    shares = (curve - curve[:, :1]) / (curve[:, -1:] - curve[:, :1])
    heights = np.rint(shares * 2**30).astype(np.int64)
    rows = np.arange(len(curve))[:, None]
    wanted = np.linspace(0, 2**30, count).astype(np.int64)
    # Each row is lifted above the one before, so one search serves all.
    found = np.searchsorted((heights + (rows << 31)).ravel(), wanted + (rows << 31))
    found -= rows * curve.shape[1]
    # Where many equal values make the curve jump, a spare knot goes to the foot of the jump.
    is_new = np.diff(found, prepend=0) > 0
    return found - (is_new & np.pad(~is_new[:, 1:], [(0, 0), (0, 1)]))


def _moments(rows: Floats) -> tuple[Floats, Floats]:
    return rows.mean(axis=1, keepdims=True), rows.std(axis=1, keepdims=True)
