"""Native metrics on sparse references, at a cost that follows the values two rows share."""

import numpy as np
from scipy.sparse import csr_array

from nearkin.core.arrays import Csr, Floats, Rows, Table, stored
from nearkin.core.inputs import require
from nearkin.metrics.fitted import MappedMetric
from nearkin.metrics.row_maps import OVERFLOWS, Rescale, UnitLength, require_bits
from nearkin.metrics.scaling import power_of_two
from nearkin.search.general.blocks import BLOCK_VALUES, BlockSearcher, entry_rows
from nearkin.search.general.expansion import ExpansionSearcher, floors, unsure_pairs
from nearkin.search.general.overlap import Overlap
from nearkin.search.general.tiles import TileSearcher
from nearkin.search.native.searcher import NativeSearcher


def sparse_searcher(references: Csr, metric: MappedMetric) -> BlockSearcher:
    """Return the searcher for CSR references, which are not yet mapped."""
    centred = any(isinstance(row_map, UnitLength) and row_map.centred for row_map in metric.maps)
    kind = None if centred else _OVERLAP_SEARCHERS.get(metric.base.name)
    return kind(references, metric) if kind else _MappedTileSearcher(references, metric)


class _MappedTileSearcher(TileSearcher):
    """Whichever native metric has no formula here, on the kernels."""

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


