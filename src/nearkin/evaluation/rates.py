"""Shares of rows, with confidence intervals."""

import math
from typing import NamedTuple, Self

from scipy.special import betaincinv

from nearkin.core.arrays import Mask, Rows
from nearkin.trust.margins import pieces_of_evidence

_TAIL = 0.025


class Rate(NamedTuple):
    """A share and its 95% confidence interval. The share of no rows is NaN."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, events: Mask, among: Mask, groups: Rows | None) -> Self:
        """Return the share of `events` in the rows that `among` marks, by Clopper and Pearson.

        A group counts as one row. The spread between a few groups cannot stand in for that: it
        says nothing of the odd group that was not drawn.
        """
        events = events[among]
        if not len(events):
            return cls(math.nan, 0.0, 1.0)
        share = float(events.mean())
        size = len(events) if groups is None else pieces_of_evidence(groups[among])
        hits, misses = share * size, (1 - share) * size
        low = betaincinv(hits, misses + 1, _TAIL) if hits else 0
        high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1
        return cls(share, float(low), float(high))

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "-"
        return f"{self.value:.1%} ({100 * self.low:.1f} to {100 * self.high:.1f})"
