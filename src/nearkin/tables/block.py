"""A run of consecutive rows of a table, which is what every reader yields."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Numbers = NDArray[np.floating]

BLOCK_VALUES = 2**20
BLOCK_ROWS = 2**16


@dataclass(frozen=True)
class Block:
    """Rows of a table, and what it takes to point at one of them in a message."""

    source: str
    columns: dict[str, pa.Array]
    positions: Sequence[int]  # of each row in its file, from 1
    share_read: float  # of the file, once this block is done
    has_header: bool = True
    unit: str = "row"
    decimal: str | None = None  # the file's decimal mark, where it is known
    title_rows: int = 0  # skipped above the header

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> "Block":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, positions=self.positions[rows])

    def place(self, row: int, column: str) -> str:
        """Name one cell."""
        named = f'column "{column}"' if self.has_header else column
        return f"{self.source}, {self.unit} {self.positions[row]}, {named}"

    def blank_rows(self) -> NDArray[np.bool_]:
        """Mark the rows in which every cell is empty."""
        blank = np.ones(len(self), bool)
        for column in self.columns.values():
            if not (blank := blank & is_empty(column)).any():
                break
        return blank


def rows_per_block(values_per_row: int) -> int:
    """Return how many rows of this width make a block."""
    return max(1, min(BLOCK_ROWS, BLOCK_VALUES // max(1, values_per_row)))


def is_text(column: pa.Array) -> bool:
    """Say whether the column holds strings, which may yet spell numbers."""
    return isinstance(column, pa.StringArray | pa.LargeStringArray)


def as_text(column: pa.Array) -> pa.Array:
    """Return any column as strings. Bytes that are not UTF-8 are written in hexadecimal."""
    if column.type != pa.uuid():
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.string())
    return pa.array(map(_cell_text, column.to_pylist()), pa.string())


def _cell_text(cell: object) -> str | None:
    if not isinstance(cell, bytes):
        return None if cell is None else str(cell)
    try:
        return cell.decode()
    except UnicodeError:
        return cell.hex()


def trimmed(column: pa.Array) -> pa.Array:
    """Return text without its outer spaces, and null where nothing is left."""
    if not is_text(column):
        return column
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(text, ""), None, text)


def is_empty(column: pa.Array) -> NDArray[np.bool_]:
    """Mark the cells that hold nothing."""
    return trimmed(column).is_null(nan_is_null=True).to_numpy(zero_copy_only=False)


def positional_name(position: int) -> str:
    """Return the name of a column that has none. `position` counts from 0."""
    return f"column {position + 1}"


def column_names(header: Sequence[str], source: str) -> list[str]:
    """Return a distinct name for each cell of a header."""
    names = [cell.strip() or positional_name(position) for position, cell in enumerate(header)]
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f'{source} has {count} columns named "{name}". Rename all but one.')
    return names
