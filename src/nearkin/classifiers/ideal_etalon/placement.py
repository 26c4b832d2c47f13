"""Move, add and delete etalons so that they classify the training rows well.

Each class has an energy E(x): the squared distance to its nearest etalon, or a weighted sum of
the distances to all of them. With E+ for a row's own class and E- for the best rival, the
relative margin mu = (E+ - E-) / (E+ + E-) is negative where the row is classified rightly, and
the sum of sigmoid(beta * mu) is a count of errors that has a gradient.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csc_array
from scipy.special import expit

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import block_slices
from nearkin.metrics.learned.labels import class_members
from nearkin.search import Index

STEEPNESS = {"nearest": 20, "sum": 80}  # beta
_ITERATIONS = 60
_CANDIDATES = 64
_CANDIDATE_NEIGHBOURS = 5
_TINY = 1e-12  # beside points whose features have unit variance


class Etalons(NamedTuple):
    """Points sorted by class, at least one for each. `weights` is for the sum rule alone."""

    points: Floats
    labels: Rows
    weights: Floats | None = None

    @property
    def starts(self) -> Rows:
        """Where each class's etalons begin."""
        return np.searchsorted(self.labels, np.arange(self.labels[-1] + 1))

    def class_distances(self, distances: Floats) -> Floats:
        """Reduce the distances to the etalons to one for each class. The least wins."""
        if self.weights is None:
            return np.minimum.reduceat(distances, self.starts, axis=1)
        return np.add.reduceat(distances * self.weights, self.starts, axis=1)


