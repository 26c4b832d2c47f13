"""A selector and a classifier as one estimator, so that each fold repeats the selection."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, clone

from nearkin.estimators.base import Estimator
from nearkin.estimators.wrapped import fit_any


class Thinned(ClassifierMixin, Estimator):
    """Once fitted, it has the `steps` of a pipeline."""

    def __init__(self, selector: Any, classifier: Any) -> None:
        self.selector = selector
        self.classifier = classifier

    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Fit the classifier on the rows that the selector keeps."""
        selector, classifier = clone(self.selector), clone(self.classifier)
        X, y = selector.fit_resample(X, y, groups)
        groups = None if groups is None else np.asarray(groups)[selector.sample_indices_]
        fit_any(classifier, X, y, None, groups)
        self.steps = [("selector", selector), ("classifier", classifier)]
        self.classes_, self.n_features_in_ = classifier.classes_, classifier.n_features_in_
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the label of each query."""
        return self.steps[-1][1].predict(X)
