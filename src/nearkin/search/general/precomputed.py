"""Distances that the user computed: a full matrix, or a sparse graph of the pairs that count."""

from typing import Any

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.search.general.blocks import BlockSearcher, Doubt, entry_rows, given_searcher
from nearkin.search.inputs import is_ranked
from nearkin.search.pieces import Answer
from nearkin.search.terms import Exclusion, Voters


class PrecomputedSearcher(BlockSearcher):
    """In a graph only the stored pairs exist, zeros among them; a matrix shows the rest as inf."""

    def matrix(self, queries: Any, n_threads: int = 1) -> Floats:
        distances = super().matrix(queries, n_threads)
        return np.fmin(distances, np.inf, out=distances)

    def nearest(
        self, queries: Any, k: int, exclusion: Exclusion | None = None, n_threads: int = 1
    ) -> tuple[Floats, Rows]:
        if isinstance(queries, np.ndarray):
            return super().nearest(queries, k, exclusion, n_threads)
        if exclusion is None and np.diff(queries.indptr).min(initial=k) >= k and is_ranked(queries):
            first = queries.indptr[:-1, None] + np.arange(k)
            return queries.data.take(first), queries.indices.take(first).astype(np.intp)
        width = max(k, _longest_row(queries))

        def answer(graph: Any, left_out: Exclusion | None, piece: slice) -> Answer:
            block = _side_by_side(graph, width, left_out)
            distances, places = given_searcher(width).nearest(block, k)
            found, rows = places >= 0, np.full_like(places, -1)
            rows[found] = graph.indices[(places + graph.indptr[:-1, None])[found]]
            return distances, rows

        distances, rows = self._over_blocks(queries, exclusion, answer, n_threads, width=width)
        short = np.flatnonzero(rows[:, -1] < 0)
        if len(short) and (exclusion is None or exclusion.reference_groups is None):
            raise ValueError(
                f"{k} neighbors per samples are required, but row {short[0]} of the precomputed "
                f"graph has only {(rows[short[0]] >= 0).sum()}. Ask for fewer, or store more."
            )
        return distances, rows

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
    query_groups, groups = exclusion
    reference_groups = graph.indices if groups is None else groups[graph.indices]
    return np.where(query_groups[entry_rows(graph)] == reference_groups, np.nan, graph.data)


def _side_by_side(graph: Any, width: int, exclusion: Exclusion | None) -> Floats:
    """Return each row's stored distances, then NaN. Equal ones are in column order."""
    block = np.full((graph.shape[0], width), np.nan)
    block[np.arange(width) < np.diff(graph.indptr)[:, None]] = _without(exclusion, graph)
    return block
