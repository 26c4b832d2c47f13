"""The bases of the estimators that keep their references in an `Index`."""

import warnings
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import Estimator, block_slices
from nearkin.estimators.copies import held_out_groups
from nearkin.estimators.inputs import Matrix, check_queries, check_training, encode_groups
from nearkin.estimators.tuning import (
    Training,
    Trial,
    candidate_metrics,
    is_binary,
    sample_rows,
)
from nearkin.metrics import needs_labels
from nearkin.search import Holdout, Index

Queries = Any  # a checked matrix, or a `Holdout` whose rows are spelt out

METRIC_CONSTRAINTS: dict[str, Any] = {
    "metric": [str, callable, HasMethods("rdist_to_dist")],
    "metric_params": [dict, None],
    "n_jobs": [Integral, None],
}
DROP_IN_CONSTRAINTS: dict[str, Any] = {
    **METRIC_CONSTRAINTS,
    "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
    "leaf_size": [Interval(Integral, 1, None, closed="left")],
    "p": [Interval(Real, 0, None, closed="right"), None],
}

_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_MOST_ROWS_TO_COMPARE_METRICS = 10_000


def count_queries(queries: Queries) -> int:
    """Return the number of checked queries."""
    return len(np.asarray(queries.rows)) if isinstance(queries, Holdout) else queries.shape[0]


def take_queries(queries: Queries, part: Any) -> Queries:
    """Return some of the queries, picked by a slice or by their positions."""
    if isinstance(queries, Holdout):
        return Holdout(np.asarray(queries.rows)[part], queries.groups)
    return queries[part]


def voters_of(weights: Floats | None) -> NDArray[np.bool_] | None:
    """Mark the references that can be neighbours, or return None if all can."""
    return None if weights is None or weights.all() else weights > 0


