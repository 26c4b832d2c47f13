"""Named columns, from any frame, array or file."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from nearkin.estimators.encoding.spelling import is_text, parse_numbers, without_sentinels

Numbers = NDArray[np.floating]

_CELLS_AT_ONCE = 2**18
_NAMES_SHOWN = 12
_FEWEST_BITS = 32  # in a string that is a fingerprint, and not a number


def folded(name: str) -> str:
    """Return a name without the differences of case and spacing that people overlook."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listed(names: Iterable[object]) -> str:
    """Quote the first few names, for a message."""
    return shortened([f'"{name}"' for name in names])


def shortened(parts: Sequence[str]) -> str:
    """Join the first few parts of a message, and count the rest."""
    more = len(parts) - _NAMES_SHOWN
    return ", ".join(parts[:_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def positional_name(position: int) -> str:
    """Return the name of a column that has none. `position` counts from 0."""
    return f"column {position + 1}"


def column_names(header: Sequence[object], source: str = "X") -> list[str]:
    """Return a distinct name for each cell of a header."""
    names = [str(name).strip() or positional_name(at) for at, name in enumerate(header)]
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f'{source} has {count} columns named "{name}". Rename all but one.')
    return names


def match_names(wanted: Collection[str], names: Collection[str]) -> dict[str, str]:
    """Pair names that are equal, and then those that differ only in case or spacing."""
    found = {name: name for name in set(wanted).intersection(names)}
    spellings = defaultdict(list)
    for name in names:
        if name not in found:
            spellings[folded(name)].append(name)
    for name in wanted:
        if name not in found and len(spellings[folded(name)]) == 1:
            found[name] = spellings.pop(folded(name))[0]
    return found


class MatrixColumns(Mapping[str, pa.Array]):
    """The columns of a matrix of numbers, which stays in one piece."""

    def __init__(self, matrix: NDArray | sparse.csr_array, names: Sequence[str]) -> None:
        self.matrix, self.names = matrix, names

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def select(self, names: Sequence[str]) -> NDArray | sparse.csr_array:
        """Return these columns as a matrix."""
        if names == self.names:
            return self.matrix
        return self.matrix[:, [self.positions[name] for name in names]]

    def __getitem__(self, name: str) -> pa.Array:
        column = self.select([name])
        return pa.array(np.ravel(column if isinstance(column, np.ndarray) else column.toarray()))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False)
