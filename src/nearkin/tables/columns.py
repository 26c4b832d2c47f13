"""Find the columns that the user names, and a training table's columns in an input."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.estimators.encoding.raw_table import (
    MatrixColumns,
    RawTable,
    folded,
    is_vector,
    listed,
    match_names,
    positional_name,
    regrouped,
    vector_length,
)
from nearkin.estimators.encoding.reading import Schema
from nearkin.estimators.encoding.roles import CARRIED_ROLES
from nearkin.estimators.encoding.spelling import decoded, is_text, parse_numbers
from nearkin.tables.block import Block, Reading, is_empty

_ID_NAME = re.compile(r"id|unnamed: 0|__index_level_\d+__")  # the last two are pandas's index

Pairing = tuple[dict[str, str], dict[str, int]]  # the input's name for each column; its features


@dataclass(frozen=True)
class Choice:
    """The columns that the user names, each by its name or its position from 1."""

    label: str | None = None
    ids: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    group: str | None = None

    def where(self, keep: Callable[[str], bool]) -> Choice:
        """Keep the ids and ignored columns that pass a test."""
        ids, ignore = tuple(filter(keep, self.ids)), tuple(filter(keep, self.ignore))
        return replace(self, ids=ids, ignore=ignore)

    def among(self, block: Block) -> Choice:
        """Return the same columns by the file's own names."""
        label, group = (
            None if name is None else require_column(name, block)
            for name in (self.label, self.group)
        )
        ids, ignore, features, categorical = (
            tuple(require_column(name, block) for name in names)
            for names in (self.ids, self.ignore, self.features, self.categorical)
        )
        if label in features:
            raise ValueError(f'"{label}" is the label, so it cannot be a feature.')
        return Choice(label, ids, ignore, features, categorical, group)


class Layout(NamedTuple):
    """The columns of a table, by role."""

    columns: list[str]  # all of them, in the file's order
    features: dict[str, int]  # in the model's order, with the number of values in each cell
    label: str | None
    carried: list[str]
    has_header: bool

    @property
    def unused(self) -> list[str]:
        """The columns that have no role."""
        used = {*self.features, *self.carried, self.label}
        return [name for name in self.columns if name not in used]


def completed_layout(schema: Schema, file: Layout | None = None, label: object = None) -> Layout:
    """Return the roles of all columns, with those of the file that the encoder was not given."""
    named = label if isinstance(label, str) and label and label not in schema.roles else None
    file = file or Layout(list(schema.roles), {}, named, [], schema.has_names)
    carried = {
        *file.carried,
        *(name for name, role in schema.roles.items() if role in CARRIED_ROLES),
    }
    return file._replace(
        features={name: schema.widths.get(name, 1) for name in schema.features},
        carried=[name for name in file.columns if name in carried],
    )


def find_column(wanted: str, block: Block) -> str | None:
    """Return the column that the user means by a name or position, if there is one."""
    names = list(block.columns)
    if wanted in (found := match_names([wanted], names)):
        return found[wanted]
    return names[int(wanted) - 1] if wanted.isdecimal() and 0 < int(wanted) <= len(names) else None


def require_column(wanted: str, block: Block) -> str:
    """Return the column that the user means, or say which there are."""
    if (name := find_column(wanted, block)) is not None:
        return name
    if block.has_header:
        hint = f"Its columns are {listed(block.columns)}."
    else:
        hint = f"It has no header, so give a position from 1 to {len(block.columns)}."
    raise ValueError(f'{block.source} has no column "{wanted}". {hint}')


def index_columns(block: Block) -> list[str]:
    """Return the columns that the file itself marks as the names of its rows."""
    unnamed = positional_name(0) if block.has_header else None
    return [
        name
        for name in block.columns
        if name == unnamed or name in block.stored_index or _ID_NAME.fullmatch(folded(name))
    ]


def ends_with_separator(block: Block) -> bool:
    """Say whether the last column is only the space after a separator that ends each line."""
    last = positional_name(len(block.columns) - 1)
    is_unnamed = block.unit == "line" and list(block.columns)[-1:] == [last]
    return is_unnamed and bool(is_empty(block.columns[last]).all())


