"""scikit-learn's methods that list neighbours, as mixins for an `IndexedEstimator`."""

from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Real
from typing import Annotated, ClassVar, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import is_outlier_detector

from nearkin.core.arrays import Array, Floats, Rows
from nearkin.estimators.declaring import Count, Range, SavedNames
from nearkin.estimators.indexed import CheckedQueries, HeldOut, IndexedEstimator
from nearkin.metrics import MetricLike
from nearkin.search import Queries

Algorithm = Literal["auto", "ball_tree", "kd_tree", "brute"]
GraphMode = Literal["connectivity", "distance"]
Power = Annotated[float, Range(0, ends="(]")] | None
Radius = Annotated[float, Range(0, ends="[]")]
type Graph = csr_matrix | csr_array
Ragged = NDArray[np.object_]  # an array for each query


@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsQueries(IndexedEstimator):
    """Finds the k nearest references."""

    n_neighbors: object
    algorithm: Algorithm = "auto"
    leaf_size: Count = 30
    metric: MetricLike = "minkowski"
    p: Power = 2
    metric_params: dict[str, object] | None = None
    n_jobs: int | None = None
    fitted_k_: int = field(init=False)

    _saved: ClassVar[SavedNames] = ("fitted_k_",)

    @property
    def n_neighbors_(self) -> int:
        """The k in use. As in scikit-learn, a number set after the fit takes effect."""
        fitted = self.fitted_k_
        return int(self.n_neighbors) if isinstance(self.n_neighbors, int | np.integer) else fitted

    @overload
    def kneighbors(
        self,
        X: Queries = None,
        n_neighbors: int | None = None,
        return_distance: Literal[True] = True,
        *,
        where: ArrayLike | None = None,
    ) -> tuple[Floats, Rows]: ...

    @overload
    def kneighbors(
        self,
        X: Queries = None,
        n_neighbors: int | None = None,
        return_distance: Literal[False] = ...,
        *,
        where: ArrayLike | None = None,
    ) -> Rows: ...

    def kneighbors(
        self,
        X: Queries = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: ArrayLike | None = None,
    ) -> tuple[Floats, Rows] | Rows:
        """Find the nearest references, sorted by distance and then by row.

        Parameters
        ----------
        X : array or sparse matrix of shape (queries, features), None or Holdout
            None stands for each training row against the others.
        n_neighbors : int, optional
            The estimator's own by default.
        return_distance : bool
        where : array of bool, of shape (references,), optional
            The references to use. If too few are left, the last places hold inf and row -1.

        Returns
        -------
        distances : array of shape (queries, n_neighbors)
            Only with `return_distance`.
        rows : array of shape (queries, n_neighbors)
        """
        queries = self._checked(X)
        k = self._checked_k(queries, n_neighbors)
        distances, rows = self.index_.query(queries, k, where=self._mask(where))
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Queries = None, n_neighbors: int | None = None, mode: GraphMode = "connectivity"
    ) -> Graph:
        """Return the result of `kneighbors` as a CSR matrix of queries x references.

        It holds ones if `mode` is "connectivity", and distances if it is "distance".
        """
        _check_mode(mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, rows.size + 1, rows.shape[1])
        return _graph(distances.ravel(), rows.ravel(), offsets, self.n_samples_fit_, mode)

    def _checked_k(self, queries: CheckedQueries, n_neighbors: int | None = None) -> int:
        k = self.n_neighbors_ if n_neighbors is None else n_neighbors
        if not isinstance(k, int | np.integer):
            raise TypeError(f"n_neighbors must be a whole number, not {k!r}.")
        if k < 1:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}.")
        held_out, n_references = isinstance(queries, HeldOut), len(self.index_)
        if k + held_out > n_references:
            raise ValueError(
                f"Expected n_neighbors {'<' if held_out else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_references}, "
                f"n_samples = {queries.shape[0]}."
            )
        return k

    def _open_params(self) -> list[str]:
        k = self.n_neighbors
        is_open = k == "auto" if isinstance(k, str) else hasattr(k, "__len__")
        return ["n_neighbors"] if is_open else []

    def _values_per_query(self) -> int:
        return max(self.n_neighbors_ or 1, super()._values_per_query())

    def _only_ranks(self) -> bool:
        return getattr(self, "weights", None) != "distance" and not is_outlier_detector(self)


@dataclass(eq=False, repr=False, kw_only=True)
class RadiusQueries(IndexedEstimator):
    """Finds the references within a radius."""

    radius: object
    algorithm: Algorithm = "auto"
    leaf_size: Count = 30
    metric: MetricLike = "minkowski"
    p: Power = 2
    metric_params: dict[str, object] | None = None
    n_jobs: int | None = None
    fitted_radius_: float = field(init=False)

    _saved: ClassVar[SavedNames] = ("fitted_radius_",)

    @property
    def radius_(self) -> float:
        """The radius in use. As in scikit-learn, a number set after the fit takes effect."""
        fitted = self.fitted_radius_
        return float(self.radius) if isinstance(self.radius, Real) else fitted

    def radius_neighbors(
        self,
        X: Queries = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        where: ArrayLike | None = None,
    ) -> tuple[Ragged, Ragged] | Ragged:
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
        where : array of bool, of shape (references,), optional
            The references to use. All of them by default.

        Returns
        -------
        distances : object array with an array for each query
            Only with `return_distance`.
        rows : object array with an array for each query
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, offsets = self._within(X, radius, sort_results, where)
        if return_distance:
            return ragged(distances, offsets), ragged(rows, offsets)
        return ragged(rows, offsets)

    def radius_neighbors_graph(
        self,
        X: Queries = None,
        radius: ArrayLike | None = None,
        mode: GraphMode = "connectivity",
        sort_results: bool = False,
    ) -> Graph:
        """Return the result of `radius_neighbors` as a CSR matrix of queries x references.

        It holds ones if `mode` is "connectivity", and distances if it is "distance".
        """
        _check_mode(mode)
        return _graph(*self._within(X, radius, sort_results), self.n_samples_fit_, mode)

    def _open_params(self) -> list[str]:
        return [] if self.radius is None or isinstance(self.radius, Real) else ["radius"]

    def _within(
        self,
        X: Queries,
        radius: ArrayLike | None,
        by_distance: bool,
        where: ArrayLike | None = None,
    ) -> tuple[Floats, Rows, Rows]:
        queries = self._checked(X)
        radius = self.radius_ if radius is None else radius
        found = self.index_.query_radius(queries, radius, where=self._mask(where))
        if by_distance:
            return found
        graph = csr_array(found, (queries.shape[0], self.n_samples_fit_))
        graph.sort_indices()
        return graph.data, graph.indices.astype(np.intp, copy=False), found[2]


def ragged(values: Array, offsets: Rows) -> Ragged:
    """Return an object array of each query's part of `values`."""
    parts = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(parts, object, len(offsets) - 1)


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f'mode must be "connectivity" or "distance", not {mode!r}.')


def _graph(distances: Floats, rows: Rows, offsets: Rows, n_references: int, mode: str) -> Graph:
    shape = (len(offsets) - 1, n_references)
    if len(rows) and rows.min() < 0:  # padding, where a held-out group left too few references
        real = rows >= 0
        distances, rows, offsets = distances[real], rows[real], np.r_[0, real.cumsum()][offsets]
    container = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
    return container(
        (distances if mode == "distance" else np.ones(len(rows)), rows, offsets), shape
    )
