"""The choice of strategy: each is prepared once the queries so far would have paid for it."""

import math

import numpy as np

from nearkin.core import _core, costs
from nearkin.core.arrays import Mask
from nearkin.core.blas import one_blas_thread
from nearkin.core.threads import thread_count
from nearkin.search.native import principal, strategies
from nearkin.search.native.layout import RowNumbers
from nearkin.search.native.strategies import Strategy

_FEWEST_ROWS_TO_PREPARE = 48
_FEWEST_ROWS_TO_SURVEY = 2048
_FEWEST_FEATURES_TO_SURVEY = 48
_USUAL_K = 10
_CHEAP_SURVEY = 64  # components; most data that have structure need no more
_SURVEY_SHARE = 0.1  # of the work so far; a survey may find nothing, so it must add little
_UNSKIPPED_BLOCKS = 0.5  # boxes skip the rest, where the rows have structure
_WORTH_A_CHANGE = 0.75  # of a plain screen's time, which the principal one must stay under
_NARROW_MASK = 0.6  # a mask that keeps less of the rows may repay a search among those alone
_LEAST_SHARE = 1e-3  # what a mask is taken to keep if the probes find no row
_MANY_QUERIES = 10**9


class Planner:
    """Starts with a scan, which needs no preparation. It plans for all rows, or those `chosen`."""

    def __init__(self, space: _core.Space, chosen: RowNumbers | None = None) -> None:
        self._space, self._chosen = space, chosen
        self._narrowed: tuple[Mask, Planner] | None = None
        self._possible = strategies.possible(space.references, space.base)
        self.strategy = strategies.scan(space, 1, chosen)
        self._n_queries = 0
        n_rows, width = (
            len(space.references if chosen is None else chosen),
            space.references.shape[1],
        )
        # What a tree or screen would cost, less what it would have saved so far.
        self._unpaid = math.inf
        if n_rows >= _FEWEST_ROWS_TO_PREPARE and {"tree", "screen"} & set(self._possible):
            self._unpaid = costs.preparation(n_rows, width)
        # Wide rows lie at nearly equal distances, so a screen may leave many to score.
        n_scored = min(n_rows / 2, _USUAL_K + width / 24)
        self._query_once_built = n_scored * costs.exact_pair(width, space.base)
        if "tree" not in self._possible:
            self._query_once_built += 1e-6 + n_rows * width * costs.CODE * _UNSKIPPED_BLOCKS
        # For each survey still to come, its components and the number of queries that repays it.
        self._surveys = {short: self._repays_survey(short) for short in self._widths_to_survey()}

    def prepare(self, n_threads: int, model: Strategy | None = None) -> None:
        """Build what many queries would repay. A `model` for similar rows saves the survey."""
        shortener = model.shortener if model and self._surveys else None
        if model:
            self._surveys = {}
        if shortener:
            self.strategy = strategies.screen(self._space, n_threads, None, shortener)
        elif self._surveys:
            self._try_principal(max(self._surveys), _MANY_QUERIES, n_threads)
        self._surveys = {}
        if self.strategy.name == "scan" and self._unpaid < math.inf:
            self._build(n_threads)

    def plan(
        self, n_queries: int, n_jobs: int | None, mask: Mask | None = None, *, graph: bool = False
    ) -> Strategy:
        """Return the strategy for these queries. For a `graph`, a plain screen has less to do."""
        if mask is not None and (narrow := self._plan_narrowly(n_queries, n_jobs, mask)):
            return narrow
        total = self._n_queries = self._n_queries + n_queries
        surveys, plain_share = self._surveys, costs.SHARED_SCREENING if graph else 1.0
        if surveys and total >= min(surveys.values()):
            # Only components that would halve a plain screen's work are worth a survey.
            most = plain_share * self._space.references.shape[1] / 2
            widest = max(
                (short for short, due in surveys.items() if total >= due and short <= most),
                default=0,
            )
            if widest:
                self._try_principal(widest, total, thread_count(n_jobs), plain_share)
            self._surveys = {short: due for short, due in surveys.items() if short > widest}
        if self.strategy.name != "scan":
            return self.strategy
        return self._scan_or_build(n_queries, n_jobs, math.inf)

    def _scan_or_build(self, n_queries: int, n_jobs: int | None, rival_seconds: float) -> Strategy:
        """Count what a scan loses, or a rival that is quicker, and build once that would pay."""
        scan = self.strategy
        if n_queries > 2:
            scan = strategies.scan(self._space, n_queries, self._chosen)
        seconds = min(n_queries * scan.seconds_per_query, rival_seconds)
        self._unpaid -= max(0, seconds - n_queries * self._query_once_built)
        return scan if self._unpaid > 0 else self._build(thread_count(n_jobs))

    def _build(self, n_threads: int) -> Strategy:
        build = strategies.tree if "tree" in self._possible else strategies.screen
        self.strategy = build(self._space, n_threads, self._chosen)
        return self.strategy

    def _plan_narrowly(self, n_queries: int, n_jobs: int | None, mask: Mask) -> Strategy | None:
        """Return a strategy for only the rows that `mask` keeps, if that is quicker."""
        share = self._space.kept_share(mask)
        if share > _NARROW_MASK or self._space.base.name == "given":
            return None
        seconds = self.strategy.seconds(n_queries, max(share, _LEAST_SHARE))
        if seconds < max(costs.BRIEF / 4, 4 * len(mask) * costs.MASK_VALUE):
            return None
        planner = self._planner_for(mask)
        narrow = planner.strategy
        if narrow.name == "scan":
            narrow = planner._scan_or_build(n_queries, n_jobs, seconds * (1 - share))
        return narrow if narrow.seconds(n_queries) < seconds else None

    def _planner_for(self, mask: Mask) -> Planner:
        """The last mask is remembered, as its queries may add up to repay a structure."""
        narrowed = self._narrowed
        if narrowed is None or not np.array_equal(narrowed[0], mask):
            mask, numbers = mask.copy(), self._space.numbers
            kept = mask[: len(self._space.references)] if numbers is None else mask[numbers]
            narrowed = mask, Planner(self._space, np.flatnonzero(kept).astype(np.int32))
            self._narrowed = narrowed
        return narrowed[1]

    def _widths_to_survey(self) -> set[int]:
        """Return the components of a cheap survey, and the most that would halve the rows."""
        n_rows, width = self._space.references.shape
        large = n_rows >= _FEWEST_ROWS_TO_SURVEY and width >= _FEWEST_FEATURES_TO_SURVEY
        if not large or self._chosen is not None or "principal" not in self._possible:
            return set()
        most = max(short for short in principal.WIDTHS if 2 * short <= width)
        return {min(most, _CHEAP_SURVEY), most}

    def _repays_survey(self, max_width: int) -> float:
        n_rows, width = self._space.references.shape
        survey = costs.survey(principal.ROWS_PER_AXIS * max_width, width, max_width)
        shortening = n_rows * costs.shortened_row(width, max_width)
        return max(survey / _SURVEY_SHARE, 2 * shortening) / (n_rows * width * costs.CODE)

    @one_blas_thread()
    def _try_principal(
        self, max_width: int, n_queries: int, n_threads: int, plain_share: float = 1.0
    ) -> None:
        references = self._space.references
        n_rows, width = references.shape
        survey = principal.Survey(self._space, max_width)

        def seconds_per_query(short: int) -> float:
            screening = n_rows * short * costs.CODE * _UNSKIPPED_BLOCKS
            pair = costs.fetched_pair(references[0].nbytes)
            if strategies.has_room_for_sketches(references, short):
                pair = costs.sketched_pair(width)
            scoring = survey.n_scored(short, _USUAL_K) * pair
            # The references are shortened once, for twice the queries that have come so far.
            shortening = costs.shortened_row(width, short) * (1 + n_rows / (2 * n_queries))
            return screening + scoring + shortening

        best = min(survey.survivors, key=seconds_per_query, default=None)
        if best is None:
            return
        plain = n_rows * width * costs.CODE if "screen" in self._possible else math.inf
        in_use = self.strategy.shortener
        sharper = in_use is None or in_use.width < best
        if sharper and seconds_per_query(best) <= _WORTH_A_CHANGE * plain_share * plain:
            self.strategy = strategies.screen(self._space, n_threads, None, survey.shortener(best))
