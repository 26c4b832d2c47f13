"""The role of each column: feature, label, carried to the output, or unused."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.tables.block import Block, Numbers, is_empty, positional_name
from nearkin.tables.header import folded
from nearkin.tables.numbers import content, read_numbers, vector_length

_ID_NAME = re.compile(r"id|unnamed: 0|__index_level_\d+__")  # the last two are pandas's index
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Choice:
    """The columns that the user names, each by its name or its position from 1."""

    label: str | None = None
    ids: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def where(self, keep: Callable[[str], bool]) -> "Choice":
        """Return the ids and ignored columns that pass a test."""
        return Choice(None, tuple(filter(keep, self.ids)), tuple(filter(keep, self.ignore)))


class Layout(NamedTuple):
    """The columns of a table, by role."""

    columns: list[str]  # all of them, in the file's order
    features: dict[str, int]  # in the model's order, with the number of values in each cell
    label: str | None
    carried: list[str]
    has_header: bool

    @property
    def value_names(self) -> list[str]:
        """A name for each column of the matrix of features."""
        return [
            name if width == 1 else f"{name}[{position}]"
            for name, width in self.features.items()
            for position in range(width)
        ]

    @property
    def unused(self) -> list[str]:
        """The columns that have no role."""
        used = {*self.features, *self.carried, self.label}
        return [name for name in self.columns if name not in used]


def listed(names: Collection[object]) -> str:
    """Quote the first few names, for a message."""
    shown = ", ".join(f'"{name}"' for name in list(names)[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN))


def find_column(wanted: str, block: Block) -> str | None:
    """Return the column that the user means by a name or position, if there is one."""
    names = list(block.columns)
    if wanted in (found := _by_name([wanted], names)):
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


def training_layout(blocks: Sequence[Block], label: str, choice: Choice) -> Layout:
    """Take every column of numbers that has no other role as a feature."""
    first = blocks[0]
    ids = {require_column(name, first) for name in choice.ids} | automatic_ids(first)
    ignored = {require_column(name, first) for name in choice.ignore}
    columns, features, carried = list(first.columns), {}, []
    for name in first.columns:
        pieces = [block.columns[name] for block in blocks]
        if name in ignored or (name == label and name not in ids):
            continue
        kind = "text" if name in ids else content(pieces)
        if kind == "numbers":
            features[name] = next(filter(None, map(vector_length, pieces)))
        elif kind == "text":
            carried.append(name)
    if not features:
        raise ValueError(f"{first.source} has no column of numbers to use as a feature.")
    if all(_ends_with_separator(block) for block in blocks):
        columns.pop()
    return Layout(columns, features, label, carried, first.has_header)


def input_layout(block: Block, trained: Layout, choice: Choice) -> Layout:
    """Find the training table's columns in an input, given its first block."""
    ids = {require_column(name, block) for name in choice.ids}
    ignored = {require_column(name, block) for name in choice.ignore}
    label = None if choice.label is None else require_column(choice.label, block)
    if trained.has_header and block.has_header:
        found = _by_name(trained.columns, list(block.columns))
        if absent := [name for name in trained.features if name not in found]:
            raise ValueError(
                f"{block.source} lacks {listed(absent)}, which the model needs. "
                f"Its columns are {listed(block.columns)}."
            )
        features = {found[name]: width for name, width in trained.features.items()}
        if needed := ignored.intersection(features):
            raise ValueError(f"The model needs {listed(needed)}. Fit it with the same --ignore.")
    else:
        named = ids | ignored | automatic_ids(block) | {label}
        found, features = _by_position(block, trained, named)
    label = label or found.get(trained.label or "")
    ids |= {found[name] for name in trained.carried if name in found}
    ids |= automatic_ids(block).difference(features)
    settled = {*features, *found.values(), label}
    columns = list(block.columns)[: -1 if _ends_with_separator(block) else None]
    # A column that starts empty may hold text further on.
    ids.update(
        name
        for name in columns
        if name not in settled and content([block.columns[name]]) in ("text", "nothing")
    )
    carried = [name for name in columns if name in ids and name not in ignored]
    return Layout(columns, features, label, carried, block.has_header)


