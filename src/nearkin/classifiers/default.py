"""The default method: k-NN or charged potentials, whichever held-out rows favour."""

from dataclasses import KW_ONLY
from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.classifiers.catalogue import methods_for
from nearkin.classifiers.charged.estimators import (
    ChargedEstimator,
    ChargedPotentialClassifier,
    ChargedPotentialRegressor,
)
from nearkin.classifiers.charged.fitting import Rehearsed
from nearkin.core.arrays import Array, Floats, Table, dense
from nearkin.estimators.declaring import Candidates, PerRow, estimator
from nearkin.estimators.inputs import check_training
from nearkin.estimators.metric_choice import LEARNED, Candidate, best_untaught, suits_learning
from nearkin.estimators.rehearsal import USUAL_NEIGHBOURS, Rehearsal
from nearkin.estimators.targets import ClassTargets, Targets, overall_totals, take_targets
from nearkin.estimators.tuning import Examples
from nearkin.estimators.voting import Voting
from nearkin.neighbors.kneighbors import KNeighbors, try_counts
from nearkin.search import Data

_FEWEST_ROWS = 40
_MOST_SPARSE_FEATURES, _MOST_SPARSE_VALUES = 512, 2**26  # such as indicators, but not words
_AS_GOOD = 0.02  # of the loss, or if a rare class makes that less, of the gain over guessing


class Rival(NamedTuple):
    """A method in a metric, and its losses on each held-out row."""

    description: str
    errors: Floats
    squares: Floats  # the Brier scores, or for numbers the errors again
    charged: tuple[ChargedEstimator, Rehearsed] | None = None


def choose(rivals: list[Rival], rehearsal: Rehearsal) -> Rival:
    """Return the quickest rival that is shown to be as good as the best. They are in that order.

    A few hundred rows cannot show it, and then the last stays, as it is the best on most tables.
    """
    targets, held = rehearsal.examples.targets, rehearsal.held
    guesses = targets.losses(np.tile(overall_totals(targets), (len(held), 1, 1)), held)[:, :, 0]
    guessing = rehearsal.mean(_errors_and_squares(rehearsal, guesses)[1])

    def replaces(rival: Rival, other: Rival) -> bool:
        gain, noise = rehearsal.lead(rival.squares, other.squares)
        fewer_errors, their_noise = rehearsal.lead(rival.errors, other.errors)
        loss = rehearsal.mean(other.squares)
        tolerance = _AS_GOOD * min(loss, max(0, guessing - loss))
        return gain - 2 * noise >= -tolerance or fewer_errors > 2 * their_noise

    return reduce(lambda kept, rival: rival if replaces(rival, kept) else kept, reversed(rivals))


