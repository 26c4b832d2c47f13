"""Sums of a potential from float32 distances, where a bound shows that they are good enough.

docs/architecture.md has the proof. A query that fails the bound is summed again in float64.
"""

from collections.abc import Sequence

import numpy as np

from nearkin.core import _core
from nearkin.core.arrays import Floats, Mask, sample_rows
from nearkin.search.native import dense
from nearkin.search.searcher import Request
from nearkin.search.terms import Exclusion, Potential, Voters

TOLERANCE = 9e-6  # of a class's share; the contract's 1e-5 leaves room for the second order
_ROUNDING = 2.0**-24
_DECADES = 12  # of scale; beyond them, every pair would be scored alone
_FEWEST_ROWS = 2048
_FEWEST_FEATURES = 12
_PROBES = 16
_FEWEST_GOOD_PROBES = 13


class RoughSums:
    """Judges from the references alone, so that the choice never depends on the batch."""

    def __init__(self, space: _core.Space) -> None:
        self._space = space
        self._last_judged: tuple[Potential | None, Floats | None] = (None, None)

    def sums(
        self, request: Request, potentials: Sequence[Potential], voters: Voters
    ) -> tuple[Floats, Floats]:
        """Return what `dense.potential_sums` does, within the tolerance."""
        signed = voters.weights is not None and voters.weights.min() < 0
        centre = None if signed or len(potentials) > 1 else self._centre_for(potentials[0])
        if centre is None:
            return dense.potential_sums(self._space, request, potentials, voters)
        sums, nearest, good = self._attempt(request, potentials[0], voters, centre)
        if len(rest := np.flatnonzero(~good)):
            again = Request(
                request.points[rest], request.exclusion.of_queries(rest), request.n_jobs
            )
            sums[rest], nearest[rest] = dense.potential_sums(self._space, again, potentials, voters)
        return sums, nearest

    def _centre_for(self, potential: Potential) -> Floats | None:
        """Return the centre of the float32 rows, if most queries are likely to pass."""
        n_rows, width = self._space.references.shape
        if n_rows < _FEWEST_ROWS or width < _FEWEST_FEATURES or not dense.can_be_rough(self._space):
            return None
        if potential.kernel not in ("exponential", "power", "inverse") or potential.power < 1:
            return None
        judged, centre = self._last_judged
        if judged != potential:
            rows, centre = sample_rows(n_rows, _PROBES), dense.centre_of(self._space)
            numbers = rows if self._space.numbers is None else self._space.numbers[rows]
            probes = Request(self._space.references[rows], Exclusion(numbers))
            good = self._attempt(probes, potential, Voters(np.zeros(n_rows, np.intp), 1), centre)[2]
            centre = centre if good.sum() >= _FEWEST_GOOD_PROBES else None
            self._last_judged = potential, centre
        return centre

    @np.errstate(all="ignore")
    def _attempt(
        self, request: Request, potential: Potential, voters: Voters, centre: Floats
    ) -> tuple[Floats, Floats, Mask]:
        """Return the sums, the nearest distances, and whose class shares are within tolerance."""
        space, lengths = self._space, np.empty(request.n_queries)
        sums, nearest = dense.potential_sums(space, request, [potential], voters, (centre, lengths))
        n_roundings = (_core.SUM_RUN + -(-space.references.shape[1] // _core.SUM_RUN) + 2) / 2 + 2

        def error_at(distances: Floats) -> Floats:
            """The relative error of (distance / width) ** power."""
            squared, halved = space.base.name != "euclidean", space.base.name == "cosine"
            gaps = np.sqrt(distances * (1 + halved)) if squared else distances
            return potential.power * (1 + squared) * _ROUNDING * (n_roundings + 2 * lengths / gaps)

        if potential.kernel == "exponential":
            total = len(voters.labels) if voters.weights is None else voters.weights.sum()
            least = -potential.log_at(nearest)
            mean = least + np.log(total / sums.sum(axis=(1, 2)))  # at most, over the terms
            errors = mean * error_at(potential.width * mean ** (1 / potential.power))
            errors -= np.where(least > 0, least * error_at(nearest), 0) / 2
        else:
            errors = error_at(np.maximum(nearest, potential.width))
        in_range = np.abs(np.log10(lengths)) < _DECADES
        return sums, nearest, (np.abs(errors) <= TOLERANCE) & in_range
