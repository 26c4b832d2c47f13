"""Class shares for the methods whose own output is a score or a distance, and not a vote."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from nearkin.core.arrays import Floats, Rows

_LOG_RANGE = (-4.0, 9.0)  # of the sharpness, in units of the scores' spread


def shares_of_scores(scores: Floats, sharpness: float) -> Floats:
    """Return shares in proportion to `exp(sharpness * score)`."""
    return softmax(sharpness * scores, axis=1)


def shares_of_distances(distances: Floats, power: float) -> Floats:
    """Return shares in proportion to `distance ** -power`. Classes at distance 0 take all."""
    nearest = distances.min(axis=1, keepdims=True)
    ratios = np.divide(nearest, distances, out=np.ones_like(distances), where=distances > nearest)
    ratios **= power
    return ratios / ratios.sum(axis=1, keepdims=True)


def fit_sharpness(scores: Floats, labels: Rows) -> float:
    """Return the sharpness under which `shares_of_scores` makes `labels` likeliest.

    One more row, wrong by the mean lead of the winner, keeps faultless scores short of certainty.
    """
    gaps = scores - scores.max(axis=1, keepdims=True)
    spread = -gaps.sum() / max(1, gaps.size - len(gaps))
    if spread == 0:
        return 1.0
    gaps /= spread
    shortfall = 1 - gaps[np.arange(len(labels)), labels].sum()

    def loss(log_sharpness: float) -> float:
        sharpness = np.exp(log_sharpness)
        return np.log(np.exp(sharpness * gaps).sum(axis=1)).sum() + sharpness * shortfall

    best = minimize_scalar(loss, bounds=_LOG_RANGE, options={"xatol": 0.01})
    return float(np.exp(best.x) / spread)
