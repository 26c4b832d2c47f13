"""Read a training table whole."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.arrays import Floats, Rows
from nearkin.core.inputs import is_binary
from nearkin.tables.block import Block, Numbers, as_text, trimmed
from nearkin.tables.columns import (
    Choice,
    Layout,
    automatic_ids,
    feature_matrix,
    find_column,
    first_marked,
    listed,
    require_bits,
    require_column,
    training_layout,
)
from nearkin.tables.labels import read_groups, read_labels
from nearkin.tables.row_names import RowNames
from nearkin.tables.sources import Reading, list_sources, read_table


class TrainingTable(NamedTuple):
    """A training table, ready to fit."""

    X: Numbers  # a missing value is NaN, or its feature's median if there are `medians`
    y: NDArray[np.generic]
    groups: Rows | None
    row_names: RowNames
    layout: Layout
    medians: Floats | None
    n_missing: int
    title_rows: int
    absent: Choice  # the columns that were named, but left for the input to have

    def filled(self) -> "TrainingTable":
        """Return the table with each missing value replaced by its feature's median."""
        X = self.X.copy() if self.n_missing else self.X
        return self._replace(X=X, medians=np.array([_fill_with_median(column) for column in X.T]))


def read_training(
    path: str,
    choice: Choice,
    reading: Reading,
    *,
    group: str | None = None,
    refuse_missing: bool = False,
    only_bits: bool = False,
    allow_absent: bool = False,
) -> TrainingTable:
    """Read the file or folder at `path`. `choice` must name the label."""
    wanted = choice.label or ""
    blocks = _read_blocks(path, reading, [] if wanted.isdecimal() else [wanted])
    first = blocks[0]
    label = require_column(wanted, first)
    absent = Choice()
    if allow_absent:
        absent = choice.where(lambda name: find_column(name, first) is None)
        choice = choice.where(lambda name: find_column(name, first) is not None)
    named_ids, groups = [require_column(name, first) for name in choice.ids], None
    if group is not None:
        group = require_column(group, first)
        choice, groups = replace(choice, ids=(*choice.ids, group)), read_groups(blocks, group)
    layout = training_layout(blocks, label, choice)
    naming = [*named_ids, *sorted(automatic_ids(first)), *layout.carried]
    row_names = _row_names(blocks, [name for name in naming if name not in (group, label)])
    pieces, n_missing = [], 0
    for block in blocks:
        pieces.append(_narrowed(feature_matrix(block, layout.features)))
        missing = np.isnan(pieces[-1])
        if refuse_missing and missing.any():
            raise ValueError(f"{first_marked(block, layout.features, missing)} has no value.")
        if only_bits:
            require_bits(block, layout.features, pieces[-1])
        n_missing += int(np.count_nonzero(missing))
    classes, positions = read_labels(blocks, label)
    last_row = blocks[-1].place(len(blocks[-1]) - 1, label)
    del blocks
    X = np.concatenate(pieces, dtype=np.float64 if n_missing else None)
    del pieces
    if np.count_nonzero(positions == positions[-1]) == 1 and _ends_with_totals(X):
        raise ValueError(f"{last_row} is in a row that sums those above. Remove that row.")
    y = classes[positions]
    return TrainingTable(X, y, groups, row_names, layout, None, n_missing, first.title_rows, absent)


def _read_blocks(path: str, reading: Reading, known_names: Collection[str]) -> list[Block]:
    """Return the rows that are not blank, from files that all have the same columns."""
    blocks: list[Block] = []
    for source in list_sources([path]):
        for block in read_table(source, reading, known_names):
            if blocks and (odd := block.columns.keys() ^ blocks[0].columns.keys()):
                raise ValueError(
                    f"{source} and {blocks[0].source} differ in {listed(sorted(odd))}."
                )
            if (blank := block.blank_rows()).any():
                columns = {name: column.filter(~blank) for name, column in block.columns.items()}
                positions = np.compress(~blank, block.positions).tolist()
                block = replace(block, columns=columns, positions=positions)
            if len(block):
                blocks.append(block)
    if not blocks:
        raise ValueError(f"{path} has no rows to learn from.")
    return blocks


def _row_names(blocks: list[Block], columns: list[str]) -> RowNames:
    """Name the rows by the first of these columns, or else by their place in the file."""
    if usable := [name for name in columns if not pa.types.is_nested(blocks[0].columns[name].type)]:
        pieces = [
            trimmed(as_text(block.columns[usable[0]]).cast(pa.large_string())) for block in blocks
        ]
    else:
        several = blocks[0].source != blocks[-1].source
        pieces = [_places(block, f"{block.source}, " * several) for block in blocks]
    return RowNames.of(pa.concat_arrays(pieces))


def _places(block: Block, prefix: str) -> pa.Array:
    numbers = pa.array(np.asarray(block.positions)).cast(pa.string())
    return pc.binary_join_element_wise(f"{prefix}{block.unit}", numbers, " ")


def _ends_with_totals(X: Numbers) -> bool:
    """Say whether the last row, where it has values, is a spreadsheet's sum of the others."""
    if len(X) < 5:  # among so few rows, that may be chance
        return False
    given = ~np.isnan(X[-1]) & (X[-1] != 0)
    several = np.count_nonzero(X[:-1], axis=0)[given] > 2
    with np.errstate(all="ignore"):
        sums = np.nansum(X[:-1, given], axis=0, dtype=np.float64)
        return bool(several.any() and np.allclose(X[-1, given], sums, rtol=1e-3, atol=0))


def _narrowed(matrix: Numbers) -> Numbers:
    """Halve the memory of counts, bits and pixels, which float32 holds exactly."""
    with np.errstate(over="ignore"):
        narrow = matrix.astype(np.float32, copy=False)
    return narrow if np.array_equal(narrow, matrix) else matrix


def _fill_with_median(feature: Numbers) -> float:
    values = feature.astype(np.float64)
    missing = np.isnan(values)
    median = 0.0 if missing.all() else float(np.median(values[~missing], overwrite_input=True))
    if median == 0.5 and is_binary(values[~missing]):  # half a bit is no value
        median = 0.0
    feature[missing] = median
    return median
