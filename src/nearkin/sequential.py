"""Training loops in which each step depends on the last, so that numpy cannot batch them."""

import numpy as np

from nearkin.arrays import Floats, Rows


def perceptron_epoch(
    points: Floats, labels: Rows, order: Rows, weights: Floats, margin: float, rate: float
) -> int:
    """Visit `points` in `order`, correct `weights` in place, and return the number of corrections.

    `weights` has a row for each class. Where a point's class leads its best rival (the lowest
    index among equals) by `margin` or less, `rate * point` moves from the rival to the class.
    """
    corrections = 0
    for row in order:
        scores = weights @ points[row]
        own = scores[labels[row]]
        scores[labels[row]] = -np.inf
        rival = scores.argmax()
        if own - scores[rival] <= margin:
            weights[labels[row]] += rate * points[row]
            weights[rival] -= rate * points[row]
            corrections += 1
    return corrections
