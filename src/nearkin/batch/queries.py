"""Turn an input table into blocks of queries."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.arrays import Rows
from nearkin.model.table_model import TableModel
from nearkin.tables.block import Block, Numbers, rows_per_block, trimmed
from nearkin.tables.columns import (
    Choice,
    Layout,
    feature_matrix,
    first_marked,
    input_layout,
    require_bits,
)
from nearkin.tables.labels import class_positions
from nearkin.tables.sources import Reading, Source, read_table


@dataclass(frozen=True)
class Settings:
    """Everything, beside the model and the input, that the output depends on."""

    choice: Choice = field(default_factory=Choice)
    reading: Reading = field(default_factory=Reading)
    refuse_missing: bool = False
    shares: bool = False
    n_explained: int = 0


class InputRows(NamedTuple):
    """A block of input rows, ready to classify."""

    matrix: Numbers  # of the rows that have a value, with the missing ones filled
    has_value: NDArray[np.bool_]
    n_missing: NDArray[np.int32]
    carried: dict[str, pa.Array]
    truth: Rows | None  # each row's class position, if the input has labels
    layout: Layout
    origin: Block  # with no columns: what is known of the file
    is_last: bool


def read_queries(source: Source, model: TableModel, settings: Settings) -> Iterator[InputRows]:
    """Yield the rows of `source` in blocks, at least one."""
    known_names = model.layout.features if model.layout.has_header else ()
    step = rows_per_block(len(model.classes_) + 4 * settings.n_explained)  # the output too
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
) -> InputRows:
    matrix = feature_matrix(block, layout.features)
    missing = np.isnan(matrix)
    n_missing, has_value = np.zeros(len(block), np.int32), np.ones(len(block), bool)
    if model.takes_only_bits:
        require_bits(block, layout.features, matrix)
    if missing.any():
        n_missing = missing.sum(axis=1, dtype=np.int32)
        has_value = n_missing < matrix.shape[1]
        gaps = missing & has_value[:, None]
        if settings.refuse_missing:
            raise ValueError(f"{first_marked(block, layout.features, missing)} has no value.")
        takes_gaps = model.classifier.__sklearn_tags__().input_tags.allow_nan
        if model.medians is None and gaps.any() and not takes_gaps:
            raise ValueError(
                f"{first_marked(block, layout.features, gaps)} has no value, and a model saved "
                "from Python has no training medians. Fill the cell, or use nearkin fit."
            )
        matrix = model.features(matrix[has_value])
    carried = {name: block.columns[name] for name in layout.carried}
    if block.unit == "line":  # spaces around a delimiter are no part of a cell
        carried = {name: trimmed(column) for name, column in carried.items()}
    truth = None if layout.label is None else class_positions(block, layout.label, model.classes_)
    origin = replace(block, columns={})
    return InputRows(matrix, has_value, n_missing, carried, truth, layout, origin, is_last)
