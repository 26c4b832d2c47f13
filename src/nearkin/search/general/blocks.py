"""The reductions over blocks of distances that a subclass computes."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from nearkin.core.arrays import Csr, Floats, Mask, Rows, Table
from nearkin.core.base_distance import BaseDistance
from nearkin.core.pieces import Arrays, Pairs
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.searcher import Request, Searcher
from nearkin.search.terms import Ballots, Counts, Neighbors, Potential, Sums, Voters

BLOCK_VALUES = 2**19  # for each thread
_SMALLEST_SHARED_BLOCK = 2**14
_LONG_BLOCK = 5 * 10**7  # pairs of values
MARGIN = 1e-11  # well above the relative error of any block

# Given a block, marks the pairs whose last digits could change a reduction's answer.
Doubt = Callable[[Floats], Mask]


class BlockSearcher(Searcher):
    """A `Searcher` for checked rows that are dense or CSR on either side."""

    _is_deaf = False  # whether a block is one long call, in which Ctrl-C goes unheard
    _uses_threads = True

    def __init__(self, references: Table) -> None:
        self.references = references
        self._given = given_searcher(references.shape[0])

    @property
    def strategy(self) -> str:
        return "blocks"

    @property
    def counts(self) -> Counts:
        return self._given.counts

    @abstractmethod
    def _block(self, queries: Table) -> Floats:
        """Return a C-contiguous matrix of distances, in which NaN means no such pair."""

    def _write_block(self, queries: Table, out: Floats) -> None:
        out[:] = self._block(queries)

    def _block_to_reduce(self, queries: Table, doubt: Doubt | None) -> Floats:
        """Return the block, exact at least where there is `doubt`."""
        return self._block(queries)

    def _values_per_query(self, queries: Table) -> int:
        return self.references.shape[0]

    def matrix(self, queries: Table | None, n_threads: int = 1) -> Floats:
        request = Request(self.references if queries is None else queries, n_jobs=n_threads)
        distances = np.empty((request.n_queries, self.references.shape[0]))

        def fill(piece: Request) -> tuple[()]:
            self._write_block(piece.points, distances[piece.start :][: piece.n_queries])
            return ()

        self._over_blocks(fill, request)
        return distances

    def nearest(self, request: Request, k: int, ballots: Ballots | None = None) -> Neighbors:
        return self._over_blocks(
            lambda piece: self._given.nearest(self._as_block(piece), k, ballots), request
        )

    def within(self, request: Request) -> Pairs:
        def answer(piece: Request) -> Pairs:
            limits = piece.radii[:, None] * (1 + MARGIN)
            return self._given.within(self._as_block(piece, lambda block: block <= limits))

        return self._over_blocks(answer, request)

    def sphere_tallies(self, request: Request, radii: Floats, ballots: Ballots) -> Floats:
        inner, outer = radii * (1 - MARGIN), radii * (1 + MARGIN)

        def on_a_boundary(block: Floats) -> Mask:
            marks = block <= outer[-1]
            near = block[marks]
            marks[marks] = near >= inner[outer.searchsorted(near)]
            return marks

        def answer(piece: Request) -> Floats:
            return self._given.sphere_tallies(self._as_block(piece, on_a_boundary), radii, ballots)

        return self._over_blocks(answer, request)

    def potential_sums(
        self, request: Request, potentials: Sequence[Potential], voters: Voters, precise: bool
    ) -> Sums:
        def answer(piece: Request) -> Sums:
            return self._given.potential_sums(self._as_block(piece), potentials, voters, precise)

        return self._over_blocks(answer, request)

    def condense(self, labels: Rows, order: Rows) -> Rows:
        return condense_by_columns(self._distances_to, labels, order)

    def _distances_to(self, row: int) -> Floats:
        """Return the distance of every reference to one. Override it for an asymmetric metric."""
        return self._block_to_reduce(self.references[row : row + 1], None)[0]

    def _as_block(self, request: Request, doubt: Doubt | None = None) -> Request:
        """Return the request with each query replaced by its row of distances."""
        return request._replace(points=self._block_to_reduce(request.points, doubt))

    def _over_blocks[Answer: Arrays](
        self, answer: Callable[[Request], Answer], request: Request, width: int | None = None
    ) -> Answer:
        """Answer a block on each thread. A query takes `width` values of it."""
        n_queries, width = request.n_queries, width or self._values_per_query(request.points)
        n_threads = request.n_threads if self._uses_threads else 1
        share = max(-(-n_queries // n_threads), _SMALLEST_SHARED_BLOCK // width)
        piece_rows = max(1, min(share, BLOCK_VALUES // width))
        long = self._is_deaf and min(piece_rows, n_queries) * self.references.size > _LONG_BLOCK
        return request._replace(n_jobs=1).in_pieces(answer, piece_rows, n_threads, long=long)


def given_searcher(n_columns: int) -> NativeSearcher:
    """Return a searcher whose queries are rows of so many distances."""
    return NativeSearcher(np.empty((n_columns, 0), np.uint8), BaseDistance("given"))


def entry_rows(rows: Csr) -> Rows:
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
        visit += int(((visits[wrong] - visit) % n_rows).min())  # the next that the sweep comes to
        keep(order[visit % n_rows])
    return np.flatnonzero(kept)
