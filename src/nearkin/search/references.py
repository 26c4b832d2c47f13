"""The references in their metric's space, and the way that queries are brought into it."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core import _core
from nearkin.core.arrays import Floats, Table, dense, to_points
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
from nearkin.core.limits import check_size
from nearkin.core.pieces import Answer
from nearkin.core.threads import thread_count
from nearkin.metrics import (
    Metric,
    MetricLike,
    Params,
    canonical_name,
    fit_metric,
    record_of,
)
from nearkin.metrics.row_maps import Bits
from nearkin.search.arguments import checked_mask, radius_of_each
from nearkin.search.holdout import Holdout, resolve
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.routing import dense_mapping, searcher_for
from nearkin.search.searcher import NO_EXCLUSION, NO_RADII, Request, Searcher
from nearkin.search.terms import Exclusion

Data: TypeAlias = "ArrayLike | Table | Checked"  # or a data frame
Queries: TypeAlias = "Data | Holdout | None"

_PIECE_VALUES = 3 * 2**19  # 12 MB of float64, of which a chain of maps holds a few at once
_UNCOPIED_VALUES = 8 * _PIECE_VALUES  # larger pieces hold more queries that are near one another


class References:
    """A fitted metric and its references. The arguments are what a model file holds."""

    def __init__(
        self,
        metric_name: str | None,
        metric: Metric,
        references: Table,
        n_features: int,
        feature_names: list[str] | None,
    ) -> None:
        self.metric_name = metric_name
        self.metric = metric
        self._record = record_of(metric_name)
        self.n_references: int = references.shape[0]
        self.n_features = n_features
        self.feature_names = feature_names
        self.searcher = searcher_for(metric, references)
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
        }

    @classmethod
    def restore(cls, references: Table, **state: Any) -> Self:
        """Rebuild from a saved state, which may be damaged and so is checked like any input."""
        name, record = "The saved index", record_of(state["metric_name"])
        references = as_references(
            references, name, takes_nan=record.takes_nan, pairwise=record.pairwise
        )
        mapping = dense_mapping(state["metric"], references)
        width = state["n_features"]
        if mapping:
            width = mapping.apply(np.empty((0, width), np.uint8)).shape[1]
        if references.shape[1] != width:
            raise ValueError(f"{name} is damaged: its references do not fit its metric.")
        return cls(references=references, **state)

    def require_square(self) -> None:
        """Refuse precomputed distances that are not those among the references."""
        if self._record.pairwise and self.n_features != self.n_references:
            raise ValueError(
                "Precomputed matrix must be square: the distances among the references. "
                f"Its shape is {(self.n_references, self.n_features)}."
            )

    def reduce(
        self,
        search: Callable[[Searcher, Request], Answer],
        width: int,
        Q: Queries,
        where: ArrayLike | None,
        n_jobs: int | None,
        radii: Floats | None = None,
    ) -> Answer:
        """Check and map the queries, and `search` for an answer of `width` values to each."""
        mask = None if where is None else checked_mask(where, self.n_references)
        exclusion = NO_EXCLUSION if mask is None else Exclusion(mask=mask)
        table: Table = Q.table if isinstance(Q, Checked) else Q
        ready = self._mapping is not None and _core.is_ready(table, self.n_features)
        if Q is None or isinstance(Q, Holdout):
            self.require_square()
            rows, exclusion = resolve(Q or Holdout(), self.n_references)
            exclusion = exclusion._replace(mask=mask)
            table = self.searcher.references if rows is None else rows
        elif not ready:
            Q, table = self._table_of(Q, "Q", width)
        check_size((table.shape[0], width), 8, "An answer")
        radii = NO_RADII if radii is None else radius_of_each(radii, table.shape[0])
        request = Request(table, exclusion, n_jobs, radii)
        if exclusion.query_groups is not None:
            return self._reduce_held_out(search, width, request)
        if ready and self._unmapped:
            return search(self.searcher, request)
        return request.in_pieces(
            lambda piece: search(*self._enter(piece, "Q", Q)),
            self._piece_rows(table, width),
        )

    def matrix(self, Q: Queries, name: str, n_jobs: int | None) -> Floats:
        """Return the distance from each query to every reference."""

        def search(searcher: Searcher, piece: Request) -> Floats:
            return searcher.matrix(piece.points, piece.n_threads)

        if Q is None:
            check_size((self.n_references, self.n_references), 8, "A distance matrix")
            return self.searcher.matrix(None, thread_count(n_jobs))
        if isinstance(Q, Holdout):
            return self.reduce(search, self.n_references, Q, None, n_jobs)
        ready = self._mapping is not None and _core.is_ready(Q, self.n_features)
        given, table = (Q, Q) if ready else self._table_of(Q, name, self.n_references)
        request = Request(table, n_jobs=n_jobs)
        check_size((request.n_queries, self.n_references), 8, "A distance matrix")
        # Pieces cost a copy of the matrix, which repays only if the queries are the larger.
        whole = isinstance(table, np.ndarray) and self.n_features <= self.n_references
        return request.in_pieces(
            lambda piece: search(*self._enter(piece, name, given)),
            request.n_queries if whole else self._piece_rows(request.points, self.n_references),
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

    def _reduce_held_out(
        self, search: Callable[[Searcher, Request], Answer], width: int, request: Request
    ) -> Answer:
        """The request's points are all the references, or the numbers of some."""
        searcher, references = self.searcher, self.searcher.references
        is_dense, n_values = isinstance(references, np.ndarray), max(16, references.shape[1])
        if request.points is references:
            piece_rows = _UNCOPIED_VALUES // n_values if self._mapping else request.n_queries
            return request.in_pieces(lambda piece: search(searcher, piece), piece_rows)
        return request.in_pieces(
            lambda piece: search(searcher, piece._replace(points=references[piece.points])),
            _PIECE_VALUES // max(n_values, width) if is_dense else request.n_queries,
        )

    def _enter(self, request: Request, name: str, given: Queries) -> tuple[Searcher, Request]:
        """Return the searcher for these queries, and the request as it takes it."""
        points, n_threads = request.points, request.n_threads
        if self._record.takes_nan:
            points = points.astype(np.float64, copy=False)
        elif self._mapping or isinstance(points, np.ndarray):
            points = to_points(dense(points), n_threads=n_threads)
        try:
            searcher, points = self._mapped(points, n_threads)
        except UnusableValueError as error:
            raise error.located(name, request.start, column_names(given)) from None
        return searcher, Request(points, request.exclusion, n_threads, request.radii)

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
        return NativeSearcher(unpacked, BaseDistance("unequal")), points
