"""What the automatic choices share: held-out queries, and trials of candidates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Array, Floats, Mask, Rows, Table, sample_rows
from nearkin.estimators.base import block_slices
from nearkin.estimators.copies import held_out_groups
from nearkin.estimators.targets import Targets, ValueTargets
from nearkin.metrics import MetricLike, Params
from nearkin.search import Holdout, Index, build_index

# From held-out queries and their rows to errors and Brier scores: 2 x queries x candidates.
Score = Callable[[Holdout, Rows], Floats]

_ENOUGH_QUERIES = 2000  # to tell error rates about a point apart
_FEWEST_QUERIES = 500
_PAIRS_PER_TRIAL = 10**9


class ErrorCurve(NamedTuple):
    """The leave-one-out error of each candidate for one parameter.

    Attributes
    ----------
    parameter : str
        "n_neighbors", "radius", "width" or "power".
    values : array
        The candidates, ascending.
    errors : array
        The share of wrong labels, or a regressor's mean squared error.
    """

    parameter: str
    values: Array
    errors: Floats


class Trial(NamedTuple):
    """Candidates, as a column of values for each parameter, and how each did on held-out rows."""

    candidates: dict[str, Array]
    errors: Floats
    brier_scores: Floats

    def best(self) -> int:
        """Return the candidate with the fewest errors; among equals, with the best shares."""
        return int(np.lexsort((self.brier_scores.round(9), self._rounded_errors()))[0])

    def chosen(self, parameter: str) -> float:
        """Return the best candidate's value of a parameter."""
        return self.candidates[parameter][self.best()].item()

    def score(self) -> tuple[float, float]:
        """Return what to compare with another trial: less is better."""
        best = self.best()
        return float(self._rounded_errors()[best]), round(float(self.brier_scores[best]), 9)

    def curve(self) -> ErrorCurve:
        """Return the errors along the first parameter that varies, the others at their best."""
        columns, best = self.candidates, self.best()
        along = max(columns, key=lambda name: np.ptp(columns[name]) > 0)
        kept = np.ones(len(self.errors), bool)
        for name in columns.keys() - {along}:
            kept &= columns[name] == columns[name][best]
        return ErrorCurve(along, columns[along][kept], self.errors[kept])

    def _rounded_errors(self) -> Floats:
        # Equal errors must stay equal, whatever the order in which they were added up.
        fractions, exponents = np.frexp(self.errors)
        return np.ldexp(fractions.round(10), exponents)


