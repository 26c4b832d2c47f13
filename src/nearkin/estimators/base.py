"""What every classifier shares. It decides one block of queries, and the rest follows from that."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from nearkin.core.arrays import Array, Floats, Rows
from nearkin.core.limits import check_size
from nearkin.core.pieces import Arrays, in_pieces
from nearkin.estimators.declaring import SavedNames
from nearkin.estimators.inputs import check_queries, check_training, encode_labels
from nearkin.search import Data, Queries

NO_CLASS = -1
BLOCK_VALUES = 2**20  # in each temporary array of one block of queries


class Sliceable(Protocol):
    """Checked queries, from which some can be taken."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, part: slice | Rows, /) -> Self: ...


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
    def of_shares(cls, shares: Floats) -> Verdict:
        """Give each query to its largest share, and a tie to the first class."""
        return cls(shares.argmax(axis=1), shares)


def block_slices(n_queries: int, values_per_query: int) -> list[slice]:
    """Return blocks of bounded memory, for a loop that adds its results up as it goes."""
    size = max(1, BLOCK_VALUES // values_per_query)
    return [slice(start, start + size) for start in range(0, max(1, n_queries), size)]


def in_blocks[Part: Sliceable, Answer: Arrays](
    answer: Callable[[Part], Answer], queries: Part, values_per_query: int
) -> Answer:
    """Join the answers to such blocks of the queries."""
    n_queries = queries.shape[0]
    if n_queries * values_per_query <= BLOCK_VALUES:
        return answer(queries)
    return in_pieces(
        lambda part: answer(queries[part]), n_queries, BLOCK_VALUES // values_per_query
    )


def labels_of(outputs: list[Array], positions: Rows) -> Array:
    """Return the labels at `positions`, which has a column for each of several `outputs`."""
    if len(outputs) == 1:
        return outputs[0][positions]
    return np.stack([labels[at] for labels, at in zip(outputs, positions.T, strict=True)], axis=1)


def with_extra_label(classes: Array, label: object, name: str) -> Array:
    """Return `classes` followed by `label`, so that position -1 picks it."""
    if not np.isscalar(label):
        raise TypeError(f"{name} must be a single label, not {label!r}.")
    if isinstance(label, str) != isinstance(classes[0], str):
        raise TypeError(
            f"{name} is {label!r}, but the classes are like {classes.tolist()[0]!r}. "
            "Text and numbers cannot be mixed."
        )
    extra = np.asarray(label)
    if isinstance(label, str) or classes.dtype == object:
        return np.append(classes, extra)
    fits = label == label and extra.astype(classes.dtype) == label
    return np.append(classes, extra.astype(classes.dtype) if fits else extra)


class Classifier[Part: Sliceable](ClassifierMixin, BaseEstimator):
    """The base of nearkin's classifiers.

    For several outputs, `classes_` is a list. Its verdicts then have a column of positions for
    each output, and the shares of all outputs side by side.
    """

    classes_: Array

    _saved: ClassVar[SavedNames] = ("classes_",)

    @property
    def outputs_2d_(self) -> bool:
        return isinstance(self.classes_, list)

    def classify(self, X: Queries) -> Verdict:
        """Return each query's class and class shares, from one pass.

        Parameters
        ----------
        X : array of shape (queries, features)

        Returns
        -------
        Verdict
            With `positions`, `shares` and `nearest`. `labels_at` turns positions into labels.
        """
        if getattr(self, "outputs_2d_", False):
            raise ValueError("classify takes a model of one output. Use predict or predict_proba.")
        return self._verdict(X)

    def predict(self, X: Queries) -> Array:
        """Return the label of each query."""
        queries = self._checked(X)
        if queries.shape[0] == 1:  # a service's usual call, with nothing to cut
            return self.labels_at(self._classify(queries).positions)
        winners = in_blocks(lambda part: self._classify(part)[0], queries, self._values_per_query())
        return self.labels_at(winners)

    def predict_proba(self, X: Queries) -> Floats:
        """Return each class's share for each query; for several outputs, a list of such arrays."""
        shares = self._verdict(X).shares
        if not isinstance(self.classes_, list):
            return shares
        return np.split(shares, np.cumsum(list(map(len, self.classes_)))[:-1], axis=1)

    def labels_at(self, positions: Rows) -> Array:
        """Return the labels that `predict` gives for the positions of a `Verdict`."""
        classes = self.classes_
        return labels_of(classes, positions) if isinstance(classes, list) else classes[positions]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _start_fit(self, X: Data, y: ArrayLike) -> tuple[Array, Rows]:
        """Check the data, and set `classes_`.

        Returns `X`, finite but neither copied nor converted, and each row's class position.
        """
        table, column = check_training(self, X, y)
        self.classes_, labels = encode_labels(column)
        return cast(Array, table), labels

    def _classify(self, queries: Part) -> Verdict:
        """Decide one block of checked queries, which may be empty."""
        raise NotImplementedError

    def _outputs(self) -> list[Array]:
        """Return the classes of each output."""
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _values_per_query(self) -> int:
        """Return the width of the widest temporary that `_classify` makes."""
        return max(len(self.classes_), self.n_features_in_)

    def _checked(self, X: Queries) -> Part:
        return cast(Part, check_queries(self, X))

    def _verdict(self, X: Queries) -> Verdict:
        queries = self._checked(X)
        check_size((queries.shape[0], sum(map(len, self._outputs()))), 8, "The class shares")
        return in_blocks(self._classify, queries, self._values_per_query())
