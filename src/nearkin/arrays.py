"""Turn what users pass into the plain matrices that the kernels read."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nearkin.limits import MAX_FEATURES, check_count, check_size
from nearkin.threads import run_chunks

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Points = NDArray[Any]  # C-contiguous and finite; uint8, int8, float32 or float64

_SECONDS_PER_VALUE = 1e-9
_CACHED_VALUES = 2**16  # a piece this large is still in cache when it is checked


def as_matrix(data: Any, name: str) -> NDArray[Any]:
    """Return `data` as a 2-D array of real numbers, without a copy where it already is one."""
    if np.ma.is_masked(data):
        data = data.astype(np.float64).filled(np.nan)
    try:
        matrix = np.asarray(data)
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
        return _parse_objects(matrix, data, name)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {matrix.dtype}.")
    return matrix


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
    named = f" ({data.columns[column]!r})" if hasattr(data, "columns") else ""
    return f"row {row}, column {column}{named}"
