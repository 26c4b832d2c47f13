"""A table's feature columns as numbers and codes, before any is filled or scaled."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from nearkin.core.arrays import Mask, Rows
from nearkin.core.whole_numbers import EXACT_INTEGERS
from nearkin.estimators.encoding.levels import Levels
from nearkin.estimators.encoding.raw_table import (
    MatrixColumns,
    Numbers,
    RawTable,
    listed,
    match_names,
    regrouped,
    vector_length,
)
from nearkin.estimators.encoding.roles import FEATURE_ROLES, Role, guess_roles
from nearkin.estimators.encoding.spelling import (
    UNITS,
    decimal_mark,
    is_ambiguous,
    is_numeric,
    is_text,
)


class Values(NamedTuple):
    """What the feature columns of some rows hold."""

    numbers: Numbers | sparse.csr_array  # single numbers and vectors side by side; NaN is a gap
    codes: NDArray[np.int32]  # categories x rows: positions in each one's levels
    category_gaps: Mask  # categories x rows


@dataclass(frozen=True, eq=False)
class Schema:
    """What the training table showed of its columns."""

    roles: dict[str, Role]  # of every column, in order
    widths: dict[str, int]  # of the columns of numbers and vectors
    levels: dict[str, Levels]  # of the categories
    decimals: dict[str, str]  # the mark of each column of text that showed one
    has_names: bool

    @classmethod
    def fit(
        cls, table: RawTable, features: Collection[str] | None, categorical: Collection[str]
    ) -> tuple[Self, Values]:
        """Give each column its role, and read the table."""
        if sparse.issparse(table.matrix):
            if categorical:
                raise ValueError("A sparse matrix has only numbers, and no categories.")
            used = set(table.columns if features is None else features)
            roles: dict[str, Role] = {
                name: "number" if name in used else "unused" for name in table.columns
            }
            widths = {name: 1 for name in roles if name in used}
            schema = cls(roles, widths, {}, {}, table.has_names)
            return schema, schema.read(table)
        singles = _single_valued(table)
        ornate = _with_commas_or_units(table, singles)
        decimals = {name: mark for name in ornate if (mark := decimal_mark(table.columns[name]))}
        survey = MatrixColumns(table.numbers(singles, decimals), singles)
        roles = guess_roles(table, survey, features, categorical)
        _check_roles(table, roles, [*(features or ()), *categorical])
        for name in ornate:
            if roles[name] == "number":
                _check_units(table, name, survey.matrix[:, survey.positions[name]])
        sizes = np.fmax(np.fmax.reduce(survey.matrix), -np.fmin.reduce(survey.matrix))
        for position in np.flatnonzero(sizes > EXACT_INTEGERS):
            if roles[singles[position]] == "number":
                _check_rounding(table, singles[position], survey.matrix[:, position])
        widths = {
            name: 1 if role == "number" else vector_length(table.columns[name])
            for name, role in roles.items()
            if role in ("number", "vector")
        }
        categories = [name for name, role in roles.items() if role == "category"]
        levels = {name: Levels.fit(_category(table, name), table.na) for name in categories}
        schema = cls(roles, widths, levels, decimals, table.has_names)
        return schema, schema.read(table, survey)

    @cached_property
    def features(self) -> list[str]:
        """The columns that are features, in the table's order."""
        return [name for name, role in self.roles.items() if role in FEATURE_ROLES]

    @cached_property
    def owners(self) -> Rows:
        """For each column of `Values.numbers`, the position of its source among all columns."""
        positions = [at for at, name in enumerate(self.roles) if name in self.widths]
        return np.repeat(np.array(positions, np.intp), list(self.widths.values()))

    def aligned(self, table: RawTable) -> RawTable:
        """Return the table under the training table's names: matched by name, or by position."""
        given = list(table.columns)
        is_spread_out = not self.levels and len(given) == len(self.owners) > len(self.widths)
        if self.has_names and table.has_names:
            found = match_names(self.features, given)
            if absent := [name for name in self.features if name not in found]:
                raise ValueError(
                    f"X lacks {listed(absent)}, which the model needs. "
                    f"Its columns are {listed(given)}."
                )
            trained = {theirs: ours for ours, theirs in found.items()}
            names = [trained.get(name, name) for name in given]
        elif isinstance(table.matrix, np.ndarray) and is_spread_out:
            return replace(table, columns=regrouped(table.matrix, self.widths))
        elif len(given) in (len(self.roles), len(self.features)):
            names = list(self.roles) if len(given) == len(self.roles) else self.features
        else:
            raise ValueError(
                f"X has {len(given)} features, but TableEncoder is expecting {len(self.roles)} "
                "features as input."
            )
        return table if names == given else table.select(dict(zip(names, given, strict=True)))

    def read(self, table: RawTable, survey: MatrixColumns | None = None) -> Values:
        """Read a table that has the training table's names. A word among numbers is an error."""
        numbers = self._numbers(table, survey)
        if np.isinf(numbers.data if sparse.issparse(numbers) else numbers).any():
            raise ValueError(self._not_a_number(table, abs(numbers) == np.inf))
        codes = np.empty((len(self.levels), len(table)), np.int32)
        gaps = np.empty(codes.shape, bool)
        for position, (name, levels) in enumerate(self.levels.items()):
            codes[position], gaps[position] = levels.codes(_category(table, name), table.na)
        if table.refuses_gaps and isinstance(numbers, np.ndarray):
            self._refuse_gaps(table, np.isnan(numbers), gaps.T)
        return Values(numbers, codes, gaps)

    def require_bits(self, table: RawTable, values: Values) -> None:
        """Refuse, by its place, a value that Tanimoto's metric does not take."""
        if not isinstance(numbers := values.numbers, np.ndarray):
            return
        if (odd := (numbers != 0) & (numbers != 1) & ~np.isnan(numbers)).any():
            raise ValueError(
                f"{table.place(*self.first_marked(odd))} is {numbers[odd][0]:g}, but the metric, "
                "tanimoto, takes only 0 and 1. Fix the cell, or fit without that column or with "
                "another metric."
            )

    def no_values(self) -> Values:
        """Return what `read` gives for a table with no rows."""
        codes = np.empty((len(self.levels), 0), np.int32)
        return Values(np.empty((0, len(self.owners))), codes, codes.astype(bool))

    def first_marked(self, marks: Mask | sparse.csr_array) -> tuple[int, str]:
        """Return the row and column of the first mark in a matrix like `Values.numbers`."""
        row, position = divmod(int(marks.argmax()), marks.shape[1])
        return row, list(self.roles)[self.owners[position]]

    def _refuse_gaps(self, table: RawTable, numbers: Mask, categories: Mask) -> None:
        places = [self.first_marked(numbers)] if numbers.any() else []
        places += [(row, list(self.levels)[at]) for row, at in np.argwhere(categories)[:1].tolist()]
        if places:
            raise ValueError(f"{table.place(*min(places))} has no value.")

    def _numbers(self, table: RawTable, survey: MatrixColumns | None) -> Numbers | sparse.csr_array:
        if isinstance(table.columns, MatrixColumns) and sparse.issparse(table.matrix):
            return table.columns.select(list(self.widths))
        pieces = []
        for role, run in groupby(self.widths, self.roles.__getitem__):
            names = list(run)
            if role == "vector":
                pieces += [table.vectors(name, self.widths[name]) for name in names]
            elif survey is None:
                pieces.append(table.numbers(names, self.decimals))
            else:
                pieces.append(survey.select(names))
        if len(pieces) == 1:
            return pieces[0]
        return np.hstack([np.empty((len(table), 0), np.float32), *pieces])

    def _not_a_number(self, table: RawTable, marks: Mask | sparse.csr_array) -> str:
        row, name = self.first_marked(marks)
        place, cell = table.place(row, name), str(table.columns[name][row].as_py()).strip()
        if self.roles[name] == "vector":
            return f"{place} holds a value that is not a finite number."
        if is_ambiguous(cell):
            option = "--decimal" if table.file_place else "decimal="
            return (
                f'{place}: "{cell}" can be read in two ways. '
                f"Pass {option} with the decimal mark, . or ,"
            )
        return table.not_a_number(row, name)


