"""Sums over the columns that two sparse rows share, for all pairs at once.

Most columns are kept as a list of the references that use them, so the work follows the shared
values. The few that most rows use, such as common words, would dominate that work; they form a
narrow dense strip for the kernels, which takes no more memory than the sparse rows do.
"""

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.extmath import safe_sparse_dot

from nearkin.core.arrays import Csr, Floats, Rows
from nearkin.core.base_distance import BaseDistance
from nearkin.core.maps import project
from nearkin.search.general.blocks import entry_rows
from nearkin.search.native.searcher import NativeSearcher

_MEETINGS_AT_ONCE = 2**17


class Overlap:
    """The columns of finite CSR references, arranged to meet those of a query."""

    def __init__(self, references: Csr, common_share: float) -> None:
        n_references, n_columns = references.shape
        # Of hashed features most are never used, and those must take no room.
        hashed = n_columns > 16 * references.nnz
        self._used = np.unique(np.append(references.indices, np.int64(0))) if hashed else None
        by_column = self._renumbered(references).T.tocsr()
        uses = np.diff(by_column.indptr)
        common = np.flatnonzero(uses > common_share * n_references)
        most_used_first = common[np.argsort(-uses[common], kind="stable")]
        self._common = np.sort(most_used_first[: 3 * references.nnz // (2 * n_references)])
        self._strip = by_column[self._common].T.toarray(order="C")
        self._strip_sizes = np.abs(self._strip).sum(axis=1)
        rare = np.ones(len(uses), bool)
        rare[self._common] = False
        by_column.data *= rare.repeat(uses)
        by_column.eliminate_zeros()
        self._rare = by_column

    @property
    def n_common(self) -> int:
        return len(self._common)

    def products(self, queries: Csr, factor: float) -> Floats:
        """Return `factor` times the dot product of each query with each reference."""
        rows = self._renumbered(queries) * factor
        if rows.nnz and self._rare.nnz:
            block = np.ascontiguousarray(safe_sparse_dot(rows, self._rare, dense_output=True))
        else:
            block = np.zeros((rows.shape[0], len(self._strip)))
        if self.n_common:
            block += project(self._strip_of(rows), np.zeros(self.n_common), self._strip.T)
        return block

    def minima(self, queries: Csr, factor: float) -> Floats:
        """Return `factor` times the sum of the smaller magnitudes, where the signs agree."""
        rows, n_references = self._renumbered(queries), len(self._strip)
        if self.n_common:
            strip = self._strip_of(rows)
            block = NativeSearcher(self._strip, BaseDistance("manhattan")).matrix(strip)
            block -= self._strip_sizes
            block -= np.abs(strip).sum(axis=1, keepdims=True)
            block *= -0.5
        else:
            block = np.zeros((rows.shape[0], n_references))
        row_starts = entry_rows(rows) * n_references
        meetings = self._rare.indptr[rows.indices + 1] - self._rare.indptr[rows.indices]
        cuts = np.flatnonzero(np.diff(meetings.cumsum() // _MEETINGS_AT_ONCE)) + 1
        for entries in np.split(np.arange(rows.nnz), cuts):
            met = self._rare[rows.indices[entries]]
            counts, values = meetings[entries], rows.data[entries]
            smaller = met.data * np.sign(values).repeat(counts)
            np.clip(smaller, 0, np.abs(values).repeat(counts), out=smaller)
            np.add.at(block.reshape(-1), row_starts[entries].repeat(counts) + met.indices, smaller)
        block *= factor
        return block

    def _renumbered(self, rows: Csr) -> Csr:
        return rows if self._used is None else _select(rows, self._used)

    def _strip_of(self, rows: Csr) -> Floats:
        return _select(rows, self._common).toarray()


def _select(rows: Csr, columns: Rows) -> Csr:
    """Return `rows[:, columns]` for ascending columns, with no table as long as the rows."""
    places = columns.searchsorted(rows.indices).clip(max=len(columns) - 1)
    kept = columns[places] == rows.indices
    starts = np.append(0, kept.cumsum())[rows.indptr]
    return csr_array((rows.data[kept], places[kept], starts), shape=(rows.shape[0], len(columns)))