class RawTable:
    """Columns of one length, and what their source says about them."""

    columns: Mapping[str, pa.Array]
    has_names: bool = True  # if not, its columns are matched by position
    stored_index: Collection[str] = ()  # the columns that name the rows
    decimal: str | None = None  # the file's decimal mark, where it is known
    na: tuple[str, ...] = ()  # more texts that mean a gap
    refuses_gaps: bool = False
    file_place: Callable[[int, str], str] | None = None  # names a cell, for the command's user

    def __len__(self) -> int:
        if (matrix := self.matrix) is not None:
            return matrix.shape[0]
        return len(next(iter(self.columns.values()), ()))

    @property
    def matrix(self) -> NDArray | sparse.csr_array | None:
        """The whole table, if it came as one matrix of numbers."""
        return self.columns.matrix if isinstance(self.columns, MatrixColumns) else None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), len(self.columns)

    def __getitem__(self, chosen: NDArray[np.intp] | slice) -> Self:
        rows = np.arange(len(self))[chosen]
        columns: Mapping[str, pa.Array]
        if isinstance(self.columns, MatrixColumns):
            columns = MatrixColumns(self.columns.matrix[rows], self.columns.names)
        else:
            taken = pa.array(rows)
            columns = {name: column.take(taken) for name, column in self.columns.items()}
        place = self.file_place
        moved = None if place is None else lambda row, name: place(rows.item(row), name)
        return replace(self, columns=columns, file_place=moved)

    def select(self, names: Mapping[str, str]) -> Self:
        """Keep some columns. `names` has the name that each gets, and the one that it has."""
        columns: Mapping[str, pa.Array]
        if isinstance(self.columns, MatrixColumns):
            columns = MatrixColumns(self.columns.select(list(names.values())), list(names))
        else:
            columns = {new: self.columns[old] for new, old in names.items()}
        place = self.file_place
        renamed = None if place is None else lambda row, name: place(row, names[name])
        return replace(self, columns=columns, file_place=renamed)

    def place(self, row: int, name: str) -> str:
        """Name one cell."""
        if self.file_place:
            return self.file_place(row, name)
        return f'X, row {row}, column "{name}"' if self.has_names else f"X, row {row}, {name}"

    def option(self, name: str, value: str) -> str:
        """Spell an option that takes a list, as this table's user would."""
        return f'--{name} "{value}"' if self.file_place else f'{name}=["{value}"]'

    def not_a_number(self, row: int, name: str) -> str:
        """Say that a cell should hold a number, and what to do."""
        cell = str(self.columns[name][row].as_py()).strip()
        return (
            f'{self.place(row, name)}: "{cell:.60}" is not a finite number. Fix the cell, or pass '
            f"{self.option('na', cell[:200])} if it means a missing value."
        )

    def numbers(self, names: Sequence[str], decimals: Mapping[str, str]) -> Numbers:
        """Return columns of single values as a matrix, in the terms of `parse_numbers`."""
        if isinstance(self.columns, MatrixColumns):
            matrix = self.columns.select(names)
            floats = matrix.astype(np.result_type(matrix.dtype, np.float32), copy=False)
            return without_sentinels(floats, self.na)
        transposed = np.zeros((len(names), len(self)), np.float32)
        for positions, cells, decimal in self.batches(names, decimals):
            values = narrowed(parse_numbers(cells, decimal, self.na), to=transposed.dtype)
            transposed = transposed.astype(np.result_type(transposed, values), copy=False)
            transposed[positions] = values.reshape(len(positions), len(self))
        return transposed.T

    def batches(
        self, names: Sequence[str], decimals: Mapping[str, str]
    ) -> Iterator[tuple[list[int], pa.Array, str | None]]:
        """Join like columns end to end, so that a wide table costs as few calls as a long one.

        Yields their positions in `names`, their cells, and their decimal mark.
        """
        columns, groups = [self.columns[name] for name in names], defaultdict(list)
        for position, (name, column) in enumerate(zip(names, columns, strict=True)):
            groups[column.type, self.decimal or decimals.get(name)].append(position)
        step = max(1, _CELLS_AT_ONCE // max(1, len(self)))
        for (_, decimal), positions in groups.items():
            for part in map(list, batched(positions, step, strict=False)):
                yield part, pa.concat_arrays([columns[position] for position in part]), decimal

    def vectors(self, name: str, width: int) -> Numbers:
        """Return a column of lists or of bit strings as a matrix, with NaN for an empty cell."""
        column = self.columns[name]
        if is_text(column.type):
            column = _characters(column)
        if is_vector(column):
            lengths, column = _lengths(column), column.flatten()
        else:
            lengths, column = np.asarray(column.is_valid()).astype(np.intp), column.drop_null()
        filled = np.flatnonzero(lengths)
        if len(wrong := filled[lengths[filled] != width]):
            raise ValueError(
                f"{self.place(wrong[0], name)} holds {lengths[wrong[0]]} values, not {width}."
            )
        values = narrowed(parse_numbers(column, self.decimal, self.na))
        if len(filled) == len(self):
            return values.reshape(len(self), width)
        matrix = np.full((len(self), width), np.nan, values.dtype)
        matrix[filled] = values.reshape(len(filled), width)
        return matrix


def narrowed(values: Numbers, to: np.dtype = np.dtype(np.float32)) -> Numbers:  # noqa: B008
    """Halve the memory of counts, bits and pixels, which float32 holds exactly."""
    if values.dtype == to:
        return values
    with np.errstate(over="ignore"):
        narrow = values.astype(to)
    return narrow if ((narrow == values) | np.isnan(values)).all() else values


def regrouped(matrix: NDArray, widths: Mapping[str, int]) -> dict[str, pa.Array]:
    """Return the columns of a matrix in which vectors are spread out."""
    parts = np.split(matrix, np.cumsum(list(widths.values()))[:-1], axis=1)
    cells = (pa.array(part.ravel()) for part in parts)
    return {
        name: values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)
        for (name, width), values in zip(widths.items(), cells, strict=True)
    }


def is_vector(column: pa.Array) -> bool:
    """Say whether each cell of the column is a list."""
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def vector_length(column: pa.Array) -> int:
    """Return the length of the column's first list or bit string, or 0 if it has none."""
    if is_vector(column):
        lengths = _lengths(column)
        return int(lengths[lengths > 0][:1].sum())
    if not is_text(column.type):
        return 0
    first = next(filter(None, (cell.as_py() for cell in column)), "").strip()
    return len(first) if len(first) >= _FEWEST_BITS and not first.strip("01") else 0


