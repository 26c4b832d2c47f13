"""Cross-validation that takes rare classes and groups as they come."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Rows

N_FOLDS = 5


def split_folds(
    y: NDArray[Any], groups: Rows | None, n_folds: int = N_FOLDS
) -> Iterator[tuple[Rows, Rows]]:
    """Yield repeatable training and test rows, in fewer folds if there are too few groups."""
    folds = deal_folds(y, groups, n_folds)
    if not folds.any():
        raise ValueError("It takes at least two rows, or groups, to hold one out.")
    for fold in range(folds.max() + 1):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def deal_folds(y: NDArray[Any], groups: Rows | None, n_folds: int) -> Rows:
    """Return each row's fold. Groups are dealt out by class and size, so the folds are alike."""
    groups = np.arange(len(y)) if groups is None else groups
    _, firsts, owners, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    lots = np.random.default_rng(0).random(len(sizes))
    classes = np.unique(y[firsts], return_inverse=True)[1]
    return (np.lexsort((lots, sizes, classes)).argsort() % n_folds)[owners]
