"""Divide the training rows by class."""

import numpy as np

from nearkin.core.arrays import Rows


def class_members(labels: Rows) -> list[Rows]:
    """Return the rows of each class, in ascending order. Classes are counted from 0."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
