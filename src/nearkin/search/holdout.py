"""Queries taken from the references, for leave-one-out and leave-group-out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Rows
from nearkin.search.arguments import per_reference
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


def resolve(holdout: Holdout, n_references: int) -> tuple[Rows | None, Exclusion]:
    """Return the checked rows to query (None for all), and the pairs to leave out."""
    rows = None if holdout.rows is None else _checked_rows(holdout.rows, n_references)
    if holdout.groups is None:
        return rows, Exclusion(np.arange(n_references) if rows is None else rows)
    named = per_reference(holdout.groups, "groups", n_references)
    groups = np.unique(named, return_inverse=True)[1]
    return rows, Exclusion(groups if rows is None else groups[rows], groups)


def _checked_rows(given: ArrayLike, n_references: int) -> Rows:
    rows = np.asarray(given)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(
            f"rows must be a 1-D array of row numbers, not {rows.dtype} of shape {rows.shape}."
        )
    outside = (rows < 0) | (rows >= n_references)
    if outside.any():
        raise ValueError(
            f"rows contains {rows[outside][0]}, but the references are 0 to {n_references - 1}."
        )
    return np.ascontiguousarray(rows, np.intp)
