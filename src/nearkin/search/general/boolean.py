"""Metrics on sets. Each follows from the sizes of two sets and the bits in which they differ."""

from collections.abc import Callable

import numpy as np

from nearkin.core.arrays import Floats, Points, Table, dense
from nearkin.core.base_distance import BaseDistance
from nearkin.search.general.blocks import BlockSearcher
from nearkin.search.native.searcher import NativeSearcher


def _yule(differ: Floats, a: Floats, b: Floats, n_bits: int) -> tuple[Floats, Floats]:
    both = (a + b - differ) / 2
    discordant = (a - both) * (b - both)
    return 2 * discordant, both * (n_bits - both - differ) + discordant


# The numerator and the denominator, from the differing bits, the two sizes and the length.
RATIOS: dict[str, Callable[[Floats, Floats, Floats, int], tuple[Floats, Floats | int]]] = {
    "dice": lambda differ, a, b, _: (differ, a + b),
    "rogerstanimoto": lambda differ, a, b, n_bits: (2 * differ, n_bits + differ),
    "russellrao": lambda differ, a, b, n_bits: (2 * n_bits - a - b + differ, 2 * n_bits),
    "sokalsneath": lambda differ, a, b, _: (4 * differ, a + b + 3 * differ),
    "yule": _yule,
}


class BooleanSearcher(BlockSearcher):
    """One of `RATIOS` on dense references, counted by the Hamming kernel. Every non-zero is a 1."""

    def __init__(self, references: Table, name: str) -> None:
        super().__init__(references)
        self._ratio, self._n_bits = RATIOS[name], references.shape[1]
        bits, self._sizes = _packed(references)
        self._hamming = NativeSearcher(bits, BaseDistance("hamming", self._n_bits))

    def _values_per_query(self, queries: Table) -> int:
        return max(4 * len(self._sizes), self._n_bits)  # a ratio holds a few blocks at once

    def _block(self, queries: Table) -> Floats:
        bits, sizes = _packed(dense(queries))
        differ = self._hamming.matrix(bits)
        np.rint(np.multiply(differ, self._n_bits, out=differ), out=differ)
        above, below = self._ratio(differ, sizes[:, None], self._sizes, self._n_bits)
        return np.divide(above, np.maximum(below, 1), out=differ)


def _packed(rows: Table) -> tuple[Points, Floats]:
    """Return the rows as bits, and the number of ones in each."""
    bits = np.packbits(rows != 0, axis=1)
    return bits, np.bitwise_count(bits).sum(axis=1, dtype=np.float64)
