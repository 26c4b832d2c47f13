"""Arrange rows for a strategy: one of each set of twins, with near rows side by side."""

import numpy as np
from numpy.typing import NDArray

from nearkin.core import _core
from nearkin.core.arrays import Floats, Points, sample_rows
from nearkin.core.threads import run_tasks

RowNumbers = NDArray[np.int32]
Coordinates = Points | _core.UnitRows  # rows as the metric, or a screen, sees them

_TWIN_SAMPLE = 1024
_TWIN_SHARE = 0.01  # of the sample; fewer twins than this cost a search less than finding them
_MIN_ROWS_TO_SHARE = 4096
_MAX_ROWS_AT_ONCE = 2**18  # longer calls would delay Ctrl-C


def distinct_rows(
    points: Points, chosen: RowNumbers | None = None
) -> tuple[RowNumbers, RowNumbers | None]:
    """Return which `chosen` rows to store and, if that leaves out twins, each one's next or -1."""
    rows = np.arange(len(points), dtype=np.int32) if chosen is None else chosen.copy()
    size = min(_TWIN_SAMPLE, max(64, len(rows) // 16, 2**17 // points[0].nbytes))
    sample = points.take(rows[sample_rows(len(rows), size)], 0)
    if np.count_nonzero(_core.link_twins(sample) >= 0) < _TWIN_SHARE * len(sample):
        return rows, None
    following = _core.link_twins(points if chosen is None else points[rows])
    is_first = np.ones(len(rows) + 1, bool)
    is_first[following] = False
    next_twin = np.full(len(points), -1, np.int32)
    next_twin[rows] = np.where(following < 0, -1, rows[following])
    return rows[is_first[:-1]], next_twin


def put_in_kd_order(
    points: Coordinates, factors: Floats | None, rows: RowNumbers, cell_rows: int, n_threads: int
) -> None:
    """Reorder `rows` so that each run of `cell_rows` is compact, alike on any threads.

    `factors` multiply the gaps along each feature.
    """

    def split(part: RowNumbers) -> list[RowNumbers]:
        if len(part) <= last_size:
            _core.partition(points, factors, part, cell_rows)
            return []
        half = cell_rows << ((len(part) - 1) // cell_rows).bit_length() - 1
        _core.partition(points, factors, part, half)
        return [part[:half], part[half:]]

    share = len(rows) if n_threads == 1 else len(rows) // (2 * n_threads) + 1
    last_size = max(cell_rows, _MIN_ROWS_TO_SHARE, min(share, _MAX_ROWS_AT_ONCE))
    parts = [rows]
    while parts:
        long = len(parts[0]) > _MAX_ROWS_AT_ONCE
        parts = [half for pair in run_tasks(split, parts, n_threads, long=long) for half in pair]
