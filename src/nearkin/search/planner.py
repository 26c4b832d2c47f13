"""The choice of strategy: each is prepared once the queries so far would have paid for it."""

import math

from nearkin.core import _core
from nearkin.core.base_distance import BaseDistance
from nearkin.core.blas import one_blas_thread
from nearkin.search import principal, strategies
from nearkin.search.strategies import SECONDS_PER_CODE, Strategy

_FEWEST_ROWS_TO_PREPARE = 48
_FEWEST_ROWS_TO_SURVEY = 2048
_FEWEST_FEATURES_TO_SURVEY = 48
_USUAL_K = 10


class Planner:
    """Starts with a scan, which needs no preparation."""

    def __init__(self, space: _core.Space, base: BaseDistance) -> None:
        self._space, self._base = space, base
        self._possible = strategies.possible(space.references, base)
        self.strategy = strategies.scan(space, base)
        self._n_queries = 0
        n_rows, width = space.references.shape
        # The seconds of scanning that would pay for a tree or screen.
        self._plain_due = math.inf
        if n_rows >= _FEWEST_ROWS_TO_PREPARE and {"tree", "screen"} & set(self._possible):
            self._plain_due = 2e-4 + (n_rows + 200) * (6e-8 + width * 1.5e-9)
        # Wide rows lie at nearly equal distances, so a screen may leave many to score.
        n_left = min(n_rows / 2, _USUAL_K + width / 24)
        self._rescoring = n_left * strategies.seconds_per_pair(space.references, base)
        large = n_rows >= _FEWEST_ROWS_TO_SURVEY and width >= _FEWEST_FEATURES_TO_SURVEY
        self._unsurveyed = (
            [short for short in principal.WIDTHS if 2 * short <= width]
            if large and "principal" in self._possible
            else []
        )
        # A survey for few components is cheap, and most data that have structure need no more.
        self._unsurveyed = sorted({*self._unsurveyed[:3][-1:], *self._unsurveyed[-1:]})

    def settle(self, strategy: Strategy) -> None:
        """Use this strategy from now on."""
        self.strategy, self._plain_due, self._unsurveyed = strategy, math.inf, []

    def plan(self, n_queries: int, n_threads: int) -> Strategy:
        """Return the strategy for these queries."""
        total = self._n_queries = self._n_queries + n_queries
        if due := [width for width in self._unsurveyed if total >= self._survey_due(width)]:
            self._try_principal(due[-1], total, n_threads)
            self._unsurveyed = [width for width in self._unsurveyed if width > due[-1]]
        if self.strategy.name != "scan":
            return self.strategy
        scan = (
            strategies.scan(self._space, self._base, n_queries) if n_queries > 2 else self.strategy
        )
        self._plain_due -= n_queries * max(0, scan.seconds_per_query - self._rescoring)
        if self._plain_due > 0:
            return scan
        if "tree" in self._possible:
            self.strategy = strategies.tree(self._space, n_threads)
        else:
            self.strategy = strategies.screen(self._space, self._base, n_threads)
        return self.strategy

    def _survey_due(self, max_width: int) -> float:
        """A survey may find nothing, so it waits until it adds only a tenth to the work."""
        n_rows, width = self._space.references.shape
        plain_query = n_rows * width * SECONDS_PER_CODE
        survey = principal.seconds_to_survey(width, max_width)
        projection = n_rows * principal.seconds_to_project(width, max_width)
        return max(10 * survey, 2 * projection) / plain_query

    @one_blas_thread()
    def _try_principal(self, max_width: int, n_queries: int, n_threads: int) -> None:
        references = self._space.references
        n_rows, width = references.shape
        survey = principal.Survey(references, max_width, self._space.factors)
        rescoring = 2e-8 + references[0].nbytes * 3.5e-11
        # Neighbours among all rows are nearer than in a sample, so a smaller share survives; but a
        # search scores about twice as many, before its threshold settles. Boxes skip about half.
        thinning = 2.4 * (_USUAL_K * survey.n_judges / n_rows) ** 0.6
        costs = {
            short: n_rows * (short * SECONDS_PER_CODE / 2 + share * thinning * rescoring)
            + principal.seconds_to_project(width, short) * (1 + n_rows / (2 * n_queries))
            for short, share in survey.survivors.items()
        }
        best = min(costs, key=costs.__getitem__, default=None)
        plain = n_rows * width * SECONDS_PER_CODE
        if best is None or (costs[best] > 0.6 * plain and "screen" in self._possible):
            return
        in_use = self.strategy.projection
        if in_use is None or in_use.width < best:
            projection = survey.projection(best)
            self.strategy = strategies.screen(self._space, self._base, n_threads, projection)
