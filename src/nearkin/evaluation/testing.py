"""Test a classifier on rows that it has not seen."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from nearkin.core.arrays import Array, Rows
from nearkin.estimators.base import NO_CLASS, block_slices
from nearkin.estimators.folds import N_FOLDS
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.inputs import encode_labels
from nearkin.estimators.labelled import Labelled
from nearkin.estimators.wrapped import (
    classify_any,
    label_positions,
    last_features,
    last_step,
)
from nearkin.evaluation.errors import Evaluation
from nearkin.metrics import needs_labels
from nearkin.search import Holdout
from nearkin.trust.assessment import Assessment
from nearkin.trust.margins import leads
from nearkin.trust.rejecting import RejectingClassifier

_Answers = list[tuple[Array, ...]]  # for each block, its rows and then the columns of `Evaluation`


def evaluate(
    estimator: BaseEstimator,
    X: object,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    folds: int | None = None,
) -> Evaluation:
    """Measure a classifier's errors on rows that took no part in its fit or its choices.

    Parameters
    ----------
    estimator : classifier
        Any scikit-learn classifier or pipeline. It is copied, and need not be fitted.
    X : array, sparse matrix or DataFrame of shape (rows, features)
    y : array of shape (rows,)
    groups : array of shape (rows,), optional
        Rows of one group are held out together, as the copies of a row always are.
    folds : int, optional
        By default, one leave-one-out pass if the labels do nothing but vote. If they also guide
        a choice, a metric or a selection, 5 folds, each of which repeats the whole fit.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> found = evaluate(KNeighborsClassifier(1), [[0], [1], [3], [8], [9]], list("aabbb"))
    >>> found.scheme, found.accuracy, found.confusion.tolist()
    ('leave-one-out', 0.8, [[2, 0, 0], [1, 2, 0]])
    """
    return run_test(estimator, Labelled.of(X, y, groups), folds)


def run_test(estimator: BaseEstimator, data: Labelled, n_folds: int | None = None) -> Evaluation:
    """Do what `evaluate` does, on checked rows."""
    if n_folds is None and _labels_only_vote(estimator):
        model = clone(estimator).fit(data.X, data.y)
        return summarise(data, ask(model, data, np.arange(len(data.y)), None), None)
    folds = list(data.folds(N_FOLDS if n_folds is None else n_folds))
    answers = []
    for train, test in folds:
        answers += ask(data.fit(estimator, train), data, test, train)
    return summarise(data, answers, len(folds))


def ask(model: BaseEstimator, data: Labelled, test: Rows, train: Rows | None) -> _Answers:
    """Answer `test` in blocks. A model that was fitted on all rows leaves each one's group out."""
    final = last_step(model)
    answers: _Answers = []
    # A fold may lack a class, so its positions are not those of the whole.
    places = np.append(label_positions(final.classes_, encode_labels(data.y)[0]), NO_CLASS)
    for part in block_slices(len(test), len(places)):
        rows = test[part]
        if train is None:
            features: object = Holdout(rows, data.groups)
        else:
            features = last_features(model, data.queries(model, rows, train))
        if isinstance(final, RejectingClassifier):
            assessment = final.assess(features)
        else:
            assessment = Assessment.of(final, features, classify_any(final, features), None, None)
        favoured = places[assessment.verdict.positions]
        accepted = assessment.accepted & (favoured != NO_CLASS)
        answers.append((rows, favoured, leads(assessment.verdict), accepted))
    return answers


def summarise(data: Labelled, answers: _Answers, n_folds: int | None) -> Evaluation:
    """Put the answers of all folds, or of one leave-one-out pass, in the order of the rows."""
    rows, *columns = map(np.concatenate, zip(*answers, strict=True))
    favoured, lead, accepted = (column[rows.argsort()] for column in columns)
    if n_folds:
        scheme = f"{n_folds} folds{' of whole groups' * data.grouped}"
    else:
        scheme = "leave-one-group-out" if data.grouped else "leave-one-out"
    scheme += ", copies held out together" * bool(data.copies.n_copies)
    return Evaluation(scheme, *encode_labels(data.y), favoured, lead, accepted, data.groups)


def _labels_only_vote(estimator: BaseEstimator) -> bool:
    return (
        isinstance(estimator, IndexedEstimator)
        and type(estimator).fit.__module__.startswith("nearkin.")  # a subclass may learn anything
        and estimator.metric != "auto"
        and not estimator._open_params()
        and not needs_labels(*estimator._stated_metric())
        and estimator.class_weight != "balanced"
    )