class Examples(NamedTuple):
    """The references' targets, and the groups of rows that are held out together."""

    targets: Targets
    groups: Rows | None
    held: Rows | None = None  # the only rows that a trial may hold out

    @classmethod
    def to_hold_out(cls, X: Table, targets: Targets, groups: ArrayLike | None) -> Examples:
        """Keep copies together, as well as the `groups` that the user gave."""
        examples = cls(targets, held_out_groups(X, groups))
        if groups is not None and X.shape[0] > 1 and not examples.reach():
            raise ValueError("All rows are in one group, so none can be held out to choose by.")
        return examples

    def take(self, rows: Rows) -> Examples:
        """Keep these references only."""
        return Examples(self.targets.take(rows), None if self.groups is None else self.groups[rows])

    def index_of(self, X: Table, metric: MetricLike, params: Params, n_jobs: int | None) -> Index:
        """Return an index of these references, whose metric may learn from those not `held`."""
        targets = self.targets
        values = targets.values if isinstance(targets, ValueTargets) else None
        known = {"values": values, "weights": targets.weights, "groups": self.groups}
        labels, where = targets.classes_for_metric, targets.where
        if self.held is not None:
            where = np.ones(len(targets), bool) if where is None else where.copy()
            where[self.held] = False
        return build_index(X, metric, params, labels, n_jobs, where=where, **known)

    def voters(self) -> Rows:
        """Return the rows whose weight is not 0."""
        where = self.targets.where
        return np.arange(len(self.targets)) if where is None else np.flatnonzero(where)

    def reach(self) -> int:
        """Return how many references every held-out row is sure to have left."""
        return _reach(self.voters(), self.groups)

    def trial(
        self, candidates: dict[str, Array], score: Score, most: int, values_per_query: int
    ) -> Trial:
        """Average `score` over about `most` held-out rows, taken in blocks of bounded memory."""
        losses = np.zeros((2, max(map(len, candidates.values()))))
        held, shares = self.sample(most)
        for part in block_slices(len(held), values_per_query) if self.reach() else ():
            block = score(Holdout(held[part], self.groups), held[part])
            losses += np.einsum("q,lqc->lc", shares[part], block)
        return Trial(candidates, *losses)

    def sample(self, most: int) -> tuple[Rows, Floats]:
        """Return the rows to hold out in turn, and how much each counts. That adds up to 1.

        Large sets are sampled in proportion to weight, so that a rare but heavy class is seen.
        """
        voters, own = self.voters() if self.held is None else self.held, self.targets.weights
        weights = np.ones(len(voters)) if own is None else own[voters]
        most = min(most, max(_ENOUGH_QUERIES, _PAIRS_PER_TRIAL // max(1, len(voters))))
        size = max(_FEWEST_QUERIES, most)
        if len(voters) <= size:
            return voters, weights / weights.sum()
        edges = weights.cumsum()
        marks = (np.arange(size) + np.random.default_rng(0).random(size)) / size * edges[-1]
        rows, counts = np.unique(np.searchsorted(edges, marks), return_counts=True)
        return voters[rows], counts / size


# Scores the candidates for an estimator's own parameters, under the metric of an index.
Trier = Callable[[Index, Examples], Trial]


def nearest_gaps(
    index: Index,
    groups: Rows | None,
    most: int,
    where: Mask | None = None,
    among: Rows | None = None,
) -> Floats:
    """Return, for up to `most` references, the distance to the nearest that is not at 0.

    Only those that `where` marks count as references. The sample is drawn from `among`, if given.
    """
    voters = np.arange(len(index)) if where is None else np.flatnonzero(where)
    among = voters if among is None else among
    rows, reach = among[sample_rows(len(among), most)], _reach(voters, groups)
    gaps, k = [np.empty(0)], 0
    while len(rows) and k < reach:
        k = min(max(2, 8 * k), reach)
        rows = rows[sample_rows(len(rows), max(1, 2**18 // k))]  # copies cost more, so try fewer
        distances = index.query(Holdout(rows, groups), k, where=where)[0]
        found = distances[:, -1] > 0
        gaps.append(distances[found, (distances[found] > 0).argmax(axis=1)])
        rows = rows[~found]
    every_gap = np.concatenate(gaps)
    return every_gap[np.isfinite(every_gap)]


def typical_gap(index: Index, groups: Rows | None, where: Mask | None = None) -> float:
    """Return the unit of radii and widths: the median distance to the nearest different row."""
    gaps = nearest_gaps(index, groups, _ENOUGH_QUERIES, where)
    unit = 2 if gaps.max(initial=0) > 1 else 1  # the sum of the middle two must not overflow
    return float(np.median(gaps / unit)) * unit if len(gaps) else 1.0


def checked_candidates(values: object, name: str, *, whole: bool = False) -> Array:
    """Return a number, or a sequence of them, as ascending candidates for a parameter."""
    candidates = np.array(values, ndmin=1)
    kinds, noun = ("iu", "whole numbers") if whole else ("iuf", "numbers")
    if candidates.ndim > 1 or not len(candidates) or candidates.dtype.kind not in kinds:
        raise ValueError(f"The candidates for {name} must be {noun}, not {values!r}.")
    if not np.isscalar(values) and not (candidates > 0).all():
        raise ValueError(f"The candidates for {name} must be above 0, not {values!r}.")
    return np.unique(candidates).astype(np.intp if whole else np.float64)


def _reach(voters: Rows, groups: Rows | None) -> int:
    largest = 1 if groups is None else int(np.bincount(groups[voters], minlength=1).max())
    return max(0, len(voters) - largest)
