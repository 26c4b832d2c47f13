"""References that were added to or removed from. Each change makes a new searcher.

On the kernels they lie in segments, oldest first. A segment never changes, so a change shares most
of them with the searcher before it. A removed row stays, masked, until its segment is rebuilt.
"""

from collections.abc import Sequence

import numpy as np

from nearkin.core import costs
from nearkin.core.arrays import Mask, Points, Rows, to_points
from nearkin.core.base_distance import BaseDistance
from nearkin.core.threads import run_chunks
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.parts import PartsSearcher

# A segment is merged with all later ones unless it has this many times their rows. So there are
# few segments, and each row is rebuilt only a few times on its way into the first.
_LEAD = 3
_SMALLEST_SEGMENT = 256
_MOST_REMOVED = 1 / 8  # of a segment's rows; a search spends as much of its time on them


class Segments(PartsSearcher):
    """`live` has a value for each number given out. `no_rows` has the form of the references."""

    def __init__(self, parts: Sequence[NativeSearcher], live: Mask, no_rows: Points) -> None:
        super().__init__(parts, len(live))
        self._live, self._no_rows = live, no_rows

    @property
    def references(self) -> Points:  # type: ignore[override]  # gathered, so not to be set
        return self.rows_at(np.flatnonzero(self._live))

    @property
    def strategy(self) -> str:
        return self._parts[0].strategy if self._parts else "scan"

    def rows_at(self, numbers: Rows, n_threads: int = 1) -> Points:
        """Return the live references with these numbers."""
        if not self._parts:
            return self._no_rows
        owners = np.searchsorted([part.numbers[-1] for part in self._parts], numbers)
        dtype = np.result_type(*(part.references for part in self._parts))
        rows = np.empty((len(numbers), self._no_rows.shape[1]), dtype)
        for owner, part in enumerate(self._parts):
            own = np.flatnonzero(owners == owner)
            places = part.numbers.searchsorted(numbers[own])
            _copy_rows(part.references, places, rows, own, n_threads)
        return rows if rows.dtype != np.int16 else to_points(rows)

    def condense(self, labels: Rows, order: Rows) -> Rows:
        numbers = np.flatnonzero(self._live)
        whole = NativeSearcher(self.references, self._parts[0].base)
        return numbers[whole.condense(labels[numbers], numbers.searchsorted(order))]

    def changed(self, live: Mask, added: Points, base: BaseDistance, n_threads: int) -> Segments:
        """Return the segments for the rows that are now `live`, the last of which are `added`."""
        parts = list(self._parts)
        if len(added):
            numbers = np.arange(len(live) - len(added), len(live))
            parts.append(NativeSearcher(self._narrowed(added), base, numbers))
        sizes = [np.count_nonzero(live[part.numbers[0] : part.numbers[-1] + 1]) for part in parts]
        tail = max(0, len(parts) - 1)
        while tail and sizes[tail - 1] < max(_LEAD * sum(sizes[tail:]), _SMALLEST_SEGMENT):
            tail -= 1

        kept: list[NativeSearcher] = []
        for run in [*(slice(place, place + 1) for place in range(tail)), slice(tail, None)]:
            if not (size := sum(sizes[run])):
                continue
            part, *others = parts[run]
            if others or size < (1 - _MOST_REMOVED) * len(part.numbers):
                numbers = np.concatenate([own.numbers[live[own.numbers]] for own in parts[run]])
                rows = Segments(parts[run], live, self._no_rows).rows_at(numbers, n_threads)
                part = NativeSearcher(rows, base, numbers)
            if part not in self._parts and self.strategy != "scan":  # so that no search waits
                part.prepare(n_threads, like=kept[0] if kept else None)
            kept.append(part)
        return Segments(kept, live, self._no_rows)

    def _narrowed(self, added: Points) -> Points:
        """Return the rows in the references' dtype if it holds them, so that no merge widens it."""
        with np.errstate(all="ignore"):
            narrow = added.astype(self._no_rows.dtype)
        return narrow if np.array_equal(narrow, added) else added.copy()


def _copy_rows(source: Points, places: Rows, target: Points, spots: Rows, n_threads: int) -> None:
    """Copy in short chunks, whose temporaries stay in cache."""

    def copy(chunk: slice) -> None:
        target[spots[chunk]] = source.take(places[chunk], axis=0)

    run_chunks(copy, len(places), 8 * source.shape[1] * costs.CHECKED_VALUE, n_threads)
