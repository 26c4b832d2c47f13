"""Search under a metric that differs by the class of the reference: a searcher for each class."""

from collections.abc import Iterator, Sequence

import numpy as np

from nearkin.core.arrays import Floats, Points, Rows
from nearkin.metrics.fitted import PerClassMetric
from nearkin.search.general.blocks import condense_by_columns
from nearkin.search.merge import merge_ties
from nearkin.search.pieces import Answer, in_pieces
from nearkin.search.searcher import Counts, Part, Searcher
from nearkin.search.terms import Ballots, Exclusion, Neighbors, Potential, Voters

_PIECE_VALUES = 2**19


class PerClassSearcher:
    """The reductions of `Searcher`, each merged from those of the classes."""

    strategy = "per class"

    def __init__(self, references: Points, metric: PerClassMetric) -> None:
        self.references = references
        self._metric = metric
        order = np.argsort(metric.classes, kind="stable")
        self._members = np.split(order, np.flatnonzero(np.diff(metric.classes[order])) + 1)
        self._searchers = [
            Searcher(references[own], metric.base_at(own[0]), Part(own, len(references)))
            for own in self._members
        ]

    @property
    def counts(self) -> Counts:
        each = [searcher.counts for searcher in self._searchers]
        return Counts(*map(sum, zip(*each, strict=True)))

    def matrix(self, queries: Points | None, n_threads: int = 1) -> Floats:
        points = self.references if queries is None else queries
        places = np.argsort(np.concatenate(self._members))

        def answer(piece: slice) -> Answer:
            parts = self._classes(points, None, piece)
            grouped = np.hstack([searcher.matrix(points) for searcher, points, _, _ in parts])
            return (grouped.take(places, axis=1),)

        return in_pieces(answer, len(points), self._piece_rows(len(places)), n_threads)[0]

    def nearest(
        self,
        queries: Points,
        k: int,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
        ballots: Ballots | None = None,
    ) -> Neighbors:
        def answer(piece: slice) -> Answer:
            found = [
                searcher.nearest(points, min(k, len(members)), left_out, n_threads, ballots)
                for searcher, points, left_out, members in self._classes(queries, exclusion, piece)
            ]
            return merge_ties(found, k, ballots)

        width = (k + (ballots.width if ballots else 0)) * len(self._members)
        return Neighbors(*in_pieces(answer, len(queries), self._piece_rows(width)))

    def within(
        self, queries: Points, radii: Floats, exclusion: Exclusion | None = None, n_threads: int = 1
    ) -> tuple[Floats, Rows, Rows]:
        def answer(piece: slice) -> Answer:
            found, ends = [], np.zeros(piece.stop - piece.start + 1, np.intp)
            for searcher, points, left_out, _ in self._classes(queries, exclusion, piece):
                distances, rows, offsets = searcher.within(
                    points, radii[piece], left_out, n_threads
                )
                owners = np.arange(len(points)).repeat(np.diff(offsets))
                found.append((rows, distances, owners))
                ends += offsets
            rows, distances, owners = map(np.concatenate, zip(*found, strict=True))
            order = np.lexsort((rows, distances, owners))
            return distances[order], rows[order], ends

        return in_pieces(answer, len(queries), self._piece_rows(1), ragged=True)

    def sphere_votes(
        self,
        queries: Points,
        radii: Floats,
        voters: Voters,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
    ) -> Floats:
        def answer(piece: slice) -> Answer:
            votes = np.zeros((piece.stop - piece.start, len(radii), voters.n_classes))
            for searcher, points, left_out, members in self._classes(queries, exclusion, piece):
                present, own = _among(voters, members)
                votes[..., present] += searcher.sphere_votes(
                    points, radii, own, left_out, n_threads
                )
            return (votes,)

        return in_pieces(answer, len(queries), self._piece_rows(len(radii) * voters.n_classes))[0]

    def potential_sums(
        self,
        queries: Points,
        potentials: Sequence[Potential],
        voters: Voters,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
        *,
        precise: bool = False,
    ) -> tuple[Floats, Floats]:
        precise = precise or (voters.weights is not None and voters.weights.min() < 0)

        def answer(piece: slice) -> Answer:
            found = []
            for searcher, points, left_out, members in self._classes(queries, exclusion, piece):
                present, own = _among(voters, members)
                sums, scales = searcher.potential_sums(
                    points, potentials, own, left_out, n_threads, precise=precise
                )
                # A class with nothing to add has an arbitrary scale, which must not set the top.
                found.append((present, sums, np.where(sums.any(axis=2), scales, -np.inf)))
            top = np.nan_to_num(np.max([scales for _, _, scales in found], axis=0), neginf=0)
            totals = np.zeros((*top.shape, voters.n_classes))
            for present, sums, scales in found:
                totals[..., present] += sums * np.exp(scales - top)[..., None]
            return totals, top

        width = len(potentials) * max(voters.n_classes, len(self._members))
        return in_pieces(answer, len(queries), self._piece_rows(width))

    def condense(self, labels: Rows, order: Rows) -> Rows:
        def distances_to(row: int) -> Floats:
            searcher = Searcher(self.references, self._metric.base_at(row))
            return searcher.matrix(self.references[row : row + 1], exact=True)[0]

        return condense_by_columns(distances_to, labels, order)

    def _piece_rows(self, answer_width: int) -> int:
        return max(1, _PIECE_VALUES // max(answer_width, self.references.shape[1]))

    def _classes(
        self, queries: Points, exclusion: Exclusion | None, piece: slice
    ) -> Iterator[tuple[Searcher, Points, Exclusion | None, Rows]]:
        """Yield each class's searcher, the piece and exclusion as it sees them, and its rows."""
        left_out = exclusion and exclusion.of_queries(piece)
        for searcher, members in zip(self._searchers, self._members, strict=True):
            yield searcher, queries[piece], left_out, members


def _among(voters: Voters, members: Rows) -> tuple[Rows, Voters]:
    """Return the labels that occur among `members`, and those voters, numbered by them."""
    present, labels = np.unique(voters.labels[members], return_inverse=True)
    weights = None if voters.weights is None else voters.weights[members]
    return present, Voters(labels, len(present), weights)
