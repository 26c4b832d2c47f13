"""Queries taken from the references, for leave-one-out and leave-group-out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Rows
from nearkin.core.inputs import per_reference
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


def exclusion_for(holdout: Holdout, rows: Rows, n_numbers: int) -> Exclusion:
    """Return the pairs to leave out when these checked rows are the queries."""
    if holdout.groups is None:
        return Exclusion(rows)
    named = per_reference(holdout.groups, "groups", n_numbers)
    groups = np.unique(named, return_inverse=True)[1]
    return Exclusion(groups[rows], groups)
