"""Write predictions as CSV or Parquet."""

import gzip
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearkin.tables.atomic import whole_file
from nearkin.tables.block import as_text

Write = Callable[[pa.Table], None]

_SUFFIXES = {".parquet": "parquet", ".pq": "parquet", ".gz": "csv.gz", ".tsv": "tsv"}
_UNWRITTEN_SUFFIXES = (
    ".xlsx",
    ".xls",
    ".ods",
    ".npy",
    ".npz",
    ".json",
    ".zip",
    ".tsv.gz",
    ".html",
    ".htm",
)
_ROW_GROUP_BYTES = 2**22
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_HARMLESS = r"^[-+][\d.,]+(?:[eE][-+]?\d+)?$|^[-+/]+$"  # numbers, and grades such as + or +/-


def format_of(path: str) -> str:
    """Return the format that a file's name asks for."""
    if path.lower().endswith(_UNWRITTEN_SUFFIXES):
        raise ValueError(f"{path}: predictions are written as .csv, .csv.gz, .tsv or .parquet.")
    return next((form for end, form in _SUFFIXES.items() if path.lower().endswith(end)), "csv")


@contextmanager
def open_output(path: str | None, form: str) -> Iterator[Write]:
    """Yield a function that appends a table in the background. None is standard output."""
    with (
        whole_file(path) as file,
        _parquet_writer(file) if form == "parquet" else _text_writer(file, form) as write,
        ThreadPoolExecutor(1) as thread,
    ):
        writing: list[Future[None]] = []

        def append(table: pa.Table) -> None:
            if writing:
                writing.pop().result()
            writing.append(thread.submit(write, table))

        yield append
        writing.pop().result()


@contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[Write]:
    writer: Any = None
    waiting: list[pa.Table] = []

    def flush() -> None:
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()

    def write(table: pa.Table) -> None:
        nonlocal writer
        writer = writer or pq.ParquetWriter(file, table.schema, write_page_checksum=True)
        try:
            waiting.append(table.cast(writer.schema))
        except pa.ArrowException as error:
            raise ValueError(
                f"A carried column changes its type between inputs ({error}). Write to a folder."
            ) from None
        if sum(piece.nbytes for piece in waiting) > _ROW_GROUP_BYTES:
            flush()

    try:
        yield write
        flush()
    finally:
        if writer:
            writer.close()


@contextmanager
def _text_writer(file: IO[bytes], form: str) -> Iterator[Write]:
    lines = partial(_lines, delimiter="\t" if form == "tsv" else ",")
    stream: Any = gzip.GzipFile("", "wb", 1, file, mtime=0) if form == "csv.gz" else file
    has_header = False

    def write(table: pa.Table) -> None:
        nonlocal has_header
        if not has_header:
            stream.write(lines([pa.array([name]) for name in table.column_names]))
            has_header = True
        stream.write(lines([column.combine_chunks() for column in table.columns]))

    try:
        yield write
    finally:
        if stream is not file:
            stream.close()


def _lines(columns: list[pa.Array], delimiter: str) -> pa.Buffer:
    """Join cells into lines. Arrow's own writer would put quotes around every label."""
    rows = pc.binary_join_element_wise(*map(_cells, columns), delimiter, null_handling="replace")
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
