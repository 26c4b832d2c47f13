"""What a reduction is given beside the distances, and what it returns."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from nearkin.core.arrays import Floats, Mask, Rows

KernelName = Literal["exponential", "power", "inverse", "linear", "cap", "cosine", "tophat"]
KERNELS = get_args(KernelName)  # in the order of the enum in csrc/nearkin.h


class Potential(NamedTuple):
    """How a reference's vote depends on its distance r.

    ===============  ====================================================
    ``exponential``  ``exp(-(r / width) ** power)``
    ``power``        ``1 / (1 + (r / width) ** power)``
    ``inverse``      ``max(r / width, 1) ** -power``
    ``linear``       ``r / width``, for summed distances
    ``cap``          ``1 - (r / width) ** power``, for r below the width
    ``cosine``       ``cos(pi / 2 * r / width)``, likewise
    ``tophat``       1, likewise
    ===============  ====================================================
    """

    kernel: KernelName
    width: float = 1.0
    power: float = 1.0

    @property
    def is_compact(self) -> bool:
        """Whether it is 0 from the width on."""
        return self.kernel in ("cap", "cosine", "tophat")

    @np.errstate(divide="ignore", over="ignore")
    def log_at(self, distances: Floats) -> Floats:
        """Return the logarithm of the potential."""
        ratio = distances / self.width
        match self.kernel:
            case "exponential":
                return -(ratio**self.power)
            case "power":
                return -np.logaddexp(0, self.power * np.log(ratio))
            case "inverse":
                return -self.power * np.log(np.maximum(ratio, 1))
            case "cap":
                return np.log1p(-(np.minimum(ratio, 1) ** self.power))
            case "cosine":
                return np.log(np.sin(np.pi / 2 * np.maximum(1 - ratio, 0)))
            case "tophat":
                return np.where(distances < self.width, 0, -np.inf)
        return np.log(ratio)

    def log_scale(self, nearest: Floats) -> Floats:
        """Return the logarithm of a sum's unit: the nearest voter's term, if that can underflow."""
        if self.is_compact or self.kernel == "linear":
            return np.zeros(len(nearest))
        return np.where(nearest < np.inf, self.log_at(nearest), 0)


class Exclusion(NamedTuple):
    """A pair is left out where the two groups are equal, or the reference's `mask` is False."""

    query_groups: Rows | None = None
    reference_groups: Rows | None = None  # None: each reference's group is its row number
    mask: Mask | None = None

    def of_queries(self, queries: slice | Rows) -> Exclusion:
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

    def at(self, rows: Rows) -> Voters:
        weights = None if self.weights is None else self.weights[rows]
        return Voters(self.labels[rows], self.n_classes, weights)


# Queries x potentials x classes, and the logarithms of their units: see `Index.potential_sums`.
Sums = tuple[Floats, Floats]


class Counts(NamedTuple):
    """The pairs that a bound looked at, and those that were scored exactly."""

    screened: int = 0
    scored: int = 0
