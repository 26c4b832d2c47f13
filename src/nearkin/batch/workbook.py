"""Read the table in a spreadsheet as columns of strings."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, BinaryIO

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum

from nearkin.batch.block import Block, column_names, rows_per_block
from nearkin.batch.header import HEAD_ROWS, find_start, usual_rows
from nearkin.batch.numbers import decimal_mark, is_number


def read_workbook(
    file: BinaryIO,
    source: str,
    known_names: Collection[str],
    decimal: str | None,
    sheet: str | None,
) -> Iterator[Block]:
    """Yield the named sheet, or else the only one with a table of numbers, in blocks."""
    rows, rows_above = _sheet_rows(CalamineWorkbook.from_filelike(file), source, sheet)
    typed = (cell for row in rows[:HEAD_ROWS] for cell in row if isinstance(cell, str))
    decimal = decimal or decimal_mark(typed)
    head = [[_text(cell, ".") for cell in row] for row in rows[:HEAD_ROWS]]
    if not usual_rows(head):
        raise ValueError(f"{source} is empty.")
    start = find_start(head, known_names)
    names = column_names(start.header, source)
    step = rows_per_block(len(names))
    for first in range(start.first_row, max(len(rows), start.first_row + 1), step):
        piece = rows[first : first + step]
        columns = {
            name: pa.array([_text(row[column], decimal or ".") for row in piece], pa.string())
            for column, name in enumerate(names)
        }
        last = first + len(piece)
        positions = range(rows_above + first + 1, rows_above + last + 1)
        share = last / len(rows)
        yield Block(
            source, columns, positions, share, start.has_header, "row", decimal, start.title_rows
        )


def _sheet_rows(
    book: CalamineWorkbook, source: str, wanted: str | None
) -> tuple[list[list[Any]], int]:
    """Return the sheet's rows from the first that is used, and how many lie above that."""
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        tables = [name for name in names if _has_table(book, name)]
        if len(tables) > 1:
            raise ValueError(f"{source} has several tables. Pass --sheet with one of {tables}.")
        wanted = next(iter(tables + names), "")
    if wanted not in names:
        raise ValueError(f'{source} has no sheet "{wanted}". Its sheets are {names}.')
    sheet = book.get_sheet_by_name(wanted, load_merged_cells=False)
    return sheet.to_python(), sheet.start[0] if sheet.start else 0


def _has_table(book: CalamineWorkbook, name: str) -> bool:
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=HEAD_ROWS)
    return any(is_number(_text(cell, ".")) for row in rows for cell in row)


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, bool):
        return str(cell).upper()
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell)
