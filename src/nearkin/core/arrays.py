"""Turn what users pass into the plain matrices that the kernels read."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nearkin.core.frames import column_names, column_values, gaps_as_nan
from nearkin.core.limits import MAX_FEATURES, check_count, check_size
from nearkin.core.threads import run_chunks

Array = NDArray[Any]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Points = NDArray[Any]  # C-contiguous and finite; uint8, int8, float32 or float64

EXACT_INTEGERS = 2**53  # float64 holds every whole number up to this

_SECONDS_PER_VALUE = 1e-9
_CACHED_VALUES = 2**16  # a piece this large is still in cache when it is checked


def as_matrix(data: Any, name: str) -> NDArray[Any]:
    """Return `data` as a 2-D array of real numbers, without a copy where it already is one."""
    filled = gaps_as_nan(data) if np.ma.is_masked(data) else data
    try:
        matrix = np.asarray(filled)
    except ValueError as error:
        raise ValueError(f"{name} must have the same number of features in every row.") from error
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, rows by features, but its shape is {matrix.shape}. "
            "Use reshape(1, -1) for one row, or reshape(-1, 1) for one feature."
        )
    if matrix.shape[1] == 0:
        raise ValueError(f"{name} has no features.")
    check_count(matrix.shape[1], MAX_FEATURES, f"features in {name}")
    if matrix.dtype.kind in "OUS":
        matrix = _parse_objects(gaps_as_nan(matrix), data, name)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {matrix.dtype}.")
    require_exact(matrix, data, name)
    return matrix


def require_exact(matrix: NDArray[Any], data: Any, name: str) -> None:
    """Refuse a whole number in `data` that float64 would round. `matrix` is `data` as an array."""
    floats_as_given = matrix.dtype.kind == "f" and getattr(data, "dtype", object) == matrix.dtype
    if matrix.itemsize < 8 or floats_as_given or not matrix.size:
        return
    if matrix.min() > -EXACT_INTEGERS and matrix.max() < EXACT_INTEGERS:
        return
    large = (matrix >= EXACT_INTEGERS) | (matrix <= -EXACT_INTEGERS)
    for column in np.flatnonzero(large.any(axis=0)).tolist():
        values = matrix[:, column] if matrix.dtype.kind in "iu" else column_values(data, column)
        if (rounded := _would_round(values)).any():
            row = np.flatnonzero(~np.isnan(matrix[:, column]))[rounded.argmax()]
            raise _rounding_error(name, values[rounded.argmax()], _place(data, row, column))


def require_exact_sparse(table: Any, name: str) -> None:
    """Refuse a whole number that float64 would round, in a sparse array of any format."""
    if table.dtype.kind in "iu" and table.dtype.itemsize == 8:
        entries = table.tocoo()
        if (rounded := _would_round(entries.data)).any():
            at = rounded.argmax()
            place = _place(table, entries.row[at], entries.col[at])
            raise _rounding_error(name, entries.data[at], place)


def as_points(data: Any, name: str, *, copy: bool = False, n_threads: int = 1) -> Points:
    """Return `data` in a dtype that the kernels read, refusing NaN and infinity.

    Values are kept exactly. Whole numbers from 0 to 255 become bytes, whatever their dtype.
    """
    matrix = as_matrix(data, name)
    dtypes = [_lossless_dtype(matrix.dtype)]
    if dtypes[0].itemsize > 1 and _starts_with_bytes(matrix):
        dtypes.insert(0, np.dtype(np.uint8))
    for dtype in dtypes:
        ready = dtype == matrix.dtype and matrix.flags.c_contiguous and matrix.flags.aligned
        if ready and not copy:
            points = matrix
        else:
            check_size(matrix.shape, dtype.itemsize, f"A copy of {name}")
            points = np.empty(matrix.shape, dtype)
        if _fill_and_check(points, matrix, n_threads):
            return points
    with np.errstate(over="ignore"):
        row, column = divmod(int(np.isfinite(matrix.astype(dtype)).argmin()), matrix.shape[1])
    value = "NaN" if np.isnan(matrix[row, column]) else "infinity"
    raise ValueError(f"{name} contains {value} at {_place(data, row, column)}.")


def plain(array: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return an array in C order and aligned, which one unpickled in place may not be."""
    ordered = np.ascontiguousarray(array, dtype)
    return ordered if ordered.flags.aligned else ordered.copy()


def _lossless_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.itemsize == 1:
        return np.dtype(np.int8 if dtype.kind == "i" else np.uint8)
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def _starts_with_bytes(matrix: NDArray[Any]) -> bool:
    if matrix.size < 1024:  # too small to gain
        return False
    return all(0 <= value <= 255 and value % 1 == 0 for value in matrix[0, :32].tolist())


def _fill_and_check(points: Points, matrix: NDArray[Any], n_threads: int) -> bool:
    """Copy `matrix` into `points`, and say whether every value arrived finite and unchanged."""
    narrowed = points.itemsize == 1 < matrix.itemsize
    if points is matrix and points.itemsize == 1:
        return True
    may_be_infinite = points.itemsize > 1 and matrix.dtype.kind == "f"
    piece_rows = max(1, _CACHED_VALUES // matrix.shape[1])

    def fill(chunk: slice) -> bool:
        for start in range(chunk.start, chunk.stop, piece_rows):
            piece = slice(start, min(start + piece_rows, chunk.stop))
            if points is not matrix:
                with np.errstate(invalid="ignore", over="ignore"):
                    points[piece] = matrix[piece]
            if narrowed and not (points[piece] == matrix[piece]).all():
                return False
            if may_be_infinite and not np.isfinite(points[piece]).all():
                return False
        return True

    return all(run_chunks(fill, len(matrix), matrix.shape[1] * _SECONDS_PER_VALUE, n_threads))


def _would_round(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the whole numbers, and times, that float64 cannot hold."""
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


def _rounding_error(name: str, value: object, place: str) -> ValueError:
    """Return the error for a whole number that float64 cannot hold."""
    return ValueError(
        f"{name} contains {value} at {place}. Distances are computed in float64, which rounds "
        "whole numbers beyond 2**53. Subtract an origin, such as the earliest time, or convert "
        "the column to float to accept the rounding."
    )


def _parse_objects(matrix: NDArray[Any], data: Any, name: str) -> Floats:
    try:
        return matrix.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        for (row, column), value in np.ndenumerate(matrix):
            try:
                float(value)
            except (TypeError, ValueError, OverflowError):
                raise ValueError(
                    f"{name} has {str(value)!r} at {_place(data, row, column)}, "
                    "which is not a number."
                ) from None
        raise


def _place(data: Any, row: int, column: int) -> str:
    named = f" ({names[column]!r})" if (names := column_names(data)) else ""
    return f"row {row}, column {column}{named}"
