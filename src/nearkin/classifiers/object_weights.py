"""Weights for the rows of one class: high where a row is far from the rest and near its own.

R holds psi(distance) between the class's rows and Q between them and the foreign rows, where
psi(d) = 1 - exp(-d / width), or d itself at infinite width. The weights are the leading
eigenvector of F = QQ' / (foreign rows) - RR' / (own rows). F is a sum over the columns of Q and
R, so a product with it takes one pass over blocks of columns, and F itself is never formed.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from nearkin.arrays import Floats, Rows
from nearkin.classifiers.base import block_slices

_KEPT_VALUES = 2**23  # this much of Q and R is kept between passes; the rest is computed again
_SMALL_CLASS = 64  # so few vectors span the whole space, and the solver cannot stall
_LANCZOS_VECTORS = 5
_RESTARTS = 25
_TOLERANCE = 1e-9


def object_weights(
    distances: Callable[[Rows], Floats], own: Rows, foreign: Rows, width: float
) -> Floats:
    """Return a weight for each `own` row, with a mean square of 1.

    `distances(rows)` gives the distances from those rows to each of the `own`. The weights are
    equal where nothing sets the class apart.
    """
    equal = np.ones(len(own))
    if len(own) < 3 or not len(foreign):
        return equal
    columns = _Columns(distances, own, foreign, width)
    remoteness = sum(share * block.sum(axis=0) for share, block in columns.blocks() if share > 0)
    if not np.any(remoteness):
        return equal
    # In units of |q|^2 and shifted by 1, so that the tolerance means the same at any scale.
    unit = float(np.hypot.reduce(remoteness))

    def product(vector: Floats) -> Floats:
        parts = (share * (block @ vector / unit) @ block for share, block in columns.blocks())
        return vector + sum(parts) / unit

    try:
        values, vectors = eigsh(
            LinearOperator((len(own), len(own)), product, dtype=float),
            k=1,
            which="LA",
            v0=remoteness / unit,
            ncv=len(own) if len(own) <= _SMALL_CLASS else _LANCZOS_VECTORS,
            maxiter=_RESTARTS,
            tol=_TOLERANCE,
        )
    except ArpackNoConvergence:  # no direction stands out from the many with eigenvalues near 0
        return equal
    if values[0] - 1 <= 1e-12:
        return equal
    return vectors[:, 0] * np.copysign(np.sqrt(len(own)), vectors[:, 0] @ remoteness)


def vote_weights(weights: Floats) -> Floats:
    """Return the positive part of one class's object weights, scaled to sum to 1."""
    positive = np.maximum(weights, 0)
    return positive / positive.sum()


class _Columns:
    """The columns of Q and R, as the rows of blocks, each block with its signed share of F."""

    def __init__(
        self, distances: Callable[[Rows], Floats], own: Rows, foreign: Rows, width: float
    ) -> None:
        self._distances, self._width = distances, width
        self._parts = [
            (sign / len(rows), rows[part], part.start)
            for sign, rows in ((1, foreign), (-1, own))
            for part in block_slices(len(rows), len(own))
        ]
        self._kept: list[Floats] = []
        self._room = _KEPT_VALUES

    def blocks(self) -> Iterator[tuple[float, Floats]]:
        for position, (share, rows, start) in enumerate(self._parts):
            if position < len(self._kept):
                yield share, self._kept[position]
                continue
            block = self._distances(rows)
            if np.isfinite(self._width):
                block /= -self._width
                np.subtract(1, np.exp(block, out=block), out=block)
            if share < 0:  # a row's distance to itself says nothing, so it takes the mean one
                diagonal = block[:, start:]
                np.fill_diagonal(diagonal, 0)
                np.fill_diagonal(diagonal, block.sum(axis=1) / (block.shape[1] - 1))
            if position == len(self._kept) and block.size <= self._room:
                self._kept.append(block)
                self._room -= block.size
            yield share, block
