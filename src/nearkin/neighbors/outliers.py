"""The local outlier factor: how much sparser a row's surroundings are than its neighbours'."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Annotated, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.declaring import Auto, Count, Range, estimator
from nearkin.neighbors.queries import KNeighborsQueries
from nearkin.search import Data, Queries

_USUAL_OFFSET = -1.5
_LEAST_REACH = 1e-10  # scikit-learn's, which keeps the density among copies finite
_ABSURD_FACTOR = 1e7


def _needs(novelty: bool, method: str) -> Callable[[LocalOutlierFactor], bool]:
    def check(model: LocalOutlierFactor) -> bool:
        if model.novelty != novelty:
            raise AttributeError(f"{method} is not available when novelty={model.novelty}.")
        return True

    return check


@estimator
class LocalOutlierFactor(OutlierMixin, KNeighborsQueries):
    """Marks the rows that lie in much sparser surroundings than their neighbours do.

    Parameters
    ----------
    n_neighbors : int, default=20
    contamination : float or "auto", default="auto"
        The share of the training rows that are outliers. "auto" takes a factor above 1.5.
    novelty : bool, default=False
        Whether to judge new rows, by `predict`, or the training rows, by `fit_predict`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : array of shape (rows,)
        Near -1 for an ordinary row, and lower for an outlier.
    offset_ : float
        A score below this marks an outlier.
    n_neighbors_ : int

    Examples
    --------
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [40]]).tolist()
    [1, 1, 1, 1, -1]
    """

    n_neighbors: Count = 20
    _: KW_ONLY
    contamination: Annotated[float, Range(0, 0.5, "(]")] | Auto = "auto"
    novelty: bool = False

    _saved = ("negative_outlier_factor_", "offset_", "k_distances_", "densities_")

    @property
    def n_neighbors_(self) -> int:
        """The k of the fit, on which the densities depend."""
        return self.fitted_k_

    def fit(self, X: Data, y: object = None) -> Self:
        """Measure the density around each row of `X`. `y` is ignored."""
        n_rows = self._fit_unsupervised(X).shape[0]
        if self.n_neighbors > n_rows:
            message = f"X has only {n_rows} rows, so n_neighbors will be set to (n_samples - 1)."
            warnings.warn(message, stacklevel=3)
        self.fitted_k_ = max(1, min(self.n_neighbors, n_rows - 1))
        distances, rows = self.kneighbors()
        self.k_distances_ = distances[:, -1].copy()
        self.densities_ = self._densities(distances, rows)
        scores = self.negative_outlier_factor_ = self._scores(self.densities_, rows)
        self.offset_ = _USUAL_OFFSET
        if not isinstance(self.contamination, str):
            self.offset_ = float(np.percentile(scores, 100 * self.contamination))
        if scores.min() < -_ABSURD_FACTOR and not self.novelty:
            warnings.warn(
                "Some rows have more copies than n_neighbors, which makes their neighbours look "
                "like outliers. Drop the copies, or raise n_neighbors.",
                stacklevel=3,
            )
        return self

    @available_if(_needs(False, "fit_predict"))
    def fit_predict(self, X: Data, y: object = None) -> Rows:
        """Return -1 for each outlier among the rows of `X`, and 1 for the others."""
        return np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)

    @available_if(_needs(True, "predict"))
    def predict(self, X: Queries = None) -> Rows:
        """Return -1 for each query that is an outlier, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    @available_if(_needs(True, "decision_function"))
    def decision_function(self, X: Queries) -> Floats:
        """Return the scores less `offset_`, so that an outlier's is negative."""
        return self.score_samples(X) - self.offset_

    @available_if(_needs(True, "score_samples"))
    def score_samples(self, X: Queries) -> Floats:
        """Return minus the outlier factor of each query."""
        distances, rows = self.kneighbors(X)
        return self._scores(self._densities(distances, rows), rows)

    def _densities(self, distances: Floats, rows: Rows) -> Floats:
        """No neighbour counts as nearer than its own k-th neighbour is."""
        return 1 / (np.maximum(distances, self.k_distances_.take(rows)).mean(axis=1) + _LEAST_REACH)

    def _scores(self, densities: Floats, rows: Rows) -> Floats:
        return -self.densities_.take(rows).mean(axis=1) / densities
