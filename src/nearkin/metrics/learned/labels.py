"""The labels that a metric learns from."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Points, Rows
from nearkin.core.frames import require_present


def classes_of(labels: ArrayLike, points: Points) -> Rows:
    """Return the class of each reference, counted from 0 in sorted order."""
    checked = np.asarray(labels)
    if checked.shape != (len(points),):
        raise ValueError(
            f"labels must have one value for each of the {len(points)} references, "
            f"but its shape is {checked.shape}."
        )
    require_present(labels, "labels")
    return np.unique(checked, return_inverse=True)[1]
