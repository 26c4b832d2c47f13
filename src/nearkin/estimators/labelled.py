"""Labelled rows in whatever form a model takes them, to fit on some and hold out the others."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_consistent_length, column_or_1d, get_tags, indexable

from nearkin.core.arrays import Array, Floats, Rows, sample_rows
from nearkin.estimators.copies import Copies
from nearkin.estimators.folds import N_FOLDS, split_folds
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.inputs import check_sample_weight
from nearkin.estimators.wrapped import fit_any
from nearkin.metrics import needs_labels
from nearkin.search import Holdout


class TooFewToHoldOut(ValueError):
    """All the rows are one row, its copies, or one group."""


class Labelled(NamedTuple):
    """Rows, and what is known of each. `X` is left for the estimator to check."""

    X: object
    y: Array
    weights: Floats | None
    groups: Rows | None  # they keep copies together too
    copies: Copies
    grouped: bool  # by the user

    @classmethod
    def of(
        cls, X: object, y: ArrayLike, groups: ArrayLike | None, weights: ArrayLike | None = None
    ) -> Self:
        """Check that the arguments belong together, and that some rows can be held out."""
        labels = column_or_1d(y)
        check_consistent_length(X, labels)
        copies, checked = Copies.among(X), check_sample_weight(weights, len(labels))
        codes, counted = copies.joined(groups), copies.counted_rows(labels, checked)
        if len(counted) < 2 or (codes is not None and not np.ptp(codes[counted])):
            raise TooFewToHoldOut("It takes at least two rows, or groups, to hold one out.")
        return cls(indexable(X)[0], labels, checked, codes, copies, groups is not None)

    def take(self, rows: Rows) -> Self:
        """Keep these rows. `copies` still describes the whole."""
        return self._replace(
            X=take_rows(self.X, rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def folds(self, n_folds: int = N_FOLDS) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training and test rows of each fold. Rows of weight 0 are in neither."""
        rows = np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)
        groups = None if self.groups is None else self.groups[rows]
        for train, test in split_folds(self.y[rows], groups, n_folds):
            yield rows[train], rows[test]

    def fit(self, estimator: BaseEstimator, train: Rows) -> BaseEstimator:
        """Return a copy of `estimator`, fitted on those rows."""
        part = self.take(train)
        X = _against(estimator, part.X, train)
        return fit_any(clone(estimator), X, part.y, part.weights, part.groups)

    def queries(self, model: BaseEstimator, rows: Rows, train: Rows) -> object:
        """Return `rows` as a model that was fitted on `train` takes them."""
        return _against(model, take_rows(self.X, rows), train)

    def held_out(
        self, model: BaseEstimator, most: int
    ) -> Iterator[tuple[BaseEstimator, object, Rows]]:
        """Yield `model`, or refits of it, each with queries that it has not seen and their rows.

        It stops after about `most` rows. Copies count once.
        """
        counted = self.copies.counted_rows(self.y, self.weights)
        if isinstance(model, IndexedEstimator) and not needs_labels(
            model.effective_metric_, model.effective_metric_params_
        ):
            rows = counted[sample_rows(len(counted), most)]
            yield model, Holdout(rows, self.groups), rows
            return
        # The figures are for this model, so the folds refit its metric but keep its choices.
        template, n_held = clone(model).set_params(**getattr(model, "chosen_params", dict)()), 0
        for train, test in self.folds():
            test = np.intersect1d(test, counted)
            test = test[sample_rows(len(test), most)]
            yield self.fit(template, train), self.queries(template, test, train), test
            n_held += len(test)
            if n_held >= most:
                return


def take_rows(X: object, rows: Rows) -> object:
    """Return some rows of an array, sparse matrix, data frame or list, in the same kind."""
    (table,) = indexable(X)
    if isinstance(table, list | tuple):
        return [table[row] for row in rows]
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    return table.take(rows) if hasattr(table, "num_rows") else table[rows]  # Arrow has num_rows


def _against(model: BaseEstimator, X: object, train: Rows) -> object:
    """Keep only the training rows' columns, where the columns are distances to rows."""
    if not get_tags(model).input_tags.pairwise:
        return X
    table = indexable(X)[0] if hasattr(X, "tocsr") else np.asarray(X)
    return table[:, train]
