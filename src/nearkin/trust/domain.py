"""The applicability domain: where a model has seen references like the query."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from nearkin.classifiers.charged.estimators import ChargedEstimator
from nearkin.core.arrays import Array, Floats, Mask, Rows, Table, sample_rows
from nearkin.core.inputs import as_table, is_binary
from nearkin.estimators.base import Verdict, block_slices
from nearkin.estimators.copies import Copies
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.inputs import check_sample_weight
from nearkin.estimators.tuning import nearest_gaps
from nearkin.metrics import record_of, require_distance
from nearkin.metrics.scaling import is_constant
from nearkin.search import Holdout, Index

_ROWS_TO_MEASURE = 2000
_MOST_OWN_REFERENCES = 5000
_RANGES_BEYOND = 3
_FEWEST_BITS = 64  # in a fingerprint
_NEARLY_ONE = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class ApplicabilityDomain:
    """Tells the queries that are unlike anything a model was fitted on.

    A query is outside if its nearest reference is farther than `radius`. It is also outside if
    a feature overshoots its training range by three times that range, as the metric may give
    that feature too little weight to notice, or if it has nothing in common with any reference.

    Attributes
    ----------
    radius : float
        The distance within which nearly all references have another, different, reference.
    low, high : arrays of shape (features,), or None
        The limits of each feature. Sparse features share one pair of limits.
    own_references : Index or None
        A sample of the training rows, for a model that has no index of them. It is standardised,
        or under Tanimoto's metric if the rows are fingerprints.
    bits : bool
        Whether Tanimoto's metric was chosen, so that any value but 0 and 1 is outside.
    used_columns : array of int, or None
        For sparse rows that are hardly ever empty, the features of which a query must have one.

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
    used_columns: Rows | None = None

    @classmethod
    def fit(
        cls,
        model: BaseEstimator,
        X: object,
        groups: ArrayLike | None = None,
        *,
        quantile: float = 0.99,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Measure the domain of a fitted classifier or regressor.

        Parameters
        ----------
        model : classifier or regressor
        X : array or sparse matrix of shape (rows, features)
            What `model` was fitted on, or what its references were selected from. None will do
            for a model with an index, and leaves the features without limits.
        groups : array of shape (rows,), optional
            With groups, the radius comes from the distances to other groups.
        quantile : float, default=0.99
            The share of new rows, drawn as `X` was, that should be within the radius.
        sample_weight : array of shape (rows,), optional
            Rows of weight 0 are no part of the domain.
        """
        table: Table = None if X is None else as_table(X, "X")
        copies = (
            Copies(np.arange(model.n_samples_fit_), 0) if table is None else Copies.among(table)
        )
        weights = check_sample_weight(sample_weight, len(copies.originals))
        if weights is None and getattr(model, "n_samples_fit_", 0) == len(copies.originals):
            weights = getattr(getattr(model, "targets_", None), "weights", None)
        codes, rows = copies.joined(groups), copies.counted_rows(None, weights)
        kept = table if table is None or weights is None or weights.all() else table[rows]
        if isinstance(model, IndexedEstimator):
            require_distance(model.effective_metric_, "The domain")
            metric, own_references = record_of(model.effective_metric_), None
            bits = model.metric == "auto" and model.effective_metric_ == "tanimoto"
            if len(model.index_) == len(copies.originals):
                gaps = _gaps(model.index_, codes, model.where_, rows)
            else:
                gaps = _gaps_to_prototypes(model.index_, table, rows)
        elif isinstance(model, ChargedEstimator):
            metric, own_references = record_of(model.index_.fitted_metric), None
            bits, members = metric.name == "jaccard", model.members_
            owners = members.indices[members.indptr[:-1]]
            own = None if codes is None or len(codes) != model.n_samples_fit_ else codes[owners]
            gaps = _gaps(model.index_, own, None, None)
        else:
            rows = rows[sample_rows(len(rows), _MOST_OWN_REFERENCES)]
            bits = not issparse(kept) and kept.shape[1] >= _FEWEST_BITS and is_binary(kept)
            name = "jaccard" if bits else "seuclidean"
            metric, own_references = record_of(name), Index(table[rows], name)
            gaps = _gaps(own_references, None if codes is None else codes[rows], None, None)
        radius = float(np.quantile(gaps, quantile, method="higher")) if len(gaps) else 0.0
        if metric.by_overlap:
            radius = min(radius, _NEARLY_ONE)
        sized = kept is not None and not metric.sizeless
        low, high = _limits(kept) if sized else (None, None)
        has_words = issparse(kept) and not metric.pairwise
        used_columns = _used_columns(kept, quantile) if has_words else None
        return cls(radius, low, high, own_references, bits, used_columns)

    def outside(self, model: BaseEstimator, X: object, verdict: Verdict | None = None) -> Mask:
        """Say which queries are outside the domain.

        Parameters
        ----------
        model : classifier or regressor
            The one that `fit` was given.
        X : array or sparse matrix of shape (queries, features)
        verdict : Verdict, optional
            `model.classify(X)`. If it has the nearest distances, there is no second search.
        """
        queries = X if X is None or isinstance(X, Holdout) else as_table(X, "X")
        strays: Mask | bool = False
        if self.bits and isinstance(queries, np.ndarray):
            given, queries = queries, as_bits(queries)
            strays = (given != queries).any(axis=1)
        if self.own_references is not None:
            nearest = self.own_references.query(queries)[0][:, 0]
        elif verdict is None or verdict.nearest is None:
            nearest = model.index_.query(queries, where=model.where_)[0][:, 0]
        else:
            nearest = verdict.nearest
        far = ~(nearest <= self.radius) | strays
        if queries is not None and not isinstance(queries, Holdout):
            far |= self._beyond_limits(queries)
        return far

    def _beyond_limits(self, queries: Table) -> Mask:
        """Mark the queries that overshoot a feature's limits, or have none of `used_columns`."""
        beyond = np.full(queries.shape[0], self.used_columns is not None)
        if self.used_columns is not None:
            rows, columns = queries.nonzero()
            beyond[rows[np.isin(columns, self.used_columns)]] = False
        if self.low is None or self.high is None:
            return beyond
        low, high = (np.broadcast_to(limit, queries.shape[1]) for limit in (self.low, self.high))
        if not isinstance(queries, np.ndarray):
            cells = queries.tocoo()
            beyond[cells.row[(cells.data < low[cells.col]) | (cells.data > high[cells.col])]] = True
            return beyond
        for part in block_slices(len(queries), queries.shape[1]):
            cells = (queries[part] < low) | (queries[part] > high)
            beyond[part][np.flatnonzero(cells) // queries.shape[1]] = True
        return beyond


def as_bits(values: Array) -> NDArray[np.uint8]:
    """Return the nearer of 0 and 1 for each value."""
    return (values > 0.5).view(np.uint8)


def _gaps(index: Index, groups: Rows | None, where: Mask | None, rows: Rows | None) -> Floats:
    gaps = nearest_gaps(index, groups, _ROWS_TO_MEASURE, where, rows)
    return gaps if len(gaps) or groups is None else _gaps(index, None, where, rows)


def _gaps_to_prototypes(index: Index, table: Table, rows: Rows) -> Floats:
    """Measure from the rows, since prototypes may be spaced quite unlike them."""
    rows = rows[sample_rows(len(rows), _ROWS_TO_MEASURE)]
    distances = index.query(table[rows], min(2, len(index)))[0]
    return np.where(distances[:, 0] > 0, distances[:, 0], distances[:, -1])


def _used_columns(table: Table, quantile: float) -> Rows | None:
    rows, columns = table.nonzero()
    if 2 * len(rows) > table.shape[0] * table.shape[1]:  # measurements, of which 0 is one
        return None
    n_filled = np.count_nonzero(np.bincount(rows))
    return np.unique(columns).astype(np.intp) if n_filled >= quantile * table.shape[0] else None


def _limits(table: Table) -> tuple[Floats, Floats]:
    if issparse(table):  # a rare word's own few values say little of its range
        table = np.append(table.data, 0)[:, None]
    least, most = (extreme.reduce(table).astype(np.float64) for extreme in (np.fmin, np.fmax))
    with np.errstate(over="ignore"):
        ranges = most - least
        varies = ~is_constant(least, most) & (ranges > 0)
        # A constant feature is measured by its size, or by the others: a new bit is no outlier.
        usual = np.median(ranges[varies]) if varies.any() else 0
        unit = np.maximum(np.abs(most), np.where(most == 0, max(usual, 1), usual))
        slack = _RANGES_BEYOND * np.where(varies, ranges, unit)
        return least - slack, most + slack
