"""Scores as sums of charged potentials: centre + sum of q_i exp(-d(x, x_i) / width).

The charges solve (K + noises) q = targets - centre, where K holds the potentials among the
references. That takes the cube of their number. So in a large table each query solves the same
system on its nearest references only, and gets a weight for each of them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
from scipy import linalg, sparse

from nearkin.core import _core, costs
from nearkin.core.arrays import Csr, Floats, Rows, plain
from nearkin.core.base_distance import BaseDistance
from nearkin.core.blas import one_blas_thread
from nearkin.core.limits import check_size
from nearkin.core.threads import run_chunks, thread_count
from nearkin.metrics.fitted import MappedMetric
from nearkin.search import Index, Queries

_LEAST_NOISE = 1e-8  # so that rows which coincide leave the system solvable


@dataclass(frozen=True, eq=False)
class Charges:
    """References with targets, which are values or the indicators of classes."""

    index: Index
    targets: Csr  # references x outputs
    weights: Floats  # a reference's noise is `noise` over this
    width: float
    noise: float
    n_neighbors: int | None  # None takes all references
    charges: Floats | None = None  # outputs x references, once `solved` for all of them

    def solved(self) -> Self:
        """Return these references, ready for queries."""
        if self.n_neighbors is not None:
            return self
        with one_blas_thread():
            charges = linalg.cho_solve(self._factor(), self._centred(), check_finite=False)
        return replace(self, charges=plain(charges.T))

    def score(self, queries: Queries) -> tuple[Floats, Floats]:
        """Return queries x outputs of scores, the same in any batch, and the nearest distances."""
        if self.n_neighbors is not None:
            distances, rows = self.index.query(queries, self.n_neighbors)
            return self.score_among(distances, rows), distances[:, 0].copy()
        assert self.charges is not None
        distances, charges = self.index.distances(queries), plain(self.charges)
        sums = np.empty((len(distances), len(charges)))
        run_chunks(
            lambda part: _core.charged_sums(distances[part], self.width, charges, sums[part]),
            len(distances),
            len(self.index) * (costs.TERM + len(charges) * costs.PRODUCT),
            thread_count(self.index.n_jobs),
        )
        return sums + self._centre, distances.min(axis=1)

    def score_among(self, distances: Floats, rows: Rows) -> Floats:
        """Return the scores that these neighbours of each query give."""
        weights = self._local_weights(distances, rows)
        starts, shape = np.arange(0, rows.size + 1, rows.shape[1]), (len(rows), len(self.index))
        weighted = sparse.csr_array((weights.ravel(), rows.ravel(), starts), shape) @ self.targets
        return weighted.toarray() + (1 - weights.sum(axis=1, keepdims=True)) * self._centre

    def score_left_out(self, held: Rows, groups: Rows | None) -> Floats:
        """Score references by all the others, or by the other groups, with no further solve.

        `held` must have whole groups. With P the inverse of the system, a group g misses its
        targets by inv(P_gg) q_g. Put last, the held rows find their P in the factor's corner.
        """
        order = np.append(np.setdiff1d(np.arange(len(self.index)), held), held)
        centred, last = self._centred()[order], slice(-len(held), None)
        with one_blas_thread():
            factor = self._factor(order)
            charges = linalg.cho_solve(factor, centred, check_finite=False)[last]
            corner = linalg.lapack.dtrtri(factor[0][last, last], lower=True)[0]
            if groups is None:
                misses = charges / np.square(corner).sum(axis=0)[:, None]
            else:
                within = corner.T @ corner * (groups[held, None] == groups[held])
                misses = linalg.cho_solve(linalg.cho_factor(within), charges)
        return centred[last] - misses + self._centre

    def influences(self, queries: Queries) -> tuple[Floats, Rows, Floats]:
        """Return the distances and rows of each query's references, and their weights.

        A score is the sum of their targets under those weights. The centre has the rest.
        """
        if self.n_neighbors is not None:
            distances, rows = self.index.query(queries, self.n_neighbors)
            return distances, rows, self._local_weights(distances, rows)
        distances = self.index.distances(queries)
        rows = np.broadcast_to(np.arange(len(self.index)), distances.shape)
        return distances, rows, np.exp(distances / -self.width) @ self._inverse

    @cached_property
    def _centre(self) -> Floats:
        return self.weights @ self.targets / self.weights.sum()

    @cached_property
    def _noises(self) -> Floats:
        return np.minimum(self.noise / self.weights, 1e100) + _LEAST_NOISE

    @cached_property
    def _inverse(self) -> Floats:
        return linalg.cho_solve(self._factor(), np.eye(len(self.index)), overwrite_b=True)

    def _centred(self) -> Floats:
        return self.targets.toarray() - self._centre

    def _factor(self, order: Rows | slice = slice(None)) -> tuple[Floats, bool]:
        check_size((len(self.index),) * 2, 16, "The system of all charges")
        system = distances_among(self.index, order)
        np.exp(np.multiply(system, -1 / self.width, out=system), out=system)
        np.fill_diagonal(system, 1 + self._noises[order])
        return linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False), True

    def _local_weights(self, distances: Floats, rows: Rows) -> Floats:
        distances, rows, noises = plain(distances), plain(rows), self._noises
        points, k = self.index.points, rows.shape[1]
        space, weights = _core.Space(points, _base(self.index)), np.empty(rows.shape)
        run_chunks(
            lambda part: space.local_weights(
                rows[part], distances[part], self.width, noises, weights[part]
            ),
            len(rows),
            k * k * (costs.dense_pair(points.shape[1], space.base) + k * costs.PRODUCT / 6),
            thread_count(self.index.n_jobs),
        )
        return weights


def distances_among(index: Index, rows: Rows | slice) -> Floats:
    """Return the matrix of distances among some references, in that order."""
    return Index(index.points[rows], MappedMetric(_base(index)), n_jobs=index.n_jobs).distances()


def _base(index: Index) -> BaseDistance:
    return cast(MappedMetric, index.fitted_metric).base
