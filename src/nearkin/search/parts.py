"""Search references that are held in parts, each with a searcher of its own."""

from collections.abc import Sequence

import numpy as np

from nearkin.core.arrays import Floats, Points, Rows
from nearkin.core.pieces import Pairs
from nearkin.metrics.fitted import PerClassMetric
from nearkin.metrics.learned.labels import class_members
from nearkin.search.general.blocks import condense_by_columns
from nearkin.search.merge import merge_pairs
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.searcher import Request, Searcher
from nearkin.search.terms import Ballots, Counts, Neighbors, Potential, Sums, Voters

_PIECE_VALUES = 2**19
_FEWEST_MATRIX_ROWS = 24  # in a piece, to repay packing the references


class PartsSearcher(Searcher):
    """The reductions over all `parts`, whose rows have distinct numbers below `n_numbers`."""

    def __init__(self, parts: Sequence[NativeSearcher], n_numbers: int) -> None:
        self._parts, self._n_numbers = parts, n_numbers

    @property
    def counts(self) -> Counts:
        return Counts(*map(sum, zip(*(part.counts for part in self._parts), strict=True)))

    def prepare(self, n_threads: int) -> None:
        for part in self._parts:
            part.prepare(n_threads)

    def matrix(self, queries: Points | None, n_threads: int = 1) -> Floats:
        """A number that no part has is at infinity."""
        places, n_held = np.full(self._n_numbers, -1), 0
        for part in self._parts:
            places[part.numbers] = np.arange(n_held, n_held := n_held + len(part.numbers))

        def answer(piece: Request) -> Floats:
            blocks = [part.matrix(piece.points) for part in self._parts]
            return np.hstack([*blocks, np.full((piece.n_queries, 1), np.inf)]).take(places, axis=1)

        request = Request(self.references if queries is None else queries)
        piece_rows = max(_FEWEST_MATRIX_ROWS, _PIECE_VALUES // len(places))
        return request.in_pieces(answer, piece_rows, n_threads)

    def nearest(self, request: Request, k: int, ballots: Ballots | None = None) -> Neighbors:
        """Each part starts from the neighbours so far, so the later ones score few rows."""
        found = self._parts[0].nearest(request, k, ballots)
        for part in self._parts[1:]:
            found = part.nearest(request, k, ballots, found)
        return found

    def within(self, request: Request) -> Pairs:
        nothing = Pairs(np.empty(0), np.empty(0, np.intp), np.zeros(request.n_queries + 1, np.intp))
        return merge_pairs([nothing, *(part.within(request) for part in self._parts)])

    def sphere_tallies(self, request: Request, radii: Floats, ballots: Ballots) -> Floats:
        each = (part.sphere_tallies(request, radii, ballots) for part in self._parts)
        return sum(each, np.zeros((request.n_queries, len(radii), ballots.width)))

    def potential_sums(
        self, request: Request, potentials: Sequence[Potential], voters: Voters, precise: bool
    ) -> Sums:
        precise = precise or (voters.weights is not None and bool(voters.weights.min() < 0))

        def answer(piece: Request) -> Sums:
            found = []
            for part in self._parts:
                own = voters.at(part.numbers)
                present, labels = np.unique(own.labels, return_inverse=True)
                own = Voters(labels, len(present), own.weights)
                sums, scales = part.potential_sums(piece, potentials, own, precise)
                # A part with nothing to add has an arbitrary scale, which must not set the top.
                found.append((present, sums, np.where(sums.any(axis=2), scales, -np.inf)))
            lowest = np.full((piece.n_queries, len(potentials)), -np.inf)
            top = np.nan_to_num(np.max([lowest, *(own[2] for own in found)], axis=0), neginf=0)
            totals = np.zeros((*top.shape, voters.n_classes))
            for present, sums, scales in found:
                totals[..., present] += sums * np.exp(scales - top)[..., None]
            return totals, top

        width = len(potentials) * max(voters.n_classes, len(self._parts))
        return request.in_pieces(answer, _PIECE_VALUES // width)


class PerClassSearcher(PartsSearcher):
    """A `Searcher` for a metric that differs by the class of the reference."""

    strategy = "per class"

    def __init__(self, references: Points, metric: PerClassMetric) -> None:
        self.references, self._metric = references, metric
        members = filter(len, class_members(metric.classes))
        parts = [NativeSearcher(references[own], metric.base_at(own[0]), own) for own in members]
        super().__init__(parts, len(references))

    def condense(self, labels: Rows, order: Rows) -> Rows:
        def distances_to(row: int) -> Floats:
            searcher = NativeSearcher(self.references, self._metric.base_at(row))
            return searcher.matrix(self.references[row : row + 1], exact=True)[0]

        return condense_by_columns(distances_to, labels, order)
