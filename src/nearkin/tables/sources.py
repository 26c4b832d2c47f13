"""Open a table of any format, known by its first bytes, and yield it in blocks."""

import gzip
import io
import math
import os
import re
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, cast
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from python_calamine import CalamineError

from nearkin.tables.block import Block, column_names, rows_per_block
from nearkin.tables.delimited import read_delimited
from nearkin.tables.workbook import read_workbook

STANDARD_INPUT = "-"
_PARQUET, _NUMPY, _GZIP = b"PAR1", b"\x93NUMPY", b"\x1f\x8b"
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# These keep deleted rows in their folder, and a log of which files are live.
_VERSIONED = {
    "Delta Lake": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/*.metadata.json*",
    "Paimon": "snapshot/snapshot-[0-9]*",
}

Stamp = tuple[int, int, int]


@dataclass(frozen=True)
class Reading:
    """What a file cannot say about itself."""

    encoding: str = "utf-8"
    decimal: str | None = None
    sheet: str | None = None


class Source(NamedTuple):
    """One file, and the folders between it and the folder that the user named."""

    path: str
    folders: tuple[str, ...] = ()
    stamp: Stamp | None = None  # when the job began

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @property
    def size(self) -> int:
        """The file's bytes, or 0 for a pipe."""
        return self.stamp[0] if self.stamp else 0

    def check_unchanged(self) -> None:
        """Refuse a file that has been written since the job began."""
        if self.stamp and _stamp(self.path) != self.stamp:
            raise ValueError(f"{self} changed during the job. Run it again when the file is whole.")


def _stamp(path: str) -> Stamp | None:
    """Return what changes whenever a file is written, or None for a pipe or a lost file."""
    try:
        status = os.stat(sys.stdin.fileno() if path == STANDARD_INPUT else path)
    except (OSError, ValueError):
        return None
    # Unlike the time of modification, the time of change cannot be copied or set back.
    stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stamp if stat.S_ISREG(status.st_mode) else None


def list_sources(paths: Iterable[str]) -> list[Source]:
    """Return the files at `paths`. Those of a folder come in natural order: 2 before 10."""
    sources = []
    for path in paths:
        if path == STANDARD_INPUT or not os.path.isdir(path):
            sources.append(Source(path, (), _stamp(path)))
            continue
        for parent in Path(path).resolve().parents:
            _refuse_versioned(parent)
        if not (found := list(_walk(path, ()))):
            raise ValueError(f"The folder {path} has no tables.")
        sources += found
    return sources


def _refuse_versioned(folder: Path) -> None:
    for name, log in _VERSIONED.items():
        if any(folder.glob(log)):
            raise ValueError(
                f"{folder} is a table in the {name} format, whose files hold deleted rows too. "
                "Export its live rows to Parquet."
            )


def _walk(folder: str, folders: tuple[str, ...]) -> Iterator[Source]:
    def natural(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    _refuse_versioned(Path(folder))
    for name in sorted(os.listdir(folder), key=natural):
        path = os.path.join(folder, name)
        if name.startswith((".", "_")):  # by convention, files about the data
            continue
        if os.path.isdir(path):
            yield from _walk(path, (*folders, name))
        else:
            yield Source(path, folders, _stamp(path))


def read_table(source: Source, reading: Reading, known_names: Collection[str]) -> Iterator[Block]:
    """Yield the table in blocks, at least one. `known_names` help to recognise its header."""
    partitions = dict(unquote(name).split("=", 1) for name in source.folders if "=" in name)
    try:
        with ExitStack() as stack:
            for block in _read(source, reading, known_names, stack):
                source.check_unchanged()
                for name, value in partitions.items():
                    cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                    column = pa.repeat(pa.scalar(cell, pa.string()), len(block))
                    block.columns.setdefault(name, column)
                yield block
    except UnicodeError:
        raise ValueError(
            f"{source} is not {reading.encoding} text. Pass --encoding with its encoding, "
            "such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException, CalamineError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"{source} cannot be read: {reason}") from error
    finally:
        source.check_unchanged()  # the likelier cause of any error


def _read(
    source: Source, reading: Reading, known_names: Collection[str], stack: ExitStack
) -> Iterator[Block]:
    # Python opens every file, so no library can take a name for a URL or a pattern.
    raw = sys.stdin.buffer if source.path == STANDARD_INPUT else io.FileIO(source.path)
    buffered = stack.enter_context(io.BufferedReader(cast(io.RawIOBase, raw)))
    file: BinaryIO = buffered
    name, magic, size = str(source), buffered.peek(len(_NUMPY)), source.size
    if magic.startswith((_PARQUET, _NUMPY, *_WORKBOOK)) and not size:  # these need to seek
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(buffered, file)
        file.seek(0)
    if magic.startswith(_PARQUET):
        return _read_parquet(file, name, reading.decimal)
    if magic.startswith(_NUMPY):
        return _read_array(file, name)
    if magic.startswith(_WORKBOOK):
        blocks = read_workbook(file, name, known_names, reading.decimal, reading.sheet)
    else:
        data = gzip.GzipFile(fileobj=file) if magic.startswith(_GZIP) else file
        text = stack.enter_context(io.TextIOWrapper(data, reading.encoding))
        blocks = read_delimited(
            text, name, known_names, reading.decimal, lambda: file.tell() / size if size else 0.0
        )
    return _without_blank_end(blocks)


def _without_blank_end(blocks: Iterator[Block]) -> Iterator[Block]:
    """Drop the rows of bare separators that spreadsheets leave below a table."""
    held: list[Block] = []
    is_first = True
    for block in blocks:
        end = int(np.flatnonzero(~block.blank_rows()).max(initial=-1)) + 1
        if end or is_first:
            yield from held
            yield block if end == len(block) else block[:end]
            held, is_first = [], False
        if end < len(block):
            held.append(block[end:])


def _read_parquet(file: BinaryIO, source: str, decimal: str | None) -> Iterator[Block]:
    # With a buffer, Arrow reads page by page instead of a whole row group at once.
    table = pq.ParquetFile(
        file,
        buffer_size=2**16,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # nanoseconds span only the years 1677 to 2262
    )
    names = column_names(table.schema_arrow.names, source)
    n_rows = table.metadata.num_rows
    batches = [pa.record_batch([pa.nulls(0, field.type) for field in table.schema_arrow], names)]
    if n_rows:
        group = table.metadata.row_group(0)
        n_values = sum(group.column(column).num_values for column in range(group.num_columns))
        step = rows_per_block(n_values // max(1, group.num_rows))
        batches = table.iter_batches(step, use_threads=False)
    done = 0
    for batch in batches:
        columns = dict(zip(names, map(_plain, batch.columns), strict=True))
        rows = range(done + 1, done + len(batch) + 1)
        done += len(batch)
        yield Block(source, columns, rows, done / max(1, n_rows), decimal=decimal)


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    if column.type == pa.bool8():
        return column.storage.cast(pa.bool_())
    if isinstance(column, pa.ExtensionArray) and column.type.extension_name == "arrow.json":
        return _plain(column.storage)
    if isinstance(column, pa.ExtensionArray) and pa.types.is_nested(column.storage.type):
        return column.storage
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column


def _read_array(file: BinaryIO, source: str) -> Iterator[Block]:
    try:
        version = np.lib.format.read_magic(file)
        read_header = getattr(np.lib.format, f"read_array_header_{min(version[0], 2)}_0")
        shape, is_fortran, dtype = read_header(file)
        order: Literal["C", "F"] = "F" if is_fortran else "C"
        offset = file.tell()
        if dtype.hasobject or len(shape) != (1 if dtype.names else 2):
            raise ValueError(f"it must be rows by columns of numbers, not {dtype} of shape {shape}")
        np.memmap(file, dtype, "r", offset, shape, order)
    except ValueError as error:
        raise ValueError(f"{source} cannot be read: {error}") from error
    names = column_names(dtype.names or [""] * shape[1], source)
    step = rows_per_block(len(names))
    for first in range(0, max(1, shape[0]), step):
        # Read, and not mapped: a map crashes the process if the file is cut short meanwhile.
        rows = np.empty((min(step, shape[0] - first), *shape[1:]), dtype, order)
        by_column = is_fortran and rows.ndim == 2
        for column, run in enumerate(rows.T if by_column else [rows]):
            start = column * shape[0] + first if by_column else first * math.prod(shape[1:])
            file.seek(offset + start * dtype.itemsize)
            run[:] = np.frombuffer(file.read(run.nbytes), dtype).reshape(run.shape)
        rows = np.asarray(rows, dtype.newbyteorder("="), order="F")
        arrays = [rows[field] for field in dtype.names] if dtype.names else rows.T
        columns = dict(zip(names, map(_arrow_column, arrays), strict=True))
        last = first + len(rows)
        positions = range(first + 1, last + 1)
        yield Block(source, columns, positions, last / max(1, shape[0]), bool(dtype.names))


def _arrow_column(values: NDArray[np.generic]) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), math.prod(values.shape[1:]))
