"""List the rows of a table that are near each query, with no label and no vote."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin.batch.job import Progress, Target, stream
from nearkin.batch.queries import InputRows, QueryReader, Settings
from nearkin.batch.totals import Totals
from nearkin.core.arrays import Floats, Rows, Table
from nearkin.core.inputs import is_binary
from nearkin.estimators.encoding.encoder import Encoded, TableEncoder
from nearkin.estimators.encoding.raw_table import RawTable
from nearkin.metrics import needs_labels, record_of
from nearkin.search import Holdout, Index
from nearkin.tables.block import as_names
from nearkin.tables.columns import completed_layout, find_column, index_columns
from nearkin.tables.row_names import RowNames
from nearkin.tables.training import TrainingTable

# The similarity is this less the distance.
_TOPS: dict[str | None, int] = {
    "jaccard": 1,
    "dice": 1,
    "cosine": 1,
    "correlation": 1,
    "inner_product": 0,
}
_DECIMALS = 12  # of a similarity, as 1 - 0.9 is less than 0.1 in binary
_PAIRS_AT_ONCE = 2**20
_FEWEST_BITS = 32  # in a fingerprint


class Finder:
    """The rows of a table, ready to be searched and named. Every limit that is set applies."""

    def __init__(
        self,
        table: TrainingTable,
        metric: str | None,
        k: int | None,
        radius: float | None,
        min_similarity: float | None,
    ) -> None:
        """Encode and index a table. By default, its content suggests the metric."""
        named, takes_nan = table.named, record_of(metric).takes_nan
        self.encoder = encoder = TableEncoder(
            list(named.features) or None,
            list(named.categorical),
            numbers="auto" if metric is None else "unchanged" if takes_nan else "filled",
        )
        values = encoder.fit_values(table.X)
        features = encoder.encode(values).features
        self.metric = metric = metric or _usual_metric(
            encoder, features, min_similarity is not None
        )
        if needs_labels(metric):
            raise ValueError(
                f"The metric, {metric}, learns from labels, and this search uses none. To see "
                "neighbours under it, use nearkin classify with --explain."
            )
        if (name := record_of(metric).name) == "jaccard":
            encoder.schema_.require_bits(table.X, values)
        if min_similarity is not None and name not in _TOPS:
            raise ValueError(
                f"The metric, {metric}, has no similarity. Pass --radius, or a --metric such as "
                "tanimoto or cosine."
            )
        self.index, self.top = Index(features, metric), _TOPS.get(name)
        self.k, self.radius, self.min_similarity = limits = k, radius, min_similarity
        self.layout = completed_layout(encoder.schema_, table.layout)
        self.names = table.row_names(encoder.roles_)
        self.name_column = table.name_column(encoder.roles_)
        shown = table.whole.columns.get(named.label or "")
        self.labels = None if shown is None else RowNames.of(as_names(shown))
        # All that the output depends on, for a job that resumes.
        self.identity = [encoder, self.index, self.layout, self.names, self.labels, *limits]

    def encode(self, table: RawTable) -> Encoded:
        """Return the features of some queries."""
        values = self.encoder.read(table)
        if record_of(self.metric).name == "jaccard":
            self.encoder.schema_.require_bits(table, values)
        return self.encoder.encode(values)

    def run(self, targets: Sequence[Target], settings: Settings, progress: Progress) -> Totals:
        """Write the neighbours of each row of the targets' inputs."""
        totals, several = Totals(), any(len(target.sources) > 1 for target in targets)

        def answer(queries: InputRows, matrix: Table) -> Iterator[pa.Table]:
            totals.add(queries)
            names = self._query_names(queries, settings, several=several)
            return self.pairs(matrix, names.filter(queries.encoded.has_value))

        read = QueryReader(self.layout, self.encoder.schema_.levels, self.encode, settings, 1)
        stream(targets, read, iter, answer, progress)
        return totals

    def _query_names(self, queries: InputRows, settings: Settings, *, several: bool) -> pa.Array:
        carried = queries.carried
        block = replace(queries.origin, columns=dict.fromkeys(queries.layout.columns))
        given = [find_column(name, block) for name in settings.choice.ids]
        ranked = [*given, self.name_column, *index_columns(block), *carried]
        name = next((name for name in ranked if name in carried), None)
        return block.places(named=several) if name is None else as_names(carried[name])

    def pairs(
        self, matrix: Table | None, names: pa.Array, progress: Progress = lambda rows, share: None
    ) -> Iterator[pa.Table]:
        """Yield the output in pieces, whose size follows the number of pairs that were found.

        With no `matrix`, these are each row's neighbours among the others.
        """
        start, step = 0, max(1, _PAIRS_AT_ONCE // (self.k or len(self.index)))
        while True:
            stop = min(start + step, len(names))
            queries = Holdout(np.arange(start, stop)) if matrix is None else matrix[start:stop]
            distances, rows, offsets = self._search(queries, stop - start)
            yield self._table(names[start:stop], distances, rows, offsets)
            progress(stop, stop / max(1, len(names)))
            if (start := stop) == len(names):
                return
            step = max(1, min(2 * step, step * _PAIRS_AT_ONCE // max(1, len(rows))))

    def _search(self, queries: Table | Holdout, n_queries: int) -> tuple[Floats, Rows, Rows]:
        k, radius = self.k, self.radius
        if self.top is not None and self.min_similarity is not None:
            radius = self.top - self.min_similarity + 10.0**-_DECIMALS
        if k is None:
            assert radius is not None
            return self.index.query_radius(queries, radius)
        if not (k := min(k, len(self.index) - isinstance(queries, Holdout))):
            return np.empty(0), np.empty(0, np.intp), np.zeros(n_queries + 1, np.intp)
        distances, rows = self.index.query(queries, k)
        return distances.ravel(), rows.ravel(), k * np.arange(n_queries + 1)

    def _table(self, names: pa.Array, distances: Floats, rows: Rows, offsets: Rows) -> pa.Table:
        query = np.repeat(np.arange(len(names)), np.diff(offsets))
        columns = {
            "query": names.cast(pa.large_string()).take(query),
            "rank": np.arange(1, len(rows) + 1) - offsets[query],
            "neighbor": self.names.as_array().take(rows),
            "distance": distances,
        }
        kept = distances <= (np.inf if self.radius is None else self.radius)
        if self.top is not None:
            columns["similarity"] = np.round(self.top - distances, _DECIMALS) + 0.0  # never -0
            if self.min_similarity is not None:
                kept &= columns["similarity"] >= self.min_similarity
        if self.labels is not None:
            columns["neighbor_label"] = self.labels.as_array().take(rows)
        return pa.table(columns).filter(kept & np.isfinite(distances))


def _usual_metric(encoder: TableEncoder, features: Table, wants_similarity: bool) -> str:
    roles = {encoder.roles_[name] for name in encoder.schema_.features}
    is_dense = isinstance(features, np.ndarray)
    are_bits = "category" not in roles and is_dense and is_binary(features)
    if are_bits and (wants_similarity or features.shape[1] >= _FEWEST_BITS):
        return "tanimoto"
    if roles == {"vector"} or not is_dense:
        return "cosine"
    return "seuclidean" if roles == {"number"} else "euclidean"  # which the encoder has scaled
