"""Cross-validation that takes rare classes and groups as they come."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np

from nearkin.core.arrays import Array, Rows
from nearkin.metrics.learned.labels import class_members

N_FOLDS = 5


def split_folds(
    y: Array, groups: Rows | None, n_folds: int = N_FOLDS
) -> Iterator[tuple[Rows, Rows]]:
    """Yield repeatable training and test rows, in fewer folds if there are too few groups."""
    if not isinstance(n_folds, Integral) or n_folds < 2:
        raise ValueError(f"folds must be a whole number from 2, not {n_folds!r}.")
    folds = _deal(y, groups, n_folds)
    if not folds.any():
        raise ValueError("It takes at least two rows, or groups, to hold one out.")
    for fold in range(folds.max() + 1):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _deal(y: Array, groups: Rows | None, n_folds: int) -> Rows:
    """Return each row's fold. Groups are dealt out by class and size, so the folds are alike."""
    groups = np.arange(len(y)) if groups is None else groups
    _, firsts, owners, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    lots = np.random.default_rng(0).random(len(sizes))
    classes = np.unique(y[firsts], return_inverse=True)[1]
    return (np.lexsort((lots, sizes, classes)).argsort() % n_folds)[owners]


def stratified_folds(
    labels: Rows, groups: Rows | None, n_folds: int, random: np.random.RandomState
) -> Iterator[tuple[list[Rows], list[Rows]]]:
    """Yield the rows of each class to train on and to hold out, both in random order.

    A class that lies in one fold is never held out, so every fold trains on every class.
    """
    shuffled = [random.permutation(rows) for rows in class_members(labels)]
    if groups is None:
        folds = [np.arange(len(rows)) % n_folds for rows in shuffled]
    else:
        dealt = _deal(labels, groups, n_folds)
        folds = [dealt[rows] for rows in shuffled]
    for fold in range(n_folds):
        held = [(own == fold) & (own != fold).any() for own in folds]
        yield (
            [rows[~mask] for rows, mask in zip(shuffled, held, strict=True)],
            [rows[mask] for rows, mask in zip(shuffled, held, strict=True)],
        )
