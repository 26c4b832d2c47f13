"""The graph of the neighbours among some rows, in one call."""

from typing import Literal

from nearkin.metrics import MetricLike
from nearkin.neighbors.queries import Graph, GraphMode
from nearkin.neighbors.unsupervised import NearestNeighbors
from nearkin.search import Data


def kneighbors_graph(
    X: Data,
    n_neighbors: int,
    *,
    mode: GraphMode = "connectivity",
    metric: MetricLike = "minkowski",
    p: float = 2,
    metric_params: dict[str, object] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Graph:
    """Return the CSR graph that links each row of `X` to its nearest.

    Parameters
    ----------
    X : array or sparse matrix of shape (rows, features)
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the graph holds ones or distances.
    include_self : bool or "auto", default=False
        Whether a row is its own neighbour. "auto" says so for "connectivity".
    metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> kneighbors_graph([[0], [3], [4]], 1, mode="distance").toarray()
    array([[0., 3., 0.],
           [0., 0., 1.],
           [0., 1., 0.]])
    """
    search = NearestNeighbors(metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs)
    return search.fit(X).kneighbors_graph(_queries(X, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: Data,
    radius: float,
    *,
    mode: GraphMode = "connectivity",
    metric: MetricLike = "minkowski",
    p: float = 2,
    metric_params: dict[str, object] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Graph:
    """Return the CSR graph that links each row of `X` to those within `radius`.

    The other parameters are those of `kneighbors_graph`.

    Examples
    --------
    >>> radius_neighbors_graph([[0], [3], [4]], 1).toarray()
    array([[0., 0., 0.],
           [0., 0., 1.],
           [0., 1., 0.]])
    """
    search = NearestNeighbors(metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs)
    return search.fit(X).radius_neighbors_graph(_queries(X, include_self, mode), radius, mode)


def _queries(X: Data, include_self: bool | Literal["auto"], mode: GraphMode) -> Data | None:
    if include_self not in (True, False, "auto"):
        raise ValueError(f'include_self must be True, False or "auto", not {include_self!r}.')
    return X if (mode == "connectivity" if include_self == "auto" else include_self) else None
