"""The reductions over blocks of distances that a subclass computes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Floats, Rows
from nearkin.core.base_distance import BaseDistance
from nearkin.search.pieces import Answer, in_pieces
from nearkin.search.searcher import Counts, Searcher
from nearkin.search.terms import Ballots, Exclusion, Neighbors, Potential, Voters

BLOCK_VALUES = 2**19  # for each thread
_SMALLEST_SHARED_BLOCK = 2**14
_LONG_BLOCK = 5 * 10**7  # pairs of values
MARGIN = 1e-11  # well above the relative error of any block

# Given a block, marks the pairs whose last digits could change a reduction's answer.
Doubt = Callable[[Floats], NDArray[np.bool_]]


class BlockSearcher(ABC):
    """The reductions of `Searcher`, for checked rows that are dense or CSR on either side."""

    _is_deaf = False  # whether a block is one long call, in which Ctrl-C goes unheard

    def __init__(self, references: Any) -> None:
        self.references = references
        self._given = given_searcher(references.shape[0])

    @property
    def strategy(self) -> str:
        return "blocks"

    @property
    def counts(self) -> Counts:
        return self._given.counts

    def check(self, rows: Any) -> None:  # noqa: B027
        """Refuse rows with a finite value that this metric cannot take."""

    @abstractmethod
    def _block(self, queries: Any) -> Floats:
        """Return a new C-contiguous matrix of distances, in which NaN means no such pair."""

    def _write_block(self, queries: Any, out: Floats) -> None:
        out[:] = self._block(queries)

    def _block_to_reduce(self, queries: Any, doubt: Doubt | None) -> Floats:
        """Return the block, exact at least where there is `doubt`."""
        return self._block(queries)

    def _values_per_query(self, queries: Any) -> int:
        return self.references.shape[0]

    def matrix(self, queries: Any, n_threads: int = 1) -> Floats:
        points = self.references if queries is None else queries
        distances = np.empty((points.shape[0], self.references.shape[0]))

        def fill(rows: Any, _: Exclusion | None, piece: slice) -> Answer:
            self._write_block(rows, distances[piece])
            return ()

        self._over_blocks(points, None, fill, n_threads)
        return distances

    def nearest(
        self,
        queries: Any,
        k: int,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
        ballots: Ballots | None = None,
    ) -> Neighbors:
        def answer(rows: Any, left_out: Exclusion | None, piece: slice) -> Answer:
            return self._given.nearest(self._block_to_reduce(rows, None), k, left_out, 1, ballots)

        return Neighbors(*self._over_blocks(queries, exclusion, answer, n_threads))

    def within(
        self, queries: Any, radii: Floats, exclusion: Exclusion | None = None, n_threads: int = 1
    ) -> tuple[Floats, Rows, Rows]:
        def answer(rows: Any, left_out: Exclusion | None, piece: slice) -> Answer:
            limits = radii[piece, None] * (1 + MARGIN)
            block = self._block_to_reduce(rows, lambda block: block <= limits)
            return self._given.within(block, radii[piece], left_out)

        return self._over_blocks(queries, exclusion, answer, n_threads, ragged=True)

    def sphere_votes(
        self,
        queries: Any,
        radii: Floats,
        voters: Voters,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
    ) -> Floats:
        inner, outer = radii * (1 - MARGIN), radii * (1 + MARGIN)

        def on_a_boundary(block: Floats) -> NDArray[np.bool_]:
            marks = block <= outer[-1]
            near = block[marks]
            marks[marks] = near >= inner[outer.searchsorted(near)]
            return marks

        def answer(rows: Any, left_out: Exclusion | None, piece: slice) -> Answer:
            block = self._block_to_reduce(rows, on_a_boundary)
            return (self._given.sphere_votes(block, radii, voters, left_out),)

        return self._over_blocks(queries, exclusion, answer, n_threads)[0]

    def potential_sums(
        self,
        queries: Any,
        potentials: Sequence[Potential],
        voters: Voters,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
        *,
        precise: bool = False,
    ) -> tuple[Floats, Floats]:
        def answer(rows: Any, left_out: Exclusion | None, piece: slice) -> Answer:
            block = self._block_to_reduce(rows, None)
            return self._given.potential_sums(block, potentials, voters, left_out, precise=precise)

        return self._over_blocks(queries, exclusion, answer, n_threads)

    def condense(self, labels: Rows, order: Rows) -> Rows:
        return condense_by_columns(self._distances_to, labels, order)

    def _distances_to(self, row: int) -> Floats:
        """Return the distance of every reference to one. Override it for an asymmetric metric."""
        return self._block_to_reduce(self.references[row : row + 1], None)[0]

    def _over_blocks(
        self,
        queries: Any,
        exclusion: Exclusion | None,
        answer: Callable[[Any, Exclusion | None, slice], Answer],
        n_threads: int,
        *,
        ragged: bool = False,
        width: int | None = None,
    ) -> Any:
        n_queries, width = queries.shape[0], width or self._values_per_query(queries)
        share = max(-(-n_queries // n_threads), _SMALLEST_SHARED_BLOCK // width)
        piece_rows = max(1, min(share, BLOCK_VALUES // width))
        return in_pieces(
            lambda piece: answer(
                queries if n_queries <= piece_rows else queries[piece],
                exclusion and exclusion.of_queries(piece),
                piece,
            ),
            n_queries,
            piece_rows,
            n_threads,
            ragged=ragged,
            long=self._is_deaf and min(piece_rows, n_queries) * self.references.size > _LONG_BLOCK,
        )


def given_searcher(n_columns: int) -> Searcher:
    """Return a searcher whose queries are rows of so many distances."""
    return Searcher(np.empty((n_columns, 0), np.uint8), BaseDistance("given"))


def dense(rows: Any) -> NDArray[Any]:
    """Return a few rows, dense or CSR, as an array."""
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def stored(rows: Any) -> NDArray[Any]:
    """Return the values that dense or CSR rows hold."""
    return rows if isinstance(rows, np.ndarray) else rows.data


def entry_rows(rows: Any) -> Rows:
    """Return the row of each stored value of a CSR array."""
    return np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))


def condense_by_columns(distances_to: Callable[[int], Floats], labels: Rows, order: Rows) -> Rows:
    """Return what `Searcher.condense` does, from one column of distances for each row kept."""
    n_rows = len(labels)
    kept, visits = np.zeros(n_rows, bool), np.argsort(order)
    least, opposed = np.full(n_rows, np.inf), np.zeros(n_rows, bool)

    def keep(row: int) -> None:
        distances = distances_to(row)
        foreign = labels != labels[row]
        nearer = (distances < least) | ((distances == least) & foreign)
        least[nearer], opposed[nearer], kept[row] = distances[nearer], foreign[nearer], True

    for row in order[np.unique(labels[order], return_index=True)[1]]:
        keep(row)
    visit = 0
    while (wrong := (opposed | np.isinf(least)) & (least > 0) & ~kept).any():
        visit += ((visits[wrong] - visit) % n_rows).min()  # the next that the sweep comes to
        keep(order[visit % n_rows])
    return np.flatnonzero(kept)
