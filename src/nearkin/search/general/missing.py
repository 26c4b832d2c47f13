"""Euclidean distance over the features that both rows have, scaled up to all features."""

import numpy as np

from nearkin.core.arrays import Floats, Rows, Table, dense
from nearkin.core.maps import project
from nearkin.metrics.scaling import power_of_two, typical_row
from nearkin.search.general.blocks import BLOCK_VALUES, Doubt
from nearkin.search.general.expansion import ExpansionSearcher, floors, unsure_pairs


class MissingValueSearcher(ExpansionSearcher):
    """Rows with no feature in common are at NaN in a matrix, and at infinity in a search."""

    def __init__(
        self, references: Table, missing_values: float = np.nan, squared: bool = False
    ) -> None:
        super().__init__(references)
        self._missing_values, self._squared = missing_values, squared
        marked = self._marked(references)
        self._centre = np.nan_to_num(typical_row(marked))
        with np.errstate(over="ignore", invalid="ignore"):
            self._present, values, squares, self._floors = self._parts(marked)
            self._terms = np.hstack([squares, -2 * values, self._present])

    def _values_per_query(self, queries: Table) -> int:
        return max(len(self.references), self._terms.shape[1])

    def _marked(self, rows: Table) -> Floats:
        return np.where(rows == self._missing_values, np.nan, rows)

    def _parts(self, marked: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        present = ~np.isnan(marked)
        values = np.where(present, marked - self._centre, 0)
        squares = np.square(values)
        return present.astype(float), values, squares, floors(squares.sum(1), 3 * marked.shape[1])

    def _estimate(self, queries: Table) -> tuple[Floats, Rows]:
        n_features = queries.shape[1]
        present, values, squares, query_floors = self._parts(self._marked(dense(queries)))
        terms = np.hstack([present, values, squares])
        block = project(terms, np.zeros(3 * n_features), self._terms.T)
        unsure = unsure_pairs(block, query_floors, self._floors)
        block *= n_features
        block /= project(present, np.zeros(n_features), self._present.T)
        return block if self._squared else np.sqrt(block, out=block), unsure

    def _direct(self, queries: Table, query_rows: Rows, reference_rows: Rows) -> Floats:
        gaps = self._marked(dense(queries[query_rows]))
        gaps -= self._marked(self.references[reference_rows])
        units = power_of_two(np.fmax.reduce(np.abs(gaps), axis=1))
        squares = np.nansum(np.square(gaps / units[:, None]), axis=1)
        squares = squares * gaps.shape[1] / (~np.isnan(gaps)).sum(axis=1)
        return squares * units * units if self._squared else np.sqrt(squares) * units

    def _pairs_at_once(self, queries: Table) -> int:
        return max(1, BLOCK_VALUES // self._terms.shape[1])

    def _block_to_reduce(self, queries: Table, doubt: Doubt | None) -> Floats:
        block = super()._block_to_reduce(queries, doubt)
        return np.fmin(block, np.inf, out=block)
