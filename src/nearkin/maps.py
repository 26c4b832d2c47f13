"""Linear maps whose result for a row does not depend on the batch, the threads or the CPU."""

import numpy as np

from nearkin.arrays import Floats, Points


def project(points: Points, centre: Floats, matrix: Floats, n_threads: int = 1) -> Floats:
    """Return `(points - centre) @ matrix`, summed in one fixed order, which BLAS does not do."""
    return np.einsum("ij,jk->ik", points - centre, matrix)


def unit_rows(points: Points, *, centred: bool = False, n_threads: int = 1) -> Floats:
    """Scale each row to length 1, after subtracting its mean if `centred`. Zero rows stay zero."""
    rows = points.astype(np.float64)
    if centred:
        rows -= rows[:, :1].copy()
        rows -= rows.mean(axis=1, keepdims=True)
    lengths = np.hypot.reduce(rows, axis=1, keepdims=True, initial=0.0)
    return rows / np.where(lengths > 0, lengths, 1)
