"""All that the command states about a query: its answer, how far to trust that, and why."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from nearkin.core.arrays import Floats, Table
from nearkin.estimators.base import NO_CLASS, Verdict
from nearkin.model.table_model import TableModel
from nearkin.neighbors.kneighbors import KNeighbors
from nearkin.search.terms import Neighbors
from nearkin.trust.assessment import Assessment
from nearkin.trust.domain import ApplicabilityDomain
from nearkin.trust.explanation import Explanation, can_explain, explain, explain_neighbors
from nearkin.trust.rejecting import deciding

_MOST_NEIGHBORS = 2**21  # held at once


class Outcome(NamedTuple):
    """The judgement of a block of queries."""

    assessment: Assessment  # a regressor's has no classes
    values: Floats | None  # a regressor's answers
    declines: bool
    explanation: Explanation | None
    n_explained: int

    @property
    def positions(self) -> np.ndarray:
        """Each answer's position among the classes, or -1 for none."""
        return self.assessment.positions if self.declines else self.assessment.verdict.positions


@dataclass(frozen=True, eq=False)
class Judge:
    """What turns a block of features into its `Outcome`, here or on a worker."""

    estimator: BaseEstimator  # never declines
    domain: ApplicabilityDomain | None
    margin: float | None  # None answers every query, even outside the domain
    n_explained: int

    @classmethod
    def of(cls, model: TableModel, n_explained: int = 0) -> Self:
        """Take the parts of a model, and refuse to explain one that has no voters."""
        estimator = deciding(model.estimator_)
        if n_explained and not can_explain(estimator):
            raise ValueError(
                f"{type(estimator).__name__} does not decide by a vote of references, so there "
                "is nothing for --explain to list."
            )
        return cls(estimator, model.domain, getattr(model.estimator_, "margin_", None), n_explained)

    def __call__(self, matrix: Table) -> Outcome:
        model, n = self.estimator, self.n_explained
        if isinstance(model, KNeighbors) and (n or is_regressor(model)):  # one search serves all
            queries = model._checked(matrix)
            k = max(model._checked_k(queries), min(n, model.n_samples_fit_))
            if matrix.shape[0] * k <= _MOST_NEIGHBORS:
                return self.by_neighbors(matrix, model._voting().nearest(model.index_, queries, k))
        explanation = explain(model, matrix, n) if n else None
        if not is_regressor(model):
            return self._outcome(matrix, model.classify(matrix), None, explanation)
        values = model.predict(matrix) if matrix.shape[0] else np.empty(0)
        return self._outcome(matrix, _no_classes(len(values), None), values, explanation)

    def by_neighbors(self, matrix: Table, neighbors: Neighbors) -> Outcome:
        """Judge for a k-NN model, given the neighbours. Its index is not used."""
        model, n = self.estimator, self.n_explained
        explanation = explain_neighbors(model, neighbors, n) if n else None
        voting = model._voting()
        voters = voting.first(neighbors, model.n_neighbors_)
        if not is_regressor(model):
            return self._outcome(matrix, voting.verdict(voters), None, explanation)
        verdict = _no_classes(len(voters.rows), voters.distances[:, 0])
        return self._outcome(matrix, verdict, np.ravel(voting.means(voters)), explanation)

    def _outcome(
        self, matrix: Table, verdict: Verdict, values: Floats | None, why: Explanation | None
    ) -> Outcome:
        assessment = Assessment.of(self.estimator, matrix, verdict, self.domain, self.margin)
        return Outcome(assessment, values, self.margin is not None, why, self.n_explained)


def _no_classes(n_queries: int, nearest: Floats | None) -> Verdict:
    return Verdict(np.full(n_queries, NO_CLASS), np.empty((n_queries, 0)), nearest)
