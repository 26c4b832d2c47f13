"""Ways to divide the training rows by class."""

from collections.abc import Iterator

import numpy as np

from nearkin.arrays import Rows


def class_members(labels: Rows) -> list[Rows]:
    """Return the rows of each class, in ascending order. Classes are counted from 0."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


def stratified_folds(
    members: list[Rows], n_folds: int, random: np.random.RandomState
) -> Iterator[tuple[list[Rows], list[Rows]]]:
    """Yield the rows of each class to train on and to hold out, both in random order.

    A class of one row is never held out, so every fold trains on every class.
    """
    shuffled = [random.permutation(rows) for rows in members]
    for fold in range(n_folds):
        held = [(np.arange(len(rows)) % n_folds == fold) & (len(rows) > 1) for rows in shuffled]
        yield (
            [rows[~mask] for rows, mask in zip(shuffled, held, strict=True)],
            [rows[mask] for rows, mask in zip(shuffled, held, strict=True)],
        )
