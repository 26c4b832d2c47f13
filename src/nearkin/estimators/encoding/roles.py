"""The role of each column. Every rule is here, and docs/tables.md states them for users."""

import re
from collections.abc import Collection, Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.estimators.encoding.levels import GAP, count_texts
from nearkin.estimators.encoding.raw_table import (
    MatrixColumns,
    Numbers,
    RawTable,
    is_vector,
    vector_length,
)
from nearkin.estimators.encoding.spelling import is_numeric, is_text, parse_numbers

Role = Literal["number", "category", "vector", "id", "text", "date", "empty", "unused"]
FEATURE_ROLES = ("number", "category", "vector")
CARRIED_ROLES = ("id", "text", "date")

_INDEX_NAME = re.compile(r"id|unnamed: 0|__index_level_\d+__|__null_dask_index__", re.IGNORECASE)
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid)(?:$|[\W_]))|[a-z0-9]I[Dd]$")
_SERIAL_NAME = re.compile(r"(?:id|#|number|(?:^|[\W_])(?:no|nr|num|key|code))\.?$|^index$", re.I)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|"
    rf"\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = rf"(?i)^(?:(?:{_DAY})(?:[t ,]+\d\d?:\d\d.*)?|\d\d?:\d\d:\d\d.*)$"
_FEWEST_TO_COUNT = 20  # among fewer rows, a measured number may fill its range by chance


def guess_roles(
    table: RawTable,
    survey: MatrixColumns,
    features: Collection[str] | None,
    categorical: Collection[str],
) -> dict[str, Role]:
    """Return each column's role. The user's `features` and `categorical` overrule the guess.

    The `survey` has every column of single values as numbers: NaN for a gap, infinity for a word.
    """
    contents = _contents(table, survey)
    contents.update(dict.fromkeys(categorical, "category"))
    ids = _ids(table, survey, contents).difference(categorical)
    roles: dict[str, Role] = {name: "id" if name in ids else contents[name] for name in contents}
    if features is not None:
        chosen = {*features, *categorical}
    elif "vector" in roles.values():  # an embedding would drown in whatever stands beside it
        chosen = {name for name in roles if roles[name] == "vector"}.union(categorical)
    elif any(role in FEATURE_ROLES for role in roles.values()):
        return roles
    else:  # a lone 0, 1, 2... is what was varied
        chosen = {name for name in ids if contents[name] == "number" and not _is_id(name, table)}
    for name, role in roles.items():
        if name in chosen:
            roles[name] = "category" if contents[name] in ("text", "date") else contents[name]
        elif role in FEATURE_ROLES:
            roles[name] = "text" if role == "category" else "unused"
    return roles


def _contents(table: RawTable, survey: MatrixColumns) -> dict[str, Role]:
    """Say what each column holds, whatever its name."""
    has_word = np.logical_or.reduce(np.isinf(survey.matrix))
    is_empty = np.logical_and.reduce(np.isnan(survey.matrix))
    contents: dict[str, Role] = {}
    for name in table.columns:
        position = survey.positions.get(name)
        if position is None:
            contents[name] = _content(table.columns[name], table.na)
        elif is_empty[position]:
            contents[name] = "empty"
        elif has_word[position] and _is_worded(table.columns[name], table.na):
            contents[name] = _content(table.columns[name], table.na)
        else:
            contents[name] = "number"
    return contents


def _content(column: pa.Array, na: Collection[str]) -> Role:
    """Say what a column holds, if that is not single numbers."""
    if vector_length(column):
        kind = column.type.value_type if is_vector(column) else pa.bool_()
        return "vector" if is_numeric(kind) else "unused"
    is_typed = isinstance(column, pa.DictionaryArray)
    kind = column.type.value_type if is_typed else column.type
    if pa.types.is_temporal(kind):
        return "date"
    if not (is_text(kind) or is_numeric(kind)):
        return "unused" if pa.types.is_nested(kind) else "text"
    texts, counts = count_texts(column, na)
    filled = pc.not_equal(texts, GAP).to_numpy(zero_copy_only=False)
    if 2 * pc.match_substring_regex(texts[:1000], _DATE).true_count > filled[:1000].sum():
        return "date"
    nearly_unique = 2 * np.sum(counts[filled] == 1) > counts[filled].sum()
    return "text" if nearly_unique or len(texts) == 1 else "category"


def _is_worded(column: pa.Array, na: Collection[str]) -> bool:
    """Tell a column of words or codes from one of numbers with a few stray words."""
    if not is_text(column.type):
        return False
    texts, counts = count_texts(column, na)
    values = parse_numbers(texts, ".")
    words, numbers = np.isinf(values), np.isfinite(values)
    if words.sum() > numbers.sum() and counts[words].sum() > counts[numbers].sum():
        return True
    # Whole numbers beside words that are common and varied are codes: tickets, or 1, 2, "3+".
    common = counts[words].sum() >= max(3, 0.05 * counts[words | numbers].sum())
    varied = words.sum() >= 0.1 * (words | numbers).sum()
    return bool(common and varied and _is_whole(values[numbers]))


def _ids(table: RawTable, survey: MatrixColumns, contents: Mapping[str, Role]) -> set[str]:
    """Return the columns that name the rows, and do not describe them."""
    head = np.sort(survey.matrix[: 2 * _FEWEST_TO_COUNT], axis=0)
    may_count = ((head[1:] > head[:-1]) & (head[1:] == np.floor(head[1:]))).all(axis=0).tolist()
    ids = set()
    for name, content in contents.items():
        if _is_id(name, table) or (content in ("category", "text") and _ID_NAME.search(name)):
            ids.add(name)
        elif content == "number":
            position = survey.positions[name]
            suspect = may_count[position] or _ID_NAME.search(name) or _SERIAL_NAME.search(name)
            if suspect and _numbers_rows(name, survey.matrix[:, position]):
                ids.add(name)
    return ids


def _is_id(name: str, table: RawTable) -> bool:
    return name in table.stored_index or _INDEX_NAME.fullmatch(name) is not None


def _numbers_rows(name: str, column: Numbers) -> bool:
    """Say whether whole numbers are ids: by their name, or because they count the rows."""
    values = column[np.isfinite(column)].astype(np.float64)
    if not len(values) or not _is_whole(values):
        return False
    n_distinct = len(np.unique(values))
    if _ID_NAME.search(name):
        return n_distinct > 2  # "has_id" is an answer
    if len(values) < _FEWEST_TO_COUNT:
        return False
    if _SERIAL_NAME.search(name):
        return n_distinct > 0.95 * len(values)
    # Half of the range is enough, in any order, so that a shuffled fold has the same roles.
    return n_distinct == len(column) and bool(values.max() / 2 - values.min() / 2 < len(values))


def _is_whole(values: NDArray[np.floating]) -> bool:
    return bool((values == np.floor(values)).all())
