"""The references in their metric's space, and the way that queries are brought into it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core import _core
from nearkin.core.arrays import Array, Floats, Mask, Rows, Table, dense, to_points
from nearkin.core.base_distance import BaseDistance
from nearkin.core.frames import column_names, with_columns
from nearkin.core.inputs import (
    Checked,
    UnusableValueError,
    as_references,
    as_table,
    check_values,
    naming,
)
from nearkin.core.limits import MAX_REFERENCES, check_count, check_size
from nearkin.core.pieces import Arrays
from nearkin.core.threads import thread_count
from nearkin.metrics import (
    Metric,
    MetricLike,
    Params,
    canonical_name,
    fit_metric,
    record_of,
)
from nearkin.metrics.fitted import MappedMetric, PerClassMetric
from nearkin.metrics.row_maps import Bits
from nearkin.search.arguments import checked_mask, checked_rows, radius_of_each
from nearkin.search.holdout import Holdout, exclusion_for
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.renumbered import Renumbered
from nearkin.search.routing import dense_mapping, native_base, searcher_for
from nearkin.search.searcher import NO_EXCLUSION, NO_RADII, Request, Searcher
from nearkin.search.segments import Segments
from nearkin.search.terms import Exclusion

type Data = ArrayLike | Table | Checked  # or a data frame
type Queries = Data | Holdout | None

_PIECE_VALUES = 3 * 2**19  # 12 MB of float64, of which a chain of maps holds a few at once
_UNCOPIED_VALUES = 8 * _PIECE_VALUES  # larger pieces hold more queries that are near one another
_OWN_ROWS = 2**20  # references that are queries take no copy, only their order


class References:
    """A fitted metric and its references. The arguments are what a model file holds.

    It never changes, so a search sees one state. `live` has a value for each of the `n_numbers` row
    numbers given out, and is None while no row has been removed.
    """

    def __init__(
        self,
        metric_name: str | None,
        metric: Metric,
        references: Table,
        n_features: int,
        feature_names: list[str] | None,
        live: Mask | None = None,
    ) -> None:
        self.metric_name = metric_name
        self.metric = metric
        self._record = record_of(metric_name)
        self.signed = self._record.signed
        self.n_references: int = references.shape[0]
        self.live, self.n_numbers = live, self.n_references if live is None else len(live)
        self.n_features = n_features
        self.feature_names = feature_names
        self._no_rows = references[:0].copy()
        self.searcher = (
            searcher_for(metric, references) if live is None else self._with_gaps(references, live)
        )
        self._mapping = dense_mapping(metric, references)
        self._unmapped = self._mapping is not None and not self._mapping.maps

    @classmethod
    def fit(
        cls,
        data: Data,
        name: str,
        metric: MetricLike,
        params: Params,
        n_threads: int,
        *,
        own: bool,
    ) -> Self:
        """Check the references and fit the metric. Unless `own`, `data` may be kept uncopied."""
        metric_name = canonical_name(metric)
        record = record_of(metric_name)
        copied = own and not record.maps_rows  # checking and copying share one pass
        points = as_references(
            data,
            name,
            takes_nan=record.takes_nan,
            pairwise=record.pairwise,
            copy=copied,
            n_threads=n_threads,
        )
        with naming(name, data):
            fitted = fit_metric(metric, points, params)
            mapping = dense_mapping(fitted, points)
            references = mapping.apply(points, n_threads) if mapping else points
            if own and not copied and references is points:
                references = references.copy()
            return cls(metric_name, fitted, references, points.shape[1], column_names(data))

    def state(self) -> dict[str, Any]:
        """Return the arguments for `restore`: plain arrays, which suit any CPU."""
        return {
            "metric_name": self.metric_name,
            "metric": self.metric,
            "references": self.searcher.references,
            "n_features": self.n_features,
            "feature_names": self.feature_names,
            "live": self.live,
        }

    @classmethod
    def restore(cls, references: Table, **state: Any) -> Self:
        """Rebuild from a saved state, which may be damaged and so is checked like any input."""
        name, record = "The saved index", record_of(state["metric_name"])
        live, references = state.get("live"), as_table(references, name, pairwise=record.pairwise)
        if live is None or references.shape[0]:
            references = as_references(
                references, name, takes_nan=record.takes_nan, pairwise=record.pairwise
            )
        n_rows = references.shape[0]
        if live is not None and (live.dtype != bool or live.ndim != 1 or live.sum() != n_rows):
            raise ValueError(f"{name} is damaged: its row numbers do not fit its references.")
        mapping = dense_mapping(state["metric"], references)
        width = state["n_features"]
        if mapping:
            width = mapping.apply(np.empty((0, width), np.uint8)).shape[1]
        if references.shape[1] != width:
            raise ValueError(f"{name} is damaged: its references do not fit its metric.")
        return cls(references=references, **state)

    def with_rows(self, X: Data, n_threads: int) -> Self:
        """Return the references with these rows after them."""
        if isinstance(self.metric, PerClassMetric):
            raise ValueError(
                "Rows cannot be added under per_class=True, as the metric would need their "
                "classes. Fit again on all rows."
            )
        self._require_features()
        given, table = self._table_of(X, "X", 0)
        check_count(self.n_numbers + table.shape[0], MAX_REFERENCES, "row numbers given out")
        with naming("X", given):
            added = self._in_kernel_dtype(table, n_threads)
            self.searcher.check(added)
            added = self._mapping.apply(added, n_threads) if self._mapping else added
        live = np.append(self._all_live(), np.ones(added.shape[0], bool))
        return self._changed(live, added, n_threads)

    def without_rows(self, rows: ArrayLike, n_threads: int) -> Self:
        """Return the references less these."""
        self._require_features()
        live = self._all_live().copy()
        live[checked_rows(rows, self.n_numbers, self.live)] = False
        return self._changed(live, self._no_rows, n_threads)

    @property
    def rows(self) -> Rows:
        return np.flatnonzero(self._all_live())

    def rows_at(self, numbers: Rows) -> Table:
        """Return the live references with these numbers, as the searcher takes queries."""
        if isinstance(self.searcher, Segments | Renumbered):
            return self.searcher.rows_at(numbers)
        return self.searcher.references[numbers]

    def mask_of(self, where: ArrayLike | None) -> Mask | None:
        """Return the live references that `where` keeps, unless that is every number."""
        if where is None:
            return self.live
        mask = checked_mask(where, self.n_numbers)
        return mask if self.live is None else mask & self.live

    def require_square(self) -> None:
        """Refuse precomputed distances that are not those among the references."""
        if self._record.pairwise and self.n_features != self.n_references:
            raise ValueError(
                "Precomputed matrix must be square: the distances among the references. "
                f"Its shape is {(self.n_references, self.n_features)}."
            )

    def reduce[Answer: Arrays](
        self,
        search: Callable[[Searcher, Request], Answer],
        width: int,
        Q: Queries,
        where: ArrayLike | None,
        n_jobs: int | None,
        radii: Floats | None = None,
    ) -> Answer:
        """Check and map the queries, and `search` for an answer of `width` values to each."""
        mask = self.live if where is None else self.mask_of(where)
        exclusion = NO_EXCLUSION if mask is None else Exclusion(mask=mask)
        table: Table = Q.table if isinstance(Q, Checked) else Q
        ready = self._mapping is not None and _core.is_ready(table, self.n_features)
        if Q is None or isinstance(Q, Holdout):
            self.require_square()
            held, n = Q or Holdout(), self.n_numbers
            table = self.rows if held.rows is None else checked_rows(held.rows, n, self.live)
            exclusion = exclusion_for(held, table, n)._replace(mask=mask)
        elif not ready:
            Q, table = self._table_of(Q, "Q", width)
        check_size((table.shape[0], width), 8, "An answer")
        radii = NO_RADII if radii is None else radius_of_each(radii, table.shape[0])
        request = Request(table, exclusion, n_jobs, radii)
        if exclusion.query_groups is not None:
            return self._reduce_held_out(search, width, request)
        if ready and self._unmapped:
            return search(self.searcher, request)
        if self._unmapped and self._are_own(table):
            return self._reduce_own(search, request)
        return request.in_pieces(
            lambda piece: search(*self._enter(piece, "Q", Q)),
            self._piece_rows(table, width),
        )

    def matrix(self, Q: Queries, name: str, n_jobs: int | None, *, narrow: bool = False) -> Array:
        """Return the distance from each query to every reference, in float32 if `narrow`."""

        def search(searcher: Searcher, piece: Request) -> Array:
            if narrow:
                return _narrow_matrix(searcher, piece, self.n_numbers)
            return searcher.matrix(piece.points, piece.n_threads)

        item_bytes = 4 if narrow else 8
        if Q is None and not isinstance(self.searcher, Segments):
            check_size((self.n_references, self.n_numbers), item_bytes, "A distance matrix")
            if narrow:
                return search(self.searcher, Request(self.searcher.references, n_jobs=n_jobs))
            return self.searcher.matrix(None, thread_count(n_jobs))
        if Q is None or isinstance(Q, Holdout):
            return self.reduce(search, self.n_numbers, Q, None, n_jobs)
        ready = self._mapping is not None and _core.is_ready(Q, self.n_features)
        given, table = (
            (Q, Q) if ready else self._table_of(Q, name, self.n_numbers * item_bytes // 8)
        )
        request = Request(table, n_jobs=n_jobs)
        check_size((request.n_queries, self.n_numbers), item_bytes, "A distance matrix")
        # Pieces cost a copy of the matrix, which repays only if the queries are the larger.
        whole = isinstance(table, np.ndarray) and self.n_features <= self.n_references
        return request.in_pieces(
            lambda piece: search(*self._enter(piece, name, given)),
            request.n_queries if whole else self._piece_rows(request.points, self.n_numbers),
        )

    def _table_of(self, given: Data, name: str, n_answers: int) -> tuple[Data, Table]:
        """Return the queries with their columns in order, and as a checked table."""
        precomputed = self._record.pairwise
        width = self.n_references if precomputed else self.n_features
        if self.feature_names:
            given = with_columns(given, self.feature_names, name)
        if isinstance(given, list) and not given:
            given = np.empty((0, width))
        table = as_table(given, name, pairwise=precomputed)
        if table.shape[1] != width:
            wanted = (
                f"there are {width} references" if precomputed else f"the references have {width}"
            )
            what = "distances in a row" if precomputed else "features"
            raise ValueError(f"{name} has {table.shape[1]} {what}, but {wanted}.")
        check_size(
            (table.shape[0], n_answers), 8, "An answer"
        )  # before a long pass over the values
        if not isinstance(given, Checked):
            check_values(table, name, given, self._record.takes_nan)
        return given, table

    def _piece_rows(self, table: Table, answer_width: int) -> int:
        n_rows, width = table.shape
        is_dense = isinstance(table, np.ndarray)
        if n_rows * width <= _PIECE_VALUES or not (is_dense or self._mapping):
            return n_rows
        uncopied = is_dense and table.dtype in _core.KERNEL_DTYPES and table.flags.carray
        n_values = _UNCOPIED_VALUES if uncopied and self._unmapped else _PIECE_VALUES
        return min(n_values // width, _PIECE_VALUES // answer_width)

    def _reduce_held_out[Answer: Arrays](
        self, search: Callable[[Searcher, Request], Answer], width: int, request: Request
    ) -> Answer:
        """The request's points are the numbers of references."""
        searcher, numbers = self.searcher, request.points
        is_dense, n_values = isinstance(self._no_rows, np.ndarray), max(16, self._no_rows.shape[1])
        whole = len(numbers) == self.n_numbers and not isinstance(searcher, Segments)
        if whole and (numbers[1:] > numbers[:-1]).all():
            return self._reduce_own(search, request)
        return request.in_pieces(
            lambda piece: search(searcher, piece._replace(points=self.rows_at(piece.points))),
            _PIECE_VALUES // max(n_values, width) if is_dense else len(numbers),
        )

    def _reduce_own[Answer: Arrays](
        self, search: Callable[[Searcher, Request], Answer], request: Request
    ) -> Answer:
        """Query with the references themselves. In one piece, each pair can be screened once."""
        request = request._replace(points=self.searcher.references)
        piece_rows = _OWN_ROWS if self._mapping else request.n_queries
        return request.in_pieces(lambda piece: search(self.searcher, piece), piece_rows)

    def _are_own(self, table: Table) -> bool:
        """Say whether these queries are the references over again, as in a `fit_transform`."""
        searcher = self.searcher
        if not (isinstance(searcher, NativeSearcher) and isinstance(table, np.ndarray)):
            return False
        return table.shape == searcher.references.shape and all(
            np.array_equal(table[start : start + 256], searcher.references[start : start + 256])
            for start in range(0, len(table), 256)
        )

    def _enter(self, request: Request, name: str, given: Queries) -> tuple[Searcher, Request]:
        """Return the searcher for these queries, and the request as it takes it."""
        n_threads = request.n_threads
        points = self._in_kernel_dtype(request.points, n_threads)
        try:
            searcher, points = self._mapped(points, n_threads)
        except UnusableValueError as error:
            raise error.located(name, request.start, column_names(given)) from None
        return searcher, Request(points, request.exclusion, n_threads, request.radii)

    def _in_kernel_dtype(self, table: Table, n_threads: int) -> Table:
        if self._record.takes_nan:
            return table.astype(np.float64, copy=False)
        if self._mapping or isinstance(table, np.ndarray):
            return to_points(dense(table), n_threads=n_threads)
        return table

    def _mapped(self, points: Table, n_threads: int) -> tuple[Searcher, Table]:
        if self._mapping is None or self._unmapped:
            self.searcher.check(points)
            return self.searcher, points
        try:
            return self.searcher, self._mapping.apply(points, n_threads)
        except UnusableValueError:
            if self._mapping.base.name != "hamming" or self._mapping.maps != (Bits(packed=False),):
                raise
        # Hamming is defined for any values. The references were packed only as they were binary.
        unpacked = np.unpackbits(self.searcher.references, axis=1, count=self.n_features)
        return self._with_gaps(
            unpacked, self._all_live(), MappedMetric(BaseDistance("unequal"))
        ), points

    def _all_live(self) -> Mask:
        return np.ones(self.n_numbers, bool) if self.live is None else self.live

    def _require_features(self) -> None:
        if self._record.pairwise:
            raise ValueError(
                "An index of precomputed distances cannot change. Leave rows out with where=."
            )

    def _with_gaps(self, references: Table, live: Mask, metric: Metric | None = None) -> Searcher:
        """Return a searcher whose `references` have the numbers that are `live`."""
        metric = metric or self.metric
        if not references.shape[0]:
            return Segments([], live, references)
        if base := native_base(metric, references):
            whole = NativeSearcher(references, base, np.flatnonzero(live))
            return Segments([whole], live, references[:0].copy())
        searcher = searcher_for(metric, references)
        return searcher if live.all() else Renumbered(searcher, live)

    def _changed(self, live: Mask, added: Table, n_threads: int) -> Self:
        new, searcher, before = copy.copy(self), self.searcher, self._all_live()
        new.n_numbers, new.n_references = len(live), int(np.count_nonzero(live))
        new.live = live if new.n_references < len(live) else None
        if base := native_base(self.metric, self._no_rows):
            if isinstance(searcher, NativeSearcher):
                searcher = Segments([searcher], before, self._no_rows)
            new.searcher = cast(Segments, searcher).changed(live, added, base, n_threads)
            return new
        # The others are rebuilt whole, so that equal rows keep equal distances, to the bit.
        kept = np.flatnonzero(live[: len(before)][before])
        if isinstance(self.metric, PerClassMetric):
            new.metric = replace(self.metric, classes=self.metric.classes[kept])
        new.searcher = new._with_gaps(_stacked(searcher.references[kept], added), live)
        if searcher.strategy != "scan":
            new.searcher.prepare(n_threads)
        return new


def _stacked(first: Table, second: Table) -> Table:
    """Return the rows of both, dense or CSR as the first is."""
    if isinstance(first, np.ndarray):
        rows = np.concatenate([first, dense(second)])
        return rows.astype(np.float32) if rows.dtype == np.int16 else rows
    from scipy import sparse

    return sparse.vstack([first, sparse.csr_array(second, dtype=np.float64)], format="csr")


def _narrow_matrix(searcher: Searcher, request: Request, n_columns: int) -> Array:
    """Without a float32 kernel, round a piece at a time, so that float64 takes little room."""
    if isinstance(searcher, NativeSearcher):
        queries = None if request.points is searcher.references else request.points
        if (distances := searcher.rough_matrix(queries, request.n_threads)) is not None:
            return distances

    @np.errstate(over="ignore")
    def rounded(piece: Request) -> Array:
        return searcher.matrix(piece.points, piece.n_threads).astype(np.float32)

    return request.in_pieces(rounded, max(96, _PIECE_VALUES // n_columns))
