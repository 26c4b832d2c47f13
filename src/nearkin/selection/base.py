"""What the selectors share: imbalanced-learn's `fit_resample`, without importing it."""

from dataclasses import KW_ONLY
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from nearkin.core.arrays import Rows, Table
from nearkin.estimators.declaring import estimator
from nearkin.estimators.inputs import check_training, encode_labels
from nearkin.estimators.labelled import take_rows
from nearkin.metrics import MetricLike, record_of
from nearkin.search import Index, build_index


@estimator
class Selector(BaseEstimator):
    """The base of the selectors. A subclass writes `_select`."""

    _: KW_ONLY
    metric: MetricLike = "euclidean"
    metric_params: dict[str, object] | None = None
    n_jobs: int | None = None

    def fit(self, X: object, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose among the rows `X`, whose labels are `y`, and set `sample_indices_`.

        Where rows are judged by their neighbours, those of their own group have no say.
        """
        matrix, y = check_training(self, X, y)
        self.sample_indices_ = self._select(matrix, encode_labels(y)[1], groups)
        return self

    def fit_resample(
        self, X: object, y: ArrayLike, groups: ArrayLike | None = None
    ) -> tuple[Table, Table]:
        """Return the chosen rows and their labels, in the kinds of container that came in."""
        rows = self.fit(X, y, groups).sample_indices_
        return self._prototypes(X), take_rows(y, rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        metric = record_of(self.metric)
        tags.input_tags.sparse, tags.input_tags.allow_nan = metric.takes_sparse, metric.takes_nan
        return tags

    def _select(self, X: Table, labels: Rows, groups: ArrayLike | None) -> Rows:
        raise NotImplementedError

    def _prototypes(self, X: Table) -> object:
        return take_rows(X, self.sample_indices_)

    def _index(self, X: Table, labels: Rows) -> Index:
        return build_index(X, self.metric, self.metric_params, labels, self.n_jobs)
