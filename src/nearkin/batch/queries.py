"""Turn an input table into blocks of queries, and their verdicts into rows of output."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.arrays import Rows
from nearkin.batch.block import Block, rows_per_block, trimmed
from nearkin.batch.columns import Choice, Layout, feature_matrix, first_missing, input_layout
from nearkin.batch.labels import class_positions
from nearkin.batch.table_model import TableModel
from nearkin.batch.tables import Reading, Source, read_table
from nearkin.classifiers.base import NO_CLASS, Verdict


@dataclass(frozen=True)
class Settings:
    """Everything, beside the model and the input, that the output depends on."""

    choice: Choice = field(default_factory=Choice)
    reading: Reading = field(default_factory=Reading)
    refuse_missing: bool = False
    shares: bool = False


class Queries(NamedTuple):
    """A block of input rows, ready to classify."""

    matrix: NDArray[Any]  # of the rows that have a value, with the missing ones filled
    has_value: NDArray[np.bool_]
    n_missing: NDArray[np.int32]
    carried: dict[str, pa.Array]
    truth: Rows | None  # each row's class position, if the input has labels
    layout: Layout
    title_rows: int
    share_read: float
    is_last: bool


def read_queries(source: Source, model: TableModel, settings: Settings) -> Iterator[Queries]:
    """Yield the rows of `source` in blocks, at least one."""
    known_names = model.layout.features if model.layout.has_header else ()
    step = rows_per_block(len(model.classes_))  # the shares must be small too
    blocks = (
        block[first : first + step]
        for block in read_table(source, settings.reading, known_names)
        for first in range(0, max(1, len(block)), step)
    )
    layout = None
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        layout = layout or input_layout(block, model.layout, settings.choice)
        yield _prepare(block, layout, model, settings, is_last=following is None)


def _prepare(
    block: Block, layout: Layout, model: TableModel, settings: Settings, *, is_last: bool
) -> Queries:
    matrix = feature_matrix(block, layout.features)
    missing = np.isnan(matrix)
    n_missing, has_value = np.zeros(len(block), np.int32), np.ones(len(block), bool)
    if missing.any():
        n_missing = missing.sum(axis=1, dtype=np.int32)
        has_value = n_missing < matrix.shape[1]
        gaps = missing & has_value[:, None]
        if settings.refuse_missing:
            raise ValueError(f"{first_missing(block, layout.features, missing)} has no value.")
        takes_gaps = model.classifier.__sklearn_tags__().input_tags.allow_nan
        if model.medians is None and gaps.any() and not takes_gaps:
            raise ValueError(
                f"{first_missing(block, layout.features, gaps)} has no value, and a model saved "
                "from Python has no training medians. Fill the cell, or use nearkin fit."
            )
        matrix = model.features(matrix[has_value])
    carried = {name: block.columns[name] for name in layout.carried}
    if block.unit == "line":  # spaces around a delimiter are no part of a cell
        carried = {name: trimmed(column) for name, column in carried.items()}
    truth = None if layout.label is None else class_positions(block, layout.label, model.classes_)
    return Queries(
        matrix,
        has_value,
        n_missing,
        carried,
        truth,
        layout,
        block.title_rows,
        block.share_read,
        is_last,
    )


def spread(verdict: Verdict, has_value: NDArray[np.bool_]) -> Verdict:
    """Return a verdict for every row, with no class for those that have no value."""
    if has_value.all():
        return verdict
    positions = np.full(len(has_value), NO_CLASS)
    shares = np.full((len(has_value), verdict.shares.shape[1]), np.nan)
    positions[has_value], shares[has_value] = verdict.positions, verdict.shares
    return Verdict(positions, shares)


def answers(verdict: Verdict, classes: NDArray[Any], *, shares: bool) -> dict[str, pa.Array]:
    """Return the columns that state a verdict."""
    no_class = verdict.positions == NO_CLASS
    confidence = verdict.shares[np.arange(len(no_class)), verdict.positions]
    columns = {
        "prediction": pa.array(classes).take(pa.array(verdict.positions, mask=no_class)),
        "confidence": pa.array(confidence, mask=no_class),
    }
    if shares:
        for label, share in zip(classes, verdict.shares.T, strict=True):
            columns[f"share_{label}"] = pa.array(share, mask=np.isnan(share))
    return columns


def output_rows(queries: Queries, verdict: Verdict, model: TableModel, *, shares: bool) -> pa.Table:
    """Return the carried columns, the answers and the number of missing values."""
    ours = answers(verdict, model.classes_, shares=shares)
    ours["missing_values"] = pa.array(queries.n_missing)
    carried: dict[str, pa.Array] = {}
    for name, column in queries.carried.items():
        shown = name
        while shown in ours or shown in carried:
            shown = f"input_{shown}"
        carried[shown] = column
    return pa.table(carried | ours)
