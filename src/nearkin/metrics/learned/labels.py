"""The labels that a metric learns from, and the rows of each class."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Points, Rows
from nearkin.core.frames import require_present
from nearkin.core.inputs import per_reference


def classes_of(labels: ArrayLike, points: Points, name: str = "labels") -> Rows:
    """Return the class of each reference, counted from 0 in sorted order."""
    checked = per_reference(labels, name, len(points))
    require_present(labels, name)
    return np.unique(checked, return_inverse=True)[1]


def class_members(labels: Rows) -> list[Rows]:
    """Return the rows of each class, in ascending order. Classes are counted from 0."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
