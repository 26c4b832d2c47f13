"""Checks on masks and ballots. They come with every call, so none looks at every reference."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import plain
from nearkin.search.inputs import per_reference
from nearkin.search.terms import Ballots, Mask


def checked_mask(where: ArrayLike, n_references: int) -> Mask:
    """Return whether each reference takes part."""
    mask = per_reference(where, "where", n_references)
    if mask.dtype != bool:
        raise TypeError(
            f"where must be True or False for each reference, not {mask.dtype}. "
            "np.isin(np.arange(len(index)), rows) turns row numbers into that."
        )
    return np.ascontiguousarray(mask)


def checked_ballots(ballots: Ballots, n_references: int) -> Ballots:
    """Return ballots as the kernels read them. A cell's value is checked when it is used."""
    cells, amounts, width = ballots
    cells = np.asarray(cells)
    if cells.ndim != 2 or len(cells) != n_references or cells.dtype.kind not in "iu":
        raise ValueError(
            f"The ballots' cells must be a row of whole numbers for each of the {n_references} "
            f"references, not {cells.dtype} of shape {cells.shape}."
        )
    if amounts is not None:
        amounts = plain(amounts, np.float64)
        if amounts.shape != cells.shape:
            raise ValueError(
                f"The ballots' amounts have shape {amounts.shape}, but their cells {cells.shape}."
            )
    if width < 1:
        raise ValueError(f"The ballots' width must be 1 or more, not {width}.")
    return Ballots(plain(cells, np.intp), amounts, width)
