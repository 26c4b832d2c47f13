"""Votes and means of listed neighbours, shared by the k-nearest and the radius estimators."""

from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from nearkin.core import _core
from nearkin.core.arrays import Floats, Rows, plain
from nearkin.estimators.base import Verdict
from nearkin.estimators.indexed import DROP_IN_CONSTRAINTS, Queries, SupervisedEstimator, voters_of
from nearkin.estimators.targets import CLASS_WEIGHT_CONSTRAINT, IndexedClassifier, IndexedRegressor
from nearkin.estimators.tuning import Training
from nearkin.estimators.voting import WeightRule, class_ballots, value_ballots, vote_strengths
from nearkin.search import Index
from nearkin.search.merge import merge_ties
from nearkin.search.terms import Ballots, Neighbors

MEAN_CONSTRAINTS: dict[str, Any] = {
    **DROP_IN_CONSTRAINTS,
    "weights": [StrOptions({"uniform", "distance"}), callable, None],
    "equidistant": [StrOptions({"share", "first"})],
}
VOTE_CONSTRAINTS: dict[str, Any] = {
    **MEAN_CONSTRAINTS,
    "class_weight": CLASS_WEIGHT_CONSTRAINT,
    "tie_break": [StrOptions({"first", "nearest"})],
}


class NeighborsEstimator(SupervisedEstimator):
    """Weighs listed neighbours, and scores the first few of them on held-out rows."""

    weights: WeightRule
    equidistant: str
    _ballots: Ballots

    def _prepare(self) -> None:
        self._ballots = self._ballots_of(Training(self.targets_, self.reference_weights_, None))

    def _ballots_of(self, training: Training) -> Ballots:
        raise NotImplementedError

    def _weight_rule(self, neighbors: Neighbors) -> WeightRule:
        return self.weights

    def _search(
        self, index: Index, queries: Queries, k: int, ballots: Ballots, voters: Any
    ) -> Neighbors:
        if self.equidistant == "share":
            return index.query_ties(queries, k, ballots, where=voters)
        return Neighbors(*index.query(queries, k, where=voters))

    def _held_out_search(self, index: Index, queries: Queries, k: int, training: Training) -> Any:
        ballots = self._ballots_of(training)
        return self._search(index, queries, k, ballots, voters_of(training.weights))

    def _first(self, neighbors: Neighbors, k: int, ballots: Ballots) -> Neighbors:
        """Return what a search for fewer neighbours would have found."""
        if k >= neighbors.rows.shape[1]:
            return neighbors
        if neighbors.n_unlisted is None:
            return Neighbors(plain(neighbors.distances[:, :k]), plain(neighbors.rows[:, :k]))
        return merge_ties([neighbors], k, ballots)

    def _poll(self, neighbors: Neighbors, ballots: Ballots, weights: Floats | None) -> _core.Poll:
        strengths = vote_strengths(neighbors, self._weight_rule(neighbors), weights)
        by_nearest = getattr(self, "tie_break", "first") == "nearest"
        return _core.Poll(neighbors, strengths, ballots, self.equidistant == "share", by_nearest)

    def _running_losses(self, neighbors: Neighbors, training: Training, held: Rows) -> Floats:
        """Score the first 1, 2, 3... neighbours of the `held` rows.

        Returns the errors and the Brier scores: 2 x queries x neighbours.
        """
        raise NotImplementedError


class NeighborsClassifier(NeighborsEstimator, IndexedClassifier):
    """Lets listed neighbours vote."""

    tie_break: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags

    def _ballots_of(self, training: Training) -> Ballots:
        n_classes = list(map(len, self._output_classes()))
        return class_ballots(training.targets, n_classes, training.weights)

    def _cells(self) -> list[tuple[int, int]]:
        """Return where the classes of each output start and stop, among those of all."""
        return list(pairwise(np.cumsum([0, *map(len, self._output_classes())]).tolist()))

    def _votes(self, neighbors: Neighbors) -> list[Verdict]:
        poll = self._poll(neighbors, self._ballots, self.reference_weights_)
        totals, nearest = poll.totals(), neighbors.distances[:, 0].copy()
        return [
            Verdict(_core.elect(totals, output, start, stop, poll), totals[:, start:stop], nearest)
            for output, (start, stop) in enumerate(self._cells())
        ]

    def _running_losses(self, neighbors: Neighbors, training: Training, held: Rows) -> Floats:
        poll = self._poll(neighbors, self._ballots_of(training), training.weights)
        outputs = [
            poll.running_errors(output, *cells, training.targets[held, output])
            for output, cells in enumerate(self._cells())
        ]
        return outputs[0] if len(outputs) == 1 else np.mean(outputs, axis=0)


class NeighborsRegressor(NeighborsEstimator, IndexedRegressor):
    """Averages listed neighbours."""

    def _ballots_of(self, training: Training) -> Ballots:
        return value_ballots(training.targets, training.weights)

    def _weighted_means(self, neighbors: Neighbors) -> Floats:
        """Return the means, queries x outputs, with NaN where no neighbour has any weight."""
        totals = self._poll(neighbors, self._ballots, self.reference_weights_).totals()
        return totals[:, 1:] / np.where(totals[:, :1] > 0, totals[:, :1], np.nan)

    def _running_losses(self, neighbors: Neighbors, training: Training, held: Rows) -> Floats:
        poll = self._poll(neighbors, self._ballots_of(training), training.weights)
        return poll.running_squares(plain(training.targets[held]), training.targets.mean(axis=0))
