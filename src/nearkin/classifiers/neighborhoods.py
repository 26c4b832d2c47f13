"""Votes and means of listed neighbours, shared by the k-nearest and the radius estimators."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from nearkin.arrays import Floats, Rows
from nearkin.classifiers.base import Verdict
from nearkin.classifiers.choice import Training
from nearkin.classifiers.indexed import DROP_IN_CONSTRAINTS, SupervisedEstimator
from nearkin.classifiers.targets import CLASS_WEIGHT_CONSTRAINT, IndexedClassifier, IndexedRegressor
from nearkin.classifiers.voting import WeightRule, running_losses, vote, vote_strengths

MEAN_CONSTRAINTS: dict[str, Any] = {
    **DROP_IN_CONSTRAINTS,
    "weights": [StrOptions({"uniform", "distance"}), callable, None],
}
VOTE_CONSTRAINTS: dict[str, Any] = {
    **MEAN_CONSTRAINTS,
    "class_weight": CLASS_WEIGHT_CONSTRAINT,
    "tie_break": [StrOptions({"first", "nearest"})],
}


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first, padded with distance inf and row -1."""

    distances: Floats
    rows: Rows

    def first(self, counts: Rows) -> "Neighbors":
        """Keep so many neighbours of each query."""
        width = max(1, counts.max())
        kept = np.arange(width) < counts[:, None]
        return Neighbors(
            np.where(kept, self.distances[:, :width], np.inf),
            np.where(kept, self.rows[:, :width], -1),
        )

    def weights(self, reference_weights: Floats | None) -> Floats | None:
        """Return each neighbour's weight, 0 for padding, or None if all are 1."""
        padded = self.rows[:, -1].min(initial=0) < 0
        if reference_weights is None:
            return (self.rows >= 0).astype(np.float64) if padded else None
        weights = reference_weights.take(self.rows)
        return np.where(self.rows >= 0, weights, 0) if padded else weights


class NeighborsEstimator(SupervisedEstimator):
    """Weighs listed neighbours, and scores the first few of them on held-out rows."""

    weights: WeightRule

    def _weight_rule(self, neighbors: Neighbors) -> WeightRule:
        return self.weights

    def _strengths(self, neighbors: Neighbors, reference_weights: Floats | None) -> Floats:
        strengths = vote_strengths(
            neighbors.distances, self._weight_rule(neighbors), neighbors.weights(reference_weights)
        )
        return np.ones(neighbors.rows.shape) if strengths is None else strengths

    def _losses(self, neighbors: Neighbors, counts: Rows, training: Training, held: Rows) -> Floats:
        """Score the first `counts` (queries x candidates) neighbours of the `held` rows.

        Returns the errors and the Brier scores: 2 x queries x candidates.
        """
        if not callable(self.weights):
            running = self._running_losses(neighbors, training, held)
            if len(counts) == 1 and counts.all():
                return running[:, :, counts[0] - 1]
            unheard = self._running_losses(neighbors.first(0 * counts[:, 0]), training, held)
            return np.where(counts > 0, np.take_along_axis(running, counts[None] - 1, 2), unheard)
        # A function may weigh a neighbour by the others, so it must see each candidate's own.
        each = [self._running_losses(neighbors.first(count), training, held) for count in counts.T]
        return np.stack([running[:, :, -1] for running in each], axis=2)

    def _running_losses(self, neighbors: Neighbors, training: Training, held: Rows) -> Floats:
        """Return what `_losses` does, for the counts 1, 2, 3..."""
        raise NotImplementedError


class NeighborsClassifier(NeighborsEstimator, IndexedClassifier):
    """Lets listed neighbours vote."""

    tie_break: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags

    def _votes(self, neighbors: Neighbors) -> list[Verdict]:
        rule, weights = self._weight_rule(neighbors), neighbors.weights(self.reference_weights_)
        return [
            vote(
                neighbors.distances,
                self.targets_[:, output].take(neighbors.rows),
                len(classes),
                weights=rule,
                reference_weights=weights,
                tie_break=self.tie_break,
            )
            for output, classes in enumerate(self._output_classes())
        ]

    def _running_losses(self, neighbors: Neighbors, training: Training, held: Rows) -> Floats:
        strengths = self._strengths(neighbors, training.weights)
        outputs = [
            running_losses(
                strengths, labels.take(neighbors.rows), labels[held], len(classes), self.tie_break
            )
            for labels, classes in zip(training.targets.T, self._output_classes(), strict=True)
        ]
        return outputs[0] if len(outputs) == 1 else np.mean(outputs, axis=0)


class NeighborsRegressor(NeighborsEstimator, IndexedRegressor):
    """Averages listed neighbours."""

    def _weighted_means(self, neighbors: Neighbors) -> Floats:
        """Return the means, queries x outputs, with NaN where no neighbour has any weight."""
        strengths = self._strengths(neighbors, self.reference_weights_)
        sums = [
            np.einsum("ij,ij->i", strengths, values.take(neighbors.rows))
            for values in self.targets_.T
        ]
        totals = np.einsum("ij->i", strengths)
        return (sums / np.where(totals > 0, totals, np.nan)).T

    def _running_losses(self, neighbors: Neighbors, training: Training, held: Rows) -> Floats:
        strengths = self._strengths(neighbors, training.weights)
        totals = strengths.cumsum(axis=1)
        losses = np.zeros((2, *totals.shape))
        for values in training.targets.T:
            means = np.full(totals.shape, values.mean())
            sums = (strengths * values.take(neighbors.rows)).cumsum(axis=1)
            np.divide(sums, totals, out=means, where=totals > 0)
            losses[0] += np.square(means - values[held, None]) / training.targets.shape[1]
        return losses
