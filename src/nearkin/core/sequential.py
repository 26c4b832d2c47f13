"""Training loops in which each step depends on the last, so that numpy cannot batch them."""

import numpy as np

from nearkin.core import _core
from nearkin.core.arrays import Floats, Rows, plain


def perceptron_epoch(
    points: Floats, labels: Rows, order: Rows, weights: Floats, margin: float, rate: float
) -> int:
    """Visit `points` in `order`, correct `weights` in place, and return the number of corrections.

    `weights` has a row for each class. Where a point's class leads its best rival (the lowest
    index among equals) by `margin` or less, `rate * point` moves from the rival to the class.
    """
    points, labels, order = plain(points, np.float64), plain(labels), plain(order)
    return _core.perceptron_epoch(points, labels, order, weights, margin, rate)
