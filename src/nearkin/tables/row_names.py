"""The names of the training rows, by which an explanation points at them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.arrays import Rows


@dataclass(frozen=True, eq=False)
class RowNames:
    """Names in UTF-8, back to back, as numpy would give each the room of the longest."""

    text: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    def __post_init__(self) -> None:
        if (self.text.dtype, self.offsets.dtype) != (np.uint8, np.int64):
            raise ValueError("The names of the rows are not text.")
        self.as_array().validate(full=True)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def of(cls, names: pa.Array) -> Self:
        """Take a column of any type that can be written as text."""
        packed = pa.concat_arrays([names.cast(pa.large_string()).fill_null("")])
        _, offsets, text = packed.buffers()
        ends = np.frombuffer(offsets, np.int64, len(packed) + 1)
        return cls(np.frombuffer(text, np.uint8, ends[-1]), ends)

    def as_array(self) -> pa.Array:
        """Return the names without copying them."""
        buffers = map(pa.py_buffer, (self.offsets, self.text))
        return pa.LargeStringArray.from_buffers(len(self), *buffers)

    def take(self, rows: Rows) -> Self:
        """Keep the names of these rows."""
        return self.of(self.as_array().take(rows))
