"""scikit-learn's neighbour queries and graphs, and the two estimators that need no targets."""

from itertools import pairwise
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.indexed import DROP_IN_CONSTRAINTS, IndexedEstimator, Queries
from nearkin.search import Holdout, Index

COUNT = Interval(Integral, 1, None, closed="left")
RADIUS = Interval(Real, 0, None, closed="both")


class KNeighborsQueries(IndexedEstimator):
    """Finds the k nearest references."""

    n_neighbors: Any

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest references, sorted by distance and then by row.

        Parameters
        ----------
        X : array or sparse matrix of shape (queries, features), None or Holdout
            None stands for each training row against the others.
        n_neighbors : int, optional
            The estimator's own by default.
        return_distance : bool

        Returns
        -------
        distances : array of shape (queries, n_neighbors)
            Only with `return_distance`.
        rows : array of shape (queries, n_neighbors)
        """
        queries = self._checked(X)
        k = self._checked_k(queries, n_neighbors)
        distances, rows = self.index_.query(queries, k, where=self.where_)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the result of `kneighbors` as a CSR matrix of queries x references.

        It holds ones if `mode` is "connectivity", and distances if it is "distance".
        """
        _check_mode(mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, rows.size + 1, rows.shape[1])
        return _graph(distances.ravel(), rows.ravel(), offsets, self.n_samples_fit_, mode)

    def _k(self) -> int:
        return self.n_neighbors

    def _checked_k(self, queries: Queries, n_neighbors: int | None = None) -> int:
        k = self._k() if n_neighbors is None else n_neighbors
        if not isinstance(k, int | np.integer):
            raise TypeError(f"n_neighbors must be a whole number, not {k!r}.")
        if k < 1:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}.")
        held_out = isinstance(queries, Holdout)
        if k + held_out > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if held_out else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {self._count(queries)}."
            )
        return k


class RadiusQueries(IndexedEstimator):
    """Finds the references within a radius."""

    radius: Any

    def radius_neighbors(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the references within a radius, its boundary included.

        Parameters
        ----------
        X : array or sparse matrix of shape (queries, features), None or Holdout
            None stands for each training row against the others.
        radius : float or array of shape (queries,), optional
            The estimator's own by default.
        return_distance : bool
        sort_results : bool
            Whether to sort by distance and then by row, in place of by row alone.

        Returns
        -------
        distances : object array with an array for each query
            Only with `return_distance`.
        rows : object array with an array for each query
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, offsets = self._within(X, radius, sort_results)
        if return_distance:
            return ragged(distances, offsets), ragged(rows, offsets)
        return ragged(rows, offsets)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the result of `radius_neighbors` as a CSR matrix of queries x references.

        It holds ones if `mode` is "connectivity", and distances if it is "distance".
        """
        _check_mode(mode)
        return _graph(*self._within(X, radius, sort_results), self.n_samples_fit_, mode)

    def _radius(self) -> float:
        return self.radius

    def _within(self, X: Any, radius: Any, by_distance: bool) -> tuple[Floats, Rows, Rows]:
        queries = self._checked(X)
        radius = self._radius() if radius is None else radius
        found = self.index_.query_radius(queries, radius, where=self.where_)
        if by_distance:
            return found
        graph = csr_array(found, (self._count(queries), self.n_samples_fit_))
        graph.sort_indices()
        return graph.data, graph.indices.astype(np.intp, copy=False), found[2]


class UnsupervisedEstimator(IndexedEstimator):
    """Keeps references that have no targets."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of `X` as references. `y` is ignored."""
        X = self._check_fit(X, None)[0]
        if self.metric == "auto":
            raise ValueError(
                'metric="auto" needs targets, so it is for classifiers and regressors.'
            )
        metric, params = self._stated_metric()
        self.where_ = None
        self._keep(Index(X, metric, n_jobs=self.n_jobs, **params), metric, params)
        return self


class NearestNeighbors(KNeighborsQueries, RadiusQueries, UnsupervisedEstimator):
    """Exact neighbour queries, with the interface of scikit-learn's class of this name.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default of `kneighbors`.
    radius : float, default=1.0
        The default of `radius_neighbors`.
    algorithm, leaf_size
        Checked, and otherwise ignored: the index picks its own strategy.
    metric : str or callable, default="minkowski"
        Any metric of `Index`.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, optional
    n_jobs : int, optional
        The number of threads; every core by default.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [4]]).kneighbors([[5]])
    (array([[1., 2.]]), array([[2, 1]]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DROP_IN_CONSTRAINTS,
        "n_neighbors": [COUNT, None],
        "radius": [RADIUS, None],
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs


class KNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, KNeighborsQueries, UnsupervisedEstimator
):
    """Turns rows into the sparse graph of their nearest references.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        What the graph holds. A graph of distances has one more neighbour, because each training
        row is its own nearest.
    n_neighbors : int, default=5
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [4]]).toarray()
    array([[0., 3., 0.],
           [0., 0., 1.],
           [0., 1., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DROP_IN_CONSTRAINTS,
        "mode": [StrOptions({"distance", "connectivity"})],
        "n_neighbors": [COUNT],
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def transform(self, X: Any) -> Any:
        """Return the CSR graph of queries x references."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


def ragged(values: NDArray[Any], offsets: Rows) -> NDArray[Any]:
    """Return an object array of each query's part of `values`."""
    parts = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(parts, object, len(offsets) - 1)


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f'mode must be "connectivity" or "distance", not {mode!r}.')


def _graph(distances: Floats, rows: Rows, offsets: Rows, n_references: int, mode: str) -> Any:
    shape = (len(offsets) - 1, n_references)
    if len(rows) and rows.min() < 0:  # padding, where a held-out group left too few references
        real = rows >= 0
        distances, rows, offsets = distances[real], rows[real], np.r_[0, real.cumsum()][offsets]
    container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return container(
        (distances if mode == "distance" else np.ones(len(rows)), rows, offsets), shape
    )
