"""Linear and piecewise linear boundaries, learnt by correcting one error at a time."""

from dataclasses import KW_ONLY
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from nearkin.classifiers.geometric import FARTHEST, GeometricClassifier
from nearkin.core._core import perceptron_epoch
from nearkin.core.arrays import Array, Floats, Rows, plain
from nearkin.core.maps import project
from nearkin.estimators.base import Verdict
from nearkin.estimators.declaring import Count, estimator
from nearkin.estimators.shares import fit_sharpness, shares_of_scores
from nearkin.metrics.scaling import Standardiser
from nearkin.search import Data

_FIRST_RATE = 0.3
_RATE_DECAY = 0.6
_CALIBRATION_ROWS = 4000


@estimator
class PerceptronClassifier(GeometricClassifier):
    """One linear score for each class; the largest wins.

    A row that its class does not win is added to that class's weights and subtracted from the
    best rival's. With two classes that is Rosenblatt's rule.

    Parameters
    ----------
    rule : {"sa", "plain", "pocket"}, default="sa"
        "sa" is stochastic approximation: a margin, a falling rate, and weights averaged over the
        later half of the epochs. "plain" corrects errors at a fixed rate, and settles only on
        separable classes. "pocket" does the same, and keeps the epoch with the fewest errors.
    max_epochs : int, default=50
        The most passes over the rows. A pass with no correction is the last.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new random order.
    standardize : bool, default=True
        Whether to give each feature mean 0 and variance 1 first.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    coef_ : array of shape (classes, features)
    intercept_ : array of shape (classes,)
        The scores are `X @ coef_.T + intercept_`, in the units of `X`.
    n_iter_ : int
        The passes made.
    converged_ : bool
        Whether the last pass needed no correction.

    Examples
    --------
    >>> from nearkin import PerceptronClassifier
    >>> model = PerceptronClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[-1], [7]]).tolist()
    ['low', 'high']
    """

    rule: Literal["sa", "plain", "pocket"] = "sa"
    _: KW_ONLY
    max_epochs: Count = 50
    shuffle: bool = True

    _saved = ("weights_", "sharpness_", "n_iter_", "converged_")

    def fit(self, X: Data, y: ArrayLike) -> Self:
        """Learn the weights from the rows `X` and their labels `y`."""
        points, labels = self._start_fit(X, y)
        points = np.column_stack([points, np.ones(len(points))])
        random = check_random_state(self.random_state)
        self.weights_ = self._learn(points, labels, random)
        sample = random.permutation(len(points))[:_CALIBRATION_ROWS]
        self.sharpness_ = fit_sharpness(points[sample] @ self.weights_.T, labels[sample])
        return self

    @property
    def coef_(self) -> Floats:
        return self.weights_[:, :-1] * self.scaling_.factors

    @property
    def intercept_(self) -> Floats:
        return self.weights_[:, -1] - self.coef_ @ self.scaling_.centre

    def _learn(self, points: Floats, labels: Rows, random: np.random.RandomState) -> Floats:
        weights = np.zeros((len(self.classes_), points.shape[1]))
        self.n_iter_, self.converged_ = 0, len(weights) == 1
        kept, fewest_errors = weights.copy(), len(points) + 1
        first_rate = _FIRST_RATE * np.sqrt(len(points)) / np.linalg.norm(points)
        points = plain(points, np.float64)
        while not self.converged_ and self.n_iter_ < self.max_epochs:
            self.n_iter_ += 1
            order = np.arange(len(points))
            if self.shuffle:  # `permutation` gives 32-bit numbers on Windows
                random.shuffle(order)
            margin, rate = (0.0, 1.0)
            if self.rule == "sa":
                margin, rate = 1.0, first_rate / self.n_iter_**_RATE_DECAY
            self.converged_ = not perceptron_epoch(points, labels, order, weights, margin, rate)
            if self.rule == "sa":
                kept += (weights - kept) / max(1, self.n_iter_ - self.max_epochs // 2)
            elif self.rule == "pocket":
                errors = int(np.count_nonzero((points @ weights.T).argmax(axis=1) != labels))
                if errors < fewest_errors:
                    kept, fewest_errors = weights.copy(), errors
        return weights if self.converged_ or self.rule == "plain" else kept

    def _plain_scaling(self, X: Array) -> Standardiser:
        # The rule depends on the origin and the unit, so here the rows stay exactly as given.
        if float(np.abs(X).max()) > FARTHEST:
            raise ValueError(
                f"X has values beyond {FARTHEST:g}, too large to use as they are. "
                "Use standardize=True."
            )
        return Standardiser(np.zeros(X.shape[1]), np.ones(X.shape[1]))

    def _classify(self, queries: Array) -> Verdict:
        slopes = np.ascontiguousarray(self.weights_[:, :-1].T)
        scores = project(self._points(queries), np.zeros(len(slopes)), slopes)
        return Verdict.of_shares(shares_of_scores(scores + self.weights_[:, -1], self.sharpness_))