def as_raw_table(X: Any) -> RawTable:
    """Take a pandas, Polars or Arrow frame, an array, a list of rows, or a sparse matrix."""
    if isinstance(X, RawTable):
        return X
    if hasattr(X, "iloc") and X.ndim == 2:
        return _from_pandas(X)
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):
        frame = pa.table(X)
        stored = (frame.schema.pandas_metadata or {}).get("index_columns", ())
        columns = dict(
            zip(column_names(frame.column_names), map(plain, frame.columns), strict=True)
        )
        return RawTable(columns, stored_index=[name for name in stored if isinstance(name, str)])
    if isinstance(X, list) and X and isinstance(X[0], dict):  # records, as a service gets them
        keys = list(dict.fromkeys(key for row in X for key in row))
        cells = (_from_objects([row.get(key) for row in X]) for key in keys)
        return RawTable(dict(zip(column_names(keys), cells, strict=True)))
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # or None and NaN would become words
    matrix = check_array(X, "csr", dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    names = list(map(positional_name, range(matrix.shape[1])))
    if sparse.issparse(matrix):
        return RawTable(MatrixColumns(sparse.csr_array(matrix), names), has_names=False)
    if matrix.dtype.kind in "biuf":
        return RawTable(MatrixColumns(matrix, names), has_names=False)
    return RawTable(dict(zip(names, map(_from_objects, matrix.T), strict=True)), has_names=False)


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column in one piece, of a type that Arrow's functions all take."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if column.type == pa.bool8():
        return column.storage.cast(pa.bool_())
    if isinstance(column, pa.ExtensionArray) and column.type != pa.uuid():
        is_own = column.type.extension_name.startswith("arrow.")  # a tensor or JSON, not a period
        return plain(column.storage) if is_own or is_vector(column.storage) else column
    if is_vector(column) and is_vector(inner := plain(column.flatten())):  # lists of lists
        ends = np.r_[0, _lengths(inner).cumsum()][np.r_[0, _lengths(column).cumsum()]]
        return pa.LargeListArray.from_arrays(ends, inner.flatten())
    if isinstance(column, pa.DictionaryArray):
        return pa.DictionaryArray.from_arrays(column.indices, plain(column.dictionary))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _from_pandas(frame: Any) -> RawTable:
    names, kinds = column_names(frame.columns.tolist()), frame.dtypes.tolist()
    numeric = [isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds]
    if all(numeric) and len(set(kinds)) == 1:
        return RawTable(MatrixColumns(frame.to_numpy(), names))
    groups, columns = defaultdict(list), {}
    for position, kind in enumerate(kinds):
        if numeric[position]:
            groups[kind].append(position)
        else:
            columns[position] = _from_objects(frame.iloc[:, position])
    for positions in groups.values():  # pandas is slow to hand out one column at a time
        cells, n_rows = pa.array(frame.iloc[:, positions].to_numpy().ravel("F")), len(frame)
        columns |= {at: cells.slice(nth * n_rows, n_rows) for nth, at in enumerate(positions)}
    return RawTable({name: columns[position] for position, name in enumerate(names)})


def _from_objects(cells: Any) -> pa.Array:
    try:
        return plain(pa.array(cells, from_pandas=True))
    except pa.ArrowException, OverflowError:  # a mixture, as a spreadsheet's column may be
        gaps = ("None", "nan", "<NA>", "NaT")
        return pa.array([None if text in gaps else text for text in map(str, cells)], pa.string())


def _characters(bit_strings: pa.Array) -> pa.Array:
    """Return each string as a list of its bits, with infinity for any other character."""
    text = pc.utf8_trim_whitespace(bit_strings.cast(pa.large_string())).fill_null("")
    _, offsets, characters = text.buffers()
    ends = np.frombuffer(offsets, np.int64, len(text) + 1)
    bits = np.full(256, np.inf, np.float32)
    bits[[ord("0"), ord("1")]] = 0, 1
    return pa.LargeListArray.from_arrays(ends, bits[np.frombuffer(characters, np.uint8, ends[-1])])


def _lengths(lists: pa.Array) -> NDArray[np.intp]:
    return np.asarray(pc.list_value_length(lists).fill_null(0))
