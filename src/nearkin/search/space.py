"""The references in their metric's space, and the way that queries are brought into it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Rows
from nearkin.core.base_distance import BaseDistance
from nearkin.core.frames import column_names, with_columns
from nearkin.core.limits import MAX_REFERENCES, check_count
from nearkin.metrics import canonical_name, fit_metric
from nearkin.metrics.fitted import Metric
from nearkin.metrics.row_maps import Bits, UnusableValueError
from nearkin.search import inputs
from nearkin.search.general.blocks import dense
from nearkin.search.holdout import Holdout, resolve
from nearkin.search.per_call import checked_mask
from nearkin.search.pieces import Answer, in_pieces
from nearkin.search.routing import dense_mapping, searcher_for
from nearkin.search.searcher import Searcher
from nearkin.search.terms import Exclusion, Mask

_PIECE_VALUES = 3 * 2**19  # 12 MB of float64, of which a chain of maps holds a few at once
_USUALLY_UNMAPPED = (
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "seuclidean",
    "dissipative",
)

# Called with a searcher, a piece of the queries, its exclusion, and its place among them all.
Reduction = Callable[[Any, Any, Exclusion | None, slice], Answer]


class Queries(NamedTuple):
    """Rows to answer. With an `exclusion`, they are `rows` of the references (None for all)."""

    n_rows: int
    table: Any
    name: str = ""
    given: Any = None
    rows: Rows | None = None
    exclusion: Exclusion | None = None
    checked: bool = False
    mask: Mask | None = None


class Space:
    """A fitted metric and its references. The arguments are what a model file holds."""

    def __init__(
        self,
        metric_name: str | None,
        metric: Metric,
        references: Any,
        n_features: int,
        feature_names: list[str] | None,
    ) -> None:
        self.metric_name = metric_name
        self.metric = metric
        self.n_references: int = references.shape[0]
        self.n_features = n_features
        self.feature_names = feature_names
        self.searcher = searcher_for(metric, references)
        self._mapping = dense_mapping(metric, references)

    @classmethod
    def fit(
        cls, data: Any, name: str, metric: Any, params: dict[str, Any], n_threads: int, *, own: bool
    ) -> Self:
        """Check the references and fit the metric. Unless `own`, `data` may be kept uncopied."""
        metric_name = canonical_name(metric)
        table = inputs.as_table(data, name, metric_name)
        if table.shape[0] == 0:
            raise ValueError(f"{name} has no rows, but a search needs at least one reference.")
        check_count(table.shape[0], MAX_REFERENCES, f"rows in {name}")
        copied = own and metric_name in _USUALLY_UNMAPPED  # checking and copying share one pass
        try:
            points = inputs.checked_values(table, metric_name, n_threads, copy=copied)
            fitted = fit_metric(metric, points, params)
            mapping = dense_mapping(fitted, points)
            references = mapping.apply(points, n_threads) if mapping else points
            if own and not copied and references is points:
                references = references.copy()
            return cls(metric_name, fitted, references, table.shape[1], column_names(data))
        except UnusableValueError as error:
            raise error.located(name, 0, column_names(data)) from None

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
    def restore(cls, references: Any, **state: Any) -> Self:
        """Rebuild from a saved state, which may be damaged and so is checked like any input."""
        name, metric_name = "The saved index", state["metric_name"]
        table = inputs.as_table(references, name, metric_name)
        try:
            references = inputs.checked_values(table, metric_name, 1)
        except UnusableValueError as error:
            raise error.located(name, 0, None) from None
        mapping = dense_mapping(state["metric"], references)
        width = state["n_features"]
        if mapping:
            width = mapping.apply(np.empty((0, width), np.uint8)).shape[1]
        if references.shape[0] == 0 or references.shape[1] != width:
            raise ValueError(f"{name} is damaged: its references do not fit its metric.")
        return cls(references=references, **state)

    def queries(self, given: Any, name: str = "Q", where: ArrayLike | None = None) -> Queries:
        """Check the shape of the queries. Their values are checked a piece at a time."""
        mask = None if where is None else checked_mask(where, self.n_references)
        if self._mapping and inputs.is_ready(given, self.n_features):
            return Queries(len(given), given, name, None, None, None, True, mask)
        if given is None or isinstance(given, Holdout):
            rows, exclusion = resolve(given or Holdout(), self.n_references)
            self.require_square()
            n_rows = self.n_references if rows is None else len(rows)
            exclusion = exclusion._replace(mask=mask)
            return Queries(n_rows, self.searcher.references, rows=rows, exclusion=exclusion)
        precomputed = self.metric_name == "precomputed"
        width = self.n_references if precomputed else self.n_features
        if self.feature_names:
            given = with_columns(given, self.feature_names, name)
        if isinstance(given, list) and not given:
            given = np.empty((0, width))
        table = inputs.as_table(given, name, self.metric_name)
        if table.shape[1] != width:
            wanted = (
                f"there are {width} references" if precomputed else f"the references have {width}"
            )
            what = "distances in a row" if precomputed else "features"
            raise ValueError(f"{name} has {table.shape[1]} {what}, but {wanted}.")
        return Queries(table.shape[0], table, name, given, mask=mask)

    def require_square(self) -> None:
        """Refuse precomputed distances that are not those among the references."""
        if self.metric_name == "precomputed" and self.n_features != self.n_references:
            raise ValueError(
                "Precomputed matrix must be square: the distances among the references. "
                f"Its shape is {(self.n_references, self.n_features)}."
            )

    def reduce(
        self, queries: Queries, reduction: Reduction, answer_width: int | None, n_threads: int
    ) -> Any:
        """Apply a reduction that gives `answer_width` values a query, or None if that varies."""
        n_rows, table, _, _, rows, exclusion, checked, _ = queries
        stays_sparse = not (self._mapping or isinstance(table, np.ndarray))
        all_references = exclusion and rows is None
        if checked or stays_sparse or all_references or n_rows * table.shape[1] <= _PIECE_VALUES:
            return self.reduce_piece(queries, slice(0, n_rows), reduction, n_threads)
        # Larger pieces give the search more queries that are near one another.
        uncopied = self._mapping and not self._mapping.maps and inputs.is_plain(table)
        n_values = _PIECE_VALUES * (8 if uncopied and not exclusion else 1)
        piece_rows = min(n_values // table.shape[1], _PIECE_VALUES // (answer_width or 1))
        return in_pieces(
            lambda piece: self.reduce_piece(queries, piece, reduction, n_threads),
            n_rows,
            max(1, piece_rows),
            ragged=answer_width is None,
        )

    def reduce_piece(
        self, queries: Queries, piece: slice, reduction: Reduction, n_threads: int
    ) -> Any:
        """Check, map and reduce a slice of the queries all at once."""
        n_rows, points, name, given, rows, exclusion, checked, mask = queries
        if exclusion:
            points = points if rows is None else points[rows[piece]]
            return reduction(self.searcher, points, exclusion.of_queries(piece), piece)
        try:
            if not checked:
                points = points[piece] if piece.stop - piece.start < n_rows else points
                points = dense(points) if self._mapping else points
                points = inputs.checked_values(points, self.metric_name, n_threads)
            searcher, points = self._enter(points, n_threads)
        except UnusableValueError as error:
            raise error.located(name, piece.start, column_names(given)) from None
        return reduction(searcher, points, None if mask is None else Exclusion(mask=mask), piece)

    def _enter(self, points: Any, n_threads: int) -> tuple[Any, Any]:
        """Return the searcher for these queries, and the queries as it takes them."""
        if self._mapping is None:
            self.searcher.check(points)
            return self.searcher, points
        if not self._mapping.maps:
            return self.searcher, points
        try:
            return self.searcher, self._mapping.apply(points, n_threads)
        except UnusableValueError:
            if self._mapping.base.name != "hamming" or self._mapping.maps != (Bits(packed=False),):
                raise
        # Hamming is defined for any values. The references were packed only as they were binary.
        unpacked = np.unpackbits(self.searcher.references, axis=1, count=self.n_features)
        return Searcher(unpacked, BaseDistance("unequal")), points
