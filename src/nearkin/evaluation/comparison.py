"""Several methods on the same folds."""

import pickle
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.utils.multiclass import type_of_target

from nearkin.classifiers.catalogue import METHODS, REGRESSORS
from nearkin.core.arrays import Rows
from nearkin.core.progress import steps
from nearkin.estimators.folds import N_FOLDS
from nearkin.estimators.inputs import encode_labels
from nearkin.estimators.labelled import Labelled
from nearkin.evaluation.tables import Listing, printable
from nearkin.evaluation.tasks import Summary, task_of
from nearkin.evaluation.testing import Examination
from nearkin.model.table_model import TableClassifier, TableModel, TableRegressor

if TYPE_CHECKING:
    import pandas as pd

_Splits = list[tuple[Rows, Rows]]  # training rows of the whole table, and test rows of the sample


class Entry(NamedTuple):
    """How one method did. The size and the times are means over the folds."""

    evaluation: Summary
    model_bytes: float
    fit_seconds: float
    rows_per_second: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How each method did on the same held-out rows.

    Attributes
    ----------
    entries : dict
        An `Entry` for each method's name, the most accurate first.
    failures : dict
        Why each remaining method could not run on this data.
    bounds : (float, float) or None
        From `bayes_error_bounds`; None unless there are classes, and the features are numbers.
    rows : array of int
        The rows that took part.
    n_rows : int
        The rows that were given.
    """

    entries: dict[str, Entry]
    failures: dict[str, str]
    bounds: tuple[float, float] | None
    rows: Rows
    n_rows: int

    @property
    def best(self) -> str:
        """The name of the most accurate method."""
        return next(iter(self.entries))

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas DataFrame with a row for each method."""
        import pandas as pd

        rows = [
            entry.evaluation.figures() | dict(zip(Entry._fields[1:], entry[1:], strict=True))
            for entry in self.entries.values()
        ]
        return pd.DataFrame(rows, pd.Index(self.entries, name="method"))

    def table(self) -> Listing:
        """Return each method's figures in words."""
        rows = [
            [
                name,
                *found.in_words().values(),
                f"{size / 1000:,.0f} kB",
                f"{seconds:.2f} s",
                f"{float(f'{speed:.2g}'):,.0f}",
            ]
            for name, (found, size, seconds, speed) in self.entries.items()
        ]
        headings = self.entries[self.best].evaluation.in_words()
        return Listing(["Method", *headings, "Size", "Fit", "Rows/s"], rows)

    def __repr__(self) -> str:
        found = self.entries[self.best].evaluation
        notes = [f"{name} could not run: {printable(why)}" for name, why in self.failures.items()]
        notes.append(found.baseline_in_words())
        if self.bounds:
            notes.append("The Bayes error is estimated at {:.1%} to {:.1%}.".format(*self.bounds))
        heading = f"{describe_sample(len(self.rows), self.n_rows)}, {found.scheme}"
        return f"{heading}\n\n{self.table()}\n\n" + "\n".join(notes)


def compare(
    X: object,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    methods: Iterable[str] | Mapping[str, BaseEstimator] | None = None,
    task: Literal["classify", "regress"] | None = None,
    folds: int | None = None,
    max_rows: int | None = 5000,
    positive: object = None,
    progress: Callable[[str], None] = lambda name: None,
) -> Comparison:
    """Run every method on the same folds, each of which repeats all automatic choices.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame of shape (rows, features)
    y : array of shape (rows,)
    groups : array of shape (rows,), optional
        Rows of one group are held out together, as the copies of a row always are.
    methods : names, or a dict from names to classifiers or to regressors
        By default, all the methods of the command. Named ones take a data frame as it is.
    task : {"classify", "regress"}, optional
        For named methods. By default, numbers that are not all whole mean a regression.
    folds : int, optional
        By default 5. But where a table has enough rows beside the sample, each method is fitted
        once, on as many of those as a fold would have, and tested on the whole sample.
    max_rows : int or None, default=5000
        A larger table is sampled down to about this size, with every class in the sample.
    positive : label, optional
        The class to look for, in AUC and average precision. Of two, the rarer by default.
    progress : function, optional
        Gets a method's name before each of its fits.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> found = compare(*load_wine(return_X_y=True), methods=["knn", "perceptron"])
    >>> found.entries[found.best].evaluation.accuracy > 0.95
    True
    """
    if not isinstance(methods, Mapping):
        methods = _named_methods(methods, task, X, y)
    if len({is_regressor(estimator) for estimator in methods.values()}) != 1:
        raise ValueError("methods must be one or more classifiers, or one or more regressors.")
    first = next(iter(methods.values()))
    test = Examination(first, X, y, groups, positive, max_rows)
    splits, entries, failures = _splits(first, test, folds), {}, {}
    for name, estimator in steps(list(methods.items()), "Comparing methods"):
        try:
            entries[name] = _entry(estimator, test, splits, partial(progress, name))
        except (ValueError, TypeError, MemoryError) as error:
            failures[name] = str(error)
    if not entries:
        raise ValueError(f"No method could run. {next(iter(failures.values()))}")
    bounds = None if is_regressor(first) else test.bayes_bounds()
    ranked = sorted(entries.items(), key=lambda item: item[1].evaluation.loss)
    return Comparison(dict(ranked), failures, bounds, test.rows, len(test.data.y))


