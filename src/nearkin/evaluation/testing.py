"""Test a classifier or regressor on rows that it has not seen."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from nearkin.core.arrays import Array, Rows
from nearkin.estimators.base import block_slices
from nearkin.estimators.encoding.raw_table import as_raw_table
from nearkin.estimators.encoding.roles import FEATURE_ROLES
from nearkin.estimators.folds import N_FOLDS
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.labelled import Labelled, take_rows
from nearkin.evaluation.bayes import bayes_error_bounds
from nearkin.evaluation.tasks import Summary, task_of
from nearkin.metrics import needs_labels
from nearkin.model.table_model import TableModel
from nearkin.search import Holdout

_Answers = list[
    tuple[Rows, dict[str, Array]]
]  # for each block, its rows and then the task's columns


def evaluate(
    estimator: BaseEstimator,
    X: object,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    folds: int | None = None,
    positive: object = None,
) -> Summary:
    """Measure a model's errors on rows that took no part in its fit or its choices.

    Parameters
    ----------
    estimator : classifier or regressor
        Any of scikit-learn's kind, or a pipeline. It is copied, and need not be fitted.
    X : array, sparse matrix or DataFrame of shape (rows, features)
    y : array of shape (rows,)
    groups : array of shape (rows,), optional
        Rows of one group are held out together, as the copies of a row always are.
    folds : int, optional
        By default, one leave-one-out pass if the labels do nothing but vote. If they also guide
        a choice, a metric or a selection, 5 folds, each of which repeats the whole fit.
    positive : label, optional
        The class to look for, in AUC and average precision. Of two, the rarer by default.

    Returns
    -------
    Evaluation, or RegressionEvaluation for a regressor

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> found = evaluate(KNeighborsClassifier(1), [[0], [1], [3], [8], [9]], list("aabbb"))
    >>> found.scheme, found.accuracy, found.confusion.tolist()
    ('leave-one-out', 0.8, [[2, 0, 0], [1, 2, 0]])
    """
    return Examination(estimator, X, y, groups, positive).run(estimator, folds)


class Examination:
    """Labelled rows, and the task of answering a sample of about `most` of them.

    A raw table's roles and copies are settled before any of it is held out. Labels play no part.
    """

    def __init__(
        self,
        model: BaseEstimator,
        X: object,
        y: ArrayLike,
        groups: ArrayLike | None,
        positive: object,
        most: int | None = None,
    ) -> None:
        self.features, self.encoder = X, None
        if isinstance(model, TableModel):  # a column of ids would hide the copies
            X, self.encoder = as_raw_table(X), model.new_encoder().set_params(numbers="auto")
            self.features = self.encoder.fit_transform(X)
        self.data = Labelled.of(self.features, y, groups)
        if self.encoder:
            self.data = self.data._replace(X=X)
        self.rows, self.task = task_of(model, self.data, positive, most)

    def with_roles(self, model: BaseEstimator) -> BaseEstimator:
        """Fix the columns' roles for all folds. Less some rows, a counter looks measured."""
        encoder = self.encoder
        if encoder is None or not isinstance(model, TableModel):
            return model
        chosen_alike = all(
            np.array_equal(getattr(model, name), getattr(encoder, name))
            for name in ("features", "categorical")
        )
        roles = (encoder if chosen_alike else model.new_encoder().fit(self.data.X)).roles_
        if set(roles.values()) == {"number"}:
            return model
        return clone(model).set_params(
            features=[name for name, role in roles.items() if role in FEATURE_ROLES],
            categorical=[name for name, role in roles.items() if role == "category"],
        )

    def bayes_bounds(self) -> tuple[float, float] | None:
        """Return `bayes_error_bounds` on the sample, unless the features are text or have gaps."""
        roles = set(self.encoder.roles_.values()) if self.encoder else set()
        # The encoder has put a mixed table on one scale. Standardising would inflate rare levels.
        metric = "euclidean" if "category" in roles else None
        features, data = take_rows(self.features, self.rows), self.task.data
        try:
            return bayes_error_bounds(features, data.y, data.groups, metric=metric)
        except ValueError, TypeError:
            return None

    def run(self, estimator: BaseEstimator, n_folds: int | None = None) -> Summary:
        """Do what `evaluate` does, on the sample."""
        estimator, data = self.with_roles(estimator), self.task.data
        if n_folds is None and _labels_only_vote(estimator):
            model = clone(estimator).fit(data.X, data.y)
            return self.summary(self.ask(model, np.arange(len(data.y)), None), None)
        folds = list(data.folds(N_FOLDS if n_folds is None else n_folds))
        answers = []
        for train, test in folds:
            answers += self.ask(data.fit(estimator, train), test, train)
        return self.summary(answers, len(folds))

    def ask(self, model: BaseEstimator, test: Rows, train: Rows | None) -> _Answers:
        """Answer `test` in blocks. A model fitted on all rows leaves each one's group out."""
        data, answers = self.task.data, []
        for part in block_slices(len(test), self.task.width):
            rows = test[part]
            held = Holdout(rows, data.groups) if train is None else data.queries(model, rows, train)
            answers.append((rows, self.task.answers(model, held)))
        return answers

    def summary(self, answers: _Answers, n_folds: int | None) -> Summary:
        """Put the answers of all folds, or of one leave-one-out pass, in the order of the rows."""
        rows, blocks = zip(*answers, strict=True)
        order, grouped = np.concatenate(rows).argsort(), self.data.grouped
        columns = {key: np.concatenate([each[key] for each in blocks])[order] for key in blocks[0]}
        if n_folds == 1:
            scheme = f"predicted from other {'groups' if grouped else 'rows'}"
        elif n_folds:
            scheme = f"{n_folds} folds{' of whole groups' * grouped}"
        else:
            scheme = "leave-one-group-out" if grouped else "leave-one-out"
        scheme += ", copies held out together" * bool(self.data.copies.n_copies)
        return self.task.summary(scheme, columns)


def _labels_only_vote(estimator: BaseEstimator) -> bool:
    return (
        isinstance(estimator, IndexedEstimator)
        and type(estimator).fit.__module__.startswith("nearkin.")  # a subclass may learn anything
        and estimator.metric != "auto"
        and not estimator._open_params()
        and not needs_labels(*estimator._stated_metric())
        and getattr(estimator, "class_weight", None) != "balanced"
    )
