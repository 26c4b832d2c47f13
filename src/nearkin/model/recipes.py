"""Fit a named method on a training table, with a selector before it and rejection after it."""

from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from nearkin.classifiers.catalogue import METHODS
from nearkin.classifiers.ideal_etalon.classifier import IdealEtalonClassifier
from nearkin.core.arrays import Rows
from nearkin.estimators.wrapped import fit_any
from nearkin.metrics import record_of
from nearkin.model.table_model import TableModel
from nearkin.selection.catalogue import SELECTORS
from nearkin.selection.thinned import Thinned
from nearkin.tables.training import TrainingTable
from nearkin.trust.domain import ApplicabilityDomain
from nearkin.trust.explanation import can_explain
from nearkin.trust.rejecting import RejectingClassifier, deciding


class Recipe(NamedTuple):
    """A method and a selector by name, each with the parameters that the user set."""

    method: str
    params: Mapping[str, object]
    selector: str | None = None
    selector_params: Mapping[str, object] = {}
    max_error: float | None = None

    def estimator(self) -> BaseEstimator:
        """Return the method, after any selector. It declines nothing."""
        method, params = METHODS[self.method], dict(self.params)
        if not self.selector:
            return method.make(**params)
        # Prototypes stand for the rest only in the metric in which they were chosen, and
        # leaving one out says nothing of how good a choice is. So nothing is chosen on them.
        metric: dict[str, object] = {"metric": "seuclidean"}
        if params.get("metric", "auto") != "auto":
            metric = {key: params[key] for key in ("metric", "metric_params") if key in params}
        if method.settings.get("metric") == "auto":
            params |= metric
        if self.method == "knn" and self.selector != "edited":
            params.setdefault("n_neighbors", 1)
        selector = SELECTORS[self.selector].make(**{**metric, **self.selector_params})
        return Thinned(selector, method.make(**params))

    def suited(self, training: TrainingTable) -> TrainingTable:
        """Return the table with its gaps filled, unless the method's metric is to see them."""
        return training.filled() if self._must_fill(training) else training

    def estimator_for(self, training: TrainingTable) -> BaseEstimator:
        """Return an estimator that takes the table as it is, beside methods that see its gaps."""
        if not (self._must_fill(training) and training.n_missing):
            return self.estimator()
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        return make_pipeline(imputer, self.estimator())

    def _must_fill(self, training: TrainingTable) -> bool:
        return training.medians is None and not record_of(self.params.get("metric")).takes_nan

    def fit(self, training: TrainingTable) -> BaseEstimator:
        """Return the whole estimator, fitted."""
        estimator = self.estimator()
        if self.max_error is not None:
            estimator = RejectingClassifier(
                estimator, self.max_error, reject_label=_unused_label(training.y)
            )
        fit_any(estimator, training.X, training.y, None, training.groups)
        classifier = deciding(estimator)
        if isinstance(k := self.params.get("n_neighbors"), int) and k > classifier.n_samples_fit_:
            raise ValueError(
                f"k is {k}, but there are only {classifier.n_samples_fit_:,} training rows."
            )
        return estimator


def table_model(fitted: BaseEstimator, training: TrainingTable) -> TableModel:
    """Return what predicting takes of the result of `Recipe.fit`: all but the selector."""
    classifier, names, domain = deciding(fitted), training.row_names, None
    if (rows := selected_rows(fitted)) is not None:
        names = names.take(rows)
    rows_vote = can_explain(classifier) and not isinstance(classifier, IdealEtalonClassifier)
    if isinstance(fitted, RejectingClassifier):
        rejecting = copy(fitted)
        rejecting.estimator, rejecting.estimator_ = clone(classifier), classifier
        classifier = rejecting
    else:
        domain = ApplicabilityDomain.fit(classifier, training.X, training.groups)
    return TableModel(
        classifier, training.layout, training.medians, domain, names if rows_vote else None
    )


def selected_rows(fitted: BaseEstimator) -> Rows | None:
    """Return the training rows that the selector kept, if the result of `Recipe.fit` has one."""
    whole = fitted.estimator_ if isinstance(fitted, RejectingClassifier) else fitted
    return whole.steps[0][1].sample_indices_ if isinstance(whole, Thinned) else None


def _unused_label(labels: NDArray[np.generic]) -> str | int:
    return "" if labels.dtype.kind == "U" else min(-1, int(labels.min()) - 1)
