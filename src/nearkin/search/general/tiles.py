"""Blocks from a function of two dense arrays. Sparse rows are made dense a tile at a time."""

from abc import abstractmethod
from typing import Any

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.search.general.blocks import BLOCK_VALUES, BlockSearcher, dense


class TileSearcher(BlockSearcher):
    """A searcher for a symmetric distance between dense rows."""

    @abstractmethod
    def _between(self, queries: Any, references: Any) -> Floats:
        """Return the distances between two dense arrays."""

    def matrix(self, queries: Any, n_threads: int = 1) -> Floats:
        if queries is not None:
            return super().matrix(queries, n_threads)
        distances = np.empty((self.references.shape[0],) * 2)

        def mirror(rows: Any, _: Any, piece: slice) -> tuple[()]:
            for start in range(piece.start, piece.stop, 64):
                stop = min(start + 64, piece.stop)
                block = self._block_of(self.references[start:stop], self.references[start:])
                distances[start:, start:stop] = block.T
                distances[start:stop, start:] = block
            return ()

        self._over_blocks(self.references, None, mirror, n_threads)
        return distances

    def _values_per_query(self, queries: Any) -> int:
        # Counting some of the work too keeps a block short enough to interrupt.
        n_references, n_features = self.references.shape
        if isinstance(self.references, np.ndarray):
            return max(n_references * -(-n_features // 64), n_features)
        return max(n_references, n_features)

    def _block(self, queries: Any) -> Floats:
        return self._block_of(queries, self.references)

    def _block_of(self, queries: Any, references: Any) -> Floats:
        queries = dense(queries)
        if isinstance(references, np.ndarray):
            return self._between(queries, references)
        step = max(1, BLOCK_VALUES // references.shape[1])
        starts = range(0, references.shape[0], step)
        tiles = (references[start : start + step].toarray() for start in starts)
        return np.hstack([self._between(queries, tile) for tile in tiles])
