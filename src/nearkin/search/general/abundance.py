"""Bray and Curtis's distance. Without negative values it is Manhattan's over the rows' totals."""

import numpy as np
from scipy.spatial.distance import cdist

from nearkin.core.arrays import Floats, Points, Table, dense, plain
from nearkin.core.base_distance import BaseDistance
from nearkin.search.general.blocks import BlockSearcher
from nearkin.search.native.searcher import NativeSearcher


class AbundanceSearcher(BlockSearcher):
    """For dense references with no negative value. A query that has one is left to SciPy."""

    def __init__(self, references: Points) -> None:
        super().__init__(references)
        self._manhattan = NativeSearcher(references, BaseDistance("manhattan"))
        self._totals = references.astype(np.float64, copy=False).sum(axis=1)

    def _values_per_query(self, queries: Table) -> int:
        return max(2 * len(self._totals), queries.shape[1])

    def _block(self, queries: Table) -> Floats:
        rows = plain(dense(queries), np.float64)
        block, totals = self._manhattan.matrix(rows), rows.sum(axis=1)
        totals[totals <= 0] = np.finfo(np.float64).smallest_subnormal  # two empty rows are equal
        with np.errstate(over="ignore", divide="ignore"):
            block /= totals[:, None] + self._totals
        if (signed := rows.min(axis=1) < 0).any():
            block[signed] = cdist(rows[signed], self.references, "braycurtis")
        return block
