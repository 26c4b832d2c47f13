"""Answer many queries a piece at a time, so that temporaries stay small."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.core.threads import run_tasks

Answer = tuple[NDArray[Any] | None, ...]


def in_pieces(
    answer: Callable[[slice], Answer],
    n_queries: int,
    piece_rows: int,
    n_threads: int = 1,
    *,
    ragged: bool = False,
    long: bool = False,
) -> Any:
    """Join the answers to consecutive slices of the queries.

    An answer is arrays with a row for each query, then any Nones, which may be dropped; or,
    if `ragged`, (distances, rows, offsets).
    If a piece is `long`, the caller only waits, and so hears Ctrl-C.
    """
    if n_queries <= piece_rows and not long:
        return answer(slice(0, n_queries))
    pieces = [slice(i, min(i + piece_rows, n_queries)) for i in range(0, n_queries, piece_rows)]
    if ragged:
        distances, rows, offsets = zip(
            *run_tasks(answer, pieces, n_threads, long=long), strict=True
        )
        counts = np.concatenate([[0], *map(np.diff, offsets)])
        return np.concatenate(distances), np.concatenate(rows), counts.cumsum()

    wholes: dict[int, NDArray[Any]] = {}

    def store(piece: slice) -> None:
        for position, part in enumerate(answer(piece)):
            if part is None:
                break
            if position not in wholes:  # setdefault is atomic, so racing threads share one array
                wholes.setdefault(position, np.empty((n_queries, *part.shape[1:]), part.dtype))
            wholes[position][piece] = part

    run_tasks(store, pieces, n_threads, long=long)
    return tuple(wholes[position] for position in range(len(wholes)))
