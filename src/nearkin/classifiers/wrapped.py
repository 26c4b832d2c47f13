"""One way to fit and ask any classifier: nearkin's, another library's, or a pipeline."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils.validation import has_fit_parameter

from nearkin.arrays import Rows
from nearkin.classifiers.base import NO_CLASS, Classifier, Verdict


def last_step(model: Any) -> Any:
    """Return the classifier at the end of a pipeline, or else `model` itself."""
    return last_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def last_features(model: Any, X: Any) -> Any:
    """Return what the last step of a fitted pipeline receives for `X`, or else `X` itself."""
    if not hasattr(model, "steps"):
        return X
    for _, step in model.steps[:-1]:
        X = step.transform(X) if hasattr(step, "transform") else X  # samplers act only in a fit
    return last_features(model.steps[-1][1], X)


def fit_any(model: Any, X: Any, y: Any, weights: Any, groups: Any) -> Any:
    """Fit `model`, with the groups if it has a use for them."""
    extras = {} if weights is None else {"sample_weight": weights}
    if groups is not None and has_fit_parameter(model, "groups"):
        extras["groups"] = groups
    return model.fit(X, y, **extras)


def label_positions(labels: NDArray[Any], classes: NDArray[Any]) -> Rows:
    """Return each label's position in `classes`, or -1 for one that stands for no answer."""
    places = {label: position for position, label in enumerate(classes.tolist())}
    return np.array([places.get(label, NO_CLASS) for label in labels.tolist()], np.intp)


def classify_any(model: Any, X: Any) -> Verdict:
    """Return a verdict, with shares made from the best that `model` offers."""
    if isinstance(model, Classifier):
        return model.classify(X)
    positions = label_positions(np.ravel(model.predict(X)), model.classes_)
    if hasattr(model, "predict_proba"):
        return Verdict(positions, np.asarray(model.predict_proba(X), np.float64))
    if hasattr(model, "decision_function"):
        scores = model.decision_function(X)
        both = np.stack([-scores, scores], axis=1) if scores.ndim == 1 else scores
        return Verdict(positions, softmax(both, axis=1))
    return Verdict(positions, np.equal.outer(positions, np.arange(len(model.classes_))) * 1.0)
