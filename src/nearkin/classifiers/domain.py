"""The applicability domain: where a model has seen references like the query."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from nearkin.arrays import Floats, as_matrix
from nearkin.classifiers.base import Verdict, block_slices
from nearkin.classifiers.choice import is_binary, nearest_gaps, sample_rows
from nearkin.classifiers.indexed import IndexedEstimator
from nearkin.classifiers.inputs import Matrix, encode_groups
from nearkin.metrics import canonical_name
from nearkin.search import Holdout, Index

_ROWS_TO_MEASURE = 2000
_MOST_OWN_REFERENCES = 5000
_RANGES_BEYOND = 3
_FEWEST_FINGERPRINT_BITS = 64
# Under these metrics, and under a function (None), a feature's size says nothing.
_SIZELESS_METRICS = (None, "correlation", "cosine", "hamming", "jaccard", "precomputed")


@dataclass(frozen=True, eq=False)
class ApplicabilityDomain:
    """Tells the queries that are unlike anything a model was fitted on.

    A query is outside if its nearest reference is farther than `radius`. It is also outside if
    a feature overshoots its training range by three times that range, as the metric may give
    that feature too little weight to notice.

    Attributes
    ----------
    radius : float
        The distance within which nearly all references have another, different, reference.
    low, high : arrays of shape (features,), or None
        The limits of each feature.
    own_references : Index or None
        A sample of the training rows, for a model that has no index of them. It is standardised,
        or under Tanimoto's metric if the rows are fingerprints.
    bits : bool
        Whether Tanimoto's metric was chosen, so that any value but 0 and 1 is outside.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> X, queries = [[0], [1], [2], [3]], [[1.5], [9]]
    >>> model = KNeighborsClassifier(1).fit(X, ["a", "a", "b", "b"])
    >>> ApplicabilityDomain.fit(model, X).outside(model, queries, model.classify(queries))
    array([False,  True])
    """

    radius: float
    low: Floats | None
    high: Floats | None
    own_references: Index | None
    bits: bool = False

    @classmethod
    def fit(
        cls, model: Any, X: Any, groups: ArrayLike | None = None, *, quantile: float = 0.99
    ) -> Self:
        """Measure the domain of a fitted classifier.

        Parameters
        ----------
        model : classifier
        X : array or sparse matrix of shape (rows, features)
            What `model` was fitted on, or what its references were selected from. None will do
            for a model with an index, and leaves the features without limits.
        groups : array of shape (rows,), optional
            With groups, the radius comes from the distances to other groups.
        quantile : float, default=0.99
            The share of new rows, drawn as `X` was, that should be within the radius.
        """
        table = None if X is None else _as_table(X)
        n_rows = len(model.index_) if table is None else table.shape[0]
        codes, own_references = encode_groups(groups, n_rows), None
        if isinstance(model, IndexedEstimator):
            index = model.index_
            sized = canonical_name(model.effective_metric_) not in _SIZELESS_METRICS
            bits = model.metric == "auto" and model.effective_metric_ == "tanimoto"
        else:
            assert table is not None
            rows = sample_rows(n_rows, _MOST_OWN_REFERENCES)
            bits = not issparse(table) and table.shape[1] >= _FEWEST_FINGERPRINT_BITS
            bits = bits and is_binary(table)
            index = own_references = Index(table[rows], "tanimoto" if bits else "seuclidean")
            codes, sized = None if codes is None else codes[rows], True
        if own_references is None and table is not None and len(index) < n_rows:
            gaps, codes = _gaps_to_prototypes(index, table), None
        else:
            gaps = nearest_gaps(index, codes, _ROWS_TO_MEASURE)
        if not len(gaps) and codes is not None:
            gaps = nearest_gaps(index, None, _ROWS_TO_MEASURE)
        radius = float(np.quantile(gaps, quantile, method="higher")) if len(gaps) else 0.0
        low, high = (
            _limits(table) if sized and not bits and isinstance(table, np.ndarray) else (None, None)
        )
        return cls(radius, low, high, own_references, bits)

    def outside(self, model: Any, X: Any, verdict: Verdict | None = None) -> NDArray[np.bool_]:
        """Say which queries are outside the domain.

        Parameters
        ----------
        model : classifier
            The one that `fit` was given.
        X : array or sparse matrix of shape (queries, features)
        verdict : Verdict, optional
            `model.classify(X)`. If it has the nearest distances, there is no second search.
        """
        queries = X if X is None or isinstance(X, Holdout) else _as_table(X)
        strays: Any = False
        if self.bits and isinstance(queries, np.ndarray):
            given, queries = queries, as_bits(queries)
            strays = (given != queries).any(axis=1)
        if self.own_references is not None:
            nearest = self.own_references.query(queries)[0][:, 0]
        elif verdict is None or verdict.nearest is None:
            nearest = model.index_.query(queries)[0][:, 0]
        else:
            nearest = verdict.nearest
        far = ~(nearest <= self.radius) | strays
        if self.low is not None and isinstance(queries, np.ndarray):
            for part in block_slices(len(queries), queries.shape[1]):
                beyond = (queries[part] < self.low) | (queries[part] > self.high)
                far[part][np.flatnonzero(beyond) // queries.shape[1]] = True
        return far


def as_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the nearer of 0 and 1 for each value."""
    return (values > 0.5).view(np.uint8)


def _as_table(X: Any) -> Matrix:
    return X.tocsr() if issparse(X) else as_matrix(X, "X")


def _gaps_to_prototypes(index: Index, table: Matrix) -> Floats:
    """Measure from the rows, since prototypes may be spaced quite unlike them."""
    rows = sample_rows(table.shape[0], _ROWS_TO_MEASURE)
    distances = index.query(table[rows], min(2, len(index)))[0]
    return np.where(distances[:, 0] > 0, distances[:, 0], distances[:, -1])


def _limits(table: NDArray[Any]) -> tuple[Floats, Floats]:
    least, most = (extreme.reduce(table).astype(np.float64) for extreme in (np.fmin, np.fmax))
    with np.errstate(over="ignore"):
        # A constant feature has no range to measure by: a fingerprint bit may well be new.
        slack = np.where(most > least, _RANGES_BEYOND * (most - least), np.inf)
        return least - slack, most + slack
