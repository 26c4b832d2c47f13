"""The few distances that the kernels compute. Every metric is a map followed by one of them."""

from typing import Literal, NamedTuple

BaseName = Literal[
    "euclidean",
    "sqeuclidean",
    "cosine",  # half the squared distance of unit rows; a zero row is at 1 from everything
    "manhattan",
    "chebyshev",
    "minkowski",  # `parameter` is the power
    "unequal",  # the share of features that differ
    "hamming",  # on rows of packed bits; `parameter` is the number of bits
    "tanimoto",  # on rows of packed bits
    "given",  # each query holds its distances to the references, which have no features
]


class BaseDistance(NamedTuple):
    """A distance between mapped rows."""

    name: BaseName
    parameter: float = 0.0
