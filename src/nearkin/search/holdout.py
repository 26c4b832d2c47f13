"""Queries taken from the references, for leave-one-out and leave-group-out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Mask, Rows
from nearkin.core.inputs import per_reference
from nearkin.search.arguments import checked_rows
from nearkin.search.terms import Exclusion


@dataclass(frozen=True)
class Holdout:
    """Queries that are references themselves, each answered without itself or its group.

    A row is left out by its number, so its duplicates stay. With `groups`, fewer than k rows may
    remain for a query; `Index.query` then fills its last places with distance inf and row -1.

    Parameters
    ----------
    rows : array of int, optional
        Which references to query. All of them by default.
    groups : array, optional
        A group for every reference. By default each is a group of its own.

    Examples
    --------
    >>> from nearkin import Holdout, Index
    >>> index = Index([[0], [1], [5]])
    >>> index.query(Holdout(rows=[0], groups=["a", "a", "b"]), k=2)
    (array([[ 5., inf]]), array([[ 2, -1]]))
    """

    rows: ArrayLike | None = None
    groups: ArrayLike | None = None


def resolve(holdout: Holdout, n_numbers: int, live: Mask | None) -> tuple[Rows, Exclusion]:
    """Return the checked rows to query, and the pairs to leave out."""
    if holdout.rows is not None:
        rows = checked_rows(holdout.rows, n_numbers, live)
    else:
        rows = np.arange(n_numbers) if live is None else np.flatnonzero(live)
    if holdout.groups is None:
        return rows, Exclusion(rows)
    named = per_reference(holdout.groups, "groups", n_numbers)
    groups = np.unique(named, return_inverse=True)[1]
    return rows, Exclusion(groups[rows], groups)
