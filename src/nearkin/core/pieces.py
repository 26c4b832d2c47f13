"""The one place that cuts a batch of queries into pieces, so that temporaries stay small."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from nearkin.core.arrays import Array, Floats, Rows
from nearkin.core.threads import run_tasks

type Arrays = Array | tuple[Array | None, ...]


class Pairs(NamedTuple):
    """Query i owns ``offsets[i]:offsets[i + 1]`` of the others, sorted by (distance, row)."""

    distances: Floats
    rows: Rows
    offsets: Rows

    @property
    def owners(self) -> Rows:
        """The query of each pair."""
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))


def in_pieces[Answer: Arrays](
    answer: Callable[[slice], Answer],
    n_queries: int,
    piece_rows: int,
    n_threads: int = 1,
    *,
    long: bool = False,
) -> Answer:
    """Join the answers to consecutive slices of the queries.

    An answer is `Pairs`, or an array with a row for each query, or a tuple of those and of None.
    If a piece is `long`, the caller only waits, and so hears Ctrl-C.
    """
    piece_rows = max(1, piece_rows)
    if n_queries <= piece_rows and not long:
        return answer(slice(0, n_queries))
    wholes: dict[int, Array] = {}

    def store(start: int) -> Answer | None:
        piece = slice(start, min(start + piece_rows, n_queries))
        found = answer(piece)
        if isinstance(found, Pairs):  # their number is known only at the end
            return found
        for place, part in enumerate(found if isinstance(found, tuple) else [found]):
            if part is not None:
                if place not in wholes:  # setdefault is atomic, so racing threads share one array
                    wholes.setdefault(place, np.empty((n_queries, *part.shape[1:]), part.dtype))
                wholes[place][piece] = part
        return found if piece.stop == n_queries else None

    kept = run_tasks(store, range(0, n_queries, piece_rows), n_threads, long=long)
    if isinstance(last := kept[-1], Pairs):
        return cast(Answer, _joined(cast(list[Pairs], kept)))
    if isinstance(last, tuple):
        return cast(Answer, getattr(last, "_make", tuple)(map(wholes.get, range(len(last)))))
    return cast(Answer, wholes[0])


def _joined(pieces: Sequence[Pairs]) -> Pairs:
    distances, rows, offsets = zip(*pieces, strict=True)
    counts = np.concatenate([[0], *map(np.diff, offsets)])
    return Pairs(np.concatenate(distances), np.concatenate(rows), counts.cumsum())
