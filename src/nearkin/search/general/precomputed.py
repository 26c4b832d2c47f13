"""Distances that the user computed: a full matrix, or a sparse graph of the pairs that count."""

from typing import Any

import numpy as np

from nearkin.core.arrays import Floats, Rows
from nearkin.search.general.blocks import BlockSearcher, Doubt, entry_rows, given_searcher
from nearkin.search.inputs import is_ranked
from nearkin.search.merge import merge_ties
from nearkin.search.pieces import Answer
from nearkin.search.terms import Ballots, Exclusion, Neighbors, Voters


class PrecomputedSearcher(BlockSearcher):
    """In a graph only the stored pairs exist, zeros among them; a matrix shows the rest as inf."""

    def matrix(self, queries: Any, n_threads: int = 1) -> Floats:
        distances = super().matrix(queries, n_threads)
        return np.fmin(distances, np.inf, out=distances)

    def nearest(
        self,
        queries: Any,
        k: int,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
        ballots: Ballots | None = None,
    ) -> Neighbors:
        if isinstance(queries, np.ndarray):
            return super().nearest(queries, k, exclusion, n_threads, ballots)
        first_will_do = exclusion is None and ballots is None
        if first_will_do and np.diff(queries.indptr).min(initial=k) >= k and is_ranked(queries):
            first = queries.indptr[:-1, None] + np.arange(k)
            return Neighbors(queries.data.take(first), queries.indices.take(first).astype(np.intp))
        width = max(k, _longest_row(queries))

        def answer(graph: Any, left_out: Exclusion | None, piece: slice) -> Answer:
            block = _side_by_side(graph, width, left_out)
            distances, places = given_searcher(width).nearest(block, width if ballots else k)[:2]
            found, rows = places >= 0, np.full_like(places, -1)
            rows[found] = graph.indices[(places + graph.indptr[:-1, None])[found]]
            listed = Neighbors(distances, rows)
            return merge_ties([listed], k, ballots) if ballots else listed

        nearest = Neighbors(*self._over_blocks(queries, exclusion, answer, n_threads, width=width))
        short = np.flatnonzero(nearest.rows[:, -1] < 0)
        _, groups, mask = exclusion or Exclusion()
        if len(short) and groups is None and mask is None:
            raise ValueError(
                f"{k} neighbors per samples are required, but row {short[0]} of the precomputed "
                f"graph has only {(nearest.rows[short[0]] >= 0).sum()}. "
                "Ask for fewer, or store more."
            )
        return nearest

    def within(
        self, queries: Any, radii: Floats, exclusion: Exclusion | None = None, n_threads: int = 1
    ) -> tuple[Floats, Rows, Rows]:
        if isinstance(queries, np.ndarray):
            return super().within(queries, radii, exclusion, n_threads)
        width = _longest_row(queries)

        def answer(graph: Any, left_out: Exclusion | None, piece: slice) -> Answer:
            block = _side_by_side(graph, width, left_out)
            distances, places, offsets = given_searcher(width).within(block, radii[piece])
            rows = graph.indices[places + graph.indptr[:-1].repeat(np.diff(offsets))]
            return distances, rows.astype(np.intp), offsets

        return self._over_blocks(queries, exclusion, answer, n_threads, ragged=True, width=width)

    def sphere_votes(
        self,
        queries: Any,
        radii: Floats,
        voters: Voters,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
    ) -> Floats:
        if isinstance(queries, np.ndarray):
            return super().sphere_votes(queries, radii, voters, exclusion, n_threads)
        distances = _without(exclusion, queries)
        inside = distances <= radii[-1]
        rows, rings = queries.indices[inside], radii.searchsorted(distances[inside])
        votes = np.zeros((queries.shape[0], len(radii), voters.n_classes))
        weights = 1.0 if voters.weights is None else voters.weights[rows]
        np.add.at(votes, (entry_rows(queries)[inside], rings, voters.labels[rows]), weights)
        return votes.cumsum(axis=1, out=votes)

    def _block(self, queries: Any) -> Floats:
        if isinstance(queries, np.ndarray):
            return queries.astype(np.float64)
        block = np.full(queries.shape, np.nan)
        block[entry_rows(queries), queries.indices] = queries.data
        return block

    def _block_to_reduce(self, queries: Any, doubt: Doubt | None) -> Floats:
        if isinstance(queries, np.ndarray):
            return np.asarray(queries, np.float64)
        return self._block(queries)

    def _distances_to(self, row: int) -> Floats:
        return self._block(self.references[:, row : row + 1])[:, 0]


def _longest_row(graph: Any) -> int:
    return int(np.diff(graph.indptr).max(initial=1))


def _without(exclusion: Exclusion | None, graph: Any) -> Floats:
    """Return the stored distances, with NaN for the pairs that are left out."""
    if exclusion is None:
        return graph.data
    query_groups, groups, mask = exclusion
    left_out = np.zeros(len(graph.indices), bool) if mask is None else ~mask[graph.indices]
    if query_groups is not None:
        reference_groups = graph.indices if groups is None else groups[graph.indices]
        left_out |= query_groups[entry_rows(graph)] == reference_groups
    return np.where(left_out, np.nan, graph.data)


def _side_by_side(graph: Any, width: int, exclusion: Exclusion | None) -> Floats:
    """Return each row's stored distances, then NaN. Equal ones are in column order."""
    block = np.full((graph.shape[0], width), np.nan)
    block[np.arange(width) < np.diff(graph.indptr)[:, None]] = _without(exclusion, graph)
    return block
