"""The reductions of one base distance on the kernels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nearkin.core import _core, costs
from nearkin.core.arrays import Array, Floats, Points, Rows, plain
from nearkin.core.base_distance import BaseDistance
from nearkin.core.limits import check_size
from nearkin.core.pieces import Pairs
from nearkin.core.threads import run_tasks
from nearkin.search.native import dense, jobs, rough, truncation
from nearkin.search.native.guesses import Guesser
from nearkin.search.native.planner import Planner
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Counts, Neighbors, Potential, Sums, Voters


class NativeSearcher:
    """A `Searcher` that is free to make, and prepares a strategy once the queries repay it.

    It takes no lock, so a fork cannot strand one. Threads that race to prepare only waste time.

    If the rows are some of a larger whole, answers, exclusions and ballots go by their ascending
    `numbers`. Voters and the columns of a matrix do not.
    """

    def __init__(self, references: Points, base: BaseDistance, numbers: Rows | None = None) -> None:
        self.references, self.base = plain(references), base
        self._space = _core.Space(self.references, base, numbers)
        self._planner = Planner(self._space)
        self._guesser = Guesser(self._space)
        self._truncation = truncation.Truncation(self._space)
        self._rough = rough.RoughSums(self._space)

    @cached_property
    def numbers(self) -> Rows:
        given = self._space.numbers
        return np.arange(len(self.references)) if given is None else given

    @property
    def strategy(self) -> str:
        return self._planner.strategy.name

    @property
    def counts(self) -> Counts:
        return Counts(self._space.screened, self._space.scored)

    def check(self, rows: Points) -> None:
        """All finite rows will do."""

    def prepare(self, n_threads: int, like: NativeSearcher | None = None) -> None:
        """A prepared searcher of similar rows, `like`, lends its principal axes if it has any."""
        self._planner.prepare(n_threads, like._planner.strategy if like else None)

    def matrix(self, queries: Points | None, n_threads: int = 1, *, exact: bool = False) -> Floats:
        """If `exact`, distances have the bits that a search reports. That takes longer."""
        return dense.matrix(self._space, queries, n_threads, exact)

    def rough_matrix(self, queries: Points | None, n_threads: int) -> Array | None:
        """Return the matrix from differences in float32, if this distance has such a kernel."""
        possible = dense.can_be_rough(self._space)
        return dense.rough_matrix(self._space, queries, n_threads) if possible else None

    def nearest(
        self,
        request: Request,
        k: int,
        ballots: Ballots | None = None,
        so_far: Neighbors | None = None,
    ) -> Neighbors:
        """`so_far` is the answer among other references, which is improved on in place."""
        n_queries = len(request.points)
        own = request.points is self.references
        strategy = self._planner.plan(n_queries, request.n_jobs, request.exclusion.mask, graph=own)
        seconds = strategy.seconds_per_batch + n_queries * (
            strategy.seconds_per_query + k * costs.NEIGHBOUR
        )
        if seconds < costs.BRIEF and not strategy.shortener:
            job = _core.Job(self._space, request.points, request.exclusion)
            found = job.collect_nearest(k, ballots, so_far)
            strategy.structure.search(job)
            return Neighbors(*found)
        if so_far is None:
            return self._guesser.nearest(strategy, request, k, ballots)
        return jobs.nearest(self._space, strategy, request, k, ballots, so_far)

    def within(self, request: Request) -> Pairs:
        n_threads = request.n_threads
        strategy = self._planner.plan(request.n_queries, n_threads, request.exclusion.mask)
        job, order = jobs.start(self._space, strategy, request, n_threads)
        offsets = np.zeros(request.n_queries + 1, np.intp)
        job.collect_within(request.radii, offsets[1:])
        n_pairs = 0

        def count(share: _core.Share) -> None:
            nonlocal n_pairs
            n_pairs += share.n_pairs
            check_size((n_pairs,), 32, "A list of pairs within the radius")

        crowd = self._crowd(request.points, request.radii)
        shares = jobs.run(strategy, job, order, crowd, n_threads, count)
        offsets.cumsum(out=offsets)
        distances, rows = np.empty(offsets[-1]), np.empty(offsets[-1], np.intp)
        run_tasks(lambda share: share.place_pairs(offsets, distances, rows), shares, n_threads)
        return Pairs(distances, rows, offsets)

    def sphere_tallies(self, request: Request, radii: Floats, ballots: Ballots) -> Floats:
        n_threads = request.n_threads
        strategy = self._planner.plan(request.n_queries, n_threads, request.exclusion.mask)
        job, order = jobs.start(self._space, strategy, request, n_threads)
        split, n_parts = _exactly_summable(ballots)
        tallies = np.zeros((request.n_queries, len(radii), n_parts, ballots.width))
        job.collect_votes(radii, split, tallies)
        jobs.run(strategy, job, order, self._crowd(request.points, radii), n_threads)
        tallies.cumsum(axis=1, out=tallies)
        return tallies.sum(axis=2) if n_parts > 1 else tallies[:, :, 0]

    def potential_sums(
        self, request: Request, potentials: Sequence[Potential], voters: Voters, precise: bool
    ) -> Sums:
        if truncation.suits_a_tree(self._space, potentials):
            self.prepare(request.n_threads)
            tree = self._planner.strategy
            return truncation.compact_sums(self._space, tree, request, potentials[0], voters)
        if not precise and self._truncation.repays(potentials, voters):
            sums, nearest = self._truncation.sums(self, request, potentials[0], voters)
        elif not precise:
            sums, nearest = self._rough.sums(request, potentials, voters)
        else:
            sums, nearest = dense.potential_sums(self._space, request, potentials, voters)
        log_scales = np.column_stack([potential.log_scale(nearest) for potential in potentials])
        return sums, log_scales

    def condense(self, labels: Rows, order: Rows) -> Rows:
        first_rows = order[np.unique(labels[order], return_index=True)[1]]
        scan = costs.scan_query(len(labels), self.references.shape[1], self.base, 1)
        rows_per_call = int(0.02 / scan) + 1  # Ctrl-C is heard between calls
        return np.sort(self._space.condense(labels, first_rows, order, rows_per_call))

    def _crowd(self, queries: Points, radii: Floats) -> float:
        """Guess how many references lie in a sphere, so that chunks stay short when many do."""
        n_rows, base = len(self.references), self.base
        if len(queries) * n_rows < 2**22 or base.name == "given":
            return n_rows / 16
        sample = NativeSearcher(self.references[:: n_rows // 256 + 1], base)
        distances = sample.matrix(queries[:: len(queries) // 8 + 1].copy())
        return float(np.mean(distances <= radii.max())) * n_rows + 8


def _exactly_summable(ballots: Ballots) -> tuple[Ballots, int]:
    """Split amounts into parts that add without rounding, so that order cannot change a sum.

    Return ballots in which each part has columns of its own, and the number of parts.
    """
    cells, rest, width = ballots
    if rest is None or not rest.any():
        return ballots, 1
    parts = []
    while rest.any():
        exponent = np.frexp(np.abs(rest).max())[1] + rest.size.bit_length() - 52
        parts.append(np.ldexp(np.trunc(np.ldexp(rest, -exponent)), exponent))
        rest = rest - parts[-1]
    if len(parts) == 1:
        return ballots, 1
    if cells.min() < 0 or cells.max() >= width:  # or it would pass as a cell of another part
        raise ValueError("The search was given ballots with a cell outside the tally.")
    spread = np.hstack([cells + place * width for place in range(len(parts))])
    return Ballots(spread, np.hstack(parts), len(parts) * width), len(parts)