class Placement:
    """The training rows, which must be centred and of at least two classes."""

    def __init__(self, points: Floats, labels: Rows, n_jobs: int | None) -> None:
        order = np.argsort(labels, kind="stable")
        self.labels, self.n_jobs = labels[order], n_jobs
        # One product with (-2p, |p|^2, 1) gives every squared distance to the etalons p.
        lengths = np.einsum("ij,ij->i", points, points)
        self.extended = np.column_stack([points, np.ones(len(points)), lengths])[order]
        self.points = self.extended[:, :-2]

    def moved(self, etalons: Etalons) -> Etalons:
        """Return the etalons at a local minimum of the smoothed error count."""

        def loss(flat: Floats) -> tuple[float, Floats]:
            value, gradient = self.loss(etalons._replace(points=flat.reshape(len(flat) // m, m)))
            return value, gradient.ravel()

        m = etalons.points.shape[1]
        found = minimize(
            loss,
            etalons.points.ravel(),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": _ITERATIONS},
        )
        return etalons._replace(points=found.x.reshape(-1, m))

    def loss(self, etalons: Etalons) -> tuple[float, Floats]:
        """Return the smoothed error count, and its gradient for each etalon."""
        rule = self._nearest_loss if etalons.weights is None else self._sum_loss
        value, pulls = rule(etalons)  # for each etalon, the sum of dloss/d(squared) * (x, 1, .)
        return value, 2 * (pulls[:, -2:-1] * etalons.points - pulls[:, :-2])

    def wrong(self, etalons: Etalons) -> np.ndarray:
        """Mark the rows that the etalons misclassify."""
        winners = [
            etalons.class_distances(np.sqrt(np.abs(squared))).argmin(axis=1)
            for _, squared in self._squared_distances(etalons.points)
        ]
        return np.concatenate(winners) != self.labels

    def grown(
        self, etalons: Etalons, wrong: np.ndarray, room: int, random: np.random.RandomState
    ) -> Etalons:
        """Add an etalon to each class that has `wrong` rows: the `room` most useful of them."""
        distances, rows = Index(etalons.points, n_jobs=self.n_jobs).query(self.points, 1)
        reach, right = distances**2, etalons.labels[rows[:, 0]] == self.labels
        offers = []
        for label, members in enumerate(class_members(self.labels)):
            missed = random.permutation(members[wrong[members]])[:_CANDIDATES]
            if not len(missed):
                continue
            index = Index(self.points[members], n_jobs=self.n_jobs)
            around = index.query(self.points[missed], min(_CANDIDATE_NEIGHBOURS, len(members)))[1]
            candidates = self.points[members[around]].mean(axis=1)
            change = (self.labels == label).astype(float) - right  # if the candidate takes the row
            gains = np.zeros(len(candidates))
            for part, squared in self._squared_distances(candidates):
                gains += change[part] @ (squared < reach[part])
            offers.append((gains.max(), label, candidates[gains.argmax()]))
        taken = sorted(offers, key=lambda offer: -offer[0])[:room]
        labels = np.r_[etalons.labels, [label for _, label, _ in taken]]
        points = np.vstack([etalons.points, *(point for _, _, point in taken)])
        order = np.argsort(labels, kind="stable")
        return Etalons(points[order], labels[order])

    def thinned(self, etalons: Etalons) -> Iterator[tuple[Etalons, float]]:
        """Delete the least useful etalon again and again, and yield the rest with its accuracy."""
        kept = np.arange(len(etalons.labels))
        nearest = Index(etalons.points, n_jobs=self.n_jobs).query(self.points, 2)[1]
        while len(kept) > etalons.labels[-1] + 1:
            right = (etalons.labels[nearest] == self.labels[:, None]).astype(float)
            losses = np.bincount(nearest[:, 0], right[:, 0] - right[:, 1], len(etalons.labels))
            spare = kept[np.bincount(etalons.labels[kept])[etalons.labels[kept]] > 1]
            deleted = spare[losses[spare].argmin()]
            kept = kept[kept != deleted]
            rest = Etalons(etalons.points[kept], etalons.labels[kept])
            yield rest, float(right[:, 0].sum() - losses[deleted]) / len(right)
            stale = (nearest == deleted).any(axis=1)
            index = Index(rest.points, n_jobs=self.n_jobs)
            nearest[stale] = kept[index.query(self.points[stale], 2)[1]]

    def _squared_distances(self, etalons: Floats) -> Iterator[tuple[slice, Floats]]:
        """Yield blocks from BLAS. They steer the fit; predictions use exact distances."""
        lengths = np.einsum("ij,ij->i", etalons, etalons)
        factors = np.vstack([-2 * etalons.T, lengths, np.ones(len(etalons))])
        for part in block_slices(len(self.labels), 8 * len(etalons)):  # small enough for cache
            yield part, self.extended[part] @ factors

    def _nearest_loss(self, etalons: Etalons) -> tuple[float, Floats]:
        n_rows, n_etalons = len(self.labels), len(etalons.labels)
        pairs, energies = np.empty((n_rows, 2), np.intp), np.empty((n_rows, 2))
        bounds = [*etalons.starts.tolist(), n_etalons]
        for part, squared in self._squared_distances(etalons.points):
            labels, rows = self.labels[part], np.arange(len(squared))
            first, last = int(labels[0]), int(labels[-1])
            ends = np.searchsorted(labels, np.arange(first, last + 2)).tolist()
            for label, (start, stop) in enumerate(pairwise(ends), first):
                own = squared[start:stop, bounds[label] : bounds[label + 1]]
                nearest = own.argmin(axis=1)
                pairs[part][start:stop, 0] = nearest + bounds[label]
                energies[part][start:stop, 0] = own[rows[: stop - start], nearest]
                own[:] = np.inf
            pairs[part, 1] = squared.argmin(axis=1)
            energies[part, 1] = squared[rows, pairs[part, 1]]
        value, slopes = _smoothed_errors(np.abs(energies), STEEPNESS["nearest"])
        offsets = np.arange(0, 2 * n_rows + 1, 2)
        spread = csc_array((slopes.ravel(), pairs.ravel(), offsets), shape=(n_etalons, n_rows))
        return value, spread @ self.extended

    def _sum_loss(self, etalons: Etalons) -> tuple[float, Floats]:
        value, pulls = 0.0, np.zeros((len(etalons.labels), self.extended.shape[1]))
        assert etalons.weights is not None
        summing = (
            np.equal.outer(np.arange(etalons.labels[-1] + 1), etalons.labels) * etalons.weights
        )
        for part, squared in self._squared_distances(etalons.points):
            distances = np.sqrt(np.maximum(squared, _TINY, out=squared), out=squared)
            energies, rows = distances @ summing.T, np.arange(len(distances))[:, None]
            rivals = energies.copy()
            rivals[rows, self.labels[part, None]] = np.inf
            pairs = np.column_stack([self.labels[part], rivals.argmin(axis=1)])
            errors, slopes = _smoothed_errors(energies[rows, pairs], STEEPNESS["sum"])
            by_class = np.zeros_like(energies)
            by_class[rows, pairs] = slopes / 2
            value += errors
            pulls += (by_class @ summing / distances).T @ self.extended[part]
        return value, pulls


def _smoothed_errors(energies: Floats, steepness: float) -> tuple[float, Floats]:
    """Return the sum of sigmoid(beta * mu), and its slopes in each row's (E+, E-)."""
    own, rival = energies.T
    total = own + rival + _TINY
    errors = expit(steepness * (own - rival) / total)
    slope = 2 * steepness * errors * (1 - errors) / total**2
    return float(errors.sum()), np.column_stack([slope * rival, -slope * own])
