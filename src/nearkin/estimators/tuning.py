"""What the automatic choices share: held-out queries, candidate metrics and trials."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import block_slices
from nearkin.estimators.inputs import Matrix
from nearkin.metrics.scaling import Standardiser, reciprocal, sparse_deviations
from nearkin.search import Holdout, Index

# From held-out queries and their rows to errors and Brier scores: 2 x queries x candidates.
Score = Callable[[Holdout, Rows], Floats]

_ENOUGH_QUERIES = 2000  # to tell error rates about a point apart
_FEWEST_QUERIES = 500
_PAIRS_PER_TRIAL = 10**9
_MOST_FEATURES_TO_LEARN = 1024  # the learnt metrics cost the cube of this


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
    values: NDArray[Any]
    errors: Floats


class Trial(NamedTuple):
    """Candidates, as a column of values for each parameter, and how each did on held-out rows."""

    candidates: dict[str, NDArray[Any]]
    errors: Floats
    brier_scores: Floats

    def best(self) -> int:
        """Return the candidate with the fewest errors; among equals, with the best shares."""
        return int(np.lexsort((self.brier_scores.round(9), self._rounded_errors()))[0])

    def chosen(self) -> dict[str, Any]:
        """Return the best candidate's parameters."""
        best = self.best()
        return {name: column[best].item() for name, column in self.candidates.items()}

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


class Training(NamedTuple):
    """What is known of each reference beside its features."""

    targets: NDArray[Any]  # rows x outputs: class positions, or a regressor's values
    weights: Floats | None
    groups: Rows | None

    def take(self, rows: Rows) -> "Training":
        """Keep these references only."""
        columns: list[Any] = [None if column is None else column[rows] for column in self]
        return Training(*columns)

    def voters(self) -> Rows:
        """Return the rows whose weight is not 0."""
        return (
            np.arange(len(self.targets)) if self.weights is None else np.flatnonzero(self.weights)
        )

    def reach(self) -> int:
        """Return how many references every held-out row is sure to have left."""
        return _reach(self.voters(), self.groups)

    def trial(
        self, candidates: dict[str, NDArray[Any]], score: Score, most: int, values_per_query: int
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
        voters = self.voters()
        weights = np.ones(len(voters)) if self.weights is None else self.weights[voters]
        most = min(most, max(_ENOUGH_QUERIES, _PAIRS_PER_TRIAL // max(1, len(voters))))
        size = max(_FEWEST_QUERIES, most)
        if len(voters) <= size:
            return voters, weights / weights.sum()
        edges = weights.cumsum()
        marks = (np.arange(size) + np.random.default_rng(0).random(size)) / size * edges[-1]
        rows, counts = np.unique(np.searchsorted(edges, marks), return_counts=True)
        return voters[rows], counts / size


def sample_rows(n_rows: int, most: int) -> Rows:
    """Return all rows, or a repeatable random `most` of them, in order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def nearest_gaps(
    index: Index,
    groups: Rows | None,
    most: int,
    where: NDArray[np.bool_] | None = None,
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


def typical_gap(index: Index, groups: Rows | None, where: NDArray[np.bool_] | None = None) -> float:
    """Return the unit of radii and widths: the median distance to the nearest different row."""
    gaps = nearest_gaps(index, groups, _ENOUGH_QUERIES, where)
    return float(np.median(gaps)) if len(gaps) else 1.0


def checked_candidates(values: Any, name: str, *, whole: bool = False) -> NDArray[Any]:
    """Return a number, or a sequence of them, as ascending candidates for a parameter."""
    candidates = np.atleast_1d(values)
    kinds, noun = ("iu", "whole numbers") if whole else ("iuf", "numbers")
    if candidates.ndim > 1 or not len(candidates) or candidates.dtype.kind not in kinds:
        raise ValueError(f"The candidates for {name} must be {noun}, not {values!r}.")
    if np.ndim(values) and not (candidates > 0).all():
        raise ValueError(f"The candidates for {name} must be above 0, not {values!r}.")
    return np.unique(candidates).astype(np.intp if whole else np.float64)


def candidate_metrics(X: Matrix, *, pooled: bool) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield a description, name and parameters for each metric that `metric="auto"` tries.

    `pooled` says that there are classes to pool a covariance within.
    """
    dense = isinstance(X, np.ndarray)
    yield "euclidean", "euclidean", {}
    yield "seuclidean", "seuclidean", {}
    if dense:
        factors = Standardiser.fit(X).factors
    else:
        factors = reciprocal(sparse_deviations(X.astype(np.float64)))
    yield "standardised manhattan", "manhattan", {"w": factors}
    if dense and X.shape[1] <= _MOST_FEATURES_TO_LEARN:
        yield "mahalanobis", "mahalanobis", {"pooled": pooled, "shrinkage": "ledoit-wolf"}
        yield "dissipative", "dissipative", {}
    if not dense:
        yield "cosine", "cosine", {}


def is_binary(X: Matrix) -> bool:
    """Say whether every value is 0 or 1."""
    values = X if isinstance(X, np.ndarray) else X.data
    return all(((part == 0) | (part == 1)).all() for part in (values[:64], values))


def _reach(voters: Rows, groups: Rows | None) -> int:
    largest = 1 if groups is None else int(np.bincount(groups[voters], minlength=1).max())
    return max(0, len(voters) - largest)
