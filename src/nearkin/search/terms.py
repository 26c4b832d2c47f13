"""What a reduction is given beside the distances, and what it returns."""

from typing import Literal, NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Mask, Rows


class Potential(NamedTuple):
    """How a reference's vote depends on its distance r.

    ===============  =====================================
    ``exponential``  ``exp(-(r / width) ** power)``
    ``power``        ``1 / (1 + (r / width) ** power)``
    ``inverse``      ``max(r / width, 1) ** -power``
    ``linear``       ``r / width``, for summed distances
    ===============  =====================================
    """

    kernel: Literal["exponential", "power", "inverse", "linear"]
    width: float = 1.0
    power: float = 1.0

    def log_at(self, distances: Floats) -> Floats:
        """Return the logarithm of the potential. It is 0 for "linear", which needs no scale."""
        ratio = distances / self.width
        match self.kernel:
            case "exponential":
                return -(ratio**self.power)
            case "power":
                return -np.logaddexp(0, self.power * np.log(ratio))
            case "inverse":
                return -self.power * np.log(np.maximum(ratio, 1))
        return np.zeros_like(ratio)


class Exclusion(NamedTuple):
    """A pair is left out where the two groups are equal, or the reference's `mask` is False."""

    query_groups: Rows | None = None
    reference_groups: Rows | None = None  # None: each reference's group is its row number
    mask: Mask | None = None

    def of_queries(self, queries: slice) -> "Exclusion":
        if self.query_groups is None:
            return self
        return Exclusion(self.query_groups[queries], self.reference_groups, self.mask)


class Ballots(NamedTuple):
    """What each reference adds to a tally of `width` columns.

    Reference i adds ``amounts[i, j]``, or 1 if there are no amounts, to column ``cells[i, j]``.
    """

    cells: Rows
    amounts: Floats | None
    width: int


class Neighbors(NamedTuple):
    """The k nearest references of each query and, if ballots were given, those that tie with them.

    `n_unlisted` counts the references at exactly the k-th distance that are not among `rows`, and
    `tally` is the sum of their ballots. Both are 0 where that distance is infinite.
    """

    distances: Floats
    rows: Rows
    n_unlisted: Rows | None = None
    tally: Floats | None = None


class Voters(NamedTuple):
    """The class of each reference, counted from 0, and the weight of its vote."""

    labels: Rows
    n_classes: int
    weights: Floats | None = None


class Part(NamedTuple):
    """A searcher's rows as some of `n_references`.

    Its answers, exclusions and ballots then go by these ascending `numbers`. Its voters do not.
    """

    numbers: Rows
    n_references: int


# Queries x potentials x classes, and the logarithms of their units: see `Index.potential_sums`.
Sums = tuple[Floats, Floats]


class Counts(NamedTuple):
    """The pairs that a bound looked at, and those that were scored exactly."""

    screened: int = 0
    scored: int = 0
