"""Read the table in a spreadsheet as columns of strings."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile, is_zipfile

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from nearkin.estimators.encoding.raw_table import folded
from nearkin.estimators.encoding.spelling import decimal_mark, is_number
from nearkin.tables.block import Block, Request, rows_per_block, without_blank_end
from nearkin.tables.formats.header import HEAD_ROWS, find_start
from nearkin.tables.formats.sheet_extent import check_extent, check_xlsx_sheet


def read_workbook(file: BinaryIO, request: Request) -> Iterator[Block]:
    """Yield the named sheet, or else the only one with a table, in blocks."""
    if file.read(2) == b"PK" and is_zipfile(file):
        with suppress(NotImplementedError), ZipFile(file) as archive:  # calamine then judges it
            names = archive.namelist()
            if not any(name == "content.xml" or name.lower().startswith("xl") for name in names):
                form = (
                    "numpy's npz"
                    if all(name.endswith(".npy") for name in names)
                    else "a zip archive"
                )
                raise ValueError(
                    f"{request.source} is {form}, and not a workbook. Unpack it first."
                )
    file.seek(0)
    return without_blank_end(_blocks(file, request))


def _blocks(file: BinaryIO, request: Request) -> Iterator[Block]:
    source, reading, known_names, _ = request
    rows, rows_above = _sheet_rows(file, request)
    typed = (cell for row in rows[:HEAD_ROWS] for cell in row if isinstance(cell, str))
    decimal = reading.decimal or decimal_mark(list(typed))
    head = [[_text(cell, ".") for cell in row] for row in rows[:HEAD_ROWS]]
    first_row, names, has_header, title_rows = find_start(head, known_names, source)
    step = rows_per_block(len(names))
    for first in range(first_row, max(len(rows), first_row + 1), step):
        piece = rows[first : first + step]
        columns = {
            name: pa.array([_text(row[column], decimal or ".") for row in piece], pa.string())
            for column, name in enumerate(names)
        }
        last = first + len(piece)
        positions = range(rows_above + first + 1, rows_above + last + 1)
        share = last / len(rows)
        yield Block(source, columns, positions, share, has_header, "row", decimal, title_rows)


def _sheet_rows(file: BinaryIO, request: Request) -> tuple[Sequence[Sequence[object]], int]:
    """Return the sheet's rows from the first that is used, and how many lie above that."""
    source, wanted = request.source, request.reading.sheet
    book, n_bytes = CalamineWorkbook.from_filelike(file), file.seek(0, os.SEEK_END)

    @lru_cache(maxsize=1)
    def load(name: str) -> CalamineSheet:
        place = f'{source}, sheet "{name}"'
        try:
            check_xlsx_sheet(file, name, place)
        except (KeyError, ParseError, BadZipFile, RuntimeError) as error:
            raise ValueError(
                f"{place} cannot be read: the workbook is damaged ({error})."
            ) from None
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.start and sheet.end:  # the values of other formats are not counted, but bounded
            check_extent(sheet.start, sheet.end, n_bytes, place)
        return sheet

    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        likeness = {name: _likeness(load(name), request.known_names) for name in names}
        tables = [name for name in names if 0 < likeness[name] == max(likeness.values())]
        if len(tables) > 1:
            raise ValueError(f"{source} has several tables. Pass --sheet with one of {tables}.")
        wanted = next(iter(tables + names), "")
    if wanted not in names:
        raise ValueError(f'{source} has no sheet "{wanted}". Its sheets are {names}.')
    sheet = load(wanted)
    return sheet.to_python(), sheet.start[0] if sheet.start else 0


def _likeness(sheet: CalamineSheet, known_names: Collection[str]) -> int:
    """Rank a sheet: 3 with the names that are sought, 2 with numbers, 1 for a grid of words."""
    rows, known = sheet.to_python(nrows=HEAD_ROWS), set(map(folded, known_names))
    if known and any(
        known <= {folded(_text(cell, ".")) for cell in row}
        for row in rows
        if len(row) - row.count("") > 1
    ):
        return 3
    if any(is_number(_text(cell, ".")) for row in rows for cell in row):
        return 2
    return sum(sum(cell != "" for cell in row) > 1 for row in rows) > 2


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
