"""The least weighted sum of distances to a class wins; the weights expose doubtful rows."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from nearkin.classifiers.information_weight.object_weights import (
    Columns,
    object_weights,
    vote_weights,
)
from nearkin.core.arrays import Floats, Rows
from nearkin.core.blas import one_blas_thread
from nearkin.core.inputs import as_points
from nearkin.core.threads import thread_count
from nearkin.estimators.base import Classifier, Verdict, block_slices
from nearkin.estimators.classes import class_members
from nearkin.estimators.copies import held_out_groups
from nearkin.estimators.inputs import Matrix
from nearkin.estimators.shares import shares_of_distances
from nearkin.metrics import fit_metric, needs_labels
from nearkin.metrics.fitted import MappedMetric, Metric
from nearkin.search import Holdout, Index, Potential
from nearkin.search.native.searcher import NativeSearcher

_WIDTHS = (np.inf, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)  # times the mean distance
_WEIGHING_WIDTH = _WIDTHS.index(1 / 8)
_NOT_FEATURES = ("precomputed", "nan_euclidean")
_TUNING_ROWS = 2000
_FEWEST_COMPARED = 4000
_MEAN_DISTANCE_ROWS = 200
_SUSPECT_WEIGHT = 0.5
_LITERAL_SHARE_POWER = 8


class InformationWeightClassifier(Classifier):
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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "metric": [str, callable],
        "width": [Interval(Real, 0, np.inf, closed="right"), StrOptions({"auto"})],
        "metric_params": [dict, None],
        "max_pairs": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        metric: Any = "auto",
        *,
        width: float | str = "auto",
        metric_params: dict[str, Any] | None = None,
        max_pairs: int | None = 400_000_000,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.width = width
        self.metric_params = metric_params
        self.max_pairs = max_pairs
        self.random_state = random_state
        self.n_jobs = n_jobs

    @one_blas_thread()
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Weigh the rows `X`, whose labels are `y`, and their features.

        Copies of a row, and rows of one of the `groups`, are held out together to tune it.
        """
        X, self.labels_ = self._start_fit(X, y)
        groups = held_out_groups(X, groups) if "auto" in (self.metric, self.width) else None
        if groups is not None and len(X) > 1 and not groups.any():
            raise ValueError("All rows are in one group, so none can be held out to choose by.")
        shuffled = check_random_state(self.random_state).permutation(len(X))
        sample = shuffled[:_TUNING_ROWS]
        per_class: Any = None
        if self.metric not in _NOT_FEATURES:
            per_class = fit_metric("dissipative", X, {"labels": self.labels_, "per_class": True})
        self.feature_weights_ = per_class and per_class.weights
        if self.metric == "auto":
            metric = self._choose_metric(X, per_class, sample, groups)
        else:
            self.metric_, self.metric_params_ = self.metric, dict(self.metric_params or {})
            params = self.metric_params_
            if needs_labels(self.metric, params):
                params = {**params, "labels": self.labels_}
            self.index_ = Index(X, self.metric, n_jobs=self.n_jobs, **params)
            metric = fit_metric(self.metric, X, params)
        widths = self._widths(self.index_, sample)
        self._weigh(X, metric, widths[_WEIGHING_WIDTH if self.width == "auto" else 0], shuffled)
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
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _rows_below(self, limit: float) -> Rows:
        order = np.argsort(self.object_weights_, kind="stable")
        return order[self.object_weights_[order] < limit]

    def _choose_metric(
        self, X: Matrix, per_class: Any, sample: Rows, groups: Rows | None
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
                fewest, best = errors, metric
                self.index_, self.metric_, self.metric_params_ = index, name, params
        return best

    def _widths(self, index: Index, sample: Rows) -> list[float]:
        if self.width != "auto":
            return [float(self.width)]
        unit = _mean_distance(index, sample[:_MEAN_DISTANCE_ROWS])
        return [unit * width for width in _WIDTHS]

    def _weigh(self, X: Matrix, metric: Metric, width: float, shuffled: Rows) -> None:
        points = metric.apply(as_points(X, "X")) if isinstance(metric, MappedMetric) else X
        self.object_weights_, self.votes_ = np.empty(len(X)), np.empty(len(X))
        n_columns = self.max_pairs and max(_FEWEST_COMPARED, self.max_pairs // len(X))
        for label, positions in enumerate(class_members(self.labels_[shuffled])):
            own, foreign = shuffled[positions], shuffled[self.labels_[shuffled] != label]
            distances = self._distances_to(own, points, metric)
            columns = Columns(distances, own, foreign, width, n_columns, thread_count(self.n_jobs))
            weights = object_weights(columns)
            self.object_weights_[own], self.votes_[own] = weights, vote_weights(weights)

    def _distances_to(self, own: Rows, points: Matrix, metric: Metric) -> Callable[[Rows], Floats]:
        """Return a function from training rows to their distances to the rows of one class."""
        if isinstance(metric, MappedMetric):
            searcher = NativeSearcher(points[own], metric.base_at(own[0]))
            return lambda rows: searcher.matrix(points[rows])
        if metric.function == "precomputed":
            return lambda rows: points[np.ix_(rows, own)].astype(np.float64)
        index = Index(points[own], metric.function, n_jobs=1, **metric.params)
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

    def _classify(self, queries: Matrix) -> Verdict:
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
