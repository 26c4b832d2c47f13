"""A classifier's errors on rows that it has not seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_consistent_length, column_or_1d, indexable
from sklearn.utils.metaestimators import _safe_split

from nearkin.core.arrays import Floats, Rows
from nearkin.core.limits import check_size
from nearkin.estimators.base import NO_CLASS, block_slices
from nearkin.estimators.copies import Copies
from nearkin.estimators.folds import N_FOLDS, split_folds
from nearkin.estimators.inputs import encode_labels
from nearkin.estimators.targets import IndexedClassifier
from nearkin.estimators.wrapped import (
    classify_any,
    fit_any,
    label_positions,
    last_features,
    last_step,
)
from nearkin.evaluation.rates import Rate
from nearkin.evaluation.tables import Table
from nearkin.metrics import needs_labels
from nearkin.search import Holdout
from nearkin.trust.margins import leads
from nearkin.trust.rejecting import RejectingClassifier

MOST_CLASSES_SHOWN = 30  # in a table or a plot


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What a classifier made of each row while that row was held out.

    Attributes
    ----------
    scheme : str
        How the rows were held out.
    classes : array
    truth, favoured : arrays of int
        The position in `classes` of each row's label, and of the class that won (-1 for none).
    leads : array of float
        How far the winner's share exceeded the next.
    accepted : array of bool
        False for a declined row.
    groups : array of int, or None
        The rows that were held out together, as copies or as one group.
    """

    scheme: str
    classes: NDArray[Any]
    truth: Rows
    favoured: Rows
    leads: Floats
    accepted: NDArray[np.bool_]
    groups: Rows | None

    @cached_property
    def confusion(self) -> Rows:
        """Counts by true class and prediction, with the declined rows in a last column."""
        shape = (len(self.classes), len(self.classes) + 1)
        check_size(shape, 8, "The confusion matrix")
        counts = np.zeros(shape, np.intp)
        np.add.at(counts, (self.truth, np.where(self.accepted, self.favoured, -1)), 1)
        return counts

    @property
    def accuracy(self) -> float:
        """The share of rows that got their own label. A declined row counts as wrong."""
        return float(self._right.mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean of that share over the classes."""
        return float(np.mean(np.bincount(self.truth, self._right) / np.bincount(self.truth)))

    @property
    def accuracy_rate(self) -> Rate:
        """`accuracy` with its interval."""
        return Rate.of(self._right, np.ones(len(self.truth), bool), self.groups)

    @property
    def answered(self) -> float:
        """The share of rows that were not declined."""
        return float(self.accepted.mean())

    @property
    def answered_error(self) -> Rate:
        """The share of answers that were wrong."""
        return Rate.of(~self._right, self.accepted, self.groups)

    @cached_property
    def first_kind(self) -> list[Rate]:
        """For each class, its misses: the share of its answered rows that got another label."""
        return [self._missed(own) for own in range(len(self.classes))]

    @cached_property
    def second_kind(self) -> list[Rate]:
        """For each class, its false alarms: the share of the other answered rows that got it."""
        return [self._false_alarms(own) for own in range(len(self.classes))]

    @cached_property
    def shown_classes(self) -> Rows:
        """The positions of the classes to show: all, or of very many, those with most errors."""
        errors = np.bincount(self.truth, ~self._right)
        if len(errors) <= MOST_CLASSES_SHOWN:
            return np.arange(len(errors))
        return np.argsort(-errors, kind="stable")[:MOST_CLASSES_SHOWN]

    def shown_confusion(self) -> Rows:
        """Return `confusion` for `shown_classes`, with the rest in a column before the declined."""
        shown = self.shown_classes
        if len(shown) == len(self.classes):
            return self.confusion
        places = np.full(len(self.classes), len(shown))
        places[shown] = np.arange(len(shown))
        counts = np.zeros((len(shown) + 1, len(shown) + 2), np.intp)
        np.add.at(
            counts, (places[self.truth], np.where(self.accepted, places[self.favoured], -1)), 1
        )
        return counts[:-1]

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with each class's counts, errors and intervals."""
        import pandas as pd

        columns: dict[str, Any] = {"rows": np.bincount(self.truth)}
        names = [*(f"predicted_{label}" for label in self.classes), "declined"]
        columns.update(zip(names, self.confusion.T, strict=True))
        for kind in ("first_kind", "second_kind"):
            names = [kind, f"{kind}_low", f"{kind}_high"]
            columns.update(zip(names, np.transpose(getattr(self, kind)), strict=True))
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"))

    def error_table(self) -> Table:
        """Return the errors of `shown_classes` in words."""
        sizes = np.bincount(self.truth)
        declined = np.bincount(self.truth[~self.accepted], minlength=len(sizes))
        rows = [
            (
                self.classes[own],
                sizes[own],
                declined[own],
                self._missed(own),
                self._false_alarms(own),
            )
            for own in self.shown_classes
        ]
        first = (
            "Class" if len(rows) == len(sizes) else f"Worst {len(rows)} of {len(sizes):,} classes"
        )
        return Table(
            [first, "Rows", "Declined", "Missed (1st kind)", "False alarms (2nd kind)"],
            [list(map(str, row)) for row in rows],
        )

    def __repr__(self) -> str:
        summary = (
            f"{len(self.truth):,} rows, {self.scheme}, with 95% intervals\n"
            f"Accuracy {self.accuracy_rate}, balanced {self.balanced_accuracy:.1%}"
        )
        if self.answered < 1:
            summary += f"\nAnswered {self.answered:.1%}, with an error of {self.answered_error}"
        tables = [self.error_table()]
        if len(self.classes) <= MOST_CLASSES_SHOWN:
            names = list(map(str, self.classes))
            rows = [[name, *map(str, row)] for name, row in zip(names, self.confusion, strict=True)]
            tables.insert(0, Table(["True \\ predicted", *names, "(declined)"], rows))
        return "\n\n".join([summary, *map(str, tables)])

    def _missed(self, own: int) -> Rate:
        return Rate.of(~self._right, self.accepted & (self.truth == own), self.groups)

    def _false_alarms(self, own: int) -> Rate:
        return Rate.of(self.favoured == own, self.accepted & (self.truth != own), self.groups)

    @cached_property
    def _right(self) -> NDArray[np.bool_]:
        return self.accepted & (self.favoured == self.truth)


class Labelled(NamedTuple):
    """Checked rows with their labels, to hold out from."""

    X: Any
    y: NDArray[Any]
    groups: Rows | None  # they keep copies together too
    classes: NDArray[Any]
    truth: Rows
    grouped: bool  # by the user
    copied: bool

    @classmethod
    def of(cls, X: Any, y: ArrayLike, groups: ArrayLike | None) -> "Labelled":
        """Check that the arguments belong together. `X` is left for the estimator to check."""
        labels = column_or_1d(y)
        check_consistent_length(X, labels)
        copies = Copies.among(X)
        codes = copies.joined(groups)
        if len(labels) < 2 or (codes is not None and not codes.any()):
            raise ValueError("It takes at least two rows, or groups, to hold one out.")
        return cls(
            indexable(X)[0],
            labels,
            codes,
            *encode_labels(labels),
            groups is not None,
            copies.n_copies > 0,
        )

    def take(self, rows: Rows) -> "Labelled":
        """Keep these rows, which have every class."""
        groups = None if self.groups is None else self.groups[rows]
        X = _safe_indexing(self.X, rows)
        return self._replace(X=X, y=self.y[rows], groups=groups, truth=self.truth[rows])

    def test(self, estimator: Any, n_folds: int | None = None) -> Evaluation:
        """Do what `evaluate` does."""
        if n_folds is None and _labels_only_vote(estimator):
            return self.leave_one_out(estimator)
        splits = self.folds(N_FOLDS if n_folds is None else n_folds)
        return self.evaluation(self.ask(self.fit(estimator, fold[0]), *fold) for fold in splits)

    def folds(self, n_folds: int) -> list[tuple[Rows, Rows]]:
        """Return the training and test rows of each fold."""
        if not isinstance(n_folds, Integral) or n_folds < 2:
            raise ValueError(f"folds must be a whole number from 2, not {n_folds!r}.")
        return list(split_folds(self.truth, self.groups, n_folds))

    def fit(self, estimator: Any, train: Rows) -> Any:
        """Return a copy of `estimator`, fitted on those rows."""
        groups = None if self.groups is None else self.groups[train]
        X, y = _safe_split(estimator, self.X, self.y, train)
        return fit_any(clone(estimator), X, y, None, groups)

    def ask(self, model: Any, train: Rows, test: Rows) -> tuple[Any, ...]:
        """Return the outcome of a fold: its test rows, and what `model` makes of them."""
        parts = (test[part] for part in block_slices(len(test), len(self.classes)))
        answers = [
            self._answers(model, _safe_split(model, self.X, self.y, rows, train)[0])
            for rows in parts
        ]
        return test, *map(np.concatenate, zip(*answers, strict=True))

    def evaluation(self, outcomes: Iterable[tuple[Any, ...]]) -> Evaluation:
        """Put the outcomes of all folds together."""
        parts = list(zip(*outcomes, strict=True))
        rows, *columns = map(np.concatenate, parts)
        favoured, lead, accepted = (column[rows.argsort()] for column in columns)
        scheme = f"{len(parts[0])} folds{' of whole groups' * self.grouped}"
        return self._evaluation(scheme, favoured, lead, accepted)

    def leave_one_out(self, estimator: Any) -> Evaluation:
        """Fit once, and answer each row without itself or its group."""
        model = clone(estimator).fit(self.X, self.y)
        rows = np.arange(len(self.y))
        answers = [
            self._answers(model, Holdout(rows[part], self.groups))
            for part in block_slices(len(rows), len(self.classes))
        ]
        favoured, lead, accepted = map(np.concatenate, zip(*answers, strict=True))
        scheme = "leave-one-group-out" if self.grouped else "leave-one-out"
        return self._evaluation(scheme, favoured, lead, accepted)

    def _evaluation(
        self, scheme: str, favoured: Rows, lead: Floats, accepted: NDArray[np.bool_]
    ) -> Evaluation:
        scheme += ", copies held out together" * self.copied
        return Evaluation(scheme, self.classes, self.truth, favoured, lead, accepted, self.groups)

    def _answers(self, model: Any, X: Any) -> tuple[Rows, Floats, NDArray[np.bool_]]:
        final, features = last_step(model), last_features(model, X)
        accepted: Any = True
        if isinstance(final, RejectingClassifier):
            assessment = final.assess(features)
            verdict, accepted = assessment.verdict, assessment.accepted
        else:
            verdict = classify_any(final, features)
        # A fold may lack a class, so its positions are not those of the whole.
        favoured = np.append(label_positions(final.classes_, self.classes), NO_CLASS)
        favoured = favoured[verdict.positions]
        return favoured, leads(verdict), accepted & (favoured != NO_CLASS)


def evaluate(
    estimator: Any,
    X: Any,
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
    return Labelled.of(X, y, groups).test(estimator, folds)


def _labels_only_vote(estimator: Any) -> bool:
    return (
        isinstance(estimator, IndexedClassifier)
        and type(estimator).fit is IndexedClassifier.fit  # a subclass may learn anything
        and estimator.metric != "auto"
        and not estimator._open_params()
        and not needs_labels(*estimator._stated_metric())
        and estimator.class_weight != "balanced"
    )
