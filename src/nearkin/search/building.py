"""The one way from a metric and training data to an index."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Mask, Table
from nearkin.core.inputs import Checked, check_rows
from nearkin.metrics import Metric, MetricLike, Params, fit_metric, record_of, with_labels
from nearkin.metrics.fitted import PerClassMetric
from nearkin.search.index import Index

_PER_ROW = ("labels", "values", "weights", "groups")


def build_index(
    X: Table | Checked,
    metric: MetricLike,
    params: Params | None = None,
    labels: ArrayLike | Callable[[], ArrayLike] | None = None,
    n_jobs: int | None = None,
    *,
    where: Mask | None = None,
    **per_row: ArrayLike | None,
) -> Index:
    """Return an index of all rows of `X`, under a metric that learns only from those `where`.

    The metric gets `labels` if it needs them, and those of `per_row` that it names: the targets'
    `values`, or the rows' `weights` and `groups`.
    """
    record = record_of(metric)
    taught = {key: per_row[key] for key in record.parameters if per_row.get(key) is not None}
    params = {**taught, **with_labels(metric, params, labels)}
    if where is None or not record.learns:
        return Index(X, metric, n_jobs=n_jobs, **params)
    return Index(X, _fit_on_some(check_rows(X, "X"), metric, params, where), n_jobs=n_jobs)


def _fit_on_some(X: Table, metric: MetricLike, params: Params, where: Mask) -> Metric:
    some = {key: np.asarray(params[key])[where] for key in _PER_ROW if params.get(key) is not None}
    fitted = fit_metric(metric, X[where], {**params, **some})
    if not isinstance(fitted, PerClassMetric):
        return fitted
    known = np.unique(some["labels"])  # a class that it has not learnt borrows another's weights
    return replace(fitted, classes=known[:-1].searchsorted(np.asarray(params["labels"])))
