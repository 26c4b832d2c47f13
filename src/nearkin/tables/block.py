"""A run of consecutive rows of a file, which is what every reader yields."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.estimators.encoding.raw_table import MatrixColumns, RawTable
from nearkin.estimators.encoding.spelling import decoded, is_text

BLOCK_VALUES = 2**20
BLOCK_ROWS = 2**16
_FEWEST_ROWS, _WIDE_ROOM = 512, 10


@dataclass(frozen=True)
class Reading:
    """What a file cannot say about itself."""

    encoding: str = "utf-8"
    decimal: str | None = None
    sheet: str | None = None
    na: tuple[str, ...] = ()
    refuses_gaps: bool = False


class Request(NamedTuple):
    """What a reader is told, beside the file."""

    source: str  # the file's name in messages
    reading: Reading
    known_names: Collection[str]  # columns that are expected, which help to find a header
    share_read: Callable[[], float]  # of the file's bytes


@dataclass(frozen=True)
class Block:
    """Rows of a table, and what it takes to point at one of them in a message."""

    source: str
    columns: Mapping[str, pa.Array]
    positions: Sequence[int]  # of each row in its file, from 1
    share_read: float  # of the file, once this block is done
    has_header: bool = True
    unit: str = "row"
    decimal: str | None = None  # the file's decimal mark, where it is known
    title_rows: int = 0  # skipped above the header
    stored_index: Collection[str] = ()  # the columns that name the rows

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> Block:
        columns: Mapping[str, pa.Array]
        if isinstance(self.columns, MatrixColumns):
            columns = MatrixColumns(self.columns.matrix[rows], self.columns.names)
        else:
            columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, positions=self.positions[rows])

    def split(self, most_rows: int) -> Iterator[Block]:
        """Yield the block in parts of one size."""
        step = -(-len(self) // max(1, -(-len(self) // most_rows)))
        if step == len(self):
            yield self
        else:
            yield from (self[first : first + step] for first in range(0, len(self), step))

    def places(self, *, named: bool) -> pa.Array:
        """Name each row by its place, with the file's name or without."""
        numbers = pa.array(np.asarray(self.positions, np.int64)).cast(pa.string())
        return pc.binary_join_element_wise(f"{self.source}, " * named + self.unit, numbers, " ")

    def place(self, row: int, column: str) -> str:
        """Name one cell."""
        named = f'column "{column}"' if self.has_header else column
        return f"{self.source}, {self.unit} {self.positions[row]}, {named}"

    def table(self, names: Mapping[str, str], reading: Reading) -> RawTable:
        """Return some columns. `names` has the name that each gets, and the one that it has."""
        whole = RawTable(self.columns, decimal=self.decimal, file_place=self.place)
        return replace(whole.select(names), na=reading.na, refuses_gaps=reading.refuses_gaps)

    def blank_rows(self) -> NDArray[np.bool_]:
        """Mark the rows in which every cell is empty."""
        blank = np.ones(len(self), bool)
        for column in self.columns.values():
            if not (blank := blank & is_empty(column)).any():
                break
        return blank


def without_blank_end(blocks: Iterator[Block]) -> Iterator[Block]:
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


def rows_per_block(values_per_row: int) -> int:
    """Return how many rows of this width make a block."""
    fitting = BLOCK_VALUES // max(1, values_per_row)
    # Each column of a block costs some microseconds, so wide rows get more room.
    return max(1, min(BLOCK_ROWS, max(fitting, min(_FEWEST_ROWS, _WIDE_ROOM * fitting))))


def as_text(column: pa.Array) -> pa.Array:
    """Return any column as strings. Bytes that are not UTF-8 are written in hexadecimal."""
    if column.type != pa.uuid():
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.string())
    return pa.array(map(_cell_text, column.to_pylist()), pa.string())


def as_names(column: pa.Array) -> pa.Array:
    """Return any column as text without outer spaces."""
    return trimmed(as_text(decoded(column)))


def _cell_text(cell: object) -> str | None:
    if not isinstance(cell, bytes):
        return None if cell is None else str(cell)
    try:
        return cell.decode()
    except UnicodeError:
        return cell.hex()


def trimmed(column: pa.Array) -> pa.Array:
    """Return text without its outer spaces, and null where nothing is left."""
    if not is_text(column.type):
        return column
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(text, ""), None, text)


def is_empty(column: pa.Array) -> NDArray[np.bool_]:
    """Mark the cells that hold nothing."""
    return trimmed(decoded(column)).is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
