"""Blocks from a function of two dense arrays. Sparse rows are made dense a tile at a time."""

from abc import abstractmethod

import numpy as np

from nearkin.core.arrays import Floats, Table, dense
from nearkin.search.general.blocks import BLOCK_VALUES, BlockSearcher
from nearkin.search.searcher import Request


class TileSearcher(BlockSearcher):
    """A searcher for a symmetric distance between dense rows."""

    @abstractmethod
    def _between(self, queries: Table, references: Table) -> Floats:
        """Return the distances between two dense arrays."""

    def matrix(self, queries: Table | None, n_threads: int = 1) -> Floats:
        if queries is not None:
            return super().matrix(queries, n_threads)
        distances = np.empty((self.references.shape[0],) * 2)

        def mirror(piece: Request) -> tuple[()]:
            end = piece.start + piece.n_queries
            for start in range(piece.start, end, 64):
                stop = min(start + 64, end)
                block = self._block(self.references[start:stop], start)
                distances[start:, start:stop] = block.T
                distances[start:stop, start:] = block
            return ()

        self._over_blocks(mirror, Request(self.references, n_jobs=n_threads))
        return distances

    def _values_per_query(self, queries: Table) -> int:
        # Counting some of the work too keeps a block short enough to interrupt.
        n_references, n_features = self.references.shape
        if isinstance(self.references, np.ndarray):
            return max(n_references * -(-n_features // 64), n_features)
        return max(n_references, n_features)

    def _block(self, queries: Table, first: int = 0) -> Floats:
        """Return the distances to the references from `first` on."""
        queries, references = dense(queries), self.references[first:] if first else self.references
        if isinstance(references, np.ndarray):
            return self._between(queries, references)
        step = max(1, BLOCK_VALUES // references.shape[1])
        starts = range(0, references.shape[0], step)
        tiles = (references[start : start + step].toarray() for start in starts)
        return np.hstack([self._between(queries, tile) for tile in tiles])
