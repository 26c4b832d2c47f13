"""Write predictions as CSV or Parquet."""

import gzip
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import count
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearkin.tables.atomic import whole_file
from nearkin.tables.block import as_text

Write = Callable[[pa.Table], None]

_SUFFIXES = {".parquet": "parquet", ".pq": "parquet", ".gz": "csv.gz", ".tsv": "tsv"}
_UNWRITTEN = re.compile(r"\.(?:xlsx?|ods|np[yz]|json|zip|tsv\.gz|html?)$")
_ROW_GROUP_BYTES = 2**22
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_HARMLESS = r"^[-+][\d.,]+(?:[eE][-+]?\d+)?$|^[-+/]+$"  # numbers, and grades such as + or +/-


def format_of(path: str) -> str:
    """Return the format that a file's name asks for."""
    if _UNWRITTEN.search(path.lower()):
        raise ValueError(f"{path}: predictions are written as .csv, .csv.gz, .tsv or .parquet.")
    return next((form for end, form in _SUFFIXES.items() if path.lower().endswith(end)), "csv")


def write_tables(tables: Iterable[pa.Table], path: str | None, form: str) -> None:
    """Write one table or more, each while the next is made. None is standard output."""
    with (
        whole_file(path) as file,
        _parquet_writer(file) if form == "parquet" else _text_writer(file, form) as write,
        ThreadPoolExecutor(1) as thread,
    ):
        writing = thread.submit(lambda: None)
        for table in tables:
            writing.result()
            writing = thread.submit(write, table)
        writing.result()


@contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[Write]:
    writer: pq.ParquetWriter = None
    waiting: list[pa.Table] = []

    def write(table: pa.Table) -> None:
        nonlocal writer
        if not writer:
            writer = pq.ParquetWriter(file, table.schema, write_page_checksum=True)
            stack.enter_context(writer)
        if sum(piece.nbytes for piece in waiting) > _ROW_GROUP_BYTES:
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()
        try:
            waiting.append(table.cast(writer.schema))
        except pa.ArrowException as error:
            raise ValueError(
                f"A carried column changes its type between inputs ({error}). Write to a folder."
            ) from None

    with ExitStack() as stack:
        yield write
        writer.write_table(pa.concat_tables(waiting))


@contextmanager
def _text_writer(file: IO[bytes], form: str) -> Iterator[Write]:
    lines = partial(_lines, delimiter="\t" if form == "tsv" else ",")
    tables_before = count()

    def write(table: pa.Table) -> None:
        if not next(tables_before):
            stream.write(lines([pa.array([name]) for name in table.column_names]))
        stream.write(lines([column.combine_chunks() for column in table.columns]))

    is_packed = form == "csv.gz"
    with gzip.GzipFile("", "wb", 1, file, mtime=0) if is_packed else nullcontext(file) as stream:
        yield write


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
