"""Refuse a sheet with a stray cell far from its table.

Calamine takes memory for every cell between the first and the last, and ends the process if there
is too little. So the cells of an xlsx sheet are counted before it is loaded.
"""

import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from nearkin.core.limits import MAX_SHEET_CELLS, check_count

_SMALL_SHEET = 2**20  # cells, which may be as empty as they like
_CELLS_PER_VALUE = 100
_FILLED_CELL = re.compile(
    rb"""<(?:\w{1,9}:)?c\s[^<>]{0,99}?\br=["']([A-Z]{1,3})(\d{1,9})[^<>]{0,199}(?<!/)>(?!</)"""
)
_PIECE_BYTES = 2**20

Cell = tuple[int, int]  # row and column, from 0


def check_extent(first: Cell, last: Cell, n_values: int, place: str) -> None:
    """Refuse a sheet that is too large, or large and nearly empty with `n_values` at most."""
    n_cells = (last[0] - first[0] + 1) * (last[1] - first[1] + 1)
    if n_cells > max(_SMALL_SHEET, _CELLS_PER_VALUE * n_values):
        from xlsxwriter.utility import xl_rowcol_to_cell

        raise ValueError(
            f"{place} reaches to cell {xl_rowcol_to_cell(*last)}, and nearly all of its "
            f"{n_cells:,} cells are empty. Delete the stray cells below or beside the table."
        )
    check_count(n_cells, MAX_SHEET_CELLS, f"cells in {place}")


def check_xlsx_sheet(file: IO[bytes], name: str, place: str) -> None:
    """Check the extent of the named sheet, if the workbook is xlsx.

    The size that a sheet states is no guide: it may be absent, and counts cells with only a style.
    """
    from xlsxwriter.utility import xl_cell_to_rowcol

    rows: list[int] = []
    letters: set[bytes] = set()
    n_values = 0
    for piece in _sheet_xml(file, name):
        if cells := _FILLED_CELL.findall(piece):
            in_columns, in_rows = map(set, zip(*cells, strict=True))
            letters |= in_columns
            rows += min(map(int, in_rows)) - 1, max(map(int, in_rows)) - 1
            n_values += len(cells)
            check_count(n_values, MAX_SHEET_CELLS, f"or more cells in {place}")
    if columns := [xl_cell_to_rowcol(f"{column.decode()}1")[1] for column in letters]:
        check_extent((min(rows), min(columns)), (max(rows), max(columns)), n_values, place)


def _sheet_xml(file: IO[bytes], name: str) -> Iterator[bytes]:
    """Yield the sheet in pieces that end between tags."""
    file.seek(0)
    if file.read(2) != b"PK":
        return
    with zipfile.ZipFile(file) as book:
        parts = {part.lower().replace("\\", "/"): part for part in book.namelist()}
        if "xl/workbook.xml" not in parts:
            return
        sheets, links = (
            ElementTree.fromstring(book.read(parts[part]))
            for part in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        sheet = {each.get("name"): each for each in sheets.iterfind(".//{*}sheet")}[name]
        link = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
        target = {each.get("Id"): each.get("Target", "") for each in links}[link]
        with book.open(parts["xl/" + target.lower().lstrip("/").removeprefix("xl/")]) as xml:
            begun = b""
            while piece := xml.read(_PIECE_BYTES):
                whole, bracket, rest = (begun + piece).rpartition(b"<")
                begun = bracket + rest[:400]
                yield whole
