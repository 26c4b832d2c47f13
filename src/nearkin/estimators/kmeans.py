"""K-means on the exact search, which unlike scikit-learn's OpenMP loop survives a fork."""

import numpy as np
from scipy.sparse import csc_array
from sklearn.cluster import kmeans_plusplus

from nearkin.core.arrays import Floats, Rows
from nearkin.metrics.scaling import power_of_two
from nearkin.search import Index

_ITERATIONS = 100
_SETTLED = 1e-3  # the share of the rows that may still be changing cells


def kmeans_cells(
    points: Floats, n_cells: int, random: np.random.RandomState, n_jobs: int | None
) -> Rows:
    """Return each point's cell, counted from 0. Too few distinct points make fewer cells."""
    points = points - points[0]
    points /= power_of_two(np.abs(points).max())  # the seeding squares coordinates
    centres = kmeans_plusplus(points, min(n_cells, len(points)), random_state=random)[0]
    cells = np.full(len(points), -1)
    for _ in range(_ITERATIONS):
        nearest = Index(centres, n_jobs=n_jobs).query(points, 1)[1][:, 0]
        moved = np.mean(nearest != cells)
        cells = np.unique(nearest, return_inverse=True)[1]
        if moved <= _SETTLED:
            break
        centres = cell_means(points, cells)
    return cells


def cell_means(points: Floats, cells: Rows) -> Floats:
    """Return the mean of the points in each cell. No cell may be empty."""
    shares = 1 / np.bincount(cells)[cells]
    return csc_array((shares, cells, np.arange(len(cells) + 1))) @ points
