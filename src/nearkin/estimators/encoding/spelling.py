"""Which cells are numbers or gaps, and their values."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = ("", "?", "na", "n/a", "nan", "null", "none", *_SPREADSHEET_ERRORS)  # in any letter case
UNITS = "$£¥€%"

# Python and Arrow both read these patterns.
_SPACES = " '\u2019\u00a0\u202f"  # these group digits whatever the decimal mark
_CURRENCY, _PAD = "[$£¥€]", "[ \u00a0\u202f]?"


def _spelling(mark: str, other_mark: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{other_mark}{_SPACES}][0-9]{{3}})+"
    digits = rf"(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    before = rf"(?:[-+]?{_CURRENCY}{_PAD}|{_CURRENCY}{_PAD}[-+]){digits}"
    return rf"^(?:[-+]?{digits}(?:e[-+]?[0-9]+|{_PAD}[{UNITS}])?|{before})$"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_is_number = re.compile("|".join([*_SPELLINGS.values(), "^(?:true|false)$"]), re.IGNORECASE).match


@lru_cache(maxsize=4096)
def is_number(cell: str) -> bool:
    """Say whether a cell spells a number, with either decimal mark."""
    return _is_number(cell.strip().replace("\u2212", "-")) is not None


@lru_cache(maxsize=4096)
def is_word(cell: str) -> bool:
    """Say whether a cell is neither a number nor a gap."""
    return cell.strip().lower() not in MISSING and not is_number(cell)


def is_ambiguous(cell: str) -> bool:
    """Say whether a cell, such as 1.234, is one number or another by the decimal mark."""
    digits = cell.strip().strip("€%-+\u2212" + _SPACES)
    return re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", digits) is not None


def decimal_mark(cells: Iterable[str] | pa.Array) -> str | None:
    """Return the mark that cells such as 0,5 prove, or None if they prove neither or both."""
    text = cells if isinstance(cells, pa.Array) else pa.array(cells, pa.string())
    point, comma = _fits(_cleaned(text.unique(), ()))
    by_point, by_comma = pc.and_not(point, comma).true_count, pc.and_not(comma, point).true_count
    return None if bool(by_point) == bool(by_comma) else "." if by_point else ","


def is_text(kind: pa.DataType) -> bool:
    """Say whether the type is one of strings, which may yet spell numbers."""
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_numeric(kind: pa.DataType) -> bool:
    """Say whether the type is one of numbers or booleans."""
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def decoded(column: pa.Array) -> pa.Array:
    """Return a column of categories as their values."""
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def parse_numbers(
    cells: pa.Array, decimal: str | None = None, na: Collection[str] = ()
) -> NDArray[np.floating]:
    """Return the value of each cell: NaN for a gap, and infinity for what is no finite number.

    Only a cell such as 1,234 needs the decimal mark. Any other shows its own. `na` adds to the
    texts that mean a gap, and one that spells a number matches that number however it is stored.
    """
    cells = decoded(cells)
    if pa.types.is_decimal(cells.type):
        cells, decimal = cells.cast(pa.string()), "."  # Arrow's direct cast rounds twice
    if is_text(cells.type):
        values = _parse_text(cells, decimal, na)
    elif is_numeric(cells.type):
        narrow = cells.type.bit_width <= 16 or cells.type == pa.float32()
        values = np.asarray(cells.cast(pa.float32() if narrow else pa.float64(), safe=False))
    else:
        values = np.where(np.asarray(cells.is_valid()), np.inf, np.nan)
    return without_sentinels(values, na)


def without_sentinels(values: NDArray[np.floating], na: Collection[str]) -> NDArray[np.floating]:
    """Return the values with NaN for those that `na` spells, such as -999 or Infinity."""
    for text in na:
        with suppress(ValueError), np.errstate(over="ignore"):
            values = np.where(values == float(text), np.nan, values)
    return values


def _parse_text(cells: pa.Array, decimal: str | None, na: Collection[str]) -> NDArray[np.floating]:
    if decimal != "," and (values := _parse_plain(cells)) is not None:
        return values
    distinct = cells.dictionary_encode(null_encoding="encode")
    text = _cleaned(distinct.dictionary, na)
    values = None
    if decimal != ",":
        values = _parse_plain(text)
    elif not pc.match_substring(text, ".").true_count:
        values = _parse_plain(pc.replace_substring(text, ",", "."))
    if values is None:
        values = _parse_any(text, decimal)
    return values[distinct.indices.to_numpy()]


def _parse_plain(text: pa.Array) -> NDArray[np.floating] | None:
    """Read cells that all need none of the slow patterns."""
    try:
        text[:256].cast(pa.float64())  # a cast that fails is slow, as it goes on to the end
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _parse_any(text: pa.Array, decimal: str | None) -> NDArray[np.floating]:
    point, comma = _fits(text)
    either = pc.and_(point, comma)
    if decimal == ",":
        point = pc.and_not(point, either)
    else:
        comma = pc.and_not(comma, either)
    if decimal is None:  # 1.234 is taken as it stands, and 1,234 is refused
        point = pc.and_not(point, pc.and_(either, pc.match_substring(text, ",")))
    words = pa.array(["false", "true"], text.type)
    values = np.asarray(pc.index_in(text, words).cast(pa.float64()).fill_null(np.inf)).copy()
    for fits, mark, other_mark in ((point, ".", ","), (comma, ",", ".")):
        rows = np.flatnonzero(np.asarray(fits.fill_null(False)))
        plain = pc.replace_substring_regex(text.take(rows), f"[{other_mark}{_SPACES}$£¥€]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), "%", "e-2")
        values[rows] = np.asarray(plain.cast(pa.float64()))
    values[np.asarray(text.is_null())] = np.nan
    return values


def _fits(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Mark the cells that are numbers with a decimal point, and those with a decimal comma."""
    point, comma = (pc.match_substring_regex(text, spelling) for spelling in _SPELLINGS.values())
    # Those who write $32,000 write a decimal point.
    return point, pc.and_not(comma, pc.and_(point, pc.match_substring_regex(text, "^.?[$£¥].*,")))


def _cleaned(cells: pa.Array, na: Collection[str]) -> pa.Array:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    gaps = pa.array([*MISSING, *(word.strip().lower() for word in na)], text.type)
    return pc.if_else(pc.is_in(text, gaps), None, pc.replace_substring(text, "\u2212", "-"))