class _SquareSearcher(ExpansionSearcher):
    """|q|^2 + |x|^2 - 2 q.x. The subclasses vary its steps."""

    _COMMON_SHARE = 0.3  # a column that more of the references use is quicker dense

    def __init__(self, references: Csr, metric: MappedMetric) -> None:
        super().__init__(references)
        self._factors, self._squares = _factors(metric), None
        if (weights := metric.base.weights) is not None:
            if metric.base.weighs_squares:
                self._squares, weights = weights, np.sign(weights)  # ignored gaps become 0
            self._factors = weights if self._factors is None else self._factors * weights
        self.check(references)
        self._most_entries = int(np.diff(references.indptr).max())
        mapped = self._mapped(references)
        with np.errstate(over="ignore"):
            self._overlap = Overlap(mapped, self._COMMON_SHARE)
            self._sizes, self._floors = self._measure(mapped)

    def check(self, rows: Table) -> None:
        _require_in_range(rows, self._factors)

    def _mapped(self, rows: Csr) -> Csr:
        return self._scaled(rows)

    def _scaled(self, rows: Csr) -> Csr:
        if self._factors is None:
            return rows
        return _with_values(rows, rows.data * self._factors[rows.indices])

    def _weighted(self, rows: Csr) -> Csr:
        """Weigh one side of a product, so that no root of a weight is rounded."""
        if self._squares is None:
            return rows
        return _with_values(rows, rows.data * self._squares[rows.indices])

    def _magnitudes(self, rows: Csr) -> Floats:
        return self._weighted(rows).data * rows.data

    def _measure(self, mapped: Csr) -> tuple[Floats, Floats]:
        sizes = _row_sums(mapped, self._magnitudes(mapped))
        return sizes, floors(sizes, np.diff(mapped.indptr) + self._overlap.n_common)

    def _overlaps(self, mapped: Csr, factor: float) -> Floats:
        return self._overlap.products(self._weighted(mapped), factor)

    def _finish(self, values: Floats) -> Floats:
        return values

    def _estimate(self, queries: Table) -> tuple[Floats, Rows]:
        mapped = self._mapped(csr_array(queries, dtype=np.float64))
        sizes, query_floors = self._measure(mapped)
        block = self._overlaps(mapped, -2)
        block += self._sizes
        block += sizes[:, None]
        unsure = unsure_pairs(block, query_floors, self._floors)
        return self._finish(block), unsure

    def _worth_rescoring(self, queries: Table, block: Floats, positions: Rows) -> Rows:
        # Rows with no column in common differ by their own values, so those sums are direct
        # already. A short query can be tied with most of the references in this way.
        query_rows, reference_rows = np.divmod(positions, block.shape[1])
        with np.errstate(over="ignore"):
            sizes, _ = self._measure(self._mapped(csr_array(queries, dtype=np.float64)))
            apart = self._finish(sizes[query_rows] + self._sizes[reference_rows])
        return positions[block.take(positions) != apart]

    def _gaps(self, queries: Table, query_rows: Rows, reference_rows: Rows) -> Csr:
        chosen = csr_array(queries, dtype=np.float64)[query_rows]
        return self._scaled(chosen - self.references[reference_rows])

    def _direct(self, queries: Table, query_rows: Rows, reference_rows: Rows) -> Floats:
        gaps = self._gaps(queries, query_rows, reference_rows)
        return _row_sums(gaps, self._magnitudes(gaps))

    def _pairs_at_once(self, queries: Table) -> int:
        longest = queries.shape[1]
        if not isinstance(queries, np.ndarray):
            longest = np.diff(queries.indptr).max(initial=0)
        return max(1, BLOCK_VALUES // int(1 + longest + self._most_entries))


class _EuclideanSearcher(_SquareSearcher):
    def _finish(self, values: Floats) -> Floats:
        return np.sqrt(values, out=values)

    def _direct(self, queries: Table, query_rows: Rows, reference_rows: Rows) -> Floats:
        gaps, units = _in_own_units(self._gaps(queries, query_rows, reference_rows))
        return np.sqrt(_row_sums(gaps, self._magnitudes(gaps))) * units


class _ManhattanSearcher(_SquareSearcher):
    """|q| + |x|, less twice the smaller magnitude wherever both have the same sign."""

    _COMMON_SHARE = 0.1

    def _magnitudes(self, rows: Csr) -> Floats:
        return np.abs(rows.data)

    def _overlaps(self, mapped: Csr, factor: float) -> Floats:
        return self._overlap.minima(mapped, factor)


class _CosineSearcher(_SquareSearcher):
    """1 - q.x of unit rows, so that rows with nothing in common tie at exactly 1."""

    _RESCORES = False

    def _mapped(self, rows: Csr) -> Csr:
        values = _in_own_units(self._scaled(rows))[0].data
        lengths = np.sqrt(_row_sums(rows, np.square(values)))
        return _with_values(rows, values / np.where(lengths > 0, lengths, 1)[entry_rows(rows)])

    def _estimate(self, queries: Table) -> tuple[Floats, Rows]:
        mapped = self._mapped(csr_array(queries, dtype=np.float64))
        block = self._overlaps(mapped, -1)
        block += 1
        unsure = unsure_pairs(block, self._measure(mapped)[1], self._floors)
        return block, unsure[block.take(unsure) != 1]

    def _direct(self, queries: Table, query_rows: Rows, reference_rows: Rows) -> Floats:
        chosen = csr_array(queries, dtype=np.float64)[query_rows]
        gaps = self._mapped(chosen) - self._mapped(self.references[reference_rows])
        return _row_sums(gaps, np.square(gaps.data)) / 2


class _TanimotoSearcher(_SquareSearcher):
    """Counts of ones, which no formula rounds."""

    _RESCORES = False

    def check(self, rows: Table) -> None:
        require_bits(stored(rows), rows)

    def _block(self, queries: Table) -> Floats:
        rows = csr_array(queries, dtype=np.float64)
        both = self._overlaps(rows, 1)
        either = np.add.outer(self._measure(rows)[0], self._sizes)
        either -= both
        differing = np.subtract(either, both, out=both)
        return np.divide(differing, np.maximum(either, 1, out=either), out=differing)


_OVERLAP_SEARCHERS: dict[str, type[_SquareSearcher]] = {
    "sqeuclidean": _SquareSearcher,
    "euclidean": _EuclideanSearcher,
    "manhattan": _ManhattanSearcher,
    "cosine": _CosineSearcher,
    "tanimoto": _TanimotoSearcher,
}


def _factors(metric: MappedMetric) -> Floats | None:
    return next((step.factors for step in metric.maps if isinstance(step, Rescale)), None)


def _require_in_range(rows: Table, factors: Floats | None) -> None:
    if factors is not None:
        with np.errstate(over="ignore"):
            scaled = stored(rows) * (
                factors if isinstance(rows, np.ndarray) else factors[rows.indices]
            )
        require(np.isfinite(scaled), rows, OVERFLOWS)


def _with_values(rows: Csr, values: Floats) -> Csr:
    return csr_array((values, rows.indices, rows.indptr), shape=rows.shape)


def _row_sums(rows: Csr, values: Floats) -> Floats:
    return np.bincount(entry_rows(rows), values, rows.shape[0]).astype(np.float64, copy=False)


def _in_own_units(rows: Csr) -> tuple[Csr, Floats]:
    """Return the rows in units that keep their squares in range, and those units."""
    owners, largest = entry_rows(rows), np.zeros(rows.shape[0])
    np.maximum.at(largest, owners, np.abs(rows.data))
    units = power_of_two(largest)
    return _with_values(rows, rows.data / units[owners]), units
