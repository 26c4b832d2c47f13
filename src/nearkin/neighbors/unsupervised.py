"""The neighbour searches that need no targets."""

from dataclasses import KW_ONLY
from typing import Self, cast

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.core.inputs import Checked
from nearkin.estimators.declaring import Count, estimator, forwarded
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.inputs import check_queries
from nearkin.neighbors.queries import Graph, GraphMode, KNeighborsQueries, Radius, RadiusQueries
from nearkin.search import Data, Queries


class _Unsupervised(IndexedEstimator):
    def fit(self, X: Data, y: object = None) -> Self:
        """Keep the rows of `X` as references. `y` is ignored."""
        self._fit_unsupervised(X)
        if isinstance(self, KNeighborsQueries):
            self.fitted_k_ = cast(int, self.n_neighbors)
        if isinstance(self, RadiusQueries):
            self.fitted_radius_ = cast(float, self.radius)
        return self


@estimator
class NearestNeighbors(_Unsupervised, KNeighborsQueries, RadiusQueries):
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

    _: KW_ONLY
    n_neighbors: Count | None = 5
    radius: Radius | None = 1.0

    def partial_fit(self, X: Data, y: object = None) -> Self:
        """Add references after those so far, or fit a new estimator. The metric stays as it is."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self.index_.add(Checked(check_queries(self, X)))
        return self


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    _n_features_out = forwarded("n_samples_fit_", int)  # the graph's columns are the references


@estimator
class KNeighborsTransformer(_GraphTransformer, KNeighborsQueries):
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

    _: KW_ONLY
    mode: GraphMode = "distance"
    n_neighbors: Count = 5

    def transform(self, X: Queries) -> Graph:
        """Return the CSR graph of queries x references."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


@estimator
class RadiusNeighborsTransformer(_GraphTransformer, RadiusQueries):
    """Turns rows into the sparse graph of the references within a radius, nearest first.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        What the graph holds.
    radius : float, default=1.0
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [3], [4]]).transform([[5]]).toarray()
    array([[0., 2., 1.]])
    """

    _: KW_ONLY
    mode: GraphMode = "distance"
    radius: Radius = 1.0

    def transform(self, X: Queries) -> Graph:
        """Return the CSR graph of queries x references."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)
