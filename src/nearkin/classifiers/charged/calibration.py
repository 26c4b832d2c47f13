"""Turn the scores of charged potentials, which may be below 0 or above 1, into class shares."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nearkin.core.arrays import Floats, Rows

_SOFTNESS = 0.05  # well above this, the second term is the log of the score
_USUAL_SLOPES = np.array([2.0, 0.7])
_PRECISIONS = [5.0, 5.0, 4.0]  # of the two slopes' terms, and of the priors' part in the offsets
_OFFSET_PRECISION = 40.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """A softmax of `slopes[0] * score + slopes[1] * asinh(score / 0.05) + offsets`."""

    slopes: Floats
    offsets: Floats

    @classmethod
    def fit(cls, scores: Floats, labels: Rows, weights: Floats, priors: Floats) -> Self:
        """Minimise the log loss of held-out scores. With few rows, usual values prevail."""
        present = priors > 0
        log_priors = np.log(priors, out=np.zeros(len(priors)), where=present)
        absent = np.where(present, 0, -1e3)
        terms = np.stack([scores, np.arcsinh(scores / _SOFTNESS)], axis=2)
        truths = np.arange(len(labels)), labels
        weights = weights / (weights.mean() if len(weights) else 1)

        def unpacked(packed: Floats) -> tuple[Floats, Floats]:
            # The offsets can follow the priors together, which they must where scores say nothing.
            slopes = _USUAL_SLOPES * (2 * np.exp(packed[:2]) - 1)
            return slopes, packed[2] * log_priors + packed[3:] + absent

        precisions = np.append(_PRECISIONS, np.full(len(priors), _OFFSET_PRECISION))

        def loss(packed: Floats) -> tuple[float, Floats]:
            slopes, offsets = unpacked(packed)
            logs = log_softmax(terms @ slopes + offsets, axis=1)
            by_logit = np.exp(logs) * weights[:, None]
            by_logit[truths] -= weights
            by_slope, by_offset = np.tensordot(by_logit, terms, 2), by_logit.sum(axis=0)
            gradient = np.concatenate(
                [by_slope * (slopes + _USUAL_SLOPES), [by_offset @ log_priors], by_offset]
            )
            pull = precisions * packed
            return packed @ pull / 2 - weights @ logs[truths], gradient + pull

        bounds = [(np.log(0.5), 8)] * 2 + [(-8, 8)] * (len(precisions) - 2)  # no slope is below 0
        best = minimize(loss, 0 * precisions, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
        return cls(*unpacked(best.x))

    def shares(self, scores: Floats) -> Floats:
        """Return the class shares for queries x classes of scores."""
        logits = np.arcsinh(scores / _SOFTNESS)
        logits *= self.slopes[1]
        logits += self.slopes[0] * scores + self.offsets
        return softmax(logits, axis=1)
