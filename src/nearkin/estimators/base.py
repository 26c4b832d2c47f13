"""What every nearkin classifier shares.

A classifier writes two methods. `fit` starts with `X, labels = self._start_fit(X, y)`, and
`_classify` turns a block of checked queries into a `Verdict`. The rest follows from those.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from nearkin.core.arrays import Floats, Rows
from nearkin.core.limits import check_size
from nearkin.estimators.inputs import Matrix, check_queries, check_training, encode_labels

NO_CLASS = -1
BLOCK_VALUES = 2**20  # in each temporary array of one block of queries


class Verdict(NamedTuple):
    """What a classifier makes of each query.

    Attributes
    ----------
    positions : array of shape (queries,)
        The winning class's position in `classes_`, or -1 for no class.
    shares : array of shape (queries, classes)
        Each class's share of the vote.
    nearest : array of shape (queries,), or None
        The distance to the nearest reference, if the classifier found it on the way.
    """

    positions: Rows
    shares: Floats
    nearest: Floats | None = None

    @classmethod
    def of_shares(cls, shares: Floats) -> "Verdict":
        """Give each query to its largest share, and a tie to the first class."""
        return cls(shares.argmax(axis=1), shares)

    @classmethod
    def joined(cls, parts: Sequence["Verdict"]) -> "Verdict":
        """Put the verdicts on consecutive blocks of queries together."""
        if len(parts) == 1:
            return parts[0]
        fields: Any = zip(*parts, strict=True)
        return cls._make(None if field[0] is None else np.concatenate(field) for field in fields)


def block_slices(n_queries: int, values_per_query: int) -> Iterator[slice]:
    """Cut the queries into blocks of bounded memory. No queries make one empty block."""
    size = max(1, BLOCK_VALUES // values_per_query)
    return (slice(start, start + size) for start in range(0, max(1, n_queries), size))


def with_extra_label(classes: NDArray[Any], label: Any, name: str) -> NDArray[Any]:
    """Return `classes` followed by `label`, so that position -1 picks it."""
    if not np.isscalar(label):
        raise TypeError(f"{name} must be a single label, not {label!r}.")
    if isinstance(label, str) != isinstance(classes[0], str):
        raise TypeError(
            f"{name} is {label!r}, but the classes are like {classes.tolist()[0]!r}. "
            "Text and numbers cannot be mixed."
        )
    if isinstance(label, str) or classes.dtype == object:
        return np.append(classes, label)
    fits = np.asarray(label).astype(classes.dtype) == label if label == label else False
    return np.append(classes, np.asarray(label, classes.dtype if fits else None))


def _all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def guarded(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded


class Estimator(BaseEstimator):
    """The base of nearkin's estimators. A `fit` that fails leaves the earlier model as it was."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "fit" in vars(cls):
            cls.fit = _all_or_nothing(cls.fit)


class Classifier(ClassifierMixin, Estimator):
    """The base of nearkin's classifiers."""

    def classify(self, X: Any) -> Verdict:
        """Return each query's class and class shares, from one pass.

        Parameters
        ----------
        X : array of shape (queries, features)

        Returns
        -------
        Verdict
            With `positions`, `shares` and `nearest`. `labels_at` turns positions into labels.
        """
        queries = self._checked(X)
        check_size((self._count(queries), len(self.classes_)), 8, "The class shares")
        return Verdict.joined([self._classify(block) for block in self._blocks(queries)])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the label of each query."""
        parts = [self._classify(block).positions for block in self._blocks(self._checked(X))]
        return self.labels_at(parts[0] if len(parts) == 1 else np.concatenate(parts))

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's share for each query, in the order of `classes_`."""
        return self.classify(X).shares

    def labels_at(self, positions: Rows) -> NDArray[Any]:
        """Return the labels that `predict` gives for the positions of a `Verdict`."""
        return self.classes_[positions]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _start_fit(self, X: Any, y: Any) -> tuple[Matrix, Rows]:
        """Check the parameters and data, and set `classes_`.

        Returns `X`, finite but neither copied nor converted, and each row's class position.
        """
        self._validate_params()
        X, y = check_training(self, X, y)
        self.classes_, labels = encode_labels(y)
        return X, labels

    def _classify(self, queries: Matrix) -> Verdict:
        """Decide one block of checked queries, which may be empty."""
        raise NotImplementedError

    def _values_per_query(self) -> int:
        """Return the width of the widest temporary that `_classify` makes."""
        return max(len(self.classes_), self.n_features_in_)

    def _checked(self, X: Any) -> Matrix:
        return check_queries(self, X)

    def _count(self, queries: Matrix) -> int:
        return queries.shape[0]

    def _blocks(self, queries: Matrix) -> Iterator[Matrix]:
        return (queries[part] for part in block_slices(queries.shape[0], self._values_per_query()))
