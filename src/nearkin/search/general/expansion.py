"""Distances from an expansion such as |q|^2 + |x|^2 - 2 q.x, with the cancellation repaired.

The rounding error of an expansion is at most a slack for the query plus one for the reference,
each a small multiple of that row's size. A pair whose value is not far above this error is
computed again from direct differences, so a block is within 1e-12 everywhere. The pairs that
decide a search are then computed directly as well.
"""

from abc import abstractmethod

import numpy as np

from nearkin.core.arrays import Floats, Rows, Table
from nearkin.search.general.blocks import MARGIN, BlockSearcher, Doubt
from nearkin.search.merge import merge_ties
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Neighbors

_TOLERANCE = 1e-12
_SPARE_NEIGHBOURS = 8
_SMALLEST_SURE = 1e-280  # below this, underflow may have cost digits
_LARGEST_SIZE = 1e300  # above this, a sum of sizes may overflow


def floors(sizes: Floats, n_terms: Rows | int) -> Floats:
    """Return each row's share of the least value that its expansions give accurately.

    A sum of n products is off by at most n * eps / 2 times the sum of their magnitudes. That
    holds for the row's size, and again for its half of the cross term.
    """
    shares = sizes * ((n_terms + 4) * np.finfo(float).eps / _TOLERANCE)
    return np.where(sizes < _LARGEST_SIZE, shares + _SMALLEST_SURE, np.inf)


def unsure_pairs(block: Floats, query_floors: Floats, reference_floors: Floats) -> Rows:
    """Return the flat positions in `block` that are NaN, or not above their two floors."""
    suspects = np.flatnonzero(~(block > (query_floors + reference_floors.max())[:, None]))
    queries, references = np.divmod(suspects, block.shape[1])
    return suspects[~(block.take(suspects) > query_floors[queries] + reference_floors[references])]


class ExpansionSearcher(BlockSearcher):
    """A searcher with a quick formula for all pairs, and an exact one for a few."""

    _RESCORES = True  # False where the quick formula is the definition, short of cancellation

    def nearest(self, request: Request, k: int, ballots: Ballots | None = None) -> Neighbors:
        if not self._RESCORES:
            return super().nearest(request, k, ballots)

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

    @abstractmethod
    def _estimate(self, queries: Table) -> tuple[Floats, Rows]:
        """Return a block of distances, and the flat positions that may be far off."""

    @abstractmethod
    def _direct(self, queries: Table, query_rows: Rows, reference_rows: Rows) -> Floats:
        """Return the distances of these pairs, from their differences."""

    @abstractmethod
    def _pairs_at_once(self, queries: Table) -> int:
        """Return how many pairs `_direct` can take in bounded memory."""

    def _worth_rescoring(self, queries: Table, block: Floats, positions: Rows) -> Rows:
        return positions

    def _block(self, queries: Table) -> Floats:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            block, unsure = self._estimate(queries)
        self._rescore(queries, block, unsure)
        return block

    def _block_to_reduce(self, queries: Table, doubt: Doubt | None) -> Floats:
        block = self._block(queries)
        if doubt and self._RESCORES:
            self._settle(queries, block, np.flatnonzero(doubt(block)))
        return block

    def _settle(self, queries: Table, block: Floats, positions: Rows) -> None:
        """Make exact the pairs that decide a search."""
        positions = positions[np.isfinite(block.take(positions))]
        self._rescore(queries, block, self._worth_rescoring(queries, block, positions))

    def _rescore(self, queries: Table, block: Floats, positions: Rows) -> None:
        if not len(positions):
            return
        step = self._pairs_at_once(queries)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            for start in range(0, len(positions), step):
                part = positions[start : start + step]
                block.put(part, self._direct(queries, *np.divmod(part, block.shape[1])))
