"""Combine the neighbours found in separate parts of the references."""

from collections.abc import Sequence

import numpy as np

from nearkin.core.arrays import Floats, Rows
from nearkin.core.pieces import Pairs
from nearkin.search.terms import Ballots, Neighbors


def merge_ties(parts: Sequence[Neighbors], k: int, ballots: Ballots | None) -> Neighbors:
    """Return the k nearest of all `parts` and, given `ballots`, the ties at the k-th distance.

    Each part lists at least k rows, or all that it has. One part alone is cut down to a smaller k.
    """
    distances = np.concatenate([part.distances for part in parts], axis=1)
    rows = np.concatenate([part.rows for part in parts], axis=1)
    order = np.lexsort((rows.view(np.uintp), distances), axis=1)
    queries, best, rest = np.arange(len(order))[:, None], order[:, :k], order[:, k:]
    nearest = Neighbors(distances[queries, best], rows[queries, best])
    if ballots is None:
        return nearest

    last = nearest.distances[:, -1:]
    dropped = (distances[queries, rest] == last) & (last < np.inf)
    owners, places = dropped.nonzero()
    n_unlisted = dropped.sum(axis=1)
    total = tally(ballots, rows[owners, rest[owners, places]], owners, len(order))
    for part in parts:
        if part.n_unlisted is not None and part.tally is not None:
            tied = part.distances[:, -1] == last[:, 0]
            n_unlisted[tied] += part.n_unlisted[tied]
            total[tied] += part.tally[tied]
    return Neighbors(nearest.distances, nearest.rows, n_unlisted, total)


def merge_pairs(parts: Sequence[Pairs]) -> Pairs:
    """Return the pairs of all `parts`, which answer the same queries."""
    fields = zip(*((part.distances, part.rows, part.owners) for part in parts), strict=True)
    distances, rows, owners = map(np.concatenate, fields)
    order = np.lexsort((rows, distances, owners))
    return Pairs(distances[order], rows[order], np.sum([part.offsets for part in parts], axis=0))


def tally(ballots: Ballots, rows: Rows, owners: Rows, n_tallies: int) -> Floats:
    """Add the ballot of each of `rows` to the tally of its owner."""
    cells = ballots.cells[rows]
    if ((cells < 0) | (cells >= ballots.width)).any():
        raise ValueError("The search was given ballots with a cell outside the tally.")
    total = np.zeros((n_tallies, ballots.width))
    amounts = 1.0 if ballots.amounts is None else ballots.amounts[rows]
    np.add.at(total, (owners[:, None], cells), amounts)
    return total
