"""All that the command states about a query: its class, how far to trust that, and why."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from nearkin.core.arrays import Rows
from nearkin.estimators.base import Verdict
from nearkin.model.table_model import TableModel
from nearkin.neighbors.kneighbors import KNeighborsClassifier
from nearkin.search.terms import Neighbors
from nearkin.tables.block import Numbers
from nearkin.trust.assessment import Assessment
from nearkin.trust.domain import ApplicabilityDomain
from nearkin.trust.explanation import Explanation, can_explain, explain, explain_neighbors
from nearkin.trust.rejecting import RejectingClassifier, domain_of

_MOST_NEIGHBORS = 2**21  # held at once


class Outcome(NamedTuple):
    """The judgement of a block of queries."""

    assessment: Assessment
    positions: Rows  # of each answer among the classes, or -1 for none
    explanation: Explanation | None


@dataclass(frozen=True, eq=False)
class Judge:
    """What turns a block of features into its `Outcome`, here or on a worker."""

    classifier: Any  # never declines
    domain: ApplicabilityDomain | None
    margin: float | None  # None answers every query, even outside the domain
    n_explained: int

    @classmethod
    def of(cls, model: TableModel, n_explained: int = 0) -> Self:
        """Take the parts of a model, and refuse to explain one that has no voters."""
        classifier: Any = model.classifier
        domain, margin = model.domain or domain_of(classifier), None
        if isinstance(classifier, RejectingClassifier):
            classifier, margin = classifier.estimator_, classifier.margin_
        if n_explained and not can_explain(classifier):
            raise ValueError(
                f"{type(classifier).__name__} does not decide by a vote of references, so there "
                "is nothing for --explain to list."
            )
        return cls(classifier, domain, margin, n_explained)

    def __call__(self, matrix: Numbers) -> Outcome:
        model, n = self.classifier, self.n_explained
        if not n:
            return self._outcome(matrix, model.classify(matrix), None)
        if isinstance(model, KNeighborsClassifier):  # one search serves both
            queries = model._checked(matrix)
            k = max(model._checked_k(queries), min(n, model.n_samples_fit_))
            if len(matrix) * k <= _MOST_NEIGHBORS:
                return self.by_neighbors(matrix, model._voting().nearest(model.index_, queries, k))
        return self._outcome(matrix, model.classify(matrix), explain(model, matrix, n))

    def by_neighbors(self, matrix: Numbers, neighbors: Neighbors) -> Outcome:
        """Judge for a k-NN model, given the neighbours. Its index is not used."""
        model, n = self.classifier, self.n_explained
        explanation = explain_neighbors(model, neighbors, n) if n else None
        voting = model._voting()
        verdict = voting.verdict(voting.first(neighbors, model.n_neighbors_))
        return self._outcome(matrix, verdict, explanation)

    def _outcome(
        self, matrix: Numbers, verdict: Verdict, explanation: Explanation | None
    ) -> Outcome:
        assessment = Assessment.of(self.classifier, matrix, verdict, self.domain, self.margin)
        positions = verdict.positions if self.margin is None else assessment.positions
        return Outcome(assessment, positions, explanation)
