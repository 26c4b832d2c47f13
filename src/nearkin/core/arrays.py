"""The kinds of arrays that pass between the layers, and the plain ones that the kernels read."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nearkin.core import _core, costs
from nearkin.core.limits import check_size
from nearkin.core.threads import run_chunks

Array = NDArray[Any]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Points = Array  # C-contiguous and finite; uint8, int8 or a float
Csr = Any  # scipy.sparse.csr_array, which has no types and is slow to import
Table = Array | Csr

_CACHED_VALUES = 2**16  # a piece this large is still in cache when it is checked


def dense(rows: Table) -> Array:
    """Return a few rows, dense or CSR, as an array."""
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def stored(rows: Table) -> Array:
    """Return the values that dense or CSR rows hold."""
    return rows if isinstance(rows, np.ndarray) else rows.data


def all_finite(values: Array) -> bool:
    """Say whether no value is NaN or infinite."""
    if values.dtype.kind != "f":
        return True
    if values.ndim == 2 and values.flags.carray and values.dtype in _core.KERNEL_DTYPES:
        return _core.all_finite(values)
    if values.size <= _CACHED_VALUES:  # this starts quicker than `all` does
        return b"\0" not in np.isfinite(values).tobytes()
    with np.errstate(over="ignore", invalid="ignore"):  # one pass, with no temporary array
        return math.isfinite(values.sum()) or bool(np.isfinite([values.min(), values.max()]).all())


def plain(array: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Return an array in C order and aligned, which one unpickled in place may not be."""
    ordered = np.ascontiguousarray(array, dtype)
    return ordered if ordered.flags.aligned else ordered.copy()


def to_points(
    matrix: Array,
    *,
    copy: bool = False,
    check: bool = False,
    narrow: bool = True,
    n_threads: int = 1,
) -> Points:
    """Return real numbers in a dtype that the kernels read.

    Values are kept exactly. Whole numbers from 0 to 255 become bytes, whatever their dtype, if
    `narrow` or if they are copied anyway. With `check`, NaN and infinity raise FloatingPointError.
    """
    dtypes = [_lossless_dtype(matrix.dtype)]
    narrow = narrow or copy or dtypes[0] != matrix.dtype or not matrix.flags.c_contiguous
    if narrow and dtypes[0].itemsize > 1 and _starts_with_bytes(matrix):
        dtypes.insert(0, np.dtype(np.uint8))
    for dtype in dtypes:
        ready = dtype == matrix.dtype and matrix.flags.c_contiguous and matrix.flags.aligned
        if ready and not copy:
            points = matrix
        else:
            check_size(matrix.shape, dtype.itemsize, "A copy of the rows")
            points = np.empty(matrix.shape, dtype)
        if _fill(points, matrix, check and matrix.dtype.kind == "f", n_threads):
            return points
    raise FloatingPointError


def sample_rows(n_rows: int, most: int) -> Rows:
    """Return all rows, or a repeatable random `most` of them, in order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return _drawn(n_rows, most).copy()


@lru_cache(16)  # seeding takes as long as a small search
def _drawn(n_rows: int, size: int) -> Rows:
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def _lossless_dtype(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    if dtype == np.float16:
        return dtype
    if dtype.itemsize == 1:
        return np.dtype(np.int8 if dtype.kind == "i" else np.uint8)
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def _starts_with_bytes(matrix: Array) -> bool:
    if matrix.size < 1024:  # too small to gain
        return False
    return all(0 <= value <= 255 and value % 1 == 0 for value in matrix[0, :32].tolist())


def _fill(points: Points, matrix: Array, check: bool, n_threads: int) -> bool:
    """Fill `points`, and say whether every value arrived unchanged, and finite if asked."""
    narrowed = points.itemsize == 1 < matrix.itemsize
    if points is matrix and not check:
        return True
    if points.dtype == matrix.dtype and matrix.size <= _CACHED_VALUES:  # with no pieces or threads
        if points is not matrix:
            points[...] = matrix
        return not check or _core.all_finite(points)
    piece_rows = max(1, len(matrix) if points is matrix else _CACHED_VALUES // matrix.shape[1])

    def fill(chunk: slice) -> bool:
        for start in range(chunk.start, chunk.stop, piece_rows):
            piece = slice(start, min(start + piece_rows, chunk.stop))
            if points is not matrix:
                with np.errstate(invalid="ignore", over="ignore"):
                    points[piece] = matrix[piece]
            if narrowed and not (points[piece] == matrix[piece]).all():
                return False
            if check and not _core.all_finite(points[piece]):
                return False
        return True

    return all(run_chunks(fill, len(matrix), matrix.shape[1] * costs.CHECKED_VALUE, n_threads))
