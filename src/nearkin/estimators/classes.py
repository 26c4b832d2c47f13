"""Ways to divide the training rows by class."""

from collections.abc import Iterator

import numpy as np

from nearkin.core.arrays import Rows
from nearkin.estimators.folds import deal_folds


def class_members(labels: Rows) -> list[Rows]:
    """Return the rows of each class, in ascending order. Classes are counted from 0."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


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
        dealt = deal_folds(labels, groups, n_folds)
        folds = [dealt[rows] for rows in shuffled]
    for fold in range(n_folds):
        held = [(own == fold) & (own != fold).any() for own in folds]
        yield (
            [rows[~mask] for rows, mask in zip(shuffled, held, strict=True)],
            [rows[mask] for rows, mask in zip(shuffled, held, strict=True)],
        )
