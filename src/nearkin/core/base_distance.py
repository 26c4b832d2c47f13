"""The few distances that the kernels compute. Every metric is a map followed by one of them."""

from enum import IntEnum
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

# The order of these names, and of the norms, is that of the enums in csrc/nearkin.h.
BaseName = Literal[
    "euclidean",
    "sqeuclidean",
    "cosine",  # a zero row is at 1 from everything
    "manhattan",
    "chebyshev",
    "minkowski",  # `parameter` is the power
    "canberra",
    "unequal",  # the share of features that differ
    "hamming",  # on rows of packed bits; `parameter` is the number of bits
    "tanimoto",  # on rows of packed bits
    "inner_product",  # minus the product, so no true distance
    "given",  # each query holds its distances to the references, which have no features
]


class Norm(IntEnum):
    L2 = 0
    L1 = 1
    LINF = 2
    SHARES = 3  # the sum of the gaps, each as a share of its two values
    BITS = 4


_NAMES = get_args(BaseName)
_NORMS = {
    "manhattan": Norm.L1,
    "chebyshev": Norm.LINF,
    "canberra": Norm.SHARES,
    "hamming": Norm.BITS,
    "tanimoto": Norm.BITS,
}


class BaseDistance(NamedTuple):
    """A distance between mapped rows.

    `weights`, one for each feature, multiply its term when a pair is scored, so that equal gaps
    give equal distances. The term is the squared gap for the Euclidean distances and cosine, and
    the gap for Manhattan, Chebyshev and Minkowski. The others take no weights.
    """

    name: BaseName
    parameter: float = 0.0
    weights: NDArray[np.float64] | None = None

    @property
    def position(self) -> int:
        """Its number in the kernels."""
        return _NAMES.index(self.name)

    @property
    def weighs_squares(self) -> bool:
        return self.name in ("euclidean", "sqeuclidean", "cosine")

    @property
    def factors(self) -> NDArray[np.float64] | None:
        """What the weights multiply each gap by, to rounding."""
        if self.weights is None or not self.weighs_squares:
            return self.weights
        return np.sqrt(self.weights)

    @property
    def norm_weights(self) -> NDArray[np.float64] | None:
        """The weights of the terms of `norm`."""
        if self.weights is None or self.weighs_squares or self.norm != Norm.L2:
            return self.weights
        return np.square(self.weights)

    @property
    def norm(self) -> Norm:
        """What a tree or a screen measures in its place. For Minkowski, the closest norm."""
        if self.name == "minkowski":
            return Norm.L1 if self.parameter < 1.4 else Norm.L2 if self.parameter < 5 else Norm.LINF
        return _NORMS.get(self.name, Norm.L2)

    def stretch(self, n_features: int) -> float:
        """The most by which that norm can exceed the distance, by Hölder's inequality."""
        if self.name != "minkowski":
            return 1.0
        inverse_power = {Norm.L1: 1.0, Norm.L2: 0.5, Norm.LINF: 0.0}[self.norm]
        return float(n_features ** max(0.0, inverse_power - 1 / self.parameter))


EUCLIDEAN = BaseDistance("euclidean")
