"""Euclidean distance over the features that both rows have, scaled up to all features.

A block comes from the expansion |q|^2 + |x|^2 - 2 q.x. Its rounding error is at most a slack for
the query plus one for the reference, each a small multiple of that row's size. A pair whose value
is not far above this error is computed again from direct differences, so a block is within 1e-12
everywhere. The pairs that decide a search are then computed directly as well.
"""

import numpy as np

from nearkin.core.arrays import Floats, Rows, Table, dense
from nearkin.core.maps import project
from nearkin.metrics.scaling import power_of_two, typical_row
from nearkin.search.general.blocks import BLOCK_VALUES, MARGIN, BlockSearcher, Doubt
from nearkin.search.merge import merge_ties
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Neighbors

_TOLERANCE = 1e-12
_SPARE_NEIGHBOURS = 8
_SMALLEST_SURE = 1e-280  # below this, underflow may have cost digits
_LARGEST_SIZE = 1e300  # above this, a sum of sizes may overflow


class MissingValueSearcher(BlockSearcher):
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

    def nearest(self, request: Request, k: int, ballots: Ballots | None = None) -> Neighbors:
        def answer(piece: Request) -> Neighbors:
            given = self._as_block(piece)
            block, found = given.points, self._given.nearest(given, k + _SPARE_NEIGHBOURS)
            limits = found.distances[:, k - 1 : k] * (1 + MARGIN)
            close = found.distances <= limits
            if close[:, -1].any():  # the ties run on beyond the spare neighbours
                self._settle(piece.points, block, np.flatnonzero(block <= limits))
                return self._given.nearest(given, k, ballots)
            positions = (found.rows + np.arange(0, block.size, block.shape[1])[:, None])[close]
            self._settle(piece.points, block, positions)
            found.distances[close] = block.take(positions)
            return merge_ties([found], k, ballots)

        return self._over_blocks(answer, request)

    def _values_per_query(self, queries: Table) -> int:
        return max(len(self.references), self._terms.shape[1])

    def _marked(self, rows: Table) -> Floats:
        return np.where(rows == self._missing_values, np.nan, rows)

    def _parts(self, marked: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        present = ~np.isnan(marked)
        values = np.where(present, marked - self._centre, 0)
        squares = np.square(values)
        return present.astype(float), values, squares, _floors(squares.sum(1), 3 * marked.shape[1])

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _block(self, queries: Table) -> Floats:
        n_features = queries.shape[1]
        present, values, squares, query_floors = self._parts(self._marked(dense(queries)))
        terms = np.hstack([present, values, squares])
        block = project(terms, np.zeros(3 * n_features), self._terms.T)
        unsure = _unsure_pairs(block, query_floors, self._floors)
        block *= n_features
        block /= project(present, np.zeros(n_features), self._present.T)
        if not self._squared:
            np.sqrt(block, out=block)
        self._rescore(queries, block, unsure)
        return block

    def _block_to_reduce(self, queries: Table, doubt: Doubt | None) -> Floats:
        block = self._block(queries)
        if doubt:
            self._settle(queries, block, np.flatnonzero(doubt(block)))
        return np.fmin(block, np.inf, out=block)

    def _settle(self, queries: Table, block: Floats, positions: Rows) -> None:
        """Make exact the pairs that decide a search."""
        self._rescore(queries, block, positions[np.isfinite(block.take(positions))])

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _rescore(self, queries: Table, block: Floats, positions: Rows) -> None:
        step = max(1, BLOCK_VALUES // self._terms.shape[1])
        for start in range(0, len(positions), step):
            part = positions[start : start + step]
            block.put(part, self._direct(queries, *np.divmod(part, block.shape[1])))

    def _direct(self, queries: Table, query_rows: Rows, reference_rows: Rows) -> Floats:
        """Return the distances of these pairs, from their differences."""
        gaps = self._marked(dense(queries[query_rows]))
        gaps -= self._marked(self.references[reference_rows])
        units = power_of_two(np.fmax.reduce(np.abs(gaps), axis=1))
        squares = np.nansum(np.square(gaps / units[:, None]), axis=1)
        squares = squares * gaps.shape[1] / (~np.isnan(gaps)).sum(axis=1)
        return squares * units * units if self._squared else np.sqrt(squares) * units


def _floors(sizes: Floats, n_terms: int) -> Floats:
    """Return each row's share of the least value that its expansions give accurately.

    A sum of n products is off by at most n * eps / 2 times the sum of their magnitudes. That
    holds for the row's size, and again for its half of the cross term.
    """
    shares = sizes * ((n_terms + 4) * np.finfo(float).eps / _TOLERANCE)
    return np.where(sizes < _LARGEST_SIZE, shares + _SMALLEST_SURE, np.inf)


def _unsure_pairs(block: Floats, query_floors: Floats, reference_floors: Floats) -> Rows:
    """Return the flat positions in `block` that are NaN, or not above their two floors."""
    suspects = np.flatnonzero(~(block > (query_floors + reference_floors.max())[:, None]))
    queries, references = np.divmod(suspects, block.shape[1])
    return suspects[~(block.take(suspects) > query_floors[queries] + reference_floors[references])]
