"""Weights for the rows of one class: high where a row is far from the rest and near its own.

R holds psi(distance) between the class's rows and Q between them and the foreign rows, where
psi(d) = 1 - exp(-d / width), or d itself at infinite width. The weights are the leading
eigenvector of F = QQ' / (foreign rows) - RR' / (own rows). F is a sum over the columns of Q and
R, so a product with it takes one pass over blocks of columns, and F itself is never formed.
"""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from nearkin.arrays import Floats, Rows
from nearkin.threads import run_tasks

_KEPT_VALUES = 12 * 2**20  # this much of Q and R is kept between passes; the rest is computed again
_CACHED_VALUES = 2**17  # in one block
_FEWEST_COLUMNS = 24  # in one block, or the distances would be slow
_BATCH = 64  # blocks
_SMALL_CLASS = 64  # so few vectors span the whole space, and the solver cannot stall
_LANCZOS_VECTORS = 5
_RESTARTS = 25
_TOLERANCE = 1e-9


def object_weights(
    distances: Callable[[Rows], Floats], own: Rows, foreign: Rows, width: float, n_threads: int = 1
) -> Floats:
    """Return a weight for each `own` row, with a mean square of 1.

    `distances(rows)` gives the distances from those rows to each of the `own`. The weights are
    equal where nothing sets the class apart.
    """
    equal = np.ones(len(own))
    if len(own) < 3 or not len(foreign):
        return equal
    columns = _Columns(distances, own, foreign, width)
    remoteness = columns.foreign_means(n_threads)
    if not remoteness.any():
        return equal
    # In units of |q|^2 and shifted by 1, so that the tolerance means the same at any scale.
    unit = float(np.hypot.reduce(remoteness))

    def product(vector: Floats) -> Floats:
        return vector + columns.product(vector, unit, n_threads)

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
    """The columns of Q and R, as the rows of blocks. The first blocks are kept once computed."""

    def __init__(
        self, distances: Callable[[Rows], Floats], own: Rows, foreign: Rows, width: float
    ) -> None:
        self._distances, self._width, self._n_own = distances, width, len(own)
        self._order = np.concatenate([own, foreign])
        self._kept: dict[int, Floats] = {}
        step = max(_FEWEST_COLUMNS, _CACHED_VALUES // len(own))
        starts = [*range(0, len(own), step), *range(len(own), len(self._order), step)]
        self._parts = [slice(*ends) for ends in pairwise([*starts, len(self._order)])]

    def foreign_means(self, n_threads: int) -> Floats:
        """Return the mean of each row of Q."""
        parts = [part for part in self._parts if part.start >= self._n_own]
        sums = _total(lambda part: self._block(part).sum(axis=0), parts, n_threads)
        return sums / (len(self._order) - self._n_own)

    def product(self, vector: Floats, unit: float, n_threads: int) -> Floats:
        """Return `F @ vector / unit**2`."""
        n_foreign = len(self._order) - self._n_own

        def term(part: slice) -> Floats:
            block, count = (
                self._block(part),
                -self._n_own if part.start < self._n_own else n_foreign,
            )
            return (block @ vector / unit / count) @ block

        return _total(term, self._parts, n_threads) / unit

    def _block(self, part: slice) -> Floats:
        if part.start in self._kept:
            return self._kept[part.start]
        block = self._distances(self._order[part])
        if np.isfinite(self._width):
            block /= -self._width
            np.subtract(1, np.exp(block, out=block), out=block)
        if part.start < self._n_own:  # a row's distance to itself says nothing; it gets the mean
            diagonal = block[:, part]
            np.fill_diagonal(diagonal, 0)
            np.fill_diagonal(diagonal, block.sum(axis=1) / (self._n_own - 1))
        if part.stop * self._n_own <= _KEPT_VALUES:
            self._kept[part.start] = block
        return block


def _total(term: Callable[[slice], Floats], parts: list[slice], n_threads: int) -> Floats:
    """Add the terms in order, so that the threads change nothing, holding few at a time."""
    batches = (parts[start : start + _BATCH] for start in range(0, len(parts), _BATCH))
    return reduce(np.add, (each for batch in batches for each in run_tasks(term, batch, n_threads)))
