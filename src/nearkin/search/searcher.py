"""What every way of searching is asked, and what it answers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nearkin.core.arrays import Floats, Rows, Table
from nearkin.core.pieces import Arrays, Pairs, in_pieces
from nearkin.core.threads import thread_count
from nearkin.search.terms import (
    Ballots,
    Counts,
    Exclusion,
    Neighbors,
    Potential,
    Sums,
    Voters,
)

NO_EXCLUSION = Exclusion()
NO_RADII = np.empty(0)


class Request(NamedTuple):
    """Queries, and all that goes with each of them."""

    points: Table
    exclusion: Exclusion = NO_EXCLUSION
    n_jobs: int | None = 1
    radii: Floats = NO_RADII  # of each query, for `Searcher.within`
    start: int = 0  # the place of these queries among those that they were cut from

    @property
    def n_queries(self) -> int:
        return self.points.shape[0]

    @property
    def n_threads(self) -> int:
        """Asking the system takes as long as a small search, so only larger ones do."""
        return thread_count(self.n_jobs)

    def in_pieces[Answer: Arrays](
        self,
        answer: Callable[[Request], Answer],
        piece_rows: int,
        n_threads: int = 1,
        *,
        long: bool = False,
    ) -> Answer:
        """Join the answers to consecutive pieces, on `n_threads` of which work at once."""

        def answer_piece(rows: slice) -> Answer:
            points = self.points if rows.stop - rows.start == n_queries else self.points[rows]
            exclusion = self.exclusion.of_queries(rows)
            return answer(Request(points, exclusion, self.n_jobs, self.radii[rows], rows.start))

        n_queries = self.n_queries
        return in_pieces(answer_piece, n_queries, piece_rows, n_threads, long=long)


class Searcher(Protocol):
    """The reductions of one metric, for queries that are checked and mapped."""

    references: Table

    @property
    def strategy(self) -> str: ...

    @property
    def counts(self) -> Counts: ...

    def check(self, rows: Table) -> None:
        """Refuse rows with a finite value that this metric cannot take. Most take all."""
        return

    def prepare(self, n_threads: int) -> None:
        """Build now whatever many queries would lead to, if anything."""
        return

    def matrix(self, queries: Table | None, n_threads: int = 1) -> Floats:
        """Return every distance. None stands for the references themselves."""

    def nearest(self, request: Request, k: int, ballots: Ballots | None = None) -> Neighbors:
        """Return the k nearest by (distance, row), padded with (inf, -1) if there are too few."""

    def within(self, request: Request) -> Pairs:
        """Return the references within each query's radius."""

    def sphere_tallies(self, request: Request, radii: Floats, ballots: Ballots) -> Floats:
        """Sum the ballots within each of the ascending `radii`: queries x radii x width."""

    def potential_sums(
        self, request: Request, potentials: Sequence[Potential], voters: Voters, precise: bool
    ) -> Sums:
        """Return each class's sum of each potential. Unless `precise`, tiny terms may be missed."""

    def condense(self, labels: Rows, order: Rows) -> Rows:
        """Return Hart's subset, sorted: each other row's nearest kept row has that row's label.

        It starts from the first row of each class in `order`, and sweeps in that order. A row
        at distance 0 from a kept row is never added.
        """
