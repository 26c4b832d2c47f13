"""For many neighbours, guess each query's k-th distance from a sample of the references.

A search that starts with no limit keeps about k ln(n / k) rows for a time, and scores them all.
From a guess it keeps under 2k. A guess that is too near finds fewer than k rows, and that query is
searched again, so the answer never depends on it.
"""

import math
from functools import cached_property

import numpy as np

from nearkin.core import _core
from nearkin.core.arrays import sample_rows
from nearkin.search.native import graph, jobs
from nearkin.search.native.planner import Planner
from nearkin.search.native.strategies import Strategy
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Neighbors

_ROWS_PER_SAMPLED = 16
_SMALLEST_K = 33
_FEWEST_ROWS_PER_NEIGHBOUR = 6
_DEVIATIONS = 2.5  # so that about one guess in a hundred is too near
_FEWEST_KEPT = 0.6  # of the rows, by a mask; a narrower one has a strategy of its own


class Guesser:
    """Holds the sample, which is prepared for search once its queries repay that."""

    def __init__(self, space: _core.Space) -> None:
        self._space = space

    def nearest(
        self, strategy: Strategy, request: Request, k: int, ballots: Ballots | None
    ) -> Neighbors:
        """Return what `jobs.nearest` does, by way of a guess where that is quicker."""
        space, mask = self._space, request.exclusion.mask
        guessable = (
            k <= len(space.references) / _FEWEST_ROWS_PER_NEIGHBOUR
            and strategy.name != "tree"  # which meets the nearest rows first
            and space.base.name != "given"  # which cost nothing to score
            and (mask is None or space.kept_share(mask) > _FEWEST_KEPT)
        )
        in_pairs = guessable and graph.repays(space, strategy, request, k)
        if not (in_pairs or (guessable and k >= _SMALLEST_K)):
            return jobs.nearest(space, strategy, request, k, ballots)

        expected = k / _ROWS_PER_SAMPLED  # of the k, in the sample
        rank = math.ceil(expected + _DEVIATIONS * math.sqrt(expected) + 0.5)
        of_sample = self._planner.plan(request.n_queries, request.n_jobs)
        limits = jobs.nearest(space, of_sample, request, rank).distances[:, -1].copy()
        search = graph.nearest if in_pairs else jobs.nearest
        found = search(space, strategy, request, k, ballots, limits=limits)
        short = np.flatnonzero((found.rows[:, -1] < 0) & (limits < np.inf))
        if len(short):
            again = Request(
                request.points[short], request.exclusion.of_queries(short), request.n_jobs
            )
            for whole, part in zip(
                found, jobs.nearest(space, strategy, again, k, ballots), strict=True
            ):
                if whole is not None and part is not None:
                    whole[short] = part
        return found

    @cached_property
    def _planner(self) -> Planner:
        n_rows = len(self._space.references)
        return Planner(
            self._space, sample_rows(n_rows, n_rows // _ROWS_PER_SAMPLED).astype(np.int32)
        )
