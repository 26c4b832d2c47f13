"""Cross-validation that takes rare classes and groups as they come."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Rows

N_FOLDS = 5


def split_folds(
    y: NDArray[Any], groups: Rows | None, n_folds: int = N_FOLDS
) -> Iterator[tuple[Rows, Rows]]:
    """Yield repeatable training and test rows, in fewer folds if there are too few groups.

    Groups, or rows, are dealt out in turn by class and size, so that the folds are alike.
    """
    groups = np.arange(len(y)) if groups is None else groups
    _, firsts, owners, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    if len(sizes) < 2:
        raise ValueError("It takes at least two rows, or groups, to hold one out.")
    lots = np.random.default_rng(0).random(len(sizes))
    classes = np.unique(y[firsts], return_inverse=True)[1]
    folds = (np.lexsort((lots, sizes, classes)).argsort() % n_folds)[owners]
    for fold in range(min(n_folds, len(sizes))):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
