"""The boundary between two classes: its pairs of rows, and the surface through their midpoints."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from nearkin.classifiers.hypersurface.polynomials import kernel
from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import block_slices
from nearkin.search import Index

_ROUNDING_RIDGE = 1e-11  # relative; keeps the kernel definite where an outlier dwarfs the ridge


class Boundary:
    """Joins each row of two classes to its nearest in the other.

    `pairs` holds a position in `first` and one in `second`, shortest pair first. Beyond
    `max_pairs`, they are thinned evenly by length.
    """

    def __init__(self, first: Floats, second: Floats, max_pairs: int, n_jobs: int | None) -> None:
        self.first, self.second = first, second
        out_lengths, out_ends = Index(second, n_jobs=n_jobs).query(first, 1)
        back_lengths, back_ends = Index(first, n_jobs=n_jobs).query(second, 1)
        starts = np.concatenate([np.arange(len(first)), back_ends[:, 0]])
        ends = np.concatenate([out_ends[:, 0], np.arange(len(second))])
        lengths = np.concatenate([out_lengths[:, 0], back_lengths[:, 0]])
        kept = np.unique(starts * len(second) + ends, return_index=True)[1]
        kept = kept[np.argsort(lengths[kept], kind="stable")]
        kept = kept[np.linspace(0, len(kept) - 1, min(len(kept), max_pairs)).round().astype(int)]
        self.pairs: Rows = np.column_stack([starts[kept], ends[kept]])

    def fit(self, degrees: Sequence[int], ridges: Sequence[float]) -> Self:
        """Fit a surface for each degree and ridge, positive on the side of `first`."""
        self.supports, targets = self._supports()
        products = self.supports @ self.supports.T
        grams = (kernel(products, self.supports.shape[1], degree) for degree in degrees)
        weights = np.array([[_regress(gram, targets, ridge) for ridge in ridges] for gram in grams])
        self.degrees, self.weights, self.thresholds = degrees, weights, np.zeros(weights.shape[:2])
        own, other = self.values(self.first), self.values(self.second)
        for setting in np.ndindex(self.thresholds.shape):
            self.thresholds[setting] = best_threshold(own[setting], other[setting])
        return self

    def values(self, points: Floats) -> Floats:
        """Return degrees x ridges x points. BLAS rounds by batch, so this is for fitting alone."""
        values = np.empty((*self.thresholds.shape, len(points)))
        for part in block_slices(len(points), 8 * len(self.supports)):  # small enough for cache
            products = self.supports @ points[part].T
            for row, degree in enumerate(self.degrees):
                values[row, :, part] = self.weights[row] @ kernel(products, points.shape[1], degree)
        return values - self.thresholds[..., None]

    def _supports(self) -> tuple[Floats, Floats]:
        """Return the points to regress on and their targets: 1 and -1 at the ends, 0 between.

        A point counts once, or else a stray row that is nearest to many would rule the fit.
        """
        starts, ends = self.pairs.T
        own, other = self.first[np.unique(starts)], self.second[np.unique(ends)]
        points = np.vstack([own, other, (self.first[starts] + self.second[ends]) / 2])
        targets = np.repeat([1.0, -1.0, 0.0], [len(own), len(other), len(starts)])
        as_bytes = points.view(f"V{points.shape[1] * points.itemsize}")[:, 0]
        _, distinct, same = np.unique(as_bytes, return_index=True, return_inverse=True)
        return points[distinct], np.bincount(same, targets) / np.bincount(same)


def best_threshold(own: Floats, other: Floats) -> float:
    """Return the level with the fewest `own` values below and `other` above; 0 if it is as good."""
    own, other = np.sort(own), np.sort(other)
    values = np.unique(np.concatenate([own, other]))
    levels = np.append(0, (values[:-1] + values[1:]) / 2)
    errors = np.searchsorted(own, levels) - np.searchsorted(other, levels)
    best = levels[errors == errors.min()]
    return float(best[np.abs(best).argmin()])


def compactness(points: Floats, members: list[Rows], n_jobs: int | None) -> Floats:
    """Return each class's least distance to a foreign row, divided by its diameter."""
    gaps = np.full(len(members), np.inf)
    for label, own in enumerate(members[:-1]):
        later = members[label + 1 :]
        distances = Index(points[own], n_jobs=n_jobs).query(points[np.concatenate(later)], 1)[0]
        between = np.minimum.reduceat(distances[:, 0], np.cumsum([0, *map(len, later[:-1])]))
        gaps[label] = min(gaps[label], between.min())
        np.minimum(gaps[label + 1 :], between, out=gaps[label + 1 :])
    diameters = np.array([_diameter(points[own], n_jobs) for own in members])
    return np.divide(gaps, diameters, out=np.where(gaps > 0, np.inf, 0), where=diameters > 0)


def _diameter(points: Floats, n_jobs: int | None) -> float:
    """Return the longest distance. A pair is no longer than its two distances to the centre."""
    radii = np.linalg.norm(points - points.mean(axis=0), axis=1)
    order = np.argsort(-radii)
    points, radii = points[order], radii[order]
    longest = float(np.linalg.norm(points - points[0], axis=1).max())
    for part in block_slices(len(points), len(points)):
        partners = points[part.start : np.count_nonzero(radii + radii[part.start] > longest)]
        if not len(partners):
            break
        longest = max(longest, Index(points[part], n_jobs=n_jobs).distances(partners).max())
    return longest


def _regress(gram: Floats, targets: Floats, ridge: float) -> Floats:
    system = gram.copy()
    np.fill_diagonal(system, gram.diagonal() * (1 + _ROUNDING_RIDGE) + len(targets) * ridge)
    factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, targets, check_finite=False)
