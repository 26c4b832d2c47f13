"""Find where a table starts among the first rows of a text file or a sheet."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from nearkin.estimators.encoding.raw_table import column_names, folded
from nearkin.estimators.encoding.spelling import is_number, is_word

Cells = Sequence[str]
HEAD_ROWS = 200  # how many rows are looked at
HEAD_CHARACTERS = 2**17  # rows so wide that they fill this are enough in smaller number
_ORANGE_TYPES = {"continuous", "discrete", "string", "time", "c", "d", "s", "t"}
_ORANGE_ROLES = {"class", "meta", "weight", "ignore"}


class Start(NamedTuple):
    """Where the data begins, and the names of its columns."""

    first_row: int
    names: list[str]
    has_header: bool
    title_rows: int = 0


def usual_rows(rows: Sequence[Cells]) -> list[Cells]:
    """Return the rows of the commonest width, blank ones aside."""
    filled = [row for row in rows if any(map(str.strip, row))]
    widths = Counter(map(len, filled))
    width = max(widths, key=lambda width: widths[width] * width, default=0)
    return [row for row in filled if len(row) == width]


def find_start(rows: Sequence[Cells], known_names: Collection[str], source: str) -> Start:
    """Find the header: a row, above all data, with words over the columns of numbers.

    A row that has all of `known_names` is a header even if the names are numbers. Only a header
    lets the rows above it be skipped, so a faulty row of data is never taken for a title.
    """
    if not (usual := usual_rows(rows)):
        raise ValueError(f"{source} is empty.")
    width = len(usual[0])
    columns = list(zip(*usual, strict=True))
    used = sum(map(any, columns))
    numeric = [position for position, column in enumerate(columns) if _has_numbers(column)]
    known = set(map(folded, known_names))
    ranks = {}
    for position, row in enumerate(rows):
        if 2 * _filled(row) < used or _is_comment(row, width):
            continue
        cells = [row[column] for column in numeric if column < len(row)]
        n_known = len(known.intersection(map(folded, row)))
        worded = 2 * sum(map(is_word, cells)) > len(numeric) if numeric else _is_new(row, columns)
        if worded or 0 < n_known == len(known) or _counts_columns(row, columns):
            ranks[position] = (n_known, len(row) == width, _filled(row))
        if 2 * sum(map(is_number, cells)) > len(numeric) and 2 * _filled(row) > used:
            break
        if not numeric and len(row) == width and _filled(row) == used:
            break
    if not ranks:
        first = next(
            position for position, row in enumerate(rows) if row and not _is_comment(row, width)
        )
        return Start(first, column_names([""] * width), has_header=False)
    position = max(ranks, key=ranks.__getitem__)
    header = list(rows[position])
    # Some programs end the rows with a separator but not the header, or the reverse.
    if not _filled(header[width:]) and not any(map(_filled, columns[len(header) :])):
        header = (header + [""] * width)[:width]
    elif len(header) == width - 1 and _names_rows(columns[0]):  # as R writes them
        header.insert(0, "")
    title_rows = sum(_filled(row) > 0 for row in rows[:position])
    return Start(position + 1, column_names(header, source), True, title_rows)


def is_orange(rows: Sequence[Cells]) -> bool:
    """Say whether the second and third rows are the types and roles that Orange writes."""
    if len(rows) < 3 or not rows[1]:
        return False
    n_types = sum(cell.strip() in _ORANGE_TYPES for cell in rows[1])
    roles = {word for cell in rows[2] for word in cell.split() if "=" not in word}
    return roles <= _ORANGE_ROLES and (n_types > 0 if roles else n_types == len(rows[1]))


def _filled(cells: Cells) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _has_numbers(column: Cells) -> bool:
    return sum(map(is_number, column)) >= max(1, sum(map(is_word, column[1:])))


def _is_new(row: Cells, columns: Sequence[Cells]) -> bool:
    """Say whether a row of words is a header: its words are not the levels of their columns."""
    repeated = sum(
        column.count(cell) > 1 for cell, column in zip(row, columns, strict=False) if cell
    )
    return 2 * repeated <= _filled(row) - (len(row) > 2)


def _names_rows(column: Cells) -> bool:
    is_measured = any(is_number(cell) and not cell.strip().isdecimal() for cell in column)
    return len(set(column)) == len(column) and not is_measured


def _counts_columns(row: Cells, columns: Sequence[Cells]) -> bool:
    """Say whether this is the header 0, 1, 2... of pandas, above a column of fractions."""
    counted = [
        (cell, column) for cell, column in zip(row, columns, strict=False) if is_number(cell)
    ]
    return (
        len(counted) > 2
        and all(cell == str(position) for position, (cell, _) in enumerate(counted))
        and any(
            len(column) > 2 and all("." in cell for cell in column[1:]) for _, column in counted
        )
    )


def _is_comment(row: Cells, width: int) -> bool:
    return len(row) != width and "".join(row).startswith("#") and not any(map(is_number, row[-1:]))
