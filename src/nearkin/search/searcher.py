"""The reductions of one base distance over rows that are already mapped and checked."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from nearkin import reference
from nearkin.arrays import Floats, Points, Rows
from nearkin.base_distance import BaseDistance
from nearkin.search.terms import Exclusion, Potential, Voters


class Searcher:
    """Owns `references`. Making one is free; it prepares a strategy once the queries repay it."""

    def __init__(self, references: Points, base: BaseDistance) -> None:
        self.references = references
        self.base = base

    def matrix(self, queries: Points | None, n_threads: int = 1) -> Floats:
        """Return every distance. None stands for the references themselves."""
        X, (name, parameter) = self.references, self.base
        Q = X if queries is None else queries
        if name == "given":
            return Q.astype(float)
        if name in ("hamming", "tanimoto"):
            Q, X = np.unpackbits(Q, axis=1).astype("f"), np.unpackbits(X, axis=1).astype("f")
            both = (Q @ X.T).astype(float)
            differ = Q.sum(1)[:, None] + X.sum(1) - 2 * both
            return differ / (parameter if name == "hamming" else np.maximum(differ + both, 1))
        if name == "cosine":
            return np.where(np.outer(Q.any(1), X.any(1)), cdist(Q, X, "sqeuclidean") / 2, 1)
        if name == "minkowski":
            return cdist(Q, X, name, p=parameter)
        return cdist(Q, X, {"manhattan": "cityblock", "unequal": "hamming"}.get(name, name))

    def _blocks(self, queries, exclusion):
        for start in range(0, max(1, len(queries)), 256):
            part = slice(start, start + 256)
            block = self.matrix(queries[part])
            if exclusion is not None:
                groups = exclusion.reference_groups
                groups = np.arange(block.shape[1]) if groups is None else groups
                block = reference.leave_out(block, exclusion.query_groups[part], groups)
            yield block

    def nearest(
        self, queries: Points, k: int, exclusion: Exclusion | None = None, n_threads: int = 1
    ) -> tuple[Floats, Rows]:
        """Return the k nearest by (distance, row), padded with (inf, -1) if there are too few."""
        parts = [reference.nearest(block, k) for block in self._blocks(queries, exclusion)]
        distances, rows = (np.concatenate(part) for part in zip(*parts, strict=True))
        pad = ((0, 0), (0, k - rows.shape[1]))
        distances, rows = np.pad(distances, pad, constant_values=np.nan), np.pad(rows, pad)
        missing = np.isnan(distances)
        return np.where(missing, np.inf, distances), np.where(missing, -1, rows)

    def within(
        self, queries: Points, radii: Floats, exclusion: Exclusion | None = None, n_threads: int = 1
    ) -> tuple[Floats, Rows, Rows]:
        """Return the distances and rows within each query's radius, in order, and the offsets."""
        return reference.within(np.concatenate(list(self._blocks(queries, exclusion))), radii)

    def sphere_votes(
        self,
        queries: Points,
        radii: Floats,
        voters: Voters,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
    ) -> Floats:
        """Return the votes within each of the ascending `radii`: queries x radii x classes."""
        weights = 1.0 if voters.weights is None else voters.weights
        return np.concatenate(
            [
                np.stack([reference.class_sums(b <= r, *voters[:2], weights) for r in radii], 1)
                for b in self._blocks(queries, exclusion)
            ]
        )

    def potential_sums(
        self,
        queries: Points,
        potentials: Sequence[Potential],
        voters: Voters,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
        *,
        precise: bool = False,
    ) -> tuple[Floats, Floats]:
        """Return sums (queries x potentials x classes) and log scales (queries x potentials)."""
        weights = np.ones(len(voters.labels)) if voters.weights is None else voters.weights
        sums, scales = [], []
        for block in self._blocks(queries, exclusion):
            block = np.where(weights != 0, block, np.nan)
            logs = np.stack([reference.log_potential(block, *p) for p in potentials], axis=1)
            top = np.nan_to_num(np.fmax.reduce(logs, axis=2), neginf=0)
            top[:, [p.kernel == "linear" for p in potentials]] = 0
            sums.append(reference.class_sums(np.exp(logs - top[..., None]), *voters[:2], weights))
            scales.append(top)
        return np.concatenate(sums), np.concatenate(scales)

    def condense(self, labels: Rows, order: Rows) -> Rows:
        """Return Hart's subset, sorted: each other row's nearest kept row has that row's label.

        It starts from the first row of each class in `order`, and sweeps in that order. A row
        at distance 0 from a kept row is never added.
        """
        distances = self.matrix(None)
        kept = np.zeros(len(labels), bool)
        kept[order[np.unique(labels[order], return_index=True)[1]]] = True
        grown = True
        while grown:
            grown = False
            for row in order:
                best = np.where(kept, distances[row], np.inf).argmin()
                if labels[best] != labels[row] and distances[row, best] > 0:
                    kept[row] = grown = True
        return np.flatnonzero(kept)
