"""What the selectors share: imbalanced-learn's `fit_resample`, without importing it."""

from numbers import Integral
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import Tags, _safe_indexing

from nearkin.core.arrays import Rows
from nearkin.estimators.base import Estimator
from nearkin.estimators.inputs import Matrix, check_training, encode_labels
from nearkin.metrics.names import needs_labels
from nearkin.search import Index


class Selector(Estimator):
    """The base of the selectors. A subclass writes `_select`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "metric": [str, callable],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Choose among the rows `X`, whose labels are `y`, and set `sample_indices_`.

        Where rows are judged by their neighbours, those of their own group have no say.
        """
        self._validate_params()
        matrix, y = check_training(self, X, y)
        self.sample_indices_ = self._select(matrix, encode_labels(y)[1], groups)
        return self

    def fit_resample(self, X: Any, y: Any, groups: ArrayLike | None = None) -> tuple[Any, Any]:
        """Return the chosen rows and their labels, in the kinds of container that came in."""
        rows = self.fit(X, y, groups).sample_indices_
        return self._prototypes(X), _safe_indexing(y, rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = self.metric != "dissipative"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _select(self, X: Matrix, labels: Rows, groups: ArrayLike | None) -> Rows:
        raise NotImplementedError

    def _prototypes(self, X: Any) -> Any:
        return _safe_indexing(X.tocsr() if issparse(X) else X, self.sample_indices_)

    def _params(self, labels: Rows) -> dict[str, Any]:
        params = self.metric_params or {}
        return {**params, "labels": labels} if needs_labels(self.metric, params) else params

    def _index(self, X: Matrix, labels: Rows) -> Index:
        return Index(X, self.metric, n_jobs=self.n_jobs, **self._params(labels))
