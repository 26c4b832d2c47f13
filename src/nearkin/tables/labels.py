"""Labels as they were typed."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.arrays import Rows
from nearkin.core.limits import MAX_CLASSES, check_count
from nearkin.tables.block import Block, as_text, is_empty, trimmed

NO_LABEL, UNKNOWN_LABEL = -2, -3  # neither equals any position of a verdict
_LONGEST_LABEL = 1000  # numpy gives every label the room of the longest


def read_labels(blocks: Sequence[Block], name: str) -> tuple[NDArray[np.generic], Rows]:
    """Return the sorted labels of a training table, and each row's position among them.

    Typed integers and booleans stay so, and all else is text.
    """
    pieces = []
    for block in blocks:
        if (empty := is_empty(block.columns[name])).any():
            raise ValueError(
                f"{block.place(int(empty.argmax()), name)} has no label. "
                "Fill it in, or remove the row."
            )
        pieces.append(_as_text(block, name))
    encoded = pa.chunked_array(pieces).combine_chunks().dictionary_encode()
    check_count(len(encoded.dictionary), MAX_CLASSES, f'labels in column "{name}"')
    kinds = {block.columns[name].type for block in blocks}
    if all(map(pa.types.is_integer, kinds)) or kinds == {pa.bool_()}:
        kind = kinds.pop() if len(kinds) == 1 else pa.int64()
        labels = encoded.dictionary.cast(kind).to_numpy(zero_copy_only=False)
    else:
        typed = encoded.dictionary.to_pylist()
        rarest_first = np.bincount(encoded.indices.to_numpy()).argsort(kind="stable")
        commonest = {_key(typed[position]): typed[position] for position in rarest_first}
        labels = [commonest[_key(text)] for text in typed]
        check_count(max(map(len, labels)), _LONGEST_LABEL, f'characters in a label of "{name}"')
    classes, positions = np.unique(labels, return_inverse=True)
    return classes, positions[encoded.indices.to_numpy()]


def read_groups(blocks: Sequence[Block], name: str) -> Rows:
    """Return each row's group, counted from 0. A row with an empty cell is a group of its own."""
    cells = pa.chunked_array([_as_text(block, name) for block in blocks]).combine_chunks()
    groups = cells.dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.intp)
    alone = groups < 0
    groups[alone] = groups.max() + 1 + np.arange(alone.sum())
    return groups


def class_positions(block: Block, name: str, classes: NDArray[np.generic]) -> Rows:
    """Return the position in `classes` of each row's label."""
    encoded = _as_text(block, name).dictionary_encode()
    known = {
        _key(label) if isinstance(label, str) else label: position
        for position, label in enumerate(classes.tolist())
    }
    positions = []
    for text in encoded.dictionary.to_pylist():
        label: str | float = _key(text)
        if classes.dtype.kind in "biuf":
            label = {"true": 1, "false": 0}.get(text.lower(), label)
            with suppress(ValueError):
                label = int(label) if str(label).lstrip("-").isdecimal() else float(label)
        positions.append(known.get(label, UNKNOWN_LABEL))
    rows = encoded.indices.fill_null(len(positions)).to_numpy()
    return np.array([*positions, NO_LABEL])[rows]


def _as_text(block: Block, name: str) -> pa.Array:
    column = block.columns[name]
    if pa.types.is_nested(column.type):
        raise ValueError(f'{block.source}, column "{name}" holds {column.type}, not labels.')
    # Trimming first also copies. Older Arrow's if_else garbles a slice of strings.
    return pc.if_else(is_empty(column), None, trimmed(as_text(column)))


def _key(text: str) -> str:
    return unicodedata.normalize("NFC", text)  # an accent is the same however it is stored
