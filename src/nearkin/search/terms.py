"""What a reduction needs to know beside the distances."""

from typing import Literal, NamedTuple

from nearkin.arrays import Floats, Rows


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


class Exclusion(NamedTuple):
    """A pair is left out where the query's group equals the reference's."""

    query_groups: Rows
    reference_groups: Rows | None = None  # None: each reference's group is its row number

    def of_queries(self, queries: slice) -> "Exclusion":
        return Exclusion(self.query_groups[queries], self.reference_groups)


class Voters(NamedTuple):
    """The class of each reference, counted from 0, and the weight of its vote."""

    labels: Rows
    n_classes: int
    weights: Floats | None = None
