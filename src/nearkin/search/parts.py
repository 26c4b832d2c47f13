"""Search references that are held in parts, each with a searcher of its own."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from nearkin.core.arrays import Floats, Points, Rows
from nearkin.core.pieces import Pairs
from nearkin.metrics.fitted import PerClassMetric
from nearkin.search.general.blocks import condense_by_columns
from nearkin.search.merge import merge_pairs, merge_ties
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Counts, Neighbors, Part, Potential, Sums, Voters

_PIECE_VALUES = 2**19


class PerClassSearcher:
    """A `Searcher` for a metric that differs by the class of the reference."""

    strategy = "per class"

    def __init__(self, references: Points, metric: PerClassMetric) -> None:
        self.references = references
        self._metric = metric
        order = np.argsort(metric.classes, kind="stable")
        self._parts = [
            (own, NativeSearcher(references[own], metric.base_at(own[0]), Part(own, len(order))))
            for own in np.split(order, np.flatnonzero(np.diff(metric.classes[order])) + 1)
        ]

    @property
    def counts(self) -> Counts:
        return Counts(*map(sum, zip(*(part.counts for _, part in self._parts), strict=True)))

    def check(self, rows: Points) -> None:
        """All finite rows will do."""

    def matrix(self, queries: Points | None, n_threads: int = 1) -> Floats:
        places = np.argsort(np.concatenate([own for own, _ in self._parts]))

        def answer(piece: Request) -> Floats:
            grouped = np.hstack([part.matrix(piece.points) for _, part in self._parts])
            return grouped.take(places, axis=1)

        request = Request(self.references if queries is None else queries)
        return request.in_pieces(answer, _PIECE_VALUES // len(places), n_threads)

    def nearest(self, request: Request, k: int, ballots: Ballots | None = None) -> Neighbors:
        def answer(piece: Request) -> Neighbors:
            found = [part.nearest(piece, min(k, len(own)), ballots) for own, part in self._parts]
            return merge_ties(found, k, ballots)

        width = (k + (ballots.width if ballots else 0)) * len(self._parts)
        return request.in_pieces(answer, _PIECE_VALUES // width)

    def within(self, request: Request) -> Pairs:
        return merge_pairs([part.within(request) for _, part in self._parts])

    def sphere_tallies(self, request: Request, radii: Floats, ballots: Ballots) -> Floats:
        return reduce(
            np.add, (part.sphere_tallies(request, radii, ballots) for _, part in self._parts)
        )

    def potential_sums(
        self, request: Request, potentials: Sequence[Potential], voters: Voters, precise: bool
    ) -> Sums:
        precise = precise or (voters.weights is not None and voters.weights.min() < 0)

        def answer(piece: Request) -> Sums:
            found = []
            for own, part in self._parts:
                present, own_voters = _among(voters, own)
                sums, scales = part.potential_sums(piece, potentials, own_voters, precise)
                # A part with nothing to add has an arbitrary scale, which must not set the top.
                found.append((present, sums, np.where(sums.any(axis=2), scales, -np.inf)))
            top = np.nan_to_num(np.max([scales for _, _, scales in found], axis=0), neginf=0)
            totals = np.zeros((*top.shape, voters.n_classes))
            for present, sums, scales in found:
                totals[..., present] += sums * np.exp(scales - top)[..., None]
            return totals, top

        width = len(potentials) * max(voters.n_classes, len(self._parts))
        return request.in_pieces(answer, _PIECE_VALUES // width)

    def condense(self, labels: Rows, order: Rows) -> Rows:
        def distances_to(row: int) -> Floats:
            searcher = NativeSearcher(self.references, self._metric.base_at(row))
            return searcher.matrix(self.references[row : row + 1], exact=True)[0]

        return condense_by_columns(distances_to, labels, order)


def _among(voters: Voters, members: Rows) -> tuple[Rows, Voters]:
    """Return the labels that occur among `members`, and those voters, numbered by them."""
    present, labels = np.unique(voters.labels[members], return_inverse=True)
    weights = None if voters.weights is None else voters.weights[members]
    return present, Voters(labels, len(present), weights)
