"""The base of the estimators that hold their references in an `Index`."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.core.arrays import Mask, Rows, Table
from nearkin.core.inputs import Checked
from nearkin.estimators.declaring import PerRow, SavedNames, forwarded
from nearkin.estimators.inputs import check_queries, check_training, encode_groups
from nearkin.estimators.metric_choice import choose_metric
from nearkin.estimators.targets import Targets, take_targets
from nearkin.estimators.tuning import ErrorCurve, Examples, Trier
from nearkin.metrics import MetricLike, record_of, require_distance
from nearkin.metrics.native import NAMED_POWERS
from nearkin.search import Data, Holdout, Index, Queries, build_index
from nearkin.search.arguments import checked_mask


@dataclass(frozen=True)
class HeldOut(Holdout):
    """A `Holdout` whose rows are spelt out, so that it can be cut into blocks."""

    rows: Rows

    @property
    def shape(self) -> tuple[int]:
        return (len(self.rows),)

    def __getitem__(self, part: slice | Rows) -> HeldOut:
        return HeldOut(self.rows[part], self.groups)


CheckedQueries = Checked | HeldOut


class IndexedEstimator(BaseEstimator):
    """Turns the metric's parameters into an index, and checks queries for it.

    Wherever it takes queries, None stands for each training row, answered by the others, and a
    `Holdout` for some of them.
    """

    metric: MetricLike
    metric_params: dict[str, object] | None
    n_jobs: int | None

    index_: Index
    targets_: Targets | None = None
    n_features_in_: int

    _saved: ClassVar[SavedNames] = (
        *("index_", "targets_", "effective_metric_", "effective_metric_params_"),
        *("metric_", "metric_errors_", "error_curve_", "chosen_"),
    )

    n_samples_fit_ = forwarded("index_.next_row", int)

    @property
    def where_(self) -> Mask | None:
        """The references that can be neighbours, unless all can."""
        return None if self.targets_ is None else self.targets_.where

    def chosen_params(self) -> dict[str, object]:
        """Return the parameters that repeat this fit's automatic choices on other data.

        Returns
        -------
        dict
            For `set_params`. It is empty if nothing was chosen.
        """
        check_is_fitted(self)
        chosen = self.chosen_.items()
        return {name: value for name, value in chosen if not isinstance(getattr(self, name), Real)}

    def set_params(self, **params: object) -> Self:
        """Set parameters. A new `n_jobs` takes effect without another fit."""
        super().set_params(**params)
        if "n_jobs" in params and hasattr(self, "index_"):
            self.index_.n_jobs = self.n_jobs
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "index_")

    def __sklearn_tags__(self) -> Tags:
        tags, record = super().__sklearn_tags__(), record_of(self.metric)
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, record.takes_nan
        tags.input_tags.pairwise = tags.input_tags.positive_only = record.pairwise
        if hasattr(self, "weights"):  # listed neighbours can vote on several outputs at once
            tags.target_tags.multi_output = True
            if tags.classifier_tags:
                tags.classifier_tags.multi_label = True
        return tags

    def _fit_targets(self, X: Data, y: ArrayLike, sample_weight: PerRow) -> Table:
        """Check the training data, keep the targets, and return the rows."""
        table, y = check_training(self, X, y, check_values=self.metric == "auto")
        self.targets_ = take_targets(self, y, sample_weight)
        return table

    def _fit_index(self, X: Table, groups: PerRow, try_on: Trier) -> Examples:
        """Index `X`. Where the metric or other parameters are left open, `try_on` held-out rows."""
        assert self.targets_ is not None
        open_params = self._open_params()
        examples = Examples(self.targets_, encode_groups(groups, X.shape[0]))
        if self.metric == "auto" or open_params or "groups" in record_of(self.metric).parameters:
            examples = Examples.to_hold_out(X, self.targets_, groups)
        self.chosen_: dict[str, Any] = {}
        self.metric_errors_: dict[str, float] = {}
        self.error_curve_: ErrorCurve | None = None
        if self.metric != "auto":
            metric, params = self._stated_metric()
            self.metric_, trial = self.metric, None
            self.index_ = examples.index_of(X, metric, params, self.n_jobs)
        elif self.metric_params:
            raise ValueError('metric="auto" sets its own parameters, so leave out metric_params.')
        else:
            contest = choose_metric(X, examples, try_on, self.n_jobs)
            (self.metric_, metric, params), self.index_, trial, self.metric_errors_ = contest
            self.chosen_ = {"metric": metric, "metric_params": params}
        self.effective_metric_, self.effective_metric_params_ = metric, params
        if open_params:
            trial = trial or try_on(self.index_, examples)
            self.error_curve_ = trial.curve()
            self.chosen_ = {name: trial.chosen(name) for name in open_params} | self.chosen_
        return examples

    def _fit_unsupervised(self, X: Data) -> Table:
        """Index `X`, and return it checked."""
        table = check_training(self, X, None, check_values=False)[0]
        if self.metric == "auto":
            raise ValueError(
                'metric="auto" needs targets, so it is for classifiers and regressors.'
            )
        metric, params = self._stated_metric()
        self.index_, self.chosen_ = build_index(table, metric, params, None, self.n_jobs), {}
        self.effective_metric_, self.effective_metric_params_ = metric, params
        return table

    def _follow_targets(self) -> None:
        """Work out again whatever follows from the targets, which have grown."""

    def _mask(self, where: ArrayLike | None) -> Mask | None:
        """Return the references that can be neighbours and that `where` keeps, unless all."""
        if where is None:
            return self.where_
        check_is_fitted(self)
        mask, own = checked_mask(where, self.index_.next_row), self.where_
        return mask if own is None else mask & own

    def _open_params(self) -> list[str]:
        """Name the parameters, other than the metric, that are left to leave-one-out."""
        raise NotImplementedError

    def _only_ranks(self) -> bool:
        """Say whether the order of the references is all that it needs of a metric."""
        return False

    def _stated_metric(self) -> tuple[MetricLike, dict[str, object]]:
        """Return the metric and its parameters, with `p` folded in as scikit-learn does."""
        if not self._only_ranks():
            require_distance(self.metric, f"{type(self).__name__}, as it is set,")
        params = dict(self.metric_params or {})
        own_power = getattr(self, "p", None)
        if "p" in params and own_power is not None:
            message = "metric_params has its own p, which is used in place of the estimator's."
            warnings.warn(message, SyntaxWarning, stacklevel=5)
        if self.metric != "minkowski":
            return self.metric, params
        power, weights = params.pop("p", own_power or 2), params.pop("w", None)
        if weights is None and power in NAMED_POWERS:
            return NAMED_POWERS[power], params
        return "minkowski", {**params, "p": power, "w": weights}

    def _checked(self, X: Queries) -> CheckedQueries:
        if X is not None and not isinstance(X, Holdout):
            return Checked(check_queries(self, X))
        check_is_fitted(self)
        holdout, n_rows = X or Holdout(), self.index_.next_row
        rows = self.index_.rows if holdout.rows is None else np.asarray(holdout.rows)
        return HeldOut(rows, encode_groups(holdout.groups, n_rows))

    def _values_per_query(self) -> int:
        """Return the width of the widest temporary that answering a query takes."""
        return 1 if self.targets_ is None else self.targets_.ballots.width
