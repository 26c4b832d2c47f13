"""The least weighted sum of distances to a class wins; the weights expose doubtful rows."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.utils import Tags, check_random_state

from nearkin.classifiers.information_weight.object_weights import (
    Columns,
    object_weights,
    vote_weights,
)
from nearkin.core.arrays import Array, Floats, Rows
from nearkin.core.blas import one_blas_thread
from nearkin.core.inputs import as_points
from nearkin.core.threads import thread_count
from nearkin.estimators.base import Classifier, Verdict, block_slices
from nearkin.estimators.copies import held_out_groups
from nearkin.estimators.declaring import Auto, Count, Range, Seed, estimator
from nearkin.estimators.shares import shares_of_distances
from nearkin.metrics import MetricLike, fit_metric, record_of, require_distance, with_labels
from nearkin.metrics.fitted import MappedMetric, Metric, PerClassMetric
from nearkin.metrics.learned.labels import class_members
from nearkin.search import Data, Holdout, Index, Potential
from nearkin.search.native.searcher import NativeSearcher

_WIDTHS = (np.inf, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)  # times the mean distance
_WEIGHING_WIDTH = _WIDTHS.index(1 / 8)
_TUNING_ROWS = 2000
_FEWEST_COMPARED = 4000
_MEAN_DISTANCE_ROWS = 200
_SUSPECT_WEIGHT = 0.5
_LITERAL_SHARE_POWER = 8


@estimator
class InformationWeightClassifier(Classifier[Array]):
    """Give a query to the class whose rows are nearest on a weighted average.

    A distance d counts as `1 - exp(-d / width)`. A row's weight is high where it is far from
    other classes and near its own, so low weights point to wrong labels.

    Parameters
    ----------
    metric : str or callable, default="auto"
        "auto" takes the fewest leave-one-out errors among the standardised Euclidean metric and
        the dissipative one, pooled and per class.
    width : float or "auto", default="auto"
        In the units of the metric. "auto" weighs the rows at an eighth of the mean distance, and
        decides at the width with the fewest leave-one-out errors. `numpy.inf` is the literal
        rule, in which d counts as itself.
    metric_params : dict, optional
    max_pairs : int or None, default=400_000_000
        With more pairs of rows than this, which is above 20,000 rows, each row is weighed against
        a random sample of the others, of 4,000 at least. None always takes them all.
    random_state : int, RandomState or None, default=0
        Seeds the samples of a large table.
    n_jobs : int, optional
        Threads. All cores by default.

    Attributes
    ----------
    object_weights_ : array of shape (rows,)
        One for each training row, in order. Their mean square is 1 in each class.
    outliers_, suspects_ : arrays of int
        The training rows with a weight below 0, and below 0.5, lowest first.
    feature_weights_ : array of shape (classes, features)
        How much each standardised feature sets each class apart. None under "precomputed" and
        "nan_euclidean", whose columns are not plain features.
    metric_ : str or callable
    metric_params_ : dict
    width_ : float

    Examples
    --------
    >>> from nearkin import InformationWeightClassifier
    >>> X = [[0], [1], [2], [3], [4], [21], [20], [22], [23], [24]]
    >>> model = InformationWeightClassifier().fit(X, list("aaaaaabbbb"))
    >>> model.suspects_.tolist()
    [5]
    >>> model.predict([[5], [21]]).tolist()
    ['a', 'b']
    """

    metric: MetricLike = "auto"
    _: KW_ONLY
    width: Annotated[float, Range(0, ends="(]")] | Auto = "auto"
    metric_params: dict[str, object] | None = None
    max_pairs: Count | None = 400_000_000
    random_state: Seed = 0
    n_jobs: int | None = None

    _saved = (
        "index_",
        "labels_",
        "votes_",
        "object_weights_",
        "feature_weights_",
        "metric_",
        "metric_params_",
        "width_",
    )

    @one_blas_thread()
    def fit(self, X: Data, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Weigh the rows `X`, whose labels are `y`, and their features.

        Copies of a row, and rows of one of the `groups`, are held out together to tune it.
        """
        table, self.labels_ = self._start_fit(X, y)
        groups = held_out_groups(table, groups) if "auto" in (self.metric, self.width) else None
        if groups is not None and len(table) > 1 and not groups.any():
            raise ValueError("All rows are in one group, so none can be held out to choose by.")
        shuffled = check_random_state(self.random_state).permutation(len(table))
        sample = shuffled[:_TUNING_ROWS]
        require_distance(self.metric, "InformationWeightClassifier")
        record, per_class = record_of(self.metric), None
        if not (record.pairwise or record.takes_nan):  # or else the columns are no plain features
            per_class = fit_metric(
                "dissipative", table, {"labels": self.labels_, "per_class": True}
            )
        self.feature_weights_ = per_class.weights if isinstance(per_class, PerClassMetric) else None
        if self.metric == "auto" and isinstance(per_class, PerClassMetric):
            metric = self._choose_metric(table, per_class, sample, groups)
        else:
            self.metric_, self.metric_params_ = self.metric, dict(self.metric_params or {})
            params = with_labels(self.metric, self.metric_params_, self.labels_)
            metric = fit_metric(self.metric, table, params)
            self.index_ = Index(table, metric, n_jobs=self.n_jobs)
        widths = self._widths(self.index_, sample)
        self._weigh(table, metric, widths[_WEIGHING_WIDTH if self.width == "auto" else 0], shuffled)
        self.width_ = widths[0]
        if len(widths) > 1:
            errors = self._errors(self.index_, widths, self.votes_, sample, groups)
            self.width_ = widths[errors.argmin()]
        return self

    @property
    def outliers_(self) -> Rows:
        return self._rows_below(0)

    @property
    def suspects_(self) -> Rows:
        return self._rows_below(_SUSPECT_WEIGHT)

    def __sklearn_tags__(self) -> Tags:
        tags, record = super().__sklearn_tags__(), record_of(self.metric)
        tags.input_tags.pairwise, tags.input_tags.allow_nan = record.pairwise, record.takes_nan
        return tags

    def _rows_below(self, limit: float) -> Rows:
        order = np.argsort(self.object_weights_, kind="stable")
        return order[self.object_weights_[order] < limit]

    def _choose_metric(
        self, X: Array, per_class: PerClassMetric, sample: Rows, groups: Rows | None
    ) -> Metric:
        """Try each metric with equal weights, which are free and err as often as solved ones."""
        if self.metric_params:
            raise ValueError('metric="auto" takes no metric_params. Name the metric as well.')
        equal, fewest = 1 / np.bincount(self.labels_)[self.labels_], np.inf
        for name, params, metric in (
            ("seuclidean", {}, fit_metric("seuclidean", X, {})),
            ("dissipative", {}, per_class.pooled()),
            ("dissipative", {"per_class": True}, per_class),
        ):
            index = Index(X, metric, n_jobs=self.n_jobs)
            errors = self._errors(index, self._widths(index, sample), equal, sample, groups).min()
            if errors < fewest:
                fewest, best = float(errors), metric
                self.index_, self.metric_, self.metric_params_ = index, name, dict(params)
        return best

    def _widths(self, index: Index, sample: Rows) -> list[float]:
        if self.width != "auto":
            return [float(self.width)]
        unit = _mean_distance(index, sample[:_MEAN_DISTANCE_ROWS])
        return [unit * width for width in _WIDTHS]

    def _weigh(self, X: Array, metric: Metric, width: float, shuffled: Rows) -> None:
        points = metric.apply(as_points(X, "X")) if isinstance(metric, MappedMetric) else X
        self.object_weights_, self.votes_ = np.empty(len(X)), np.empty(len(X))
        n_columns = self.max_pairs and max(_FEWEST_COMPARED, self.max_pairs // len(X))
        for label, positions in enumerate(class_members(self.labels_[shuffled])):
            own, foreign = shuffled[positions], shuffled[self.labels_[shuffled] != label]
            distances = self._distances_to(own, points, metric)
            columns = Columns(distances, own, foreign, width, n_columns, thread_count(self.n_jobs))
            weights = object_weights(columns)
            self.object_weights_[own], self.votes_[own] = weights, vote_weights(weights)

    def _distances_to(self, own: Rows, points: Array, metric: Metric) -> Callable[[Rows], Floats]:
        """Return a function from training rows to their distances to the rows of one class."""
        if isinstance(metric, MappedMetric):
            searcher = NativeSearcher(points[own], metric.base_at(own[0]))
            return lambda rows: searcher.matrix(points[rows])
        if record_of(metric).pairwise:
            return lambda rows: points[np.ix_(rows, own)].astype(np.float64)
        index = Index(points[own], metric, n_jobs=1)
        return lambda rows: index.distances(points[rows])

    def _errors(
        self, index: Index, widths: list[float], votes: Floats, sample: Rows, groups: Rows | None
    ) -> Rows:
        """Count each width's errors on `sample`, the held-out votes being shared by the rest."""
        errors = np.zeros(len(widths), np.intp)
        if len(self.classes_) == 1:
            return errors
        potentials = [_potential(width) for width in widths]
        owners = np.arange(len(votes)) if groups is None else groups
        group_votes = csr_array((votes, (owners, self.labels_)))
        for part in block_slices(len(sample), len(widths) * len(self.classes_)):
            rows = sample[part]
            closeness = index.potential_sums(
                Holdout(rows, groups), potentials, self.labels_, votes
            )[0]
            closeness[:, np.isinf(widths)] *= -1
            rest = 1 - group_votes[owners[rows]].toarray()[:, None, :]
            absent = np.full(closeness.shape, -np.inf)
            closeness = np.divide(closeness, rest, out=absent, where=rest > 1e-12)
            errors += (closeness.argmax(axis=2) != self.labels_[rows, None]).sum(axis=0)
        return errors

    def _classify(self, queries: Array) -> Verdict:
        potentials = [_potential(self.width_)]
        sums = self.index_.potential_sums(queries, potentials, self.labels_, self.votes_)[0][:, 0]
        if np.isinf(self.width_):
            return Verdict.of_shares(shares_of_distances(sums, _LITERAL_SHARE_POWER))
        return Verdict.of_shares(sums / sums.sum(axis=1, keepdims=True))


def _potential(width: float) -> Potential:
    return Potential("linear") if np.isinf(width) else Potential("exponential", width)


def _mean_distance(index: Index, rows: Rows) -> float:
    """Return the mean distance from `rows` to the other references, or 1 if that is 0."""
    parts = block_slices(len(rows), len(index))
    total = sum(index.distances(Holdout(rows[part])).mean(axis=1).sum() for part in parts)
    return float(total / len(rows) * len(index) / max(1, len(index) - 1)) or 1.0
