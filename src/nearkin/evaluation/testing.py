"""Test a classifier or regressor on rows that it has not seen."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from nearkin.core.arrays import Array, Rows
from nearkin.estimators.base import block_slices
from nearkin.estimators.folds import N_FOLDS
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.evaluation.preparation import Prepared
from nearkin.evaluation.tasks import Summary, Task, task_of
from nearkin.metrics import needs_labels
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
    prepared = Prepared.of(estimator, X, y, groups)
    task = task_of(estimator, prepared.data, positive)[1]
    return run_test(prepared.with_roles(estimator), task, folds)


def run_test(estimator: BaseEstimator, task: Task, n_folds: int | None = None) -> Summary:
    """Do what `evaluate` does, on checked rows."""
    data = task.data
    if n_folds is None and _labels_only_vote(estimator):
        model = clone(estimator).fit(data.X, data.y)
        return summarise(task, ask(model, task, np.arange(len(data.y)), None), None)
    folds = list(data.folds(N_FOLDS if n_folds is None else n_folds))
    answers = []
    for train, test in folds:
        answers += ask(data.fit(estimator, train), task, test, train)
    return summarise(task, answers, len(folds))


def ask(model: BaseEstimator, task: Task, test: Rows, train: Rows | None) -> _Answers:
    """Answer `test` in blocks. A model that was fitted on all rows leaves each one's group out."""
    data, answers = task.data, []
    for part in block_slices(len(test), task.width):
        rows = test[part]
        queries = Holdout(rows, data.groups) if train is None else data.queries(model, rows, train)
        answers.append((rows, task.answers(model, queries)))
    return answers


def summarise(task: Task, answers: _Answers, n_folds: int | None) -> Summary:
    """Put the answers of all folds, or of one leave-one-out pass, in the order of the rows."""
    rows, blocks = zip(*answers, strict=True)
    order = np.concatenate(rows).argsort()
    columns = {name: np.concatenate([each[name] for each in blocks])[order] for name in blocks[0]}
    if n_folds == 1:
        scheme = f"predicted from other {'groups' if task.data.grouped else 'rows'}"
    elif n_folds:
        scheme = f"{n_folds} folds{' of whole groups' * task.data.grouped}"
    else:
        scheme = "leave-one-group-out" if task.data.grouped else "leave-one-out"
    scheme += ", copies held out together" * bool(task.data.copies.n_copies)
    return task.summary(scheme, columns)


def _labels_only_vote(estimator: BaseEstimator) -> bool:
    return (
        isinstance(estimator, IndexedEstimator)
        and type(estimator).fit.__module__.startswith("nearkin.")  # a subclass may learn anything
        and estimator.metric != "auto"
        and not estimator._open_params()
        and not needs_labels(*estimator._stated_metric())
        and getattr(estimator, "class_weight", None) != "balanced"
    )
