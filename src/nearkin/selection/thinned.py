"""A selector and a classifier as one estimator, so that each fold repeats the selection."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from nearkin.core.arrays import Array
from nearkin.estimators.declaring import estimator
from nearkin.estimators.wrapped import Predictor, fit_any
from nearkin.selection.base import Selector


@estimator
class Thinned(ClassifierMixin, BaseEstimator):
    """Once fitted, it has the `steps` of a pipeline."""

    selector: Selector
    classifier: Predictor

    def fit(self, X: object, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the classifier on the rows that the selector keeps."""
        selector, classifier = clone(self.selector), clone(self.classifier)
        X, y = selector.fit_resample(X, y, groups)
        groups = None if groups is None else np.asarray(groups)[selector.sample_indices_]
        fit_any(classifier, X, y, None, groups)
        self.steps = [("selector", selector), ("classifier", classifier)]
        self.classes_, self.n_features_in_ = classifier.classes_, classifier.n_features_in_
        return self

    def predict(self, X: object) -> Array:
        """Return the label of each query."""
        return self.steps[-1][1].predict(X)
