"""Turn an input table into blocks of queries."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import NamedTuple

import pyarrow as pa

from nearkin.estimators.encoding.encoder import Encoded
from nearkin.estimators.encoding.raw_table import RawTable
from nearkin.estimators.encoding.spelling import decoded
from nearkin.tables.block import Block, Reading, rows_per_block, trimmed
from nearkin.tables.columns import Choice, Layout, feature_table, input_layout
from nearkin.tables.sources import Source, read_table


@dataclass(frozen=True)
class Settings:
    """Everything, beside the model and the input, that the output depends on."""

    choice: Choice = field(default_factory=Choice)
    reading: Reading = field(default_factory=Reading)
    shares: bool = False
    n_explained: int = 0


class InputRows(NamedTuple):
    """A block of input rows, ready to be answered."""

    encoded: Encoded  # its features are those of the rows that have a value
    carried: dict[str, pa.Array]
    truth: RawTable | None  # the column of labels, if the input has it
    layout: Layout
    origin: Block  # with no columns: what is known of the file
    is_last: bool


class QueryReader(NamedTuple):
    """Finds a training table's columns in each input, and encodes them."""

    trained: Layout
    categories: Collection[str]
    encode: Callable[[RawTable], Encoded]
    settings: Settings
    values_per_row: int  # that a query takes, in features and answers

    def __call__(self, source: Source) -> Iterator[InputRows]:
        """Yield the rows of `source` in blocks, at least one."""
        known_names = self.trained.features if self.trained.has_header else ()
        step, layout = rows_per_block(self.values_per_row), None
        blocks = (
            part
            for block in read_table(source, self.settings.reading, known_names)
            for part in block.split(step)
        )
        for block, following in pairwise(chain(blocks, [None])):
            assert block is not None
            layout = layout or input_layout(
                block, self.trained, self.categories, self.settings.choice
            )
            yield self._prepared(block, layout, is_last=following is None)

    def _prepared(self, block: Block, layout: Layout, *, is_last: bool) -> InputRows:
        reading = self.settings.reading
        encoded = self.encode(feature_table(block, layout, self.trained, reading))
        if not encoded.has_value.all():
            encoded = encoded._replace(features=encoded.features[encoded.has_value])
        carried = {name: decoded(block.columns[name]) for name in layout.carried}
        if block.unit == "line":  # spaces around a delimiter are no part of a cell
            carried = {name: trimmed(column) for name, column in carried.items()}
        truth = block.table({"label": layout.label}, reading) if layout.label else None
        return InputRows(encoded, carried, truth, layout, replace(block, columns={}), is_last)
