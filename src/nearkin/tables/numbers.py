"""Which cells are numbers, and their values."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.tables.block import Block, Numbers, is_text, trimmed

MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null", "none")  # in any letter case
AMBIGUOUS = "can be read in two ways. Pass --decimal with the decimal mark, . or ,"

# Python and Arrow both read these patterns.
_SPACES = " '\u2019\u00a0\u202f"  # these group digits whatever the decimal mark


def _spelling(mark: str, other_mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other_mark}{_SPACES}]\d{{3}})+"
    return rf"^[-+]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?$"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_NUMBER = "|".join([*_SPELLINGS.values(), "^(?:true|false)$"])
# A column of these was meant as numbers, so it gets an error and is not passed over as text.
_MEANT_AS_NUMBER = _NUMBER + r"|^[-+]?(?:inf|infinity)$|^[-+<>$€£]? ?\d+(?:[.,]\d+)? ?[%€]?$"
_is_number = re.compile(_NUMBER, re.IGNORECASE).match


@lru_cache(maxsize=4096)
def is_number(cell: str) -> bool:
    """Say whether a cell spells a number, with either decimal mark."""
    return _is_number(cell.strip().replace("\u2212", "-")) is not None


@lru_cache(maxsize=4096)
def is_word(cell: str) -> bool:
    """Say whether a cell is neither a number nor a missing value."""
    return cell.strip().lower() not in MISSING and not is_number(cell)


def is_ambiguous(cell: str) -> bool:
    """Say whether a cell, such as 1.234, is one number or another by the decimal mark."""
    return re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell.strip()) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that cells such as 0,5 prove, or None if they prove neither or both."""
    proved = set()
    for cell in {cell.strip().lower() for cell in cells}:
        marks = [mark for mark, spelling in _SPELLINGS.items() if re.match(spelling, cell)]
        if len(marks) == 1:
            proved.add(marks[0])
    return proved.pop() if len(proved) == 1 else None


def content(pieces: Sequence[pa.Array]) -> Literal["numbers", "text", "nothing", "other"]:
    """Say what a column, given in pieces, holds. It is numbers if half of its values are."""
    numbers = values = 0
    for piece in pieces:
        column = _elements(piece)
        if is_text(column):
            try:
                column = column.cast(pa.float64())
            except pa.ArrowInvalid:
                text = _cleaned(column).drop_null()
                numbers += pc.match_substring_regex(text, _MEANT_AS_NUMBER).true_count
                values += len(text)
                continue
        present = column.is_null(nan_is_null=True).false_count
        numbers += present * _is_numeric(column.type)
        values += present
    if 0 < values <= 2 * numbers:
        return "numbers"
    if is_text(pieces[0]) or pa.types.is_temporal(pieces[0].type) or pieces[0].type == pa.uuid():
        return "text" if values else "nothing"
    return "other"


def is_vector(column: pa.Array) -> bool:
    """Say whether each cell of the column is a list."""
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def vector_length(column: pa.Array) -> int | None:
    """Return the number of features in the column's first cell that has any."""
    if not is_vector(column):
        return 1
    lengths = _lengths(column)
    return int(lengths[lengths > 0][0]) if lengths.any() else None


def _lengths(column: pa.Array) -> NDArray[np.intp]:
    """Count the values in each cell, through lists of lists."""
    if not is_vector(column):
        return np.ones(len(column), np.intp)
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if not is_vector(inner := column.flatten()):
        return lengths
    return np.diff(np.r_[0, _lengths(inner).cumsum()][np.r_[0, lengths.cumsum()]])


def read_numbers(block: Block, name: str, width: int) -> Numbers:
    """Return a column as rows x `width` floats, with NaN for each missing value."""
    column = block.columns[name]
    filled = np.arange(len(column))
    if is_vector(column) or width > 1:
        lengths = _lengths(column)
        filled = np.flatnonzero(lengths)
        if (wrong := filled[lengths[filled] != width]).size:
            raise ValueError(
                f"{block.place(wrong[0], name)} holds {lengths[wrong[0]]} values, not {width}."
            )
    cells = _elements(column)
    values, bad = _parse(cells, block.decimal)
    if bad.any():
        first = int(bad.argmax())
        cell = str(cells[first].as_py()).strip()
        problem = f'is not a finite number. Fix the cell, or pass --ignore "{name}".'
        if is_ambiguous(cell):
            problem = AMBIGUOUS
        raise ValueError(f'{block.place(filled[first // width], name)}: "{cell:.60}" {problem}')
    if len(filled) == len(column):
        return values.reshape(-1, width)
    matrix = np.full((len(column), width), np.nan, values.dtype)
    matrix[filled] = values.reshape(-1, width)
    return matrix


def _elements(column: pa.Array) -> pa.Array:
    return _elements(column.flatten()) if is_vector(column) else column


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _parse(cells: pa.Array, decimal: str | None) -> tuple[Numbers, NDArray[np.bool_]]:
    """Return the values, and a mark on each cell that is neither finite nor missing."""
    if pa.types.is_decimal(cells.type):
        cells, decimal = cells.cast(pa.string()), "."  # Arrow's direct cast rounds twice
    if is_text(cells):
        with suppress(pa.ArrowInvalid):
            cells = cells if decimal == "," else cells.cast(pa.float64())
    if is_text(cells):
        text = _cleaned(cells)
        cells = _spelt_numbers(text, decimal)
        values = cells.to_numpy(zero_copy_only=False)
        return values, ~np.isfinite(values) & text.is_valid().to_numpy(zero_copy_only=False)
    if not _is_numeric(cells.type):
        return np.full(len(cells), np.nan), cells.is_valid().to_numpy(zero_copy_only=False)
    narrow = cells.type.bit_width <= 16 or cells.type == pa.float32()
    floats = cells.cast(pa.float32() if narrow else pa.float64(), safe=False)
    values = floats.to_numpy(zero_copy_only=False)
    return values, np.isinf(values)


def _cleaned(cells: pa.Array) -> pa.Array:
    text = pc.utf8_lower(trimmed(cells))
    text = pc.replace_substring(text, "\u2212", "-")
    return pc.if_else(pc.is_in(text, pa.array(MISSING, text.type)), None, text)


def _spelt_numbers(text: pa.Array, decimal: str | None) -> pa.Array:
    """Return the value of each cell, or null if it is no number.

    Only a cell such as 1,234 needs the file's decimal mark. Any other shows its own.
    """
    with suppress(pa.ArrowInvalid):  # most columns need none of the slow patterns
        if decimal != ",":
            return text.cast(pa.float64())
        if not pc.match_substring(text, ".").true_count:
            return pc.replace_substring(text, ",", ".").cast(pa.float64())
    fits = {mark: pc.match_substring_regex(text, form) for mark, form in _SPELLINGS.items()}
    if decimal is None:
        ambiguous = pc.and_(fits[","], pc.match_substring(text, ","))
        fits["."], fits[","] = pc.and_not(fits["."], ambiguous), pc.and_not(fits[","], fits["."])
    plain = pc.index_in(text, pa.array(["false", "true"], text.type)).cast(text.type)
    for mark, other_mark in (".,", ",.") if decimal == "," else (",.", ".,"):  # the last prevails
        ungrouped = pc.replace_substring_regex(text, f"[{other_mark}{_SPACES}]", "")
        plain = pc.if_else(fits[mark], pc.replace_substring(ungrouped, mark, "."), plain)
    return plain.cast(pa.float64())
