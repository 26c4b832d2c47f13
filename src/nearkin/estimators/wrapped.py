"""One way to fit and ask any classifier: nearkin's, another library's, or a pipeline."""

import warnings
from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils.validation import has_fit_parameter

from nearkin.core.arrays import Array, Rows
from nearkin.estimators.base import NO_CLASS, Classifier, Verdict

_Columns = dict[str, Array]  # a value for each row, under its name in `fit`


@runtime_checkable
class Predictor(Protocol):
    """The least that a wrapped classifier must have."""

    fit: Callable[..., object]
    predict: Callable[..., object]


def last_step(model: BaseEstimator) -> BaseEstimator:
    """Return the classifier at the end of a pipeline, or else `model` itself."""
    return last_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def last_features(model: BaseEstimator, X: object) -> object:
    """Return what the last step of a fitted pipeline receives for `X`, or else `X` itself."""
    if not hasattr(model, "steps"):
        return X
    for _, step in model.steps[:-1]:
        X = step.transform(X) if hasattr(step, "transform") else X  # samplers act only in a fit
    return last_features(model.steps[-1][1], X)


def settled(model: BaseEstimator) -> BaseEstimator:
    """Return the estimator that a fitted `AutoClassifier` or the like chose, or else `model`."""
    return model.estimator_ if getattr(model, "only_chooses", False) else model


def fit_any(
    model: BaseEstimator, X: object, y: object, weights: ArrayLike | None, groups: ArrayLike | None
) -> BaseEstimator:
    """Fit a fresh clone, giving the weights and groups to each part of it that takes them."""
    given = {"sample_weight": weights, "groups": groups}
    columns = {name: np.asarray(column) for name, column in given.items() if column is not None}
    if not columns:
        return settled(model.fit(X, y))
    with config_context(enable_metadata_routing=False):
        if hasattr(model, "steps"):
            _fit_steps(model, X, y, columns)
        elif _is_search(model) and groups is not None:
            _fit_search(model, X, y, columns)
        else:
            model.fit(X, y, **_fit_params(model, columns))
    return settled(model)


def _fit_steps(pipeline: BaseEstimator, X: object, y: object, columns: _Columns) -> None:
    """Go step by step, since a pipeline's own `fit` does not resample the columns with the rows."""
    *steps, classifier = (step for _, step in pipeline.steps if hasattr(step, "fit"))
    for step in steps:
        params = _fit_params(step, columns, decides=False)
        if hasattr(step, "fit_transform"):
            X = step.fit_transform(X, y, **params)
        elif not hasattr(step, "fit_resample"):
            X = step.fit(X, y, **params).transform(X)
        else:
            X, y = step.fit_resample(X, y, **params)
            if hasattr(step, "sample_indices_"):
                columns = {name: column[step.sample_indices_] for name, column in columns.items()}
                continue
            if lost := {key.split("__")[-1] for key in _fit_params(classifier, columns)}:
                name, missing = type(step).__name__, " or ".join(sorted(lost))
                message = f"{name} makes new rows, so the steps after it get no {missing}."
                warnings.warn(message, stacklevel=2)
            columns = {}
    fit_any(classifier, X, y, columns.get("sample_weight"), columns.get("groups"))


def _fit_search(search: BaseEstimator, X: object, y: object, columns: _Columns) -> None:
    """Keep groups whole in the search's folds, and in the choices of the estimator that it fits."""
    splitter = check_cv(search.cv)
    if type(splitter) in (KFold, StratifiedKFold):
        n_groups = len(np.unique(columns["groups"]))
        by_groups = StratifiedGroupKFold if is_classifier(search) else GroupKFold
        search.cv = by_groups(min(splitter.n_splits, n_groups))
    params = _fit_params(search.estimator, columns)
    if "groups" not in params:
        search.fit(X, y, groups=columns["groups"], **params)
        return
    # A search keeps `groups` for its splitter, unless the estimator asks for them. The weights
    # go by another name, or each scorer would have to say whether it wants them.
    aliases = {name: name.replace("sample", "row") for name in params}
    with config_context(enable_metadata_routing=True):
        search.estimator.set_fit_request(**aliases)
        search.fit(X, y, **{aliases[name]: column for name, column in params.items()})


def _fit_params(model: BaseEstimator, columns: _Columns, *, decides: bool = True) -> _Columns:
    """Name the columns as `model.fit` takes them. A classifier must take weights, or say so."""
    if _is_search(model):
        return _fit_params(model.estimator, columns)
    if not hasattr(model, "steps"):
        return {
            name: column
            for name, column in columns.items()
            if has_fit_parameter(model, name) or (decides and name == "sample_weight")
        }
    params: _Columns = {}
    for prefix, step in model.steps:
        taken = _fit_params(step, columns, decides=decides and step is model.steps[-1][1])
        if hasattr(step, "fit_resample"):  # the groups no longer match the rows
            columns = {name: column for name, column in columns.items() if name != "groups"}
        params |= {f"{prefix}__{name}": column for name, column in taken.items()}
    return params


def _is_search(model: object) -> bool:
    return all(hasattr(model, name) for name in ("estimator", "cv", "refit"))


def label_positions(labels: Array, classes: Array) -> Rows:
    """Return each label's position in `classes`, or -1 for one that stands for no answer."""
    places = {label: position for position, label in enumerate(classes.tolist())}
    return np.array([places.get(label, NO_CLASS) for label in labels.tolist()], np.intp)


def classify_any(model: BaseEstimator, X: object) -> Verdict:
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
