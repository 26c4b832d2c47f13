"""The reductions of one base distance over rows that are already mapped and checked."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from nearkin import reference
from nearkin.core import _core
from nearkin.core.arrays import Floats, Points, Rows, plain
from nearkin.core.base_distance import BaseDistance, BaseName
from nearkin.core.limits import check_size
from nearkin.core.threads import run_chunks, run_tasks
from nearkin.search import dense, strategies, truncation
from nearkin.search.layout import RowNumbers, put_in_kd_order
from nearkin.search.merge import merge_ties
from nearkin.search.planner import Planner
from nearkin.search.strategies import Strategy
from nearkin.search.terms import Ballots, Exclusion, Neighbors, Potential, Voters

_BASES = get_args(BaseName)
_PIECE_BYTES = 24 << 20  # of the coordinates and order of the queries in hand
_SECONDS_PER_NEIGHBOUR = 6e-8
_FEW_QUERIES = 6  # for each thread; with fewer, the threads share out the references instead
_SECONDS_TO_SHARE = 1.5e-4


class Counts(NamedTuple):
    """The pairs that a bound looked at, and those that were scored exactly."""

    screened: int = 0
    scored: int = 0


class Part(NamedTuple):
    """A searcher's rows as some of `n_references`.

    Its answers, exclusions and ballots then go by these ascending `numbers`. Its voters do not.
    """

    numbers: Rows
    n_references: int


class Searcher:
    """Owns `references`. Making one is free; it prepares a strategy once the queries repay it.

    It takes no lock, so a fork cannot strand one. Threads that race to prepare only waste time.
    """

    def __init__(self, references: Points, base: BaseDistance, part: Part | None = None) -> None:
        self.references = references = plain(references)
        self.base, self._part = base, part
        self.counts = Counts()
        stretch = base.stretch(references.shape[1])
        self._space = _core.Space(
            references,
            _BASES.index(base.name),
            base.parameter,
            base.norm,
            stretch,
            base.norm_weights,
            base.factors,
        )
        if part:
            self._space.renumber(*part)
        self._planner = Planner(self._space, base)
        self._shares_needed: dict[Potential, float] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Searcher, (self.references, self.base, self._part)

    def places_of(self, numbers: Rows) -> Rows:
        """Return where the rows of an answer stand in `references`."""
        return self._part.numbers.searchsorted(numbers) if self._part else numbers

    @property
    def strategy(self) -> str:
        """The name of the strategy in use."""
        return self._planner.strategy.name

    def matrix(self, queries: Points | None, n_threads: int = 1, *, exact: bool = False) -> Floats:
        """Return every distance. None stands for the references themselves.

        If `exact`, they have the bits that a search reports, on any CPU. That takes longer.
        """
        return dense.matrix(self._space, self.base, queries, n_threads, exact)

    def nearest(
        self,
        queries: Points,
        k: int,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
        ballots: Ballots | None = None,
    ) -> Neighbors:
        """Return the k nearest by (distance, row), padded with (inf, -1) if there are too few."""
        check_size((len(queries), k), 16, "A table of neighbours")
        strategy = self._planner.plan(len(queries), n_threads)
        n_parts = min(n_threads, int(strategy.seconds_per_query / _SECONDS_TO_SHARE))
        few = _FEW_QUERIES * n_threads * (8 if strategy.name == "scan" else 1)
        if n_parts > 1 and 0 < len(queries) < few:
            return self._nearest_in_parts(strategy, queries, k, exclusion, n_parts, ballots)
        found = _room_for_neighbors(len(queries), k, ballots)
        for piece, job, order in self._jobs(strategy, queries, exclusion, n_threads):
            _collect_neighbors(job, found, piece, ballots)
            self._run(strategy, job, order, k, n_threads)
        return found

    def within(
        self, queries: Points, radii: Floats, exclusion: Exclusion | None = None, n_threads: int = 1
    ) -> tuple[Floats, Rows, Rows]:
        """Return the distances and rows within each query's radius, in order, and the offsets."""
        strategy = self._planner.plan(len(queries), n_threads)
        offsets = np.zeros(len(queries) + 1, np.intp)
        shares: list[tuple[slice, _core.Share]] = []
        n_pairs = 0

        def keep(share: _core.Share) -> None:
            nonlocal n_pairs
            n_pairs += share.counts[2]
            check_size((n_pairs,), 32, "A list of pairs within the radius")
            shares.append((slice(piece.start, piece.stop + 1), share))

        for piece, job, order in self._jobs(strategy, queries, exclusion, n_threads):
            job.collect_within(radii[piece], offsets[1:][piece])
            self._run(strategy, job, order, self._crowd(queries, radii), n_threads, keep)
        offsets.cumsum(out=offsets)
        distances, rows = np.empty(offsets[-1]), np.empty(offsets[-1], np.intp)
        run_tasks(
            lambda kept: kept[1].place_pairs(offsets[kept[0]], distances, rows), shares, n_threads
        )
        return distances, rows, offsets

    def sphere_votes(
        self,
        queries: Points,
        radii: Floats,
        voters: Voters,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
    ) -> Floats:
        """Return the votes within each of the ascending `radii`: queries x radii x classes."""
        shape = (len(queries), len(radii), voters.n_classes)
        check_size(shape, 8, "A table of votes")
        strategy = self._planner.plan(len(queries), n_threads)
        votes = np.zeros(shape)
        for piece, job, order in self._jobs(strategy, queries, exclusion, n_threads):
            crowd = self._crowd(queries, radii[-1:])
            for turn, weights in enumerate(_exactly_summable(voters.weights)):
                cast = np.zeros_like(votes[piece]) if turn else votes[piece]
                job.collect_votes(radii, voters._replace(weights=weights), cast)
                self._run(strategy, job, order, crowd, n_threads)
                if turn:
                    votes[piece] += cast
        return votes.cumsum(axis=1, out=votes)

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
        """Return sums (queries x potentials x classes) and log scales (queries x potentials)."""
        check_size((len(queries), len(potentials), voters.n_classes), 8, "A table of sums")
        share = 1.0
        if (
            not precise
            and len(potentials) == 1
            and truncation.may_apply(self, potentials[0], voters)
        ):
            share = self._shares_needed.get(potentials[0]) or truncation.share_needed(
                self, potentials[0]
            )
            self._shares_needed = {potentials[0]: share}
        if share < truncation.LARGEST_SHARE:
            sums, nearest = truncation.potential_sums(
                self, queries, potentials[0], voters, exclusion, n_threads, share
            )
        else:
            sums, nearest = dense.potential_sums(
                self._space, self.base, queries, potentials, voters, exclusion, n_threads
            )
        log_scales = np.zeros(sums.shape[:2])
        for column, potential in zip(log_scales.T, potentials, strict=True):
            if potential.kernel != "linear":
                column[:] = reference.log_potential(nearest, *potential)
        log_scales[nearest == np.inf] = 0
        return sums, log_scales

    def condense(self, labels: Rows, order: Rows) -> Rows:
        """Return Hart's subset, sorted: each other row's nearest kept row has that row's label.

        It starts from the first row of each class in `order`, and sweeps in that order. A row
        at distance 0 from a kept row is never added.
        """
        first_rows = order[np.unique(labels[order], return_index=True)[1]]
        scan_seconds = len(labels) * strategies.seconds_per_pair(self.references, self.base)
        return np.sort(
            self._space.condense(labels, first_rows, order, int(0.02 / scan_seconds) + 1)
        )

    def _jobs(
        self, strategy: Strategy, queries: Points, exclusion: Exclusion | None, n_threads: int
    ) -> Iterator[tuple[slice, _core.Job, RowNumbers]]:
        """Yield pieces of the queries, each with an order that keeps near queries together."""
        projection = strategy.projection
        size = _PIECE_BYTES // (32 + (4 * projection.width if projection else 0))
        for start in range(0, len(queries), size):
            piece = slice(start, start + size)
            points = queries[piece]
            job = _core.Job(self._space, points, exclusion and exclusion.of_queries(piece))
            if projection:
                points, slacks = projection.apply(points, n_threads)
                job.use_coordinates(points, slacks)
            order = np.arange(len(points), dtype=np.int32)
            if 0 < strategy.query_cell < len(points):
                factors = None if projection else self._space.factors
                put_in_kd_order(points, factors, order, strategy.query_cell, n_threads)
            yield piece, job, order

    def _run(
        self,
        strategy: Strategy,
        job: _core.Job,
        order: RowNumbers,
        n_neighbours: float,
        n_threads: int,
        keep: Callable[[_core.Share], None] | None = None,
    ) -> None:
        def search(chunk: slice) -> tuple[int, ...]:
            share = strategy.structure.search(job, order[chunk])
            if keep:
                keep(share)
            return share.counts

        cost = strategy.seconds_per_query + n_neighbours * _SECONDS_PER_NEIGHBOUR
        self._count(run_chunks(search, len(order), cost, n_threads, at_least=strategy.batch(cost)))

    def _nearest_in_parts(
        self,
        strategy: Strategy,
        queries: Points,
        k: int,
        exclusion: Exclusion | None,
        n_parts: int,
        ballots: Ballots | None,
    ) -> Neighbors:
        def search(part: int) -> tuple[Neighbors, tuple[int, ...]]:
            found = _room_for_neighbors(len(queries), k, ballots)
            piece, job, order = next(self._jobs(strategy, queries, exclusion, 1))
            _collect_neighbors(job, found, piece, ballots)
            return found, strategy.structure.search(job, order, part, n_parts).counts

        long = strategy.seconds_per_query * len(queries) > 0.05 * n_parts
        found, counts = zip(*run_tasks(search, range(n_parts), n_parts, long=long), strict=True)
        self._count(counts)
        return merge_ties(found, k, ballots)

    def _count(self, shares: Sequence[tuple[int, ...]]) -> None:
        screened, scored = self.counts
        for share in shares:
            screened, scored = screened + share[0], scored + share[1]
        self.counts = Counts(screened, scored)

    def _crowd(self, queries: Points, radii: Floats) -> float:
        """Guess how many references lie in a sphere, so that chunks stay short when many do."""
        if len(queries) * len(self.references) < 2**22 or self.base.name == "given":
            return len(self.references) / 16
        step = len(self.references) // 256 + 1
        sample = Searcher(self.references[::step].copy(), self.base)
        distances = sample.matrix(queries[:: len(queries) // 8 + 1].copy())
        return float(np.mean(distances <= radii.max())) * len(self.references) + 8


def _room_for_neighbors(n_queries: int, k: int, ballots: Ballots | None) -> Neighbors:
    distances, rows = np.empty((n_queries, k)), np.empty((n_queries, k), np.intp)
    if ballots is None:
        return Neighbors(distances, rows)
    tally = np.zeros((n_queries, ballots.width))
    return Neighbors(distances, rows, np.zeros(n_queries, np.intp), tally)


def _collect_neighbors(
    job: _core.Job, found: Neighbors, piece: slice, ballots: Ballots | None
) -> None:
    distances, rows, n_unlisted, tally = found
    job.collect_nearest(rows.shape[1], distances[piece], rows[piece])
    if ballots is not None and n_unlisted is not None and tally is not None:
        job.count_ties(ballots, n_unlisted[piece], tally[piece])


def _exactly_summable(weights: Floats | None) -> Iterator[Floats | None]:
    """Split weights into parts that add without rounding, so that order cannot change a sum."""
    if weights is None:
        yield None
        return
    rest = weights
    while True:
        exponent = np.frexp(np.abs(rest).max())[1] + len(rest).bit_length() - 52
        part = np.ldexp(np.trunc(np.ldexp(rest, -exponent)), exponent)
        yield part
        rest = np.where(np.abs(rest - part) > 1e-9 * np.abs(weights), rest - part, 0)
        if not rest.any():
            return
