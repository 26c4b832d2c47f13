"""Methods that the neighbour estimators share, for references that grow or are filtered."""

import copy

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from nearkin.core.arrays import Array, Floats, dense
from nearkin.core.frames import require_present
from nearkin.core.inputs import Checked
from nearkin.estimators.base import Classifier
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.inputs import check_queries
from nearkin.estimators.targets import ClassTargets, ValueTargets
from nearkin.search import Data, Queries


def partial_fit[Model: IndexedEstimator](
    self: Model,
    X: Data,
    y: ArrayLike,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Model:
    """Add references after those so far, or fit a new estimator.

    The metric and the automatic choices stay as the first fit made them. If this fails, the model
    is as it was. Like `fit`, it must not run while another thread predicts.

    Parameters
    ----------
    X : array or sparse matrix of shape (rows, features)
    y : array of shape (rows,) or (rows, outputs)
        New classes are welcome, and take their sorted places in `classes_`.
    classes : array, or a list of them for several outputs, optional
        Classes to list in `classes_` before any row has them. A regressor ignores it.
    sample_weight : array of shape (rows,), optional
    """
    grown = copy.copy(self)
    if self.__sklearn_is_fitted__():
        table, values = check_queries(self, X), _checked_targets(y)
        if len(values) != table.shape[0]:
            raise ValueError(f"X has {table.shape[0]} rows, but y has {len(values)}.")
        grown.index_ = self.index_.snapshot()
        grown.index_.add(Checked(table))
    else:
        grown.fit(X, y, sample_weight)
        values, sample_weight = _checked_targets(y)[:0], None
    if isinstance(targets := grown.targets_, ValueTargets):
        grown.targets_ = targets.extended(values, sample_weight)
    elif isinstance(targets, ClassTargets):
        grown.targets_, grown.classes_ = targets.extended(
            grown._outputs(), values, classes, sample_weight, self.class_weight
        )
    grown._follow_targets()
    self.__dict__ = grown.__dict__
    return self


def predict(self: IndexedEstimator, X: Queries, *, where: ArrayLike | None = None) -> Array:
    """Return the label of each query.

    Parameters
    ----------
    X : array or sparse matrix of shape (queries, features), None or Holdout
    where : array of bool, of shape (references,), optional
        The references that may vote. All of them by default.
    """
    return Classifier.predict(self if where is None else among(self, where), X)


def predict_proba(self: IndexedEstimator, X: Queries, *, where: ArrayLike | None = None) -> Floats:
    """Return each class's share for each query; for several outputs, a list of such arrays.

    The parameters are those of `predict`.
    """
    return Classifier.predict_proba(self if where is None else among(self, where), X)


def among[Model: IndexedEstimator](model: Model, where: ArrayLike) -> Model:
    """Return a view of the model in which only these references vote. It copies none of them."""
    mask = model._mask(where)
    if mask is None or not mask.any():
        raise ValueError("where keeps no reference that has a vote.")
    assert model.targets_ is not None
    model.targets_.ballots  # noqa: B018  # made once, and shared by all views
    view = copy.copy(model)
    view.targets_ = copy.copy(model.targets_)
    vars(view.targets_)["where"] = mask
    view._follow_targets()
    return view


def _checked_targets(y: ArrayLike) -> Array:
    if hasattr(y, "toarray"):
        return dense(y)
    require_present(y, "y")
    return np.asarray(
        check_array(y, dtype=None, ensure_2d=False, ensure_min_samples=0, input_name="y")
    )
