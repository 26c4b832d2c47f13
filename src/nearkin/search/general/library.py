"""Blocks from SciPy's `cdist`, from scikit-learn's metric objects, and from users' functions."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from nearkin.core.arrays import Floats, Table, dense, stored
from nearkin.metrics.fitted import GeneralMetric, Pairwise
from nearkin.metrics.row_maps import require_bits
from nearkin.search.general.blocks import BlockSearcher
from nearkin.search.general.boolean import RATIOS
from nearkin.search.general.tiles import TileSearcher

_BOOLEAN = ("jaccard", *RATIOS)


class SciPySearcher(TileSearcher):
    """One of SciPy's metrics, by name."""

    _is_deaf = True

    def __init__(self, references: Table, metric: GeneralMetric) -> None:
        self._name, self._params = metric.function, metric.params
        self._dtype = bool if self._name in _BOOLEAN else np.float64
        self.check(references)
        super().__init__(references.astype(self._dtype, copy=False))

    def check(self, rows: Table) -> None:
        if self._name == "jaccard":
            require_bits(stored(rows), rows)

    def _write_block(self, queries: Table, out: Floats) -> None:
        if isinstance(self.references, np.ndarray):
            self._between(dense(queries), self.references, out)
        else:
            super()._write_block(queries, out)

    def _between(self, queries: Table, references: Table, out: Floats | None = None) -> Floats:
        rows = queries.astype(self._dtype)
        with np.errstate(invalid="ignore", divide="ignore"):
            block = cdist(rows, references, self._name, out=out, **self._params)
        # SciPy gives 0 / 0 for two empty rows, which are equal, or for a row with no direction.
        if np.isnan(block.min(initial=0)):
            block[np.isnan(block)] = self._name == "correlation"
        return block


class PairwiseSearcher(TileSearcher):
    """An object that gives whole matrices, as `sklearn.metrics.DistanceMetric` does."""

    _is_deaf = True
    _uses_threads = False  # such an object may keep scratch space

    def __init__(self, references: Table, metric: Pairwise) -> None:
        super().__init__(references.astype(np.float64, copy=False))
        self._metric = metric

    def _between(self, queries: Table, references: Table) -> Floats:
        if not len(queries):
            return np.empty((0, len(references)))
        dtype = np.float32 if type(self._metric).__name__.endswith("32") else np.float64
        rows = (np.require(each, dtype, ["C", "W"]) for each in (queries, references))
        return np.asarray(self._metric.pairwise(*rows), np.float64)


class CallableSearcher(BlockSearcher):
    """A function of a query and a reference, each 1-D, or 1 x n_features if those are sparse."""

    _uses_threads = False  # Python code gains nothing from them, and may not be safe on them

    def __init__(self, references: Table, metric: GeneralMetric) -> None:
        super().__init__(references.astype(np.float64, copy=False))
        self._function = partial(metric.function, **metric.params)

    def _values_per_query(self, queries: Table) -> int:
        return max(self.references.shape)

    def _block(self, queries: Table) -> Floats:
        return self._between(queries, self.references)

    def _distances_to(self, row: int) -> Floats:
        return self._between(self.references, self.references[row : row + 1])[:, 0]

    def _between(self, queries: Table, references: Table) -> Floats:
        queries = queries.astype(np.float64)
        if isinstance(references, np.ndarray):
            # These views are read-only, so a function that works in place spoils no later pair.
            query_rows = list(np.broadcast_to(dense(queries), queries.shape))
            reference_rows = iter(np.broadcast_to(references, references.shape))
        else:
            queries = csr_array(queries)
            query_rows = [queries[row : row + 1] for row in range(queries.shape[0])]
            reference_rows = (references[row : row + 1] for row in range(references.shape[0]))
        block, function = np.empty((queries.shape[0], references.shape[0])), self._function
        for column, reference in zip(block.T, reference_rows, strict=True):
            column[:] = np.ravel([function(query, reference) for query in query_rows])
        if np.isnan(block).any():
            row = np.isnan(block).any(axis=0).argmax()
            raise ValueError(f"The metric returned NaN as a distance to reference {row}.")
        return block
