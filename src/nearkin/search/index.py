"""The public face of search: checks the input, applies the metric's map, and reduces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Floats, Points, Rows, as_points
from nearkin.base_distance import BaseDistance
from nearkin.search.searcher import Searcher
from nearkin.search.terms import Exclusion, Potential, Voters
from nearkin.threads import thread_count


@dataclass(frozen=True)
class Holdout:
    """Queries that are references themselves, each answered without itself or its group.

    Parameters
    ----------
    rows : array of int, optional
        Which references to query. All of them by default.
    groups : array, optional
        A group for every reference. By default each is a group of its own.
    """

    rows: ArrayLike | None = None
    groups: ArrayLike | None = None


class Index:
    """Exact search among the rows of `X`."""

    def __init__(
        self, X: Any, metric: Any = "euclidean", *, n_jobs: int | None = None, **metric_params: Any
    ) -> None:
        self.n_jobs = n_jobs
        points = as_points(X, "X", copy=True, n_threads=thread_count(n_jobs))
        self._searcher = Searcher(points, BaseDistance(metric))

    def __len__(self) -> int:
        return len(self._searcher.references)

    def query(self, Q: Any = None, k: int = 1) -> tuple[Floats, Rows]:
        """Return the distances and rows of the k nearest references, by (distance, row)."""
        queries, exclusion = self._queries(Q)
        return self._searcher.nearest(queries, k, exclusion, thread_count(self.n_jobs))

    def query_radius(self, Q: Any, r: ArrayLike) -> tuple[Floats, Rows, Rows]:
        """Return the distances and rows within `r`; query i owns `offsets[i]:offsets[i + 1]`."""
        queries, exclusion = self._queries(Q)
        radii = np.full(len(queries), r, np.float64)
        return self._searcher.within(queries, radii, exclusion, thread_count(self.n_jobs))

    def distances(self, Q: Any) -> Floats:
        """Return the distance from each query to every reference."""
        return self._searcher.matrix(self._queries(Q)[0], thread_count(self.n_jobs))

    def sphere_votes(
        self, Q: Any, radii: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None
    ) -> Floats:
        """Return each class's votes within each ascending radius: queries x radii x classes.

        `labels` gives each reference's class, counted from 0. No pair is stored.
        """
        queries, exclusion = self._queries(Q)
        return self._searcher.sphere_votes(
            queries,
            np.asarray(radii, np.float64),
            _voters(labels, weights),
            exclusion,
            thread_count(self.n_jobs),
        )

    def potential_sums(
        self,
        Q: Any,
        potentials: Sequence[Potential],
        labels: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        precise: bool = False,
    ) -> tuple[Floats, Floats]:
        """Sum each potential over each class, from one pass over the distances.

        Returns `sums` (queries x potentials x classes) and `log_scales` (queries x potentials).
        The true sums are `sums * exp(log_scales)`, split so that a far query cannot underflow.
        Terms that together are below 1e-7 of a query's total may be skipped, unless `precise`
        is set or a weight is negative.
        """
        queries, exclusion = self._queries(Q)
        voters, n_threads = _voters(labels, weights), thread_count(self.n_jobs)
        return self._searcher.potential_sums(
            queries, potentials, voters, exclusion, n_threads, precise=precise
        )

    def condense(self, labels: Rows, order: Rows) -> Rows:
        """Return the sorted rows of Hart's condensed subset, built by sweeps in `order`."""
        return self._searcher.condense(labels, order)

    def _queries(self, Q: Any) -> tuple[Points, Exclusion | None]:
        if Q is not None and not isinstance(Q, Holdout):
            return as_points(Q, "Q"), None
        holdout = Q or Holdout()
        rows = np.arange(len(self)) if holdout.rows is None else np.asarray(holdout.rows, np.intp)
        if holdout.groups is None:
            return self._searcher.references[rows], Exclusion(rows)
        groups = np.unique(holdout.groups, return_inverse=True)[1]
        return self._searcher.references[rows], Exclusion(groups[rows], groups)


def _voters(labels: ArrayLike, weights: ArrayLike | None) -> Voters:
    classes = np.ascontiguousarray(labels, np.intp)
    checked = None if weights is None else np.ascontiguousarray(weights, np.float64)
    return Voters(classes, int(classes.max()) + 1, checked)


def pairwise_distances(
    X: Any, Y: Any = None, metric: Any = "euclidean", *, n_jobs: int | None = None, **params: Any
) -> Floats:
    """Return the distance from each row of `X` to each row of `Y`."""
    return Index(X if Y is None else Y, metric, n_jobs=n_jobs, **params).distances(X)