def _named_methods(
    names: Iterable[str] | None, task: str | None, X: object, y: ArrayLike
) -> dict[str, BaseEstimator]:
    if task not in ("classify", "regress", None):
        raise ValueError(f'task must be "classify" or "regress", not {task!r}.')
    regress = task == "regress" if task else type_of_target(y) == "continuous"
    known, wrap = (REGRESSORS, TableRegressor) if regress else (METHODS, TableClassifier)
    names = [names] if isinstance(names, str) else list(known if names is None else names)
    if unknown := set(names) - known.keys():
        raise ValueError(f"{unknown.pop()!r} is not a method. They are {', '.join(known)}.")
    methods = {name: known[name].make() for name in names}
    return (
        {name: wrap(made) for name, made in methods.items()} if hasattr(X, "columns") else methods
    )


def _splits(model: BaseEstimator, test: Examination, n_folds: int | None) -> _Splits:
    if n_folds is None and (spare := _spare_rows(model, test.data, test.rows)) is not None:
        return [(spare, np.arange(len(test.rows)))]
    folds = test.task.data.folds(N_FOLDS if n_folds is None else n_folds)
    return [(test.rows[train], held) for train, held in folds]


def _spare_rows(model: BaseEstimator, whole: Labelled, sample: Rows) -> Rows | None:
    """Return a fold's worth of training rows from other groups than the sample's, if there are."""
    groups = np.arange(len(whole.y)) if whole.groups is None else whole.groups
    others = np.flatnonzero(~np.isin(groups, groups[sample]))
    if len(others) < (size := len(sample) * (N_FOLDS - 1) // N_FOLDS) or not size:
        return None
    train = others[task_of(model, whole.take(others), None, size)[0]]
    if is_regressor(model):
        return train
    # The sample may have taken most of a rare class.
    labels = encode_labels(whole.y)[1]
    tested, taught = (
        np.bincount(labels[rows], minlength=labels.max() + 1) for rows in (sample, train)
    )
    return train if (2 * taught >= tested).all() else None


def _entry(
    estimator: BaseEstimator, test: Examination, splits: _Splits, begin: Callable[[], None]
) -> Entry:
    estimator = test.with_roles(estimator)
    if isinstance(estimator, TableRegressor):  # intervals take further fits, and rank nothing
        estimator = clone(estimator).set_params(coverage=None)
    answers, costs = [], []
    for train, held in splits:
        begin()
        started = time.perf_counter()
        model = test.data.fit(estimator, train)
        fitted = time.perf_counter()
        answers += test.ask(model, held, train)
        speed = len(held) / (time.perf_counter() - fitted)
        costs.append((_size(model), fitted - started, speed))
    return Entry(test.summary(answers, len(splits)), *np.mean(costs, axis=0).tolist())


def describe_sample(n_used: int, n_rows: int) -> str:
    """Say how many rows took part."""
    return f"{n_rows:,} rows" if n_used == n_rows else f"A sample of {n_used:,} of {n_rows:,} rows"


def _size(model: BaseEstimator) -> float:
    if isinstance(model, TableModel):  # its encoder and its domain are the same for every method
        model = model.estimator_
    try:
        return len(pickle.dumps(model))
    except pickle.PicklingError, AttributeError:  # it holds a lambda
        return np.nan
