"""The column to predict: classes as they were typed, or numbers."""

import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.arrays import Array, Floats, Rows
from nearkin.core.limits import MAX_CLASSES, check_count
from nearkin.estimators.encoding.raw_table import RawTable, folded, listed
from nearkin.estimators.encoding.spelling import (
    decimal_mark,
    decoded,
    is_numeric,
    is_text,
    parse_numbers,
)
from nearkin.tables.block import as_names, is_empty

Task = Literal["classify", "regress", "none"]  # with none, a label is only set aside

NO_LABEL, UNKNOWN_LABEL = -2, -3  # neither equals any position of a verdict
_LONGEST_LABEL = 1000  # numpy gives every label the room of the longest
_FEW_VALUES = 20
_ZERO_DECIMALS = re.compile(r"(?<=[0-9])\.0{1,2}$")


def guess_task(table: RawTable, name: str) -> Task:
    """Say whether a column holds classes or amounts, and ask where it could be either."""
    kind = table.columns[name].type
    if not (is_text(kind) or is_numeric(kind)) or kind == pa.bool_():
        return "classify"
    values = label_numbers(table, name)
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    n_words = len(table.columns[name].filter(np.isinf(values)).unique())
    are_whole = (distinct == np.floor(distinct)).all()
    are_few = len(distinct) <= min(_FEW_VALUES, max(5 if are_whole else 2, counts.sum() // 2))
    if are_few or 10 * n_words > len(distinct):
        return "classify"
    if not are_whole:
        return "regress"
    are_codes = distinct[0] in (0, 1) and distinct[-1] - distinct[0] + 1 == len(distinct)
    if are_codes and counts.min() >= max(2, counts.max() / 10):
        return "classify"
    raise ValueError(
        f'Column "{name}" holds {len(distinct):,} different whole numbers, which may be classes '
        "or amounts. Pass --task classify or --task regress."
    )


def unlabelled_rows(table: RawTable, name: str, task: Task) -> NDArray[np.bool_]:
    """Mark the rows with nothing to learn from. Among classes, NA is a label like any other."""
    if task == "regress":
        return np.isnan(label_numbers(table, name))
    return _texts(table, name).is_null().to_numpy(zero_copy_only=False)


def read_amounts(table: RawTable, name: str) -> Floats:
    """Return a column of numbers to predict, with NaN where there is none."""
    values = label_numbers(table, name)
    if np.isinf(values).any():
        raise ValueError(table.not_a_number(int(np.isinf(values).argmax()), name))
    return values


def read_classes(
    table: RawTable, name: str, *, as_typed: bool = False
) -> tuple[Array, dict[str, str]]:
    """Return the labels, and the spellings taken for another. Integers and booleans stay so."""
    column, encoded = decoded(table.columns[name]), _texts(table, name).dictionary_encode()
    check_count(len(encoded.dictionary), MAX_CLASSES, f'labels in column "{name}"')
    if pa.types.is_integer(column.type) or column.type == pa.bool_():
        return np.asarray(column), {}
    typed, rows = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    check_count(max(map(len, typed)), _LONGEST_LABEL, f'characters in a label of "{name}"')
    alike = defaultdict(list)
    for position in np.argsort(-np.bincount(rows), kind="stable"):
        alike[typed[position] if as_typed else _loose(typed[position])].append(typed[position])
    commonest: dict[str, str] = {}
    for spellings in alike.values():
        key = _loose if all(map(_is_usual_spelling, spellings)) else _composed
        firsts: dict[str, str] = {}
        commonest |= {text: firsts.setdefault(key(text), text) for text in spellings}
    respelt = {text: kept for text, kept in commonest.items() if _composed(text) != _composed(kept)}
    return np.array([commonest[text] for text in typed])[rows], respelt


def read_groups(table: RawTable, name: str) -> Rows:
    """Return each row's group, counted from 0. A row with an empty cell is a group of its own."""
    groups = (
        _texts(table, name).dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.intp)
    )
    alone = groups < 0
    groups[alone] = groups.max() + 1 + np.arange(alone.sum())
    return groups


def class_positions(table: RawTable, name: str, classes: NDArray[np.generic]) -> Rows:
    """Return the position in `classes` of each row's label."""
    encoded = _texts(table, name).dictionary_encode()
    exact = {label: position for position, label in enumerate(classes.tolist())}
    loose: dict[str, int] = {}
    for label, position in exact.items():
        key = _loose(str(label))
        loose[key] = UNKNOWN_LABEL if key in loose else position
    positions = []
    for text in encoded.dictionary.to_pylist():
        label = text
        if classes.dtype.kind in "biuf":
            label = {"true": 1, "false": 0}.get(text.lower(), text)
            with suppress(ValueError):
                label = int(label) if str(label).lstrip("-").isdecimal() else float(label)
        positions.append(exact.get(label, loose.get(_loose(text), UNKNOWN_LABEL)))
    rows = encoded.indices.fill_null(len(positions)).to_numpy()
    return np.array([*positions, NO_LABEL])[rows]


def find_class(text: str, labels: NDArray[np.generic]) -> object:
    """Return the label that the user means."""
    classes = np.unique(labels)
    (position,) = class_positions(RawTable({"": pa.array([text])}), "", classes)
    if position < 0:
        raise ValueError(f'There is no label "{text}". The labels are {listed(classes)}.')
    return classes[position].item()


def label_numbers(table: RawTable, name: str) -> Floats:
    """Return each cell's value: NaN for a gap, and infinity for a word."""
    column = table.columns[name]
    mark = table.decimal or (decimal_mark(column) if is_text(column.type) else None)
    return parse_numbers(column, mark, table.na).astype(np.float64)


def _texts(table: RawTable, name: str) -> pa.Array:
    column = table.columns[name]
    if pa.types.is_nested(decoded(column).type):
        raise ValueError(f"{table.place(0, name)} holds {column.type}, and not a label.")
    text = pc.if_else(is_empty(column), None, as_names(column))
    gaps = pa.array([word.strip().lower() for word in table.na], pa.string())
    return pc.if_else(pc.is_in(pc.utf8_lower(text), gaps), None, text) if table.na else text


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)  # an accent is the same however it is stored


def _loose(text: str) -> str:
    return _ZERO_DECIMALS.sub("", folded(text))


def _is_usual_spelling(text: str) -> bool:
    """Tell a word, in which case means nothing, from a code such as the genotype Aa or AaBb."""
    is_word = len(text) > 2 or text.lower() in ("no", "ok") or text.lower() == text.upper()
    return is_word and text in (text.lower(), text.upper(), text.title(), text.capitalize())
