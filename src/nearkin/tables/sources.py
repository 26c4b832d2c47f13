"""The files that a path stands for, and their rows in blocks."""

import io
import lzma
import os
import re
import stat
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from compression import zstd
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast
from urllib.parse import unquote
from zipfile import BadZipFile

import pyarrow as pa
from python_calamine import CalamineError

from nearkin.tables.block import Block, Reading, Request
from nearkin.tables.formats.recognition import read_any

STANDARD_INPUT = "-"
# These keep deleted rows in their folder, and a log of which files are live.
_VERSIONED = {
    "Delta Lake": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/*.metadata.json*",
    "Paimon": "snapshot/snapshot-[0-9]*",
}
# By convention, files about the data; then what Excel and Windows leave in a folder.
_NOT_DATA = re.compile(r"[._]|~\$|(desktop\.ini|thumbs\.db)$", re.IGNORECASE)

Stamp = tuple[int, int, int]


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
    except OSError, ValueError:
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
        if _NOT_DATA.match(name):
            continue
        if os.path.isdir(path):
            yield from _walk(path, (*folders, name))
        else:
            yield Source(path, folders, _stamp(path))


def read_table(source: Source, reading: Reading, known_names: Collection[str]) -> Iterator[Block]:
    """Yield the table in blocks, at least one. `known_names` help to recognise its header."""
    partitions = dict(unquote(name).split("=", 1) for name in source.folders if "=" in name)
    try:
        # Python opens every file, so no library can take a name for a URL or a pattern.
        raw = sys.stdin.buffer if source.path == STANDARD_INPUT else io.FileIO(source.path)
        with io.BufferedReader(cast(io.RawIOBase, raw)) as file:
            size = source.size
            request = Request(
                str(source), reading, known_names, lambda: file.tell() / size if size else 0.0
            )
            for block in read_any(cast(io.BufferedReader, file), request, seeks=size > 0):
                source.check_unchanged()
                block = replace(block, decimal=block.decimal or reading.decimal)
                yield _with_partitions(block, partitions) if partitions else block
    except UnicodeError:
        raise ValueError(
            f"{source} is not {reading.encoding} text. Pass --encoding with its encoding, "
            "such as cp1252 or utf-16."
        ) from None
    except (
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
        pa.ArrowException,
        CalamineError,
        BadZipFile,
    ) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"{source} cannot be read: {reason}") from error
    except MemoryError as error:
        raise ValueError(
            f"{source} cannot be read: it is damaged, or too large for the memory."
        ) from error
    finally:
        source.check_unchanged()  # the likelier cause of any error


def _with_partitions(block: Block, partitions: Mapping[str, str]) -> Block:
    columns = dict(block.columns)
    for name, value in partitions.items():
        cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
        columns.setdefault(name, pa.repeat(pa.scalar(cell, pa.string()), len(block)))
    return replace(block, columns=columns)
