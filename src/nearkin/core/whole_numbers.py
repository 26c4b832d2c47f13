"""Find a whole number, such as a time in nanoseconds, that float64 would round."""

import numpy as np

from nearkin.core.arrays import Array, Mask
from nearkin.core.frames import column_values

EXACT_INTEGERS = 2**53  # float64 holds every whole number up to this


def first_rounded(matrix: Array, given: object) -> tuple[object, int, int] | None:
    """Return such a value with its row and column. `matrix` is what `given` was converted to."""
    floats_as_given = matrix.dtype.kind == "f" and getattr(given, "dtype", object) == matrix.dtype
    if matrix.itemsize < 8 or floats_as_given or not matrix.size:
        return None
    if matrix.min() > -EXACT_INTEGERS and matrix.max() < EXACT_INTEGERS:
        return None
    large = (matrix >= EXACT_INTEGERS) | (matrix <= -EXACT_INTEGERS)
    for column in np.flatnonzero(large.any(axis=0)).tolist():
        values = matrix[:, column] if matrix.dtype.kind in "iu" else column_values(given, column)
        if (rounded := _would_round(values)).any():
            rows = np.flatnonzero(~np.isnan(matrix[:, column]))
            return values[rounded.argmax()], int(rows[rounded.argmax()]), column
    return None


def _would_round(values: Array) -> Mask:
    if values.dtype == object:
        return np.array([float(whole) != whole for whole in map(_whole_or_zero, values)], bool)
    if values.dtype.kind not in "iumM":
        return np.zeros(len(values), bool)
    sizes = np.abs(values if values.dtype.kind == "u" else values.astype(np.int64)).astype("u8")
    lowest_bits = sizes & -sizes
    return (sizes >> 53 >= lowest_bits) & (sizes > 0)  # more than 53 bits from first to last


def _whole_or_zero(value: object) -> int:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return int(value.astype(np.int64))
    text = str(value).strip()
    return int(text) if text.lstrip("+-").isdecimal() else 0
