"""Maps whose result for a row does not depend on the batch, the threads or the CPU."""

import numpy as np

from nearkin.core import _core, costs
from nearkin.core.arrays import Floats, Points, plain
from nearkin.core.threads import run_chunks


def project(points: Points, centre: Floats, matrix: Floats, n_threads: int = 1) -> Floats:
    """Return `(points - centre) @ matrix`, summed in one fixed order, which BLAS does not do."""
    points, centre = plain(points), plain(centre, np.float64)
    axes = plain(matrix.T, np.float64)
    mapped = np.empty((len(points), len(axes)))
    run_chunks(
        lambda chunk: _core.project(points[chunk], centre, axes, mapped[chunk]),
        len(points),
        axes.size * costs.PRODUCT + points.shape[1] * costs.MAPPED_VALUE,
        n_threads,
        at_least=96,
    )
    return mapped


def bend(points: Points, knots: Floats, heights: Floats, n_threads: int = 1) -> Floats:
    """Return each value's height on its feature's curve, which is flat past the knots."""
    points, knots, heights = plain(points), plain(knots, np.float64), plain(heights, np.float64)
    mapped = np.empty(points.shape)
    run_chunks(
        lambda chunk: _core.bend(points[chunk], knots, heights, mapped[chunk]),
        len(points),
        points.shape[1] * 2 * costs.MAPPED_VALUE,
        n_threads,
    )
    return mapped


def unit_rows(points: Points, *, centred: bool = False, n_threads: int = 1) -> Floats:
    """Scale each row to length 1, after subtracting its mean if `centred`. Zero rows stay zero."""
    points = plain(points)
    mapped = np.empty(points.shape)
    run_chunks(
        lambda chunk: _core.unit_rows(points[chunk], centred, mapped[chunk]),
        len(points),
        points.shape[1] * costs.MAPPED_VALUE,
        n_threads,
    )
    return mapped
