"""Feature weights that keep a class's rows close to each other and far from the rest.

For a row i of the class and a feature k, let R[i, k] be the mean gap to the other rows of the
class, and Q[i, k] the mean gap to all foreign rows. The weights b maximise |Qb|^2 - |Rb|^2.
"""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Floats, Points
from nearkin.core.base_distance import EUCLIDEAN
from nearkin.metrics.fitted import Metric, PerClassMetric
from nearkin.metrics.learned.labels import class_members, classes_of
from nearkin.metrics.scaling import Standardiser, order_by_value
from nearkin.metrics.weighting import weighted

_FEW_FEATURES = 96  # up to here a dense eigensolver is the quicker


def dissipative(points: Points, labels: ArrayLike | None = None, per_class: bool = False) -> Metric:
    if labels is None:
        raise ValueError('metric="dissipative" needs labels: the class of each reference.')
    classes, standardiser = classes_of(labels, points), Standardiser.fit(points)
    standardised = standardiser.apply(points)
    order = order_by_value(standardised, classes)
    weights = feature_weights(standardised[order], classes[order])
    shared = weighted(EUCLIDEAN, points, standardiser.factors)
    metric = PerClassMetric(shared.base, shared.maps, classes=classes, weights=weights)
    return metric if per_class else metric.pooled()


def feature_weights(standardised: Floats, labels: ArrayLike) -> Floats:
    """Return a row of weights, non-negative and of length 1, for each class in sorted order.

    A constant feature gets 0. Where nothing sets a class apart, the others get equal weights.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    weights = np.zeros((classes.max() + 1, standardised.shape[1]))
    varying = (standardised != standardised[0]).any(axis=0)
    if not varying.any():
        return weights
    features = np.ascontiguousarray(standardised.T[varying])
    to_all = _gap_sums(features)
    for class_weights, members in zip(weights, class_members(classes), strict=True):
        n_foreign = len(classes) - len(members)
        direction = np.ones(len(features))
        if len(members) > 1 and n_foreign:
            to_own = _gap_sums(features.take(members, axis=1))
            to_foreign = to_all.take(members, axis=1) - to_own
            direction = _best_direction(to_foreign / n_foreign, to_own / (len(members) - 1))
        class_weights[varying] = direction / np.linalg.norm(direction)
    return weights


def _gap_sums(features: Floats) -> Floats:
    """Return the sum of |x_i - x_j| over j, along each row, by sorting in place of pairing."""
    n_values = features.shape[1]
    sums = np.empty_like(features)
    balance = 2.0 * np.arange(1, n_values + 1) - n_values  # values up to this one, less the rest
    step = max(1, 2**16 // n_values)
    for start in range(0, len(features), step):
        values = features[start : start + step]
        order = values.argsort(axis=1)
        order += np.arange(0, values.size, n_values)[:, None]
        ascending = values.take(order)
        running = ascending.cumsum(axis=1)
        sums[start : start + step].put(order, ascending * balance + running[:, -1:] - 2 * running)
    return sums


def _best_direction(foreign: Floats, own: Floats) -> Floats:
    """Return the clipped leading eigenvector of Q'Q - R'R, given Q' and R'."""
    if len(own) <= _FEW_FEATURES:
        values, vectors = np.linalg.eigh(foreign @ foreign.T - own @ own.T)
        value, direction = values[-1], vectors[:, -1]
    else:
        value, direction = _leading_eigenpair(foreign, own)
    if value <= 1e-12 * np.vdot(foreign, foreign):
        return np.ones(len(own))
    return np.maximum(direction if direction @ foreign.sum(axis=1) > 0 else -direction, 0)


def _leading_eigenpair(foreign: Floats, own: Floats) -> tuple[float, Floats]:
    """Run Lanczos's method, which never forms the matrix. SciPy's is slow to import."""
    basis = np.empty((0, len(own)))
    diagonal: list[float] = []
    couplings: list[float] = []
    size = np.vdot(foreign, foreign) + np.vdot(own, own)
    vector = np.random.default_rng(0).random(len(own))  # no symmetry hides the answer from it
    while True:
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
        vector = foreign @ (basis[-1] @ foreign) - own @ (basis[-1] @ own)
        diagonal.append(vector @ basis[-1])
        for _ in range(2):  # the second pass removes what rounding left of the first
            vector -= (basis @ vector) @ basis
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(couplings, -1))
        couplings.append(float(np.linalg.norm(vector)))
        if couplings[-1] * abs(vectors[-1, -1]) <= 1e-15 * size or len(basis) == len(own):
            return values[-1], vectors[:, -1] @ basis
