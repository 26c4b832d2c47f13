"""Checks on the arguments of a search. Each error names the argument and the place in it.

A mask and ballots come with every row that an estimator predicts, so their checks take no pass
over the references.
"""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Floats, Mask, Rows, plain
from nearkin.core.frames import require_present
from nearkin.core.inputs import per_reference
from nearkin.core.limits import MAX_CLASSES, check_count
from nearkin.search.terms import KERNELS, Ballots, Potential, Voters


def checked_k(k: int, n_references: int, held_out: bool) -> int:
    """Return the number of neighbours, if there are so many references to choose from."""
    if type(k) is not int and (isinstance(k, bool) or not isinstance(k, Integral)):
        raise TypeError(f"k must be a whole number, not {k!r}.")
    most = n_references - held_out
    if not 1 <= int(k) <= most:
        which = "references other than the query itself" if held_out else "references"
        raise ValueError(f"k must be from 1 to {most}, the number of {which}, but it is {k}.")
    return int(k)


def checked_radii(given: ArrayLike, name: str, signed: bool = False) -> Floats:
    """Return one radius or several as a 1-D array. Only a `signed` metric has negative ones."""
    radii = np.array(given, np.float64, ndmin=1)
    if radii.ndim != 1:
        raise ValueError(f"{name} must be a number or a 1-D array, not of shape {radii.shape}.")
    if not (usable := radii >= (-np.inf if signed else 0)).all():
        raise ValueError(f"{name} must be 0 or more, not {radii[usable.argmin()]}.")
    return radii


def checked_potentials(given: Sequence[Potential]) -> list[Potential]:
    """Return one or more potentials with known kernels and positive, finite parameters."""
    potentials = [given] if isinstance(given, Potential) else list(given)
    if not potentials:
        raise ValueError("potentials is empty. Pass at least one Potential.")
    for kernel, width, power in potentials:
        if kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {', '.join(KERNELS)}, not {kernel!r}.")
        if not (0 < width < np.inf and 0 < power < np.inf):
            raise ValueError(
                f"A potential's width and power must be positive and finite, not {width}, {power}."
            )
    return potentials


def checked_voters(labels: ArrayLike, weights: ArrayLike | None, n_references: int) -> Voters:
    """Return the class number and the finite weight of each reference."""
    classes = per_reference(labels, "labels", n_references)
    if classes.dtype.kind not in "biu":
        require_present(classes, "labels")
    if classes.dtype.kind not in "biu" or classes.min() < 0:
        raise ValueError(
            "labels must be class numbers, counted from 0. "
            "np.unique(y, return_inverse=True) turns any labels into those."
        )
    n_classes = int(classes.max()) + 1
    check_count(n_classes, MAX_CLASSES, "classes")
    votes = None
    if weights is not None:
        votes = plain(per_reference(weights, "weights", n_references), np.float64)
        if not np.isfinite(votes).all():
            row = np.isfinite(votes).argmin()
            raise ValueError(f"weights must be finite, but row {row} has {votes[row]}.")
    return Voters(plain(classes, np.intp), n_classes, votes)


def checked_order(given: ArrayLike, rows: Rows) -> Rows:
    """Return an order in which to visit these rows."""
    order = per_reference(given, "order", len(rows))
    if not np.array_equal(np.sort(order), rows):
        raise ValueError(f"order must hold each row from {rows[0]} to {rows[-1]} once.")
    return plain(order, np.intp)


def checked_rows(given: ArrayLike, n_numbers: int, live: Mask | None) -> Rows:
    """Return the numbers of references that have not been removed."""
    rows = np.asarray(given)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(
            f"rows must be a 1-D array of row numbers, not {rows.dtype} of shape {rows.shape}."
        )
    outside = (rows < 0) | (rows >= n_numbers)
    if outside.any():
        raise ValueError(
            f"rows contains {rows[outside][0]}, but the references are 0 to {n_numbers - 1}."
        )
    rows = np.ascontiguousarray(rows, np.intp)
    if live is not None and not live[rows].all():
        raise ValueError(f"rows contains {rows[~live[rows]][0]}, which has been removed.")
    return rows


def radius_of_each(radii: Floats, n_queries: int) -> Floats:
    """Return a radius for each query, from one for each or one for all."""
    if len(radii) not in (1, n_queries):
        raise ValueError(f"r has {len(radii)} radii, but there are {n_queries} queries.")
    return radii if len(radii) == n_queries else radii.repeat(n_queries)


def checked_mask(where: ArrayLike, n_references: int) -> Mask:
    """Return whether each reference takes part."""
    mask = per_reference(where, "where", n_references)
    if mask.dtype != bool:
        raise TypeError(
            f"where must be True or False for each reference, not {mask.dtype}. "
            "np.isin(np.arange(index.next_row), rows) turns row numbers into that."
        )
    return np.ascontiguousarray(mask)


def checked_ballots(ballots: Ballots, n_references: int) -> Ballots:
    """Return ballots as the kernels read them. A cell's value is checked when it is used."""
    cells, amounts, width = np.asarray(ballots.cells), ballots.amounts, ballots.width
    if cells.ndim != 2 or len(cells) != n_references or cells.dtype.kind not in "iu" or width < 1:
        raise ValueError(
            f"Ballots need a width, and a row of whole numbers for each of the {n_references} "
            f"references, not {width} and {cells.dtype} of shape {cells.shape}."
        )
    if amounts is not None and (amounts := plain(amounts, np.float64)).shape != cells.shape:
        raise ValueError(f"The amounts have shape {amounts.shape}, but the cells {cells.shape}.")
    usable = cells is ballots.cells and cells.dtype == np.intp and cells.flags.carray
    if usable and amounts is ballots.amounts:
        return ballots
    return Ballots(plain(cells, np.intp), amounts, width)
