"""Several classifiers on the same folds."""

import pickle
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from nearkin.classifiers.catalogue import METHODS
from nearkin.core.arrays import Rows
from nearkin.estimators.folds import N_FOLDS
from nearkin.estimators.inputs import encode_labels
from nearkin.estimators.labelled import Labelled
from nearkin.evaluation.bayes import bayes_error_bounds
from nearkin.evaluation.errors import Evaluation
from nearkin.evaluation.tables import Listing, printable
from nearkin.evaluation.testing import ask, summarise

if TYPE_CHECKING:
    import pandas as pd


class Entry(NamedTuple):
    """How one method did. The size and the times are means over the folds."""

    evaluation: Evaluation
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
        From `bayes_error_bounds`; None unless the features are finite numbers.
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

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas DataFrame with a row for each method."""
        import pandas as pd

        names = ["accuracy", "accuracy_low", "accuracy_high", "balanced_accuracy"]
        names += Entry._fields[1:]
        rows = [
            (*found.accuracy_rate, found.balanced_accuracy, *costs)
            for found, *costs in self.entries.values()
        ]
        return pd.DataFrame(rows, pd.Index(self.entries, name="method"), names)

    def table(self) -> Listing:
        """Return each method's figures in words."""
        rows = [
            [
                name,
                str(found.accuracy_rate),
                f"{found.balanced_accuracy:.1%}",
                f"{size / 1000:,.0f} kB",
                f"{seconds:.2f} s",
                f"{float(f'{speed:.2g}'):,.0f}",
            ]
            for name, (found, size, seconds, speed) in self.entries.items()
        ]
        return Listing(
            ["Method", "Accuracy (95% interval)", "Balanced", "Size", "Fit", "Rows/s"], rows
        )

    def __repr__(self) -> str:
        found = self.entries[self.best].evaluation
        notes = [f"{name} could not run: {printable(why)}" for name, why in self.failures.items()]
        notes.append(f"Always giving the commonest label has an accuracy of {found.baseline:.1%}.")
        if self.bounds:
            notes.append("The Bayes error is estimated at {:.1%} to {:.1%}.".format(*self.bounds))
        heading = f"{describe_sample(len(self.rows), self.n_rows)}, {found.scheme}"
        return f"{heading}\n\n{self.table()}\n\n" + "\n".join(notes)


def compare(
    X: object,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    methods: Iterable[str] | Mapping[str, BaseEstimator] = tuple(METHODS),
    folds: int = N_FOLDS,
    max_rows: int | None = 5000,
    progress: Callable[[str], None] = lambda name: None,
) -> Comparison:
    """Run every method on the same folds, each of which repeats all automatic choices.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame of shape (rows, features)
    y : array of shape (rows,)
    groups : array of shape (rows,), optional
        Rows of one group are held out together, as the copies of a row always are.
    methods : names, or a dict from names to classifiers
        By default, all the methods of the command.
    folds : int, default=5
    max_rows : int or None, default=5000
        A larger table is sampled down to about this size, with every class in the sample.
    progress : function, optional
        Gets a method's name before each of its folds.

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
        names = [methods] if isinstance(methods, str) else list(methods)
        if unknown := set(names) - METHODS.keys():
            raise ValueError(f"{unknown.pop()!r} is not a method. They are {', '.join(METHODS)}.")
        methods = {name: METHODS[name].make() for name in names}
    whole = Labelled.of(X, y, groups)
    rows, data = sampled(whole, max_rows)
    splits, entries, failures = list(data.folds(folds)), {}, {}
    for name, estimator in methods.items():
        answers, costs = [], []
        try:
            for train, test in splits:
                progress(name)
                started = time.perf_counter()
                model = data.fit(estimator, train)
                fitted = time.perf_counter()
                answers += ask(model, data, test, train)
                speed = len(test) / (time.perf_counter() - fitted)
                costs.append((_size(model), fitted - started, speed))
        except (ValueError, TypeError, MemoryError) as error:
            failures[name] = str(error)
        else:
            found = summarise(data, answers, len(splits))
            entries[name] = Entry(found, *np.mean(costs, axis=0).tolist())
    if not entries:
        raise ValueError(f"No method could run. {next(iter(failures.values()), 'None was given.')}")
    bounds = None
    with suppress(ValueError):  # a pipeline may take text or gaps
        bounds = bayes_error_bounds(data.X, data.y, data.groups)
    ranked = sorted(entries.items(), key=lambda item: -item[1].evaluation.accuracy)
    return Comparison(dict(ranked), failures, bounds, rows, len(whole.y))


def sampled(data: Labelled, most: int | None) -> tuple[Rows, Labelled]:
    """Keep about `most` rows: each class in proportion, but a rare one with a row for each fold."""
    if most is None or len(data.y) <= most:
        return np.arange(len(data.y)), data
    truth = encode_labels(data.y)[1]
    sizes = np.bincount(truth)
    quotas = np.maximum(np.rint(sizes * most / len(data.y)), min(N_FOLDS, -(-most // len(sizes))))
    order = np.lexsort((np.random.default_rng(0).random(len(data.y)), truth))
    ranks = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    rows = np.sort(order[ranks < np.repeat(quotas, sizes)])
    return rows, data.take(rows)


def describe_sample(n_used: int, n_rows: int) -> str:
    """Say how many rows took part."""
    return f"{n_rows:,} rows" if n_used == n_rows else f"A sample of {n_used:,} of {n_rows:,} rows"


def _size(model: BaseEstimator) -> float:
    try:
        return len(pickle.dumps(model))
    except (pickle.PicklingError, AttributeError):  # it holds a lambda
        return np.nan
