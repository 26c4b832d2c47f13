"""Sums of a narrow potential, from only the references near enough to matter."""

from collections.abc import Sequence

import numpy as np

from nearkin.core import _core
from nearkin.core.arrays import Floats, Rows, sample_rows
from nearkin.search.native import dense, jobs, strategies
from nearkin.search.native.strategies import Strategy
from nearkin.search.searcher import Request, Searcher
from nearkin.search.terms import KERNELS, Potential, Sums, Voters

NEGLIGIBLE = 1e-7  # of a query's total: all that is skipped comes to less
_FEWEST_ROWS = 8192
_FEWEST_ROWS_FOR_A_TREE = 2048
_LARGEST_SHARE = 0.005  # of the pairs; listing one costs as much as summing a hundred or more
_PROBES = 16
_PAIRS_IN_HAND = 2**20


class Truncation:
    """Judges from the references alone, so that the choice never depends on the batch."""

    def __init__(self, space: _core.Space) -> None:
        self._space = space
        self._last_judged: tuple[Potential | None, float] = (None, 1.0)

    def repays(self, potentials: Sequence[Potential], voters: Voters) -> bool:
        """Say whether the bound holds, and leaves few enough of the references."""
        return (
            len(potentials) == 1
            and (potentials[0].kernel == "exponential" or potentials[0].is_compact)
            and len(voters.labels) >= _FEWEST_ROWS
            and self._space.base.name not in ("given", "unequal", "minkowski")
            and (voters.weights is None or bool(voters.weights.min() > 0))
            and self._share_needed(potentials[0]) < _LARGEST_SHARE
        )

    def sums(
        self, searcher: Searcher, request: Request, potential: Potential, voters: Voters
    ) -> tuple[Floats, Floats]:
        """Return sums relative to the potential of each query's nearest voter, and its distance."""
        labels, n_classes, weights = voters
        nearest = np.zeros(request.n_queries)
        outweighed: Floats | float = float(len(labels))
        if not potential.is_compact:
            found = searcher.nearest(request, 1)
            nearest, closest = found.distances[:, 0], self._places(found.rows[:, 0])
            outweighed = outweighed if weights is None else weights.sum() / weights[closest]

        def add_up(piece: Request) -> Floats:
            pairs = searcher.within(piece)
            owners, rows = pairs.owners, self._places(pairs.rows)
            first = nearest[piece.start + owners]
            with np.errstate(invalid="ignore"):
                exponents = potential.log_at(pairs.distances) - potential.log_at(first)
            terms = np.where(pairs.distances == first, 1.0, np.nan_to_num(np.exp(exponents)))
            terms *= 1 if weights is None else weights[rows]
            sums = np.bincount(
                owners * n_classes + labels[rows], terms, piece.n_queries * n_classes
            )
            return sums.reshape(-1, 1, n_classes).astype(np.float64, copy=False)

        request = request._replace(radii=_radii(nearest, potential, outweighed))
        n_pairs = self._share_needed(potential) * len(labels) + 16
        return request.in_pieces(add_up, int(_PAIRS_IN_HAND / n_pairs) + 1), nearest

    def _places(self, numbers: Rows) -> Rows:
        """Return where the rows of an answer stand among the voters."""
        own = self._space.numbers
        return numbers if own is None else own.searchsorted(numbers)

    def _share_needed(self, potential: Potential) -> float:
        judged, share = self._last_judged
        if judged != potential:
            rows = sample_rows(len(self._space.references), _PROBES)
            distances = dense.matrix(self._space, self._space.references[rows], 1, False)
            distances[np.arange(len(rows)), rows] = np.inf
            radii = _radii(distances.min(axis=1), potential, distances.shape[1])
            share = float(np.mean(distances <= radii[:, None]))
            self._last_judged = potential, share
        return share


def suits_a_tree(space: _core.Space, potentials: Sequence[Potential]) -> bool:
    """Say whether `compact_sums` applies. Like `repays`, it never looks at the queries."""
    return (
        len(potentials) == 1
        and potentials[0].is_compact
        and len(space.references) >= _FEWEST_ROWS_FOR_A_TREE
        and "tree" in strategies.possible(space.references, space.base)
    )


def compact_sums(
    space: _core.Space, tree: Strategy, request: Request, potential: Potential, voters: Voters
) -> Sums:
    """Add up the terms of the leaves within reach. Their order depends on the query alone."""
    job, order = jobs.start(space, tree, request, request.n_threads)
    sums = np.zeros((request.n_queries, 1, voters.n_classes))
    kernel, width, power = potential
    job.collect_potentials(voters, KERNELS.index(kernel), width, power, sums)
    jobs.run(tree, job, order, len(voters.labels) / 512, request.n_threads)
    return sums, np.zeros((request.n_queries, 1))


def _radii(nearest: Floats, potential: Potential, outweighed: Floats | float) -> Floats:
    """Beyond these, all voters together count for NEGLIGIBLE of the nearest one's term.

    `outweighed` is their total weight over the nearest voter's.
    """
    if potential.is_compact:
        return np.full(len(nearest), potential.width, float)
    with np.errstate(over="ignore"):
        exponent = np.log(outweighed / NEGLIGIBLE) - potential.log_at(nearest)
        return np.maximum(potential.width * exponent ** (1 / potential.power), nearest)
