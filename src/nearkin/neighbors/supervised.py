"""What the neighbour classifiers and regressors share. Their references can grow or be filtered."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from nearkin.core.arrays import Array, Floats, Table, dense
from nearkin.core.frames import require_present
from nearkin.core.inputs import Checked
from nearkin.estimators.base import Classifier
from nearkin.estimators.declaring import PerRow
from nearkin.estimators.indexed import CheckedQueries
from nearkin.estimators.inputs import check_queries
from nearkin.estimators.targets import ClassTargets, ClassWeight, ValueTargets
from nearkin.estimators.voting import Equidistant, TieBreak, WeightRule
from nearkin.neighbors.queries import NeighborSearch
from nearkin.search import Data, Queries


@dataclass(eq=False, repr=False, kw_only=True)
class NeighborVote(NeighborSearch):
    """References with targets, which vote on the queries near them."""

    weights: WeightRule = "uniform"
    equidistant: Equidistant = "share"

    def fit(
        self, X: Data, y: ArrayLike, sample_weight: PerRow = None, groups: PerRow = None
    ) -> Self:
        """Keep the references, and make the automatic choices.

        Parameters
        ----------
        X : array or sparse matrix of shape (rows, features)
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Multiplies each row's vote, and its error in the automatic choices. A row of weight 0
            is no neighbour.
        groups : array of shape (rows,), optional
            Rows of one group are left out together in the automatic choices.
        """
        table = self._fit_targets(X, y, sample_weight)
        self._follow_targets()
        self._fit_reach(table, groups)
        return self

    def partial_fit(
        self,
        X: Data,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add references after those so far, or fit a new estimator.

        The metric and the automatic choices stay as the first fit made them. If this fails, the
        model is as it was. Like `fit`, it must not run while another thread predicts.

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

    def _among(self, where: ArrayLike) -> Self:
        """Return a view in which only these references vote. It copies none of them."""
        mask = self._mask(where)
        if mask is None or not mask.any():
            raise ValueError("where keeps no reference that has a vote.")
        assert self.targets_ is not None
        self.targets_.ballots  # noqa: B018  # made once, and shared by all views
        view = copy.copy(self)
        view.targets_ = copy.copy(self.targets_)
        vars(view.targets_)["where"] = mask
        view._follow_targets()
        return view

    def _fit_reach(self, X: Table, groups: PerRow) -> None:
        """Index `X`, and settle the k or the radius."""
        raise NotImplementedError

    def _follow_targets(self) -> None:
        """Work out whatever follows from the targets, which are new or have grown."""


@dataclass(eq=False, repr=False, kw_only=True)
class NeighborClassifier(NeighborVote, Classifier[CheckedQueries]):
    """A vote for classes."""

    tie_break: TieBreak = "first"
    class_weight: ClassWeight = None

    def predict(self, X: Queries, *, where: ArrayLike | None = None) -> Array:
        """Return the label of each query.

        Parameters
        ----------
        X : array or sparse matrix of shape (queries, features), None or Holdout
        where : array of bool, of shape (references,), optional
            The references that may vote. All of them by default.
        """
        return Classifier.predict(self if where is None else self._among(where), X)

    def predict_proba(self, X: Queries, *, where: ArrayLike | None = None) -> Floats:
        """Return each class's share for each query; for several outputs, a list of such arrays.

        The parameters are those of `predict`.
        """
        return Classifier.predict_proba(self if where is None else self._among(where), X)


def _checked_targets(y: ArrayLike) -> Array:
    if hasattr(y, "toarray"):
        return dense(y)
    require_present(y, "y")
    return np.asarray(
        check_array(y, dtype=None, ensure_2d=False, ensure_min_samples=0, input_name="y")
    )