@estimator
class AutoEstimator(BaseEstimator):
    """Holds the contest, and then answers by its winner."""

    _: KW_ONLY
    sources: Candidates | None = None
    n_jobs: int | None = None

    _saved = ("estimator_", "errors_", "classes_")
    only_chooses = True  # so whatever wraps it keeps `estimator_` in its place

    def fit(
        self, X: Data, y: ArrayLike, sample_weight: PerRow = None, groups: PerRow = None
    ) -> Self:
        """Choose a method and fit it. The arguments are those of `KNeighborsClassifier.fit`."""
        table, y = check_training(self, X, y)
        methods = methods_for("regress" if is_regressor(self) else "classify")
        fitted = self._fit_charged(table, take_targets(self, y, sample_weight), groups)
        if fitted is None:
            fitted = methods["knn"].make(n_jobs=self.n_jobs).fit(X, y, sample_weight, groups)
        self.estimator_: KNeighbors | ChargedEstimator = fitted
        return self

    def predict(self, X: Data) -> Array:
        """Return the chosen estimator's answer to each query."""
        check_is_fitted(self)
        return self.estimator_.predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit_charged(
        self, table: Table, targets: Targets, groups: PerRow
    ) -> ChargedEstimator | None:
        """Hold the contest, and return the fitted winner unless that is k-NN."""
        self.errors_: dict[str, float] = {}
        n_rows, width = table.shape
        stays_sparse = width > _MOST_SPARSE_FEATURES or n_rows * width > _MOST_SPARSE_VALUES
        if n_rows < _FEWEST_ROWS or (stays_sparse and not isinstance(table, np.ndarray)):
            return None
        X = dense(table)
        rehearsal = Rehearsal(X, Examples.to_hold_out(X, targets, groups), self.n_jobs)
        if not len(rehearsal.held):
            return None
        voting = Voting(rehearsal.examples.targets, "distance", tie_break="nearest")
        try_on = partial(try_counts, 2 ** np.arange(6), voting)
        metrics = [best_untaught(rehearsal.X, rehearsal.examples, try_on, self.n_jobs)]
        if suits_learning(X):
            params: dict[str, object] = {} if self.sources is None else {"sources": self.sources}
            metrics.append(LEARNED._replace(params=params))
        rivals = [_neighbors(rehearsal, metric, voting) for metric in metrics]
        kind = ChargedPotentialRegressor if is_regressor(self) else ChargedPotentialClassifier
        # Where even a vote gains from learning, charges without it are hopeless.
        gain = rehearsal.lead(rivals[-1].squares, rivals[0].squares)[0]
        for metric in metrics[int(gain > 0) :]:
            model = kind(metric.metric, metric_params=metric.params or None, n_jobs=self.n_jobs)
            tried = model._rehearse(rehearsal)
            losses = _errors_and_squares(rehearsal, rehearsal.losses(tried.answers))
            rivals.append(Rival(f"charged, {metric.description}", *losses, (model, tried)))
        self.errors_ = {rival.description: rehearsal.mean(rival.errors) for rival in rivals}
        if (charged := choose(rivals, rehearsal).charged) is None:
            return None
        model, tried = charged
        for name in ("n_features_in_", "feature_names_in_", "column_names_in_", "classes_"):
            if hasattr(self, name):
                setattr(model, name, getattr(self, name))
        return model._fit(X, targets, rehearsal, tried)


class AutoClassifier(ClassifierMixin, AutoEstimator):
    """Chooses between k-NN and charged potentials, and among metrics. It is the command's default.

    Each is tried on rows that its metric has not learnt from. The quicker wins where they show it
    to be as good. Fewer than 40 rows go to k-NN untried, as do sparse ones of over 512 features.

    Parameters
    ----------
    sources : array of shape (features,), optional
        The column that each feature came from, for the learned metric.
    n_jobs : int, optional
        The number of threads; every core by default.

    Attributes
    ----------
    classes_ : array
    estimator_ : KNeighborsClassifier or ChargedPotentialClassifier
        The winner, fitted on all rows.
    errors_ : dict
        The held-out error of each method and metric that was tried.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> AutoClassifier().fit(*load_breast_cancer(return_X_y=True)).estimator_
    ChargedPotentialClassifier()
    """

    def predict_proba(self, X: Data) -> Floats:
        """Return each class's share for each query, in the order of `classes_`."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)


class AutoRegressor(RegressorMixin, AutoEstimator):
    """Chooses between k-NN and charged potentials as `AutoClassifier` does, but for numbers.

    Examples
    --------
    >>> AutoRegressor().fit([[x] for x in range(50)], range(0, 500, 10)).predict([[6.5]]).round()
    array([65.])
    """


def _neighbors(rehearsal: Rehearsal, metric: Candidate, voting: Voting[Targets]) -> Rival:
    """Return k-NN's losses at its best k."""
    folds = rehearsal.folds(metric.metric, metric.params)
    by_fold = [voting.running_losses(fold.nearest(USUAL_NEIGHBOURS), fold.held) for fold in folds]
    losses = np.concatenate(by_fold, axis=1)
    best = np.lexsort((rehearsal.weights @ losses)[::-1].round(9))[0]
    return Rival(f"knn, {metric.description}", *_errors_and_squares(rehearsal, losses[:, :, best]))


def _errors_and_squares(rehearsal: Rehearsal, losses: Floats) -> tuple[Floats, Floats]:
    return losses[0], losses[int(isinstance(rehearsal.examples.targets, ClassTargets))]