def _named_metric(distance_metric: Any) -> tuple[Any, dict[str, Any]]:
    """Return the name and parameters of a `sklearn.metrics.DistanceMetric`, from its pickle."""
    name = type(distance_metric).__name__.partition("Distance")[0].lower()
    power, vector, matrix, *function = distance_metric.__getstate__()
    if function:
        return function[0], function[1]
    params: dict[str, dict[str, Any]] = {
        "minkowski": {"p": power, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }
    return name, params.get(name, {})


class IndexedEstimator(Estimator):
    """Turns the metric's parameters into an index, and checks queries for it."""

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    where_: NDArray[np.bool_] | None

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A new `n_jobs` takes effect without another fit."""
        super().set_params(**params)
        if "n_jobs" in params and hasattr(self, "index_"):
            self.index_.n_jobs = self.n_jobs
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "index_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _check_fit(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        self._validate_params()
        self._require_explicit_zeros(X)
        return check_training(self, X, y, check_values=self.metric == "auto")

    def _require_explicit_zeros(self, X: Any) -> None:
        if self.metric == "precomputed" and issparse(X) and X.format in ("bsr", "dia", "dok"):
            raise TypeError(
                f"Sparse {X.format} format is not supported due to its handling of explicit "
                "zeros, which here are distances. Use CSR."
            )

    def _stated_metric(self) -> tuple[Any, dict[str, Any]]:
        """Return the metric and its parameters, with `p` folded in as scikit-learn does."""
        params = dict(self.metric_params or {})
        own_power = getattr(self, "p", None)
        if "p" in params and own_power is not None:
            message = "metric_params has its own p, which is used in place of the estimator's."
            warnings.warn(message, SyntaxWarning, stacklevel=4)
        if hasattr(self.metric, "rdist_to_dist"):
            return _named_metric(self.metric)
        if self.metric != "minkowski":
            return self.metric, params
        power, weights = params.pop("p", own_power or 2), params.pop("w", None)
        if weights is None and power in _NAMED_POWERS:
            return _NAMED_POWERS[power], params
        return "minkowski", {**params, "p": power, "w": weights}

    def _keep(self, index: Index, metric: Any, params: dict[str, Any]) -> None:
        self.effective_metric_, self.effective_metric_params_ = metric, params
        self.n_samples_fit_ = len(index)
        self.index_ = index
        self._prepare()

    def _prepare(self) -> None:
        """Derive from the fitted attributes what queries need."""

    def _checked(self, X: Any) -> Queries:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is not None and not isinstance(X, Holdout):
            self._require_explicit_zeros(X)
            return check_queries(self, X)
        holdout = X or Holdout()
        rows = np.arange(self.n_samples_fit_) if holdout.rows is None else np.asarray(holdout.rows)
        return Holdout(rows, encode_groups(holdout.groups, self.n_samples_fit_))

    def _count(self, queries: Queries) -> int:
        return count_queries(queries)


class SupervisedEstimator(IndexedEstimator):
    """Adds targets, and the choice of the metric and other parameters by leave-one-out."""

    def chosen_params(self) -> dict[str, Any]:
        """Return the parameters that repeat this fit's automatic choices on other data.

        Returns
        -------
        dict
            For `set_params`. It is empty if nothing was chosen.
        """
        check_is_fitted(self)
        chosen = {name: getattr(self, f"{name}_") for name in self._open_params()}
        if self.metric == "auto":
            chosen.update(
                metric=self.effective_metric_, metric_params=self.effective_metric_params_
            )
        return chosen

    def _blocks(self, queries: Queries) -> Iterator[Queries]:
        # The search works better on many queries, so their mapped copy gets a larger allowance.
        mapped = self.n_features_in_ // 8 if isinstance(queries, np.ndarray) else 0
        parts = block_slices(count_queries(queries), max(mapped, self._values_per_query()))
        return (take_queries(queries, part) for part in parts)

    def _fit_references(
        self, X: Matrix, targets: NDArray[Any], weights: Any, groups: ArrayLike | None
    ) -> None:
        """Build the index, choosing what was left open. `targets` is rows x outputs."""
        chooses = self.metric == "auto" or self._open_params()
        codes = held_out_groups(X, groups) if chooses else encode_groups(groups, len(targets))
        training = Training(targets, weights, codes)
        if chooses and groups is not None and len(targets) > 1 and not training.reach():
            raise ValueError("All rows are in one group, so none can be held out to choose by.")
        self.targets_, self.reference_weights_ = targets, weights
        self.where_ = voters_of(weights)
        self.metric_errors_: dict[str, float] = {}
        if self.metric == "auto":
            index, trial, metric, params = self._choose_metric(X, training)
        else:
            metric, params = self._stated_metric()
            index, trial = self._build(X, training, metric, params), None
            self.metric_ = self.metric
        self.error_curve_, chosen = None, {}
        if self._open_params():
            trial = trial or self._trial(index, training)
            self.error_curve_, chosen = trial.curve(), trial.chosen()
        self._settle(chosen, index, training)
        self._keep(index, metric, params)

    def _choose_metric(
        self, X: Matrix, training: Training
    ) -> tuple[Index, Trial | None, str, dict[str, Any]]:
        if self.metric_params:
            raise ValueError('metric="auto" sets its own parameters, so leave out metric_params.')
        rows = sample_rows(X.shape[0], _MOST_ROWS_TO_COMPARE_METRICS)
        sampled = len(rows) < X.shape[0]
        X_tried, tried = (X[rows], training.take(rows)) if sampled else (X, training)
        candidates = list(candidate_metrics(X_tried, pooled=hasattr(self, "classes_")))
        if is_binary(X):
            candidates.append(("tanimoto", "tanimoto", {}))
        best: Any = None
        for description, metric, params in candidates:
            index = self._build(X_tried, tried, metric, params)
            trial = self._trial(index, tried)
            self.metric_errors_[description] = float(trial.errors[trial.best()])
            if best is None or trial.score() < best[1].score():
                best, self.metric_ = (index, trial, metric, params), description
        if sampled:
            return self._build(X, training, *best[2:]), None, best[2], best[3]
        return best

    def _build(self, X: Matrix, training: Training, metric: Any, params: dict[str, Any]) -> Index:
        if needs_labels(metric, params):
            params = {**params, "labels": self._metric_labels(training.targets)}
        return Index(X, metric, n_jobs=self.n_jobs, **params)

    def _values_per_query(self) -> int:
        """Return the width of the widest temporary that answering a query takes."""
        raise NotImplementedError

    def _metric_labels(self, targets: NDArray[Any]) -> Rows:
        """Return the classes that a supervised metric learns from."""
        raise NotImplementedError

    def _open_params(self) -> list[str]:
        """Name the parameters, other than the metric, that are left to leave-one-out."""
        raise NotImplementedError

    def _trial(self, index: Index, training: Training) -> Trial:
        """Score every candidate on held-out rows. A stated parameter is the only candidate."""
        raise NotImplementedError

    def _settle(self, chosen: dict[str, Any], index: Index, training: Training) -> None:
        """Record the values in use as fitted attributes: those chosen, or else those stated."""
        raise NotImplementedError
