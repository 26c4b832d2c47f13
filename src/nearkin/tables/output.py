"""Write predictions as CSV, Parquet or a workbook."""

import gzip
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearkin.tables.atomic import whole_file
from nearkin.tables.block import as_text

Write = Callable[[pa.Table], object]

_SUFFIXES = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".gz": "csv.gz",
    ".tsv": "tsv",
    ".xlsx": "xlsx",
}
_UNWRITTEN = re.compile(
    r"\.(?:xls|ods|np[yz]|jsonl?|arff|arrow|feather|zip|bz2|xz|zst|tsv\.gz|html?)$"
)
_ROW_GROUP_BYTES = 2**22
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_HARMLESS = r"^[-+][\d.,]+(?:[eE][-+]?\d+)?$|^[-+/]+$"  # numbers, and grades such as + or +/-


def format_of(path: str) -> str:
    """Return the format that a file's name asks for."""
    if _UNWRITTEN.search(path.lower()):
        raise ValueError(
            f"{path}: predictions are written as .csv, .csv.gz, .tsv, .xlsx or .parquet."
        )
    return next((form for end, form in _SUFFIXES.items() if path.lower().endswith(end)), "csv")


def write_tables(tables: Iterator[pa.Table], path: str | None, form: str) -> None:
    """Write one table or more, each while the next is made. None is standard output."""
    writer = _WRITERS.get(form, partial(_text_writer, form=form))
    with (
        whole_file(path) as file,
        writer(file, (table := next(tables)).schema) as write,
        ThreadPoolExecutor(1) as thread,
    ):
        list(thread.map(write, chain([table], tables), buffersize=1))


@contextmanager
def _parquet_writer(file: IO[bytes], schema: pa.Schema) -> Iterator[Write]:
    waiting: list[pa.Table] = []

    def write(table: pa.Table) -> None:
        if sum(piece.nbytes for piece in waiting) > _ROW_GROUP_BYTES:
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()
        try:
            waiting.append(table.cast(schema))
        except pa.ArrowException as error:
            raise ValueError(
                f"A carried column changes its type between inputs ({error}). Write to a folder."
            ) from None

    with pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        yield write
        writer.write_table(pa.concat_tables(waiting))


@contextmanager
def _workbook_writer(file: IO[bytes], schema: pa.Schema) -> Iterator[Write]:
    n_rows = 0

    def write(table: pa.Table) -> None:
        nonlocal n_rows
        if n_rows + len(table) > sheet.xls_rowmax or table.num_columns > sheet.xls_colmax:
            raise ValueError(
                f"A sheet holds {sheet.xls_rowmax:,} rows and {sheet.xls_colmax:,} columns, and "
                "the output has more. Write CSV or Parquet."
            )
        columns = (_sheet_cells(column.combine_chunks()) for column in table.columns)
        for row in zip(*columns, strict=True):
            for position, cell in enumerate(row):
                if not isinstance(cell, str):
                    sheet.write(n_rows, position, cell)
                elif len(cell) > sheet.xls_strmax:
                    raise ValueError(
                        f'Row {n_rows + 1} of the output has more text in "'
                        f'{table.column_names[position]}" than a cell holds. Write CSV or Parquet.'
                    )
                else:  # and never a formula or a link
                    sheet.write_string(n_rows, position, cell)
            n_rows += 1

    from xlsxwriter import Workbook

    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        options = {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": folder}
        with Workbook(file, options) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            write(_header(schema))
            yield write


def _sheet_cells(column: pa.Array) -> list[object]:
    if pa.types.is_integer(column.type):  # a sheet keeps 15 digits
        return [cell if abs(cell or 0) < 10**15 else str(cell) for cell in column.to_pylist()]
    is_kept = pa.types.is_floating(column.type) or column.type == pa.bool_()
    return (column if is_kept else as_text(column)).to_pylist()


_WRITERS = {"parquet": _parquet_writer, "xlsx": _workbook_writer}


@contextmanager
def _text_writer(file: IO[bytes], schema: pa.Schema, form: str) -> Iterator[Write]:
    is_packed, delimiter = form == "csv.gz", "\t" if form == "tsv" else ","
    with gzip.GzipFile("", "wb", 1, file, mtime=0) if is_packed else nullcontext(file) as stream:
        stream.write(_lines(_header(schema), delimiter))
        yield lambda table: stream.write(_lines(table, delimiter))


def _header(schema: pa.Schema) -> pa.Table:
    return pa.table({name: [name] for name in schema.names})


def _lines(table: pa.Table, delimiter: str) -> pa.Buffer:
    """Join cells into lines. Arrow's own writer would put quotes around every label."""
    cells = (_cells(column.combine_chunks()) for column in table.columns)
    rows = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
    ended = pc.binary_join_element_wise(rows, "", "\n")
    whole = pa.ListArray.from_arrays(np.array([0, len(ended)], np.int32), ended)
    return pc.binary_join(whole, "")[0].as_buffer()


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_primitive(column.type):
        return column.cast(pa.string())
    text = as_text(column)
    if (suspect := pc.match_substring_regex(text, _FORMULA)).true_count:
        formula = pc.and_not(suspect, pc.match_substring_regex(text, _HARMLESS))
        text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    if (special := pc.match_substring_regex(text, r'[",;\t\r\n]')).true_count:
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(special, quoted, text)
    return text
