"""Try methods on rows that their metric has not learnt from.

A metric that has seen a row's target flatters that row's leave-one-out answer. So it is learnt
again without each fold, and the fold's rows are then left out in turn, among all the references.
"""

import math
from functools import cached_property
from itertools import cycle, takewhile

import numpy as np

from nearkin.core.arrays import Floats, Points, Rows, to_points
from nearkin.core.threads import run_tasks, thread_count
from nearkin.estimators.folds import split_folds
from nearkin.estimators.targets import ClassTargets
from nearkin.estimators.tuning import Examples
from nearkin.metrics import Metric, MetricLike, Params, needs_labels
from nearkin.metrics.learned.metric import most_rows, shuffled
from nearkin.search import Holdout, Index, Neighbors

SMALL_TABLE = 3000  # rows, of which a third are held out at a time; of more, a fifth at most
USUAL_NEIGHBOURS = 64  # one search for so many serves every method
_ENOUGH_HELD, _MOST_HELD = 1000, 2000


class Fold:
    """An index of all the rehearsal's rows, whose metric has not learnt from `examples.held`."""

    def __init__(self, index: Index, examples: Examples) -> None:
        assert examples.held is not None
        self.index, self.examples, self.held = index, examples, examples.held
        self._found: Neighbors | None = None

    def nearest(self, k: int) -> Neighbors:
        """Return the held rows' neighbours in other groups: k or more, if there are so many."""
        k = min(max(k, USUAL_NEIGHBOURS), self.examples.reach())
        if self._found is None or self._found.rows.shape[1] < k:
            queries = Holdout(self.held, self.examples.groups)
            self._found = self.index.query_ties(queries, k, self.examples.targets.ballots)
        return self._found


class Rehearsal:
    """The rows that have weight, or a sample of them, in an order that their values decide."""

    def __init__(self, X: Points, examples: Examples, n_jobs: int | None) -> None:
        targets, self.n_jobs = examples.targets, n_jobs
        columns = targets.labels if isinstance(targets, ClassTargets) else targets.values
        self.order = shuffled(to_points(X), columns, targets.weights)
        rows = self.order[: most_rows(X.shape[1])]
        self.X, self.examples = X[rows], examples.take(rows)
        if self.examples.groups is not None:  # their numbers followed the table's order
            firsts, owners = np.unique(self.examples.groups, True, True)[1:]
            self.examples = Examples(self.examples.targets, firsts.argsort().argsort()[owners])
        self._by_metric: dict[str, tuple[list[Fold], Metric]] = {}

    @cached_property
    def held(self) -> Rows:
        """The rows that are answered, fold after fold. It is empty if no group can be left out."""
        return np.concatenate([np.empty(0, np.intp), *self._asked])

    @cached_property
    def weights(self) -> Floats:
        """How much each of the `held` rows counts."""
        own = self.examples.targets.weights
        return np.ones(len(self.held)) if own is None else own[self.held]

    def folds(self, metric: MetricLike, params: Params) -> list[Fold]:
        """Return the folds under a metric, which a rehearsal tries with one set of parameters."""
        return self._prepared(metric, params)[0]

    def final_metric(self, metric: MetricLike, params: Params) -> Metric:
        """Return the metric to keep. In a large table, a fold's has learnt from enough rows."""
        return self._prepared(metric, params)[1]

    def losses(self, answers: Floats) -> Floats:
        """Score the `held` rows' class shares or values, as `Targets.losses` does: 2 x rows."""
        targets = self.examples.targets
        totals = answers if isinstance(targets, ClassTargets) else np.insert(answers, 0, 1, axis=1)
        return targets.losses(totals[:, None], self.held)[:, :, 0]

    def mean(self, losses: Floats) -> float:
        """Average the losses of the `held` rows."""
        return float(np.average(losses, weights=self.weights))

    def lead(self, losses: Floats, rival: Floats) -> tuple[float, float]:
        """Return how far the `held` rows' mean loss is below a rival's, and its standard error."""
        shares, groups = self.weights / self.weights.sum(), self.examples.groups
        gain = float(shares @ (rival - losses))
        parts = shares * (rival - losses - gain)
        parts = parts if groups is None else np.bincount(groups[self.held], parts)
        return gain, math.hypot(*parts)

    def _prepared(self, metric: MetricLike, params: Params) -> tuple[list[Fold], Metric]:
        if (name := str(metric)) in self._by_metric:
            return self._by_metric[name]
        unseen = self._splits if needs_labels(metric, params) else []
        lessons = [self.examples._replace(held=split) for split in unseen]
        if not (unseen and len(self.X) > max(SMALL_TABLE, 4 * len(unseen[0]))):
            lessons.append(self.examples)
        indexes = run_tasks(
            lambda examples: examples.index_of(self.X, metric, params, self.n_jobs),
            lessons,
            thread_count(self.n_jobs),
        )
        asked = (self.examples._replace(held=held) for held in self._asked)
        self._by_metric[name] = list(map(Fold, cycle(indexes), asked)), indexes[-1].fitted_metric
        return self._by_metric[name]

    @cached_property
    def _splits(self) -> list[Rows]:
        if not self.examples.reach():
            return []
        n_rows = len(self.X)
        n_folds = 3 if n_rows <= SMALL_TABLE else max(5, n_rows // _MOST_HELD)
        classes, splits = self.examples.targets.classes_for_metric(), list[Rows]()
        dealt = split_folds(classes, self.examples.groups, n_folds)
        for _, held in takewhile(lambda _: sum(map(len, splits)) < _ENOUGH_HELD, dealt):
            splits.append(held)
        return splits

    @property
    def _asked(self) -> list[Rows]:
        return [split[:SMALL_TABLE] for split in self._splits]
