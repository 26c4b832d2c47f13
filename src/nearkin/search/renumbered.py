"""A searcher that numbers its rows from 0, made to go by numbers with gaps."""

from collections.abc import Sequence

import numpy as np

from nearkin.core.arrays import Floats, Mask, Rows, Table
from nearkin.core.pieces import Pairs
from nearkin.search.searcher import Request, Searcher
from nearkin.search.terms import Ballots, Counts, Exclusion, Neighbors, Potential, Sums, Voters


class Renumbered:
    """The rows of `searcher` are those that are `live`. Each call gathers what is given by row."""

    def __init__(self, searcher: Searcher, live: Mask) -> None:
        self._searcher, self._numbers, self._n_numbers = searcher, np.flatnonzero(live), len(live)
        self.references = searcher.references
        self.check, self.prepare = searcher.check, searcher.prepare

    @property
    def strategy(self) -> str:
        return self._searcher.strategy

    @property
    def counts(self) -> Counts:
        return self._searcher.counts

    def rows_at(self, numbers: Rows) -> Table:
        return self.references[self._numbers.searchsorted(numbers)]

    def matrix(self, queries: Table | None, n_threads: int = 1) -> Floats:
        found = self._searcher.matrix(queries, n_threads)
        distances = np.full((len(found), self._n_numbers), np.inf)
        distances[:, self._numbers] = found
        return distances

    def nearest(self, request: Request, k: int, ballots: Ballots | None = None) -> Neighbors:
        found = self._searcher.nearest(self._own(request), k, ballots and self._cast(ballots))
        return found._replace(rows=np.where(found.rows < 0, -1, self._numbers[found.rows]))

    def within(self, request: Request) -> Pairs:
        pairs = self._searcher.within(self._own(request))
        return pairs._replace(rows=self._numbers[pairs.rows])

    def sphere_tallies(self, request: Request, radii: Floats, ballots: Ballots) -> Floats:
        return self._searcher.sphere_tallies(self._own(request), radii, self._cast(ballots))

    def potential_sums(
        self, request: Request, potentials: Sequence[Potential], voters: Voters, precise: bool
    ) -> Sums:
        own = voters.at(self._numbers)
        return self._searcher.potential_sums(self._own(request), potentials, own, precise)

    def condense(self, labels: Rows, order: Rows) -> Rows:
        numbers = self._numbers
        return numbers[self._searcher.condense(labels[numbers], numbers.searchsorted(order))]

    def _own(self, request: Request) -> Request:
        (query_groups, groups, mask), numbers = request.exclusion, self._numbers
        groups = numbers if groups is None else groups[numbers]
        own = Exclusion(query_groups, groups, None if mask is None else mask[numbers])
        return request._replace(exclusion=own)

    def _cast(self, ballots: Ballots) -> Ballots:
        cells, amounts, width = ballots
        own = None if amounts is None else amounts[self._numbers]
        return Ballots(cells[self._numbers], own, width)
