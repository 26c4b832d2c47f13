"""How hard a problem is, from the error of the nearest neighbour."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from nearkin.core.inputs import is_binary
from nearkin.estimators.inputs import encode_labels
from nearkin.estimators.labelled import Labelled
from nearkin.metrics import MetricLike, needs_labels, record_of, require_distance
from nearkin.search import Holdout, Index

_MOST_QUERIES = 20_000
_MOST_TIES = 8


def bayes_error_bounds(
    X: object,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    metric: MetricLike | None = None,
    **metric_params: Any,
) -> tuple[float, float]:
    """Estimate the least error that any classifier could have on these features.

    Cover and Hart showed that, with unlimited rows, the nearest neighbour errs at least that
    often and at most twice as often. With few rows for the features, both ends come out high.

    Parameters
    ----------
    X : array or sparse matrix of shape (rows, features)
    y : array of shape (rows,)
    groups : array of shape (rows,), optional
        A row's neighbour must be of another group. It is never a copy of the row.
    metric : str or callable, optional
        By default "tanimoto" if every value is 0 or 1, and otherwise "seuclidean".
    **metric_params

    Returns
    -------
    low, high : float

    Examples
    --------
    >>> low, high = bayes_error_bounds([[0], [1], [3], [8], [9]], list("aabbb"))
    >>> round(low, 3), round(high, 3)
    (0.113, 0.2)
    """
    table = check_array(X, accept_sparse="csr", ensure_all_finite=False)
    data = Labelled.of(table, y, groups)
    classes, truth = encode_labels(data.y)
    if metric is None:
        metric = "tanimoto" if is_binary(table) else "seuclidean"
    require_distance(metric, "A bound on the Bayes error")
    if needs_labels(metric, metric_params):
        raise ValueError(
            f"The metric {metric!r} learns from the labels, which would bias the bounds."
        )
    # Ties go to the first rows, which in a sorted table are all of one class.
    order = np.random.default_rng(0).permutation(len(data.y))
    table = table[order][:, order] if record_of(metric).pairwise else table[order]
    truth, held = truth[order], np.arange(min(len(order), _MOST_QUERIES))
    holdout = Holdout(held, None if data.groups is None else data.groups[order])
    index = Index(table, metric, **metric_params)
    distances, rows = index.query(holdout, min(_MOST_TIES, len(order) - 1))
    error = np.mean(truth[rows] != truth[held, None], 1, where=distances == distances[:, :1]).mean()
    chance = 1 - 1 / len(classes)
    if error >= chance:
        return chance, chance
    return chance * (1 - math.sqrt(1 - error / chance)), float(error)
