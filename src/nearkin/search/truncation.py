"""Sums of a narrow exponential potential, from only the references near enough to matter."""

from typing import TYPE_CHECKING

import numpy as np

from nearkin.core.arrays import Floats, Points
from nearkin.search.layout import sample_rows
from nearkin.search.terms import Exclusion, Potential, Voters

if TYPE_CHECKING:
    from nearkin.search.searcher import Searcher

NEGLIGIBLE = 1e-7  # of a query's total: all that is skipped comes to less
_FEWEST_ROWS = 8192
LARGEST_SHARE = 0.015  # of the pairs; listing one costs as much as summing dozens
_PROBES = 16
_PAIRS_IN_HAND = 2**20


def may_apply(searcher: "Searcher", potential: Potential, voters: Voters) -> bool:
    """Whether the bound holds, and there are enough references for it to matter."""
    searchable = searcher.base.name not in ("given", "unequal", "minkowski")
    if potential.kernel != "exponential" or len(voters.labels) < _FEWEST_ROWS or not searchable:
        return False
    return voters.weights is None or bool(voters.weights.min() > 0)


def share_needed(searcher: "Searcher", potential: Potential) -> float:
    """Judge from the references alone, so that the choice never depends on the batch."""
    rows = sample_rows(len(searcher.references), _PROBES)
    distances = searcher.matrix(searcher.references[rows])
    distances[np.arange(len(rows)), rows] = np.inf
    radii = _radii(distances.min(axis=1), potential, distances.shape[1])
    return float(np.mean(distances <= radii[:, None]))


def potential_sums(
    searcher: "Searcher",
    queries: Points,
    potential: Potential,
    voters: Voters,
    exclusion: Exclusion | None,
    n_threads: int,
    share: float,
) -> tuple[Floats, Floats]:
    """Return sums relative to the potential of each query's nearest voter, and its distance."""
    labels, n_classes, weights = voters
    found = searcher.nearest(queries, 1, exclusion, n_threads)
    nearest, closest = found.distances[:, 0], searcher.places_of(found.rows[:, 0])
    outweighed = len(labels) if weights is None else weights.sum() / weights[closest]
    radii = _radii(nearest, potential, outweighed)
    sums = np.empty((len(queries), 1, n_classes))
    size = int(_PAIRS_IN_HAND / (share * len(labels) + 16)) + 1
    for start in range(0, len(queries), size):
        piece = slice(start, start + size)
        own = exclusion and exclusion.of_queries(piece)
        distances, rows, offsets = searcher.within(queries[piece], radii[piece], own, n_threads)
        rows = searcher.places_of(rows)
        owners = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        first = nearest[piece][owners]
        with np.errstate(over="ignore", invalid="ignore"):
            exponents = _raised(first, potential) - _raised(distances, potential)
        terms = np.where(distances == first, 1.0, np.nan_to_num(np.exp(exponents)))
        terms *= 1 if weights is None else weights[rows]
        totals = np.bincount(owners * n_classes + labels[rows], terms, sums[piece].size)
        sums[piece] = totals.reshape(-1, 1, n_classes)
    return sums, nearest


def _raised(distances: Floats, potential: Potential) -> Floats:
    return (distances / potential.width) ** potential.power


def _radii(nearest: Floats, potential: Potential, outweighed: Floats | float) -> Floats:
    """Beyond these, all voters together count for NEGLIGIBLE of the nearest one's term.

    `outweighed` is their total weight over the nearest voter's.
    """
    with np.errstate(over="ignore"):
        exponent = _raised(nearest, potential) + np.log(outweighed / NEGLIGIBLE)
        return np.maximum(potential.width * exponent ** (1 / potential.power), nearest)
