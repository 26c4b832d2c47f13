"""Cluster centres in place of the rows of each class."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state

from nearkin.core.arrays import Rows, Table
from nearkin.core.inputs import as_points
from nearkin.estimators.declaring import Count, Range, Seed, estimator
from nearkin.estimators.kmeans import cell_means, kmeans_cells
from nearkin.metrics import fit_metric, with_labels
from nearkin.metrics.fitted import MappedMetric
from nearkin.metrics.learned.labels import class_members
from nearkin.metrics.row_maps import Rescale
from nearkin.metrics.scaling import typical_row
from nearkin.selection.base import Selector


@estimator
class ClusterSelector(Selector):
    """Replace each class by its k-means centres.

    Parameters
    ----------
    budget : int or float, default=0.1
        The most prototypes in all, as a count or as a share of the rows. The classes divide it
        by size, with at least one each.
    real_rows : bool, default=False
        Whether to give the row nearest to each centre, in place of the centre.
    metric : str, default="euclidean"
        One that is Euclidean after a map: also "seuclidean", "mahalanobis", "principal" or
        "dissipative". The centres are in the units of `X` all the same.
    metric_params : dict, optional
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads. All cores by default.

    Attributes
    ----------
    sample_indices_ : array of int
        The row of each cluster that is nearest to its centre, ascending.
    cluster_centers_ : array of shape (prototypes, features)
        In the same order.

    Examples
    --------
    >>> from nearkin import ClusterSelector
    >>> X, y = [[0], [2], [20], [22], [10], [12]], ["a", "a", "a", "a", "b", "b"]
    >>> centres, labels = ClusterSelector(3).fit_resample(X, y)
    >>> centres.tolist(), labels
    ([[1.0], [21.0], [11.0]], ['a', 'a', 'b'])
    """

    budget: Count | Annotated[float, Range(0, 1, "(]")] = 0.1
    _: KW_ONLY
    real_rows: bool = False
    random_state: Seed = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _select(self, X: Table, labels: Rows, groups: ArrayLike | None) -> Rows:
        points = as_points(X, "X")
        metric = fit_metric(
            self.metric, points, with_labels(self.metric, self.metric_params, labels)
        )
        if not (isinstance(metric, MappedMetric) and metric.base.name.endswith("euclidean")):
            raise ValueError(
                f"K-means needs a metric that is Euclidean after a map, not {self.metric!r}. "
                "CondensedSelector and EditedSelector take any metric."
            )
        random, rows, centres = check_random_state(self.random_state), [], []
        quotas = self._quotas(np.bincount(labels))
        for own, quota in zip(class_members(labels), quotas.tolist(), strict=True):
            mapped = metric.apply(points[own]).astype(np.float64)
            if (factors := metric.base_at(own[0]).factors) is not None:
                mapped = Rescale(typical_row(mapped), factors).apply(mapped)
            cells = kmeans_cells(mapped, quota, random, self.n_jobs)
            gaps = np.hypot.reduce(mapped - cell_means(mapped, cells)[cells], axis=1, initial=0)
            by_gap = np.argsort(gaps, kind="stable")
            rows.append(own[by_gap[np.unique(cells[by_gap], return_index=True)[1]]])
            centres.append(cell_means(points[own], cells))
        chosen = np.concatenate(rows)
        self.cluster_centers_ = np.concatenate(centres)[np.argsort(chosen)]
        return np.sort(chosen)

    def _quotas(self, sizes: Rows) -> Rows:
        """Give each class one prototype, then each next one to the class that is most short."""
        counted = isinstance(self.budget, Integral)
        if counted and self.budget < len(sizes):
            raise ValueError(
                f"budget is {self.budget}, but each of the {len(sizes)} classes needs a prototype."
            )
        total = int(self.budget) if counted else max(len(sizes), round(self.budget * sizes.sum()))
        owners = np.repeat(np.arange(len(sizes)), sizes)
        held = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
        claims = np.where(held == 0, np.inf, sizes[owners] / (held + 0.5))  # Sainte-Lague's rule
        return np.bincount(owners[np.argsort(-claims, kind="stable")[:total]])

    def _prototypes(self, X: Any) -> object:
        if self.real_rows:
            return super()._prototypes(X)
        if hasattr(X, "iloc"):  # pandas, whose index must match that of the labels
            index = X.index[self.sample_indices_]
            return type(X)(self.cluster_centers_, index, X.columns, copy=True)
        if hasattr(X, "columns"):
            return type(X)(dict(zip(X.columns, self.cluster_centers_.T, strict=True)))
        return self.cluster_centers_.copy()
