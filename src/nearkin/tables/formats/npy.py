"""Read a 2-D array, or an array of records, that numpy saved."""

import math
import os
from collections.abc import Iterator, Mapping
from tokenize import TokenError
from typing import BinaryIO, Literal

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Array
from nearkin.core.limits import MAX_COLUMNS, check_count
from nearkin.estimators.encoding.raw_table import MatrixColumns, column_names
from nearkin.tables.block import Block, Request, rows_per_block


def read_npy(file: BinaryIO, request: Request) -> Iterator[Block]:
    """Yield the array in blocks."""
    try:
        version = np.lib.format.read_magic(file)
        read_header = getattr(np.lib.format, f"read_array_header_{1 + (version[0] > 1)}_0")
        shape, is_fortran, dtype = read_header(file)
        order: Literal["C", "F"] = "F" if is_fortran else "C"
        offset = file.tell()
        if dtype.hasobject or len(shape) != (1 if dtype.names else 2):
            raise ValueError(f"it must be rows by columns of numbers, not {dtype} of shape {shape}")
        check_count(math.prod(shape[1:]), MAX_COLUMNS, "columns")
        n_bytes = file.seek(0, os.SEEK_END) - offset
        if min(shape) < 0 or n_bytes < math.prod(shape) * dtype.itemsize:
            raise ValueError(f"its {n_bytes:,} bytes do not make an array of shape {shape}")
    except (ValueError, SyntaxError, TokenError, OverflowError, TypeError) as error:
        raise ValueError(f"{request.source} cannot be read: {error}") from error
    names = column_names(dtype.names or [""] * shape[1], request.source)
    step = rows_per_block(len(names))
    for first in range(0, max(1, shape[0]), step):
        # Read, and not mapped: a map crashes the process if the file is cut short meanwhile.
        rows = np.empty((min(step, shape[0] - first), *shape[1:]), dtype, order)
        by_column = is_fortran and rows.ndim == 2
        for column, run in enumerate(rows.T if by_column else [rows]):
            start = column * shape[0] + first if by_column else first * math.prod(shape[1:])
            file.seek(offset + start * dtype.itemsize)
            run[:] = np.frombuffer(file.read(run.nbytes), dtype).reshape(run.shape)
        columns = _columns(np.asarray(rows, dtype.newbyteorder("=")), names)
        last = first + len(rows)
        positions, share = range(first + 1, last + 1), last / max(1, shape[0])
        yield Block(request.source, columns, positions, share, has_header=bool(dtype.names))


def _columns(rows: Array, names: list[str]) -> Mapping[str, pa.Array]:
    if rows.dtype.kind in "biuf":
        return MatrixColumns(rows, names)
    arrays = [rows[field] for field in rows.dtype.names] if rows.dtype.names else rows.T
    return dict(zip(names, map(_column, arrays), strict=True))


def _column(values: Array) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), max(1, math.prod(values.shape[1:])))