def input_layout(
    block: Block, trained: Layout, categories: Collection[str], choice: Choice
) -> Layout:
    """Find the training table's columns in an input, given its first block."""
    choice = choice.among(block)
    ids, ignored, label = set(choice.ids), set(choice.ignore), choice.label
    if trained.has_header and block.has_header:
        found = match_names(trained.columns, list(block.columns))
        if absent := [name for name in trained.features if name not in found]:
            raise ValueError(
                f"{block.source} lacks {listed(absent)}, which the model needs. "
                f"Its columns are {listed(block.columns)}."
            )
        features = {found[name]: width for name, width in trained.features.items()}
        if needed := ignored.intersection(features):
            raise ValueError(f"The model needs {listed(needed)}. Fit it with the same --ignore.")
    else:
        is_svmlight = isinstance(block.columns, MatrixColumns) and block.has_header
        named = {*ids, *ignored, *index_columns(block), label or ("label" if is_svmlight else None)}
        found, features = _by_position(block, trained, categories, named)
    label = label or found.get(trained.label or "")
    ids |= {found[name] for name in trained.carried if name in found}
    ids |= set(index_columns(block)).difference(features)
    settled = {*features, *found.values(), label}
    columns = list(block.columns)[: -1 if ends_with_separator(block) else None]
    ids.update(name for name in columns if name not in settled and _may_hold_text(block, name))
    carried = [name for name in columns if name in ids and name not in ignored]
    return Layout(columns, features, label, carried, block.has_header)


def feature_table(block: Block, layout: Layout, trained: Layout, reading: Reading) -> RawTable:
    """Return an input's features under the names that they had in training."""
    if list(layout.features.values()) == list(trained.features.values()):
        return block.table(dict(zip(trained.features, layout.features, strict=True)), reading)
    # Matched by position, a vector in one table is single columns in the other.
    given = block.table({name: name for name in layout.features}, reading)
    if given.matrix is None:
        values = np.hstack(
            [
                given.numbers([name], {})
                if width == 1 and not is_vector(given.columns[name])
                else given.vectors(name, width)
                for name, width in layout.features.items()
            ]
        )
    else:
        values = given.numbers(list(layout.features), {})
    owners = np.repeat(list(layout.features), list(layout.features.values()))
    if np.isinf(values).any():
        row, position = np.argwhere(np.isinf(values))[0].tolist()
        raise ValueError(f"{block.place(row, owners[position])} is not a finite number.")
    starts = np.cumsum([0, *trained.features.values()])[:-1]
    sources = dict(zip(trained.features, owners[starts], strict=True))
    columns = regrouped(values, trained.features)
    return replace(
        given, columns=columns, file_place=lambda row, name: block.place(row, sources[name])
    )


def _by_position(
    block: Block, trained: Layout, categories: Collection[str], named: Collection[str | None]
) -> Pairing:
    """Pair columns by their order."""
    free = [name for name in block.columns if name not in named]
    orders = [
        [name for name in trained.columns if name in trained.features or name == trained.label]
    ]
    if len(free) == len(block.columns):
        orders[:0] = [trained.columns, [name for name in trained.columns if name != trained.label]]
    readings = [free[:-1], free] if ends_with_separator(block) else [free]
    pairings = [_pairing(block, trained, categories, names, orders) for names in readings]
    if block.has_header and not categories and not any(pairings):
        numeric = [name for name in free if not _may_hold_text(block, name)]
        pairings = [_pairing(block, trained, (), numeric, [])]
    fitting = [pairing for pairing in pairings if pairing]
    if len({tuple(features) for _, features in fitting}) > 1:
        raise ValueError(
            f"{block.source} has an empty last column, which may be a missing value or a stray "
            "separator. Write ? for the value, or remove the separator."
        )
    if not fitting:
        raise ValueError(
            f"{block.source} has {len(free)} columns to use, and the model has "
            f"{sum(trained.features.values())} features, which must be matched by position. "
            "Name the other columns with --label, --id or --ignore."
        )
    return fitting[0]


def _pairing(
    block: Block,
    trained: Layout,
    categories: Collection[str],
    names: list[str],
    orders: list[list[str]],
) -> Pairing | None:
    widths = dict.fromkeys(names, 1)
    if not isinstance(block.columns, MatrixColumns):
        widths = {name: vector_length(block.columns[name]) or 1 for name in names}
    if sum(widths.values()) == sum(trained.features.values()):
        return {}, widths
    for order in orders:
        if len(order) == len(names):
            found = dict(zip(order, names, strict=True))
            numbers = (found[name] for name in trained.features if name not in categories)
            if not (block.has_header and any(_is_worded(block, name) for name in numbers)):
                return found, {found[name]: width for name, width in trained.features.items()}
    return None


def _may_hold_text(block: Block, name: str) -> bool:
    """Say whether a column is worth carrying. One that starts empty may hold text further on."""
    if isinstance(block.columns, MatrixColumns):
        return False
    column = block.columns[name]
    return _is_worded(block, name) or (is_text(column.type) and bool(is_empty(column).all()))


def _is_worded(block: Block, name: str) -> bool:
    column = decoded(block.columns[name])
    if not is_text(column.type):
        return pa.types.is_temporal(column.type) or column.type == pa.uuid()
    values = parse_numbers(column, block.decimal or ".")
    return bool(np.isinf(values).sum() > np.isfinite(values).sum())
