"""What a table model has to know about the estimator inside it."""

from copy import copy
from inspect import signature

import numpy as np
from sklearn.base import BaseEstimator, clone

from nearkin.classifiers.default import AutoEstimator
from nearkin.core.arrays import Rows
from nearkin.estimators.encoding.encoder import Treatment
from nearkin.estimators.wrapped import last_step
from nearkin.metrics import record_of
from nearkin.selection.thinned import Thinned
from nearkin.trust.rejecting import RejectingClassifier


def method_of(model: BaseEstimator) -> BaseEstimator:
    """Return the part of an unfitted estimator that gets the features as they are."""
    if isinstance(model, RejectingClassifier) and model.estimator is not None:
        return method_of(model.estimator)
    return method_of(model.classifier) if isinstance(model, Thinned) else model


def treatment_for(method: BaseEstimator) -> Treatment:
    """Leave the numbers in their units if the user has said how to measure them."""
    metric = getattr(method, "metric", "auto")
    if record_of(metric).takes_nan:
        return "unchanged"
    if metric == "learned" or isinstance(method, AutoEstimator):
        return "flagged"  # the learned metric has curves of its own, and two in a row do worse
    if metric == "auto":
        return "auto"
    defaults = signature(type(method)).parameters
    is_default = all(
        name not in defaults or np.array_equal(getattr(method, name), defaults[name].default)
        for name in ("metric", "metric_params", "p")
    )
    return "auto" if is_default else "filled"


def tell_sources(method: BaseEstimator, sources: Rows) -> None:
    """Let a learned metric weigh the features of one column together."""
    if isinstance(method, AutoEstimator):
        method.set_params(sources=sources)
    elif getattr(method, "metric", None) == "learned":
        method.set_params(metric_params={"sources": sources, **(method.metric_params or {})})


def takes_only_bits(metric: object, params: dict[str, object] | None) -> bool:
    return record_of(metric).name == "jaccard" and not (params or {}).get("packed")


def without_selector(fitted: BaseEstimator) -> tuple[BaseEstimator, Rows | None]:
    """Return what predicting takes of a fitted estimator, and the rows that a selector kept."""
    if isinstance(fitted, RejectingClassifier):
        fitted.estimator_, rows = without_selector(fitted.estimator_)
        fitted.estimator = fitted.estimator if rows is None else clone(fitted.estimator_)
        return fitted, rows
    if isinstance(fitted, Thinned):
        return last_step(fitted), fitted.steps[0][1].sample_indices_
    return fitted, None


def without_names(model: BaseEstimator) -> BaseEstimator:
    """Return a shallow copy that takes arrays, even if it was fitted on a data frame."""
    nameless = copy(model)
    for names in ("feature_names_in_", "column_names_in_"):
        vars(nameless).pop(names, None)
    if hasattr(nameless, "estimator_"):
        nameless.estimator_ = without_names(nameless.estimator_)
    return nameless
