"""What a metric is learnt by: how well charged potentials predict each row from the others.

For a block of rows, let K = exp(-distances) + noise on the diagonal, P its inverse, and Y the
targets. The charges are q = PY, and a row that is left out misses its target by r = q / P_ii. For a
group g that is left out whole, r_g = inv(P_gg) q_g. The loss is the cross-entropy of a softmax of
the left-out scores, or for numbers the log of the mean squared miss. With u = inv(P_gg) dloss/dr,

    dloss/dK = P (u r', within groups) P - P u q'.

The likelihood of a Gaussian process would be cheaper, but it has no floor where rows of one class
coincide, and so it rewards a metric for collapsing them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.core import _core
from nearkin.core.arrays import Rows

Singles = NDArray[np.float32]

LEAST_NOISE = 1e-3  # float32 distances between near rows are off by a third of this
_CLOSEST = 1e-3  # nearer rows pull on each other less, as they have no direction to speak of


class Blocks(NamedTuple):
    """Blocks of rows, each solved by itself. Every array is blocks x rows x ..."""

    points: Singles
    targets: Singles  # centred indicators of the classes, or standardised values
    weights: Singles
    groups: Rows | None


class Slopes(NamedTuple):
    """The loss's derivatives by the points, and by the logs of the noise and the sharpness."""

    points: Singles
    noise: float
    sharpness: float


def loss_slopes(blocks: Blocks, noise: float, sharpness: float, priors: Singles | None) -> Slopes:
    """Differentiate the summed loss of all rows. `priors` are the classes' shares, if any."""
    points = blocks.points - blocks.points.mean(axis=1, keepdims=True)
    distances, noises = _distances(points), noise / blocks.weights
    potentials = np.exp(-distances)
    system = potentials.copy()
    _diagonal(system)[:] += noises + LEAST_NOISE
    inverse = _inverted(system)
    charges = inverse @ blocks.targets
    if blocks.groups is None:
        spreads = np.reciprocal(_diagonal(inverse))[..., None]
        misses = spreads * charges
    else:
        together = blocks.groups[:, :, None] == blocks.groups[:, None, :]
        spreads = _inverted(inverse * together)
        misses = spreads @ charges
    if priors is None:
        by_miss, by_sharpness = _squared_error_slopes(misses, blocks.weights), 0.0
    else:
        by_miss, by_sharpness = _cross_entropy_slopes(misses, blocks, sharpness, priors)
    if blocks.groups is None:
        by_charge = spreads * by_miss
        left = inverse * (by_charge * misses).sum(axis=2)[:, None, :]
    else:
        by_charge = spreads @ by_miss
        left = inverse @ (by_charge @ misses.mT * together)
    left -= charges @ by_charge.mT
    pulls = left @ inverse
    by_noise = float(np.vdot(_diagonal(pulls), noises))
    _diagonal(pulls)[:] = 0
    pulls *= potentials
    pulls /= np.maximum(distances, _CLOSEST, out=distances)
    totals = pulls.sum(axis=1) + pulls.sum(axis=2)
    by_point = pulls @ points + pulls.mT @ points - totals[..., None] * points
    return Slopes(by_point, by_noise, by_sharpness)


def _squared_error_slopes(misses: Singles, weights: Singles) -> Singles:
    weighted = misses * weights[..., None]
    return weighted / (np.vdot(weighted, misses) / weights.sum() + np.float32(1e-12))


def _cross_entropy_slopes(
    misses: Singles, blocks: Blocks, sharpness: float, priors: Singles
) -> tuple[Singles, float]:
    indicators = blocks.targets + priors
    logits = (indicators - misses) * sharpness
    shares = np.exp(logits - logits.max(axis=2, keepdims=True))
    shares /= shares.sum(axis=2, keepdims=True)
    by_logit = (shares - indicators) * blocks.weights[..., None]
    return by_logit * -sharpness, float(np.vdot(by_logit, logits))


def _distances(points: Singles) -> Singles:
    lengths = np.square(points).sum(axis=2)
    squares = (points * -2) @ points.mT
    squares += lengths[:, :, None]
    squares += lengths[:, None, :]
    _diagonal(squares)[:] = 0
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def _diagonal(matrices: Singles) -> Singles:
    return np.einsum("bii->bi", matrices)


def _inverted(matrices: Singles) -> Singles:
    _core.invert(matrices)
    return matrices
