"""Distances that the user computed: a full matrix, or a sparse graph of the pairs that count."""

import numpy as np

from nearkin.core.arrays import Csr, Floats, Table, stored
from nearkin.core.inputs import is_ranked, require
from nearkin.core.pieces import Pairs
from nearkin.search.general.blocks import BlockSearcher, entry_rows, given_searcher
from nearkin.search.merge import merge_ties, tally
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Exclusion, Neighbors


class PrecomputedSearcher(BlockSearcher):
    """In a graph only the stored pairs exist, zeros among them; a matrix shows the rest as inf."""

    def __init__(self, references: Table) -> None:
        super().__init__(references)
        self.check(references)

    def check(self, rows: Table) -> None:
        if stored(rows).min(initial=0) < 0:
            require(stored(rows) >= 0, rows, ". Negative values in data cannot be distances")

    def _write_block(self, queries: Table, out: Floats) -> None:
        np.fmin(self._block(queries), np.inf, out=out)

    def nearest(self, request: Request, k: int, ballots: Ballots | None = None) -> Neighbors:
        graph, (query_groups, groups, mask) = request.points, request.exclusion
        if isinstance(graph, np.ndarray):
            return super().nearest(request, k, ballots)
        first_will_do = query_groups is None and mask is None and ballots is None
        if first_will_do and np.diff(graph.indptr).min(initial=k) >= k and is_ranked(graph):
            first = graph.indptr[:-1, None] + np.arange(k)
            return Neighbors(graph.data.take(first), graph.indices.take(first).astype(np.intp))
        width = max(k, _longest_row(graph))

        def answer(piece: Request) -> Neighbors:
            own: Csr = piece.points
            block = _side_by_side(own, width, piece.exclusion)
            listed = given_searcher(width).nearest(Request(block), width if ballots else k)
            found = listed.rows >= 0
            listed.rows[found] = own.indices[(listed.rows + own.indptr[:-1, None])[found]]
            return merge_ties([listed], k, ballots) if ballots else listed

        nearest = self._over_blocks(answer, request, width)
        short = np.flatnonzero(nearest.rows[:, -1] < 0)
        if len(short) and groups is None and mask is None:
            raise ValueError(
                f"{k} neighbors per samples are required, but row {short[0]} of the precomputed "
                f"graph has only {(nearest.rows[short[0]] >= 0).sum()}. "
                "Ask for fewer, or store more."
            )
        return nearest

    def within(self, request: Request) -> Pairs:
        if isinstance(request.points, np.ndarray):
            return super().within(request)
        width = _longest_row(request.points)

        def answer(piece: Request) -> Pairs:
            own: Csr = piece.points
            block = _side_by_side(own, width, piece.exclusion)
            pairs = given_searcher(width).within(Request(block, radii=piece.radii))
            rows = own.indices[pairs.rows + own.indptr[pairs.owners]]
            return pairs._replace(rows=rows.astype(np.intp))

        return self._over_blocks(answer, request, width)

    def sphere_tallies(self, request: Request, radii: Floats, ballots: Ballots) -> Floats:
        if isinstance(graph := request.points, np.ndarray):
            return super().sphere_tallies(request, radii, ballots)
        distances = _without(request.exclusion, graph)
        inside = distances <= radii[-1]
        rows, rings = graph.indices[inside], radii.searchsorted(distances[inside])
        owners = entry_rows(graph)[inside] * len(radii) + rings
        tallies = tally(ballots, rows, owners, request.n_queries * len(radii))
        return tallies.reshape(-1, len(radii), ballots.width).cumsum(axis=1)

    def _block(self, queries: Table) -> Floats:
        if isinstance(queries, np.ndarray):
            return np.asarray(queries, np.float64)
        block = np.full(queries.shape, np.nan)
        block[entry_rows(queries), queries.indices] = queries.data
        return block

    def _distances_to(self, row: int) -> Floats:
        return self._block(self.references[:, row : row + 1])[:, 0]


def _longest_row(graph: Csr) -> int:
    return int(np.diff(graph.indptr).max(initial=1))


def _without(exclusion: Exclusion, graph: Csr) -> Floats:
    """Return the stored distances, with NaN for the pairs that are left out."""
    query_groups, groups, mask = exclusion
    left_out = np.zeros(len(graph.indices), bool) if mask is None else ~mask[graph.indices]
    if query_groups is not None:
        reference_groups = graph.indices if groups is None else groups[graph.indices]
        left_out |= query_groups[entry_rows(graph)] == reference_groups
    return np.where(left_out, np.nan, graph.data)


def _side_by_side(graph: Csr, width: int, exclusion: Exclusion) -> Floats:
    """Return each row's stored distances, then NaN. Equal ones are in column order."""
    block = np.full((graph.shape[0], width), np.nan)
    block[np.arange(width) < np.diff(graph.indptr)[:, None]] = _without(exclusion, graph)
    return block
