"""Sparse references on the kernels, at a cost that follows the values that rows share."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from nearkin.core import _core, costs
from nearkin.core.arrays import Array, Csr, Floats, Rows, Table, plain, stored
from nearkin.core.base_distance import BaseDistance
from nearkin.core.inputs import require
from nearkin.core.pieces import Pairs
from nearkin.core.threads import run_chunks
from nearkin.metrics.fitted import MappedMetric
from nearkin.metrics.row_maps import OVERFLOWS, Rescale, UnitLength, require_bits
from nearkin.search.general.blocks import BLOCK_VALUES, condense_by_columns
from nearkin.search.general.tiles import TileSearcher
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.native.strategies import Strategy
from nearkin.search.searcher import Request, Searcher
from nearkin.search.terms import Ballots, Neighbors, Potential, Sums, Voters

_COMMON_SHARE = 1 / 5  # a column that more of the references use is quicker dense
_COLUMNS_PER_VALUE = 8  # with more, as hashed features have, the unused ones must take no room
_MAX_COLUMNS = 2**31 - 2
_LARGEST_FACTOR = 1e140  # of an inner product
_LISTED = ("euclidean", "sqeuclidean", "manhattan", "cosine", "inner_product", "tanimoto")


def sparse_searcher(references: Csr, metric: MappedMetric) -> Searcher:
    """Return the searcher for CSR references, which are not yet mapped."""
    centred = any(isinstance(row_map, UnitLength) and row_map.centred for row_map in metric.maps)
    listed = metric.base.name in _LISTED and not centred
    return (ListSearcher if listed else _MappedTileSearcher)(references, metric)


class ListSearcher(NativeSearcher):
    """Keeps, for each column, a list of the references that use it. Queries may be dense too.

    Its space has no features. It numbers the references, and sums potentials of given distances.
    """

    def __init__(self, references: Csr, metric: MappedMetric, numbers: Rows | None = None) -> None:
        n_rows, width = references.shape
        super().__init__(np.empty((n_rows, 0), np.uint8), BaseDistance("given"), numbers)
        self.references, self._base, self._factors = references, metric.base, _factors(metric)
        if self._base.name == "cosine" and (squares := self._base.weights) is not None:
            units = 1 if self._factors is None else self._factors
            self._base, self._factors = BaseDistance("cosine"), np.sqrt(squares) * units
        self.check(references)
        self._used = None
        hashed = width > min(_COLUMNS_PER_VALUE * references.nnz, _MAX_COLUMNS)
        if hashed and self._base.weights is None:
            self._used = np.unique(np.append(references.indices, np.int64(width)))
            width = 2 * len(self._used)
        self._width = width

        self._rows = rows = self._measured(references)
        weights = self._base.weights
        values = rows.values if weights is None else rows.values * weights[rows.columns]
        lists = csr_array((values, rows.columns, references.indptr), (n_rows, width)).tocsc()
        uses = np.diff(lists.indptr)
        common = np.flatnonzero(uses > _COMMON_SHARE * n_rows)
        by_column = _arrays(lists.data, lists.indices, lists.indptr)
        self._lists = _core.Lists(self._space, rows, by_column, common)
        seconds = costs.sparse_query(n_rows, float(np.square(uses, dtype=float).sum()) / n_rows)
        self._planner.strategy = Strategy("lists", self._lists, seconds)

    def check(self, rows: Table) -> None:
        if self._base.name == "tanimoto":
            require_bits(stored(rows), rows)
        if self._base.name == "inner_product":
            reason = f", but inner_product takes at most {_LARGEST_FACTOR}, or it may overflow"
            require(np.abs(stored(rows)) <= np.float64(_LARGEST_FACTOR), rows, reason)
        _require_in_range(rows, self._factors)

    def matrix(self, queries: Table | None, n_threads: int = 1, *, exact: bool = False) -> Floats:
        rows = self._rows if queries is None else self._measured(queries)
        distances = np.empty((len(rows), len(self._rows)))

        def fill(chunk: slice) -> None:
            self._lists.matrix(rows, chunk.start, chunk.stop, distances[chunk])

        seconds = self._planner.strategy.seconds_per_query + len(self._rows) * costs.MAPPED_VALUE
        run_chunks(fill, len(rows), seconds, n_threads)
        return distances

    def nearest(
        self,
        request: Request,
        k: int,
        ballots: Ballots | None = None,
        so_far: Neighbors | None = None,
    ) -> Neighbors:
        return super().nearest(self._entered(request), k, ballots, so_far)

    def within(self, request: Request) -> Pairs:
        return super().within(self._entered(request))

    def sphere_tallies(self, request: Request, radii: Floats, ballots: Ballots) -> Floats:
        return super().sphere_tallies(self._entered(request), radii, ballots)

    def potential_sums(
        self, request: Request, potentials: Sequence[Potential], voters: Voters, precise: bool
    ) -> Sums:
        def answer(piece: Request) -> Sums:
            given = piece._replace(points=self.matrix(piece.points), n_jobs=1)
            return NativeSearcher.potential_sums(self, given, potentials, voters, True)

        return request.in_pieces(answer, BLOCK_VALUES // len(self._rows), request.n_threads)

    def condense(self, labels: Rows, order: Rows) -> Rows:
        return condense_by_columns(
            lambda row: self.matrix(self.references[row : row + 1])[0], labels, order
        )

    def _crowd(self, queries: Table, radii: Floats) -> float:
        return len(self._rows) / 64

    def _entered(self, request: Request) -> Request:
        own = request.points is self.references
        return request._replace(points=self._rows if own else self._measured(request.points))

    def _measured(self, table: Table) -> _core.SparseRows:
        rows = csr_array(table, dtype=np.float64) if isinstance(table, np.ndarray) else table
        values = rows.data if self._factors is None else rows.data * self._factors[rows.indices]
        columns = rows.indices
        if self._used is not None:  # in the same order: odd if used, and even in the gaps between
            places = self._used.searchsorted(columns)
            columns = 2 * places + (self._used[places] == columns)
        return _core.SparseRows(_arrays(values, columns, rows.indptr), self._width, self._base)


class _MappedTileSearcher(TileSearcher):
    """Any other metric of the kernels, on a few rows at a time that are made dense."""

    def __init__(self, references: Csr, metric: MappedMetric) -> None:
        super().__init__(references)
        self._metric = metric
        self.check(references)

    def check(self, rows: Table) -> None:
        _require_in_range(rows, _factors(self._metric))

    def _between(self, queries: Table, references: Csr) -> Floats:
        # Only an exact pair rounds alike on every CPU. The largest gap has no sum to round.
        exact = self._metric.base.name not in ("chebyshev", "unequal")
        searcher = NativeSearcher(self._metric.apply(references), self._metric.base)
        return searcher.matrix(self._metric.apply(queries), exact=exact)


def _factors(metric: MappedMetric) -> Floats | None:
    return next((step.factors for step in metric.maps if isinstance(step, Rescale)), None)


def _require_in_range(rows: Table, factors: Floats | None) -> None:
    if factors is not None:
        own = factors if isinstance(rows, np.ndarray) else factors[rows.indices]
        with np.errstate(over="ignore"):
            require(np.isfinite(stored(rows) * own), rows, OVERFLOWS)


def _arrays(values: Floats, columns: Array, offsets: Array) -> tuple[Array, Array, Array]:
    return plain(values), plain(columns, np.int32), plain(offsets, np.int64)