def _category(table: RawTable, name: str) -> pa.Array:
    """Return a column as text, plain or in a dictionary."""
    column = table.columns[name]
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    try:
        return column if is_text(kind) else column.cast(pa.large_string())
    except pa.ArrowException:
        raise ValueError(f'Column "{name}" holds {kind}, and not categories.') from None


def _single_valued(table: RawTable) -> list[str]:
    """Return the columns whose cells may each be a number."""
    if table.matrix is not None:
        return list(table.columns)
    kinds = {column.type for column in table.columns.values()}
    kinds = {kind for kind in kinds if is_numeric(kind) or is_text(kind) or kind == pa.null()}
    return [
        name
        for name, column in table.columns.items()
        if column.type in kinds and not vector_length(column)
    ]


def _with_commas_or_units(table: RawTable, names: Sequence[str]) -> list[str]:
    """Return the columns of text that need a look of their own before they are read as numbers."""
    if table.matrix is not None:
        return []
    texts, found = [name for name in names if is_text(table.columns[name].type)], []
    signs = UNITS + "," * (table.decimal is None)
    for positions, cells, _ in table.batches(texts, {}):
        # A look at the bytes spares most tables the slower look at each cell.
        content = (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
        if any(sign.encode()[-1:] in content for sign in signs):
            marks = pc.match_substring_regex(cells, f"[{signs}]").fill_null(False)
            marked = marks.to_numpy(zero_copy_only=False).reshape(len(positions), -1).any(axis=1)
            found += [texts[position] for position in np.compress(marked, positions)]
    return found


def _check_roles(table: RawTable, roles: Mapping[str, Role], named: Collection[str]) -> None:
    for name in named:
        if roles[name] not in FEATURE_ROLES:
            kind = "nothing" if roles[name] == "empty" else table.columns[name].type
            raise ValueError(f'Column "{name}" holds {kind}, so it cannot be a feature.')
    if not any(role in FEATURE_ROLES for role in roles.values()):
        raise ValueError(
            f"No column is a feature: {listed(roles) or 'there are none, and they'} hold only ids, "
            f"dates, free text or nothing. Name one with {table.option('features', 'NAME')}."
        )


def _check_units(table: RawTable, name: str, values: Numbers) -> None:
    """Refuse dollars beside euros, or 12% beside 12."""
    rows = np.flatnonzero(np.isfinite(values) & (values != 0))
    cells = table.columns[name].take(rows)
    units = pc.replace_substring_regex(cells, f"[^{UNITS}]", "").to_numpy(zero_copy_only=False)
    compared = np.flatnonzero((units != "") | (units == "%").any())
    if len(odd := compared[units[compared] != units[compared[:1]]]):
        raise ValueError(
            f'{table.place(rows[odd[0]], name)}: "{cells[odd[0]]}" is not in the unit of '
            f'"{cells[compared[0]]}" above it. Write the column in one unit.'
        )


def _check_rounding(table: RawTable, name: str, values: Numbers) -> None:
    """Refuse whole numbers, such as times in nanoseconds, that float64 cannot tell apart."""
    rows = np.flatnonzero(np.isfinite(values) & (abs(values) > EXACT_INTEGERS))
    rows = rows[np.argsort(values[rows], kind="stable")]
    cells = table.columns[name].take(rows).cast(pa.string())
    is_whole = pc.match_substring_regex(cells, r"^-?[0-9]+$")
    differ = pc.and_(pc.not_equal(cells[1:], cells[:-1]), pc.and_(is_whole[1:], is_whole[:-1]))
    merged = differ.to_numpy(zero_copy_only=False) & (values[rows[1:]] == values[rows[:-1]])
    if merged.any():
        at = int(merged.argmax())
        raise ValueError(
            f"{table.place(int(rows[at + 1]), name)}: {cells[at + 1]} cannot be told from "
            f"{cells[at]}, as float64 rounds whole numbers beyond 2**53. Subtract an origin, such "
            "as the earliest time, or leave the column out."
        )
