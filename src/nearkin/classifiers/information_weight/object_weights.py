"""Weights for the rows of one class: high where a row is far from the rest and near its own.

R holds psi(distance) between the class's rows and Q between them and the foreign rows, where
psi(d) = 1 - exp(-d / width), or d itself at infinite width. The weights are the leading
eigenvector of F = QQ' / (foreign rows) - RR' / (own rows). F is a mean over the columns of Q and
R, so a product with it takes one pass over blocks of columns, and Lanczos needs no more.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from nearkin.core.arrays import Floats, Rows
from nearkin.core.threads import run_tasks

_KEPT_VALUES = 12 * 2**20  # this much of Q and R is kept between passes; the rest is computed again
_CACHED_VALUES = 2**17  # in one block
_FEWEST_COLUMNS = 24  # in one block, or the distances would be slow
_BATCH = 64  # blocks
_SMALL_CLASS = 64  # rows; for so few, a dense solver is the quicker
_LANCZOS = {"ncv": 5, "maxiter": 25, "tol": 1e-9}  # the first five vectors nearly always suffice


class Columns:
    """The columns of Q and R, as the rows of blocks. The first blocks are kept once computed.

    `distances(rows)` gives the distances from those rows to each of the `own`. Beyond `most`
    columns, only those of the first `own` and the first `foreign` rows are used. A row's
    distance to itself says nothing, so it becomes its mean distance, unless `zero_diagonal`.
    """

    def __init__(
        self,
        distances: Callable[[Rows], Floats],
        own: Rows,
        foreign: Rows,
        width: float,
        most: int | None = None,
        n_threads: int = 1,
        *,
        zero_diagonal: bool = False,
    ) -> None:
        self._zero_diagonal = zero_diagonal
        self._distances, self._width, self._n_threads = distances, width, n_threads
        most = most or len(own) + len(foreign)
        self.length = len(own)
        self.n_own = min(len(own), max(most // 2, most - len(foreign)))
        self.n_foreign = min(len(foreign), most - self.n_own)
        self._order = np.concatenate([own[: self.n_own], foreign[: self.n_foreign]])
        self._kept: dict[int, Floats] = {}
        step = max(_FEWEST_COLUMNS, _CACHED_VALUES // len(own))
        starts = [*range(0, self.n_own, step), *range(self.n_own, len(self._order), step)]
        self._parts = [slice(*ends) for ends in pairwise([*starts, len(self._order)])]

    def foreign_means(self) -> Floats:
        """Return the mean of each row of Q."""
        parts = [part for part in self._parts if part.start >= self.n_own]
        return self._total(lambda part: self._block(part).sum(axis=0), parts) / self.n_foreign

    def product(self, vectors: Floats, unit: float) -> Floats:
        """Return `vectors @ F / unit**2`."""

        def term(part: slice) -> Floats:
            block = self._block(part)
            count = -self.n_own if part.start < self.n_own else self.n_foreign
            return (vectors @ block.T / unit / count) @ block

        return self._total(term, self._parts) / unit

    def _total(self, term: Callable[[slice], Floats], parts: list[slice]) -> Floats:
        """Add the terms in order, so that the threads change nothing, holding few at a time."""
        total = np.zeros(self.length)
        for start in range(0, len(parts), _BATCH):
            total = total + sum(run_tasks(term, parts[start : start + _BATCH], self._n_threads))
        return total

    def _block(self, part: slice) -> Floats:
        if part.start in self._kept:
            return self._kept[part.start]
        block = self._distances(self._order[part])
        if np.isfinite(self._width):
            block /= -self._width
            np.subtract(1, np.exp(block, out=block), out=block)
        if part.start < self.n_own and not self._zero_diagonal:
            diagonal = block[:, part]
            np.fill_diagonal(diagonal, 0)
            np.fill_diagonal(diagonal, block.sum(axis=1) / (self.length - 1))
        if part.stop * self.length <= _KEPT_VALUES:
            self._kept[part.start] = block
        return block


def object_weights(columns: Columns) -> Floats:
    """Return a weight for each own row, of mean square 1: equal if nothing sets the class apart."""
    length = columns.length
    equal = np.ones(length)
    if length < 3 or not columns.n_foreign:
        return equal
    remoteness = columns.foreign_means()
    if not remoteness.any():
        return equal
    # In units of |q|^2 and shifted by 1, so that the tolerance means the same at any scale.
    unit = float(np.hypot.reduce(remoteness))

    def shifted(vectors: Floats) -> Floats:
        return vectors + columns.product(vectors, unit)

    try:
        if length <= _SMALL_CLASS:
            values, vectors = np.linalg.eigh(shifted(np.eye(length)))
        else:
            operator = LinearOperator((length, length), shifted, dtype=float)
            values, vectors = eigsh(operator, 1, which="LA", v0=remoteness / unit, **_LANCZOS)
    except ArpackNoConvergence:  # no direction stands out from the many with eigenvalues near 0
        return equal
    if values[-1] - 1 <= 1e-12:
        return equal
    return vectors[:, -1] * np.copysign(np.sqrt(length), vectors[:, -1] @ remoteness)


def vote_weights(weights: Floats) -> Floats:
    """Return the positive part of one class's object weights, scaled to sum to 1."""
    positive = np.maximum(weights, 0)
    return positive / positive.sum()