def feature_matrix(block: Block, features: Mapping[str, int]) -> Numbers:
    """Return the block's features, with NaN for each missing value."""
    pieces = [read_numbers(block, name, width) for name, width in features.items()]
    if len(pieces) == sum(features.values()):  # one transposition beats many strided copies
        return np.ascontiguousarray(np.concatenate([piece.T for piece in pieces]).T)
    return np.concatenate(pieces, axis=1)


def first_marked(block: Block, features: Mapping[str, int], marks: NDArray[np.bool_]) -> str:
    """Name the first cell that is marked in a matrix of the features."""
    row, feature = divmod(int(marks.argmax()), marks.shape[1])
    column = np.searchsorted(np.cumsum(list(features.values())), feature, side="right")
    return block.place(row, list(features)[column])


def require_bits(block: Block, features: Mapping[str, int], matrix: Numbers) -> None:
    """Refuse, by its place in the file, a value that Tanimoto's metric does not take."""
    if (odd := (matrix != 0) & (matrix != 1) & ~np.isnan(matrix)).any():
        raise ValueError(
            f"{first_marked(block, features, odd)} is {matrix[odd][0]:g}, but the metric, "
            "tanimoto, takes only 0 and 1. Fix the cell, or fit with --ignore or another --metric."
        )


def _by_name(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Pair names that are equal, and then those that differ only in case or spacing."""
    found = {name: name for name in set(wanted).intersection(names)}
    spellings: dict[str, list[str]] = {}
    for name in names:
        if name not in found:
            spellings.setdefault(folded(name), []).append(name)
    for name in wanted:
        if name not in found and len(spellings.get(folded(name), ())) == 1:
            found[name] = spellings.pop(folded(name))[0]
    return found


def _by_position(
    block: Block, trained: Layout, named: Collection[str | None]
) -> tuple[dict[str, str], dict[str, int]]:
    """Pair columns by their order. Returns the pairs, and the input's features."""
    free = [name for name in block.columns if name not in named]
    orders = [
        [name for name in trained.columns if name in trained.features or name == trained.label]
    ]
    if len(free) == len(block.columns):
        orders[:0] = [trained.columns, [name for name in trained.columns if name != trained.label]]
    readings = [free[:-1], free] if _ends_with_separator(block) else [free]
    n_features = sum(trained.features.values())
    pairings = [_pairing(block, trained, names, orders) for names in readings]
    if block.has_header and not any(pairings):
        numeric = [name for name in free if content([block.columns[name]]) == "numbers"]
        pairings = [_pairing(block, trained, numeric, [])]
    fitting = [pairing for pairing in pairings if pairing]
    if len({tuple(features) for _, features in fitting}) > 1:
        raise ValueError(
            f"{block.source} has an empty last column, which may be a missing value or a stray "
            "separator. Write ? for the value, or remove the separator."
        )
    if not fitting:
        raise ValueError(
            f"{block.source} has {len(free)} columns to use, and the model has {n_features} "
            "features, which must be matched by position. Name the other columns with --label, "
            "--id or --ignore."
        )
    return fitting[0]


def _pairing(
    block: Block, trained: Layout, names: list[str], orders: list[list[str]]
) -> tuple[dict[str, str], dict[str, int]] | None:
    widths = {name: vector_length(block.columns[name]) or 0 for name in names}
    if sum(widths.values()) == sum(trained.features.values()):
        return {}, widths
    for order in orders:
        if len(order) == len(names):
            found = dict(zip(order, names, strict=True))
            features = {found[name]: width for name, width in trained.features.items()}
            if not (
                block.has_header
                and any(content([block.columns[name]]) == "text" for name in features)
            ):
                return found, features
    return None


def automatic_ids(block: Block) -> set[str]:
    ids = {name for name in block.columns if _ID_NAME.fullmatch(folded(name))}
    if block.has_header and positional_name(0) in block.columns:
        ids.add(positional_name(0))
    return ids


def _ends_with_separator(block: Block) -> bool:
    last = block.columns.get(positional_name(len(block.columns) - 1))
    return block.unit == "line" and last is not None and bool(is_empty(last).all())
