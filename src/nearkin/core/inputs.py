"""The door: what users pass as rows is checked here, once, and refused in one wording."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Array, Csr, Mask, Points, Rows, Table, all_finite, stored, to_points
from nearkin.core.frames import as_array, column_names, gaps_as_nan
from nearkin.core.limits import MAX_FEATURES, MAX_REFERENCES, check_count
from nearkin.core.whole_numbers import first_rounded

_WORDS = (
    ", which is not a number. TableClassifier, TableRegressor and TableEncoder take tables with "
    "words, dates and ids"
)
_ROUNDED = (
    ". Distances are computed in float64, which rounds whole numbers beyond 2**53. Subtract an "
    "origin, such as the earliest time, or convert the column to float to accept the rounding"
)


class Checked:
    """Rows that came through `check_rows`, which an index takes without another look."""

    __slots__ = ("shape", "table")

    def __init__(self, table: Table) -> None:
        self.table, self.shape = table, table.shape

    def __getitem__(self, rows: slice | Rows) -> Checked:
        return Checked(self.table[rows])


class UnusableValueError(ValueError):
    """A value that cannot be taken. Whoever knows which input it is in says so, by `naming`."""

    def __init__(self, value: object, row: int, column: int, reason: str = "") -> None:
        super().__init__(value, row, column, reason)

    def located(self, name: str, first_row: int, names: list[str] | None) -> ValueError:
        """Return the error to show for the input `name`, of which we saw `first_row` onwards."""
        value, row, column, reason = self.args
        if isinstance(value, float | np.floating) and not np.isfinite(value):
            value = "NaN" if np.isnan(value) else "infinity"
        named = f" ({names[column]!r})" if names else ""
        return ValueError(
            f"{name} contains {value} at row {first_row + row}, column {column}{named}{reason}."
        )


@contextmanager
def naming(name: str, given: object) -> Iterator[None]:
    """Report an unusable value as one of the argument `name`."""
    try:
        yield
    except UnusableValueError as error:
        raise error.located(name, 0, column_names(given)) from None


def check_rows(
    data: object, name: str, *, takes_nan: bool = False, pairwise: bool = False
) -> Table:
    """Return `data` as an array of real numbers, uncopied if it is one, or as CSR in float64.

    NaN is refused unless the metric `takes_nan`. If `pairwise`, the rows hold distances.
    """
    table = as_table(data, name, pairwise=pairwise)
    check_values(table, name, data, takes_nan)
    return table


def as_references(
    data: object,
    name: str,
    *,
    takes_nan: bool = False,
    pairwise: bool = False,
    copy: bool = False,
    n_threads: int = 1,
) -> Table:
    """Return `check_rows` of one or more rows, in a dtype that the searchers read."""
    table, check = as_table(data, name, pairwise=pairwise), not isinstance(data, Checked)
    if table.shape[0] == 0:
        raise ValueError(f"{name} has no rows, but a search needs at least one reference.")
    check_count(table.shape[0], MAX_REFERENCES, f"rows in {name}")
    if takes_nan or not isinstance(table, np.ndarray):
        if check:
            check_values(table, name, data, takes_nan)
        return table.astype(np.float64, copy=copy)
    try:  # checking and copying share one pass
        return to_points(table, copy=copy, check=check, narrow=False, n_threads=n_threads)
    except FloatingPointError:
        check_values(table, name, data)
        raise


def as_points(data: object, name: str) -> Points:
    """Return dense, finite rows in a dtype that the kernels read."""
    return to_points(check_rows(as_matrix(data, name), name))


def as_matrix(data: object, name: str) -> Array:
    """Return `as_table` of rows that must be dense."""
    table = as_table(data, name)
    if not isinstance(table, np.ndarray):
        raise TypeError(f"{name} must be dense, not sparse. Use {name}.toarray().")
    return table


def as_table(data: object, name: str, *, pairwise: bool = False) -> Table:
    """Check the shape and the type of `data`, which is the first half of `check_rows`."""
    if isinstance(data, Checked):
        return data.table
    plain = type(data) is np.ndarray and data.ndim == 2 and data.dtype.char in "fdB"
    if plain and 0 < cast(Array, data).shape[1] <= MAX_FEATURES:
        return data
    with naming(name, data):
        return (
            _as_csr(data, name, pairwise)
            if hasattr(type(data), "tocsr")
            else _as_matrix(data, name)
        )


def check_values(table: Table, name: str, given: object, takes_nan: bool = False) -> None:
    """Refuse infinity in `as_table(given)`, and NaN unless the metric `takes_nan`."""
    if not all_finite(values := stored(table)):
        with naming(name, given):
            require(~np.isinf(values) if takes_nan else np.isfinite(values), table)


def require(usable: Mask, table: Table, reason: str = "") -> None:
    """Refuse the first value that is not `usable`. Of a CSR array, these are the stored values."""
    if usable.all():
        return
    first = int(usable.argmin())
    if isinstance(table, np.ndarray):
        row, column = divmod(first, table.shape[1])
        raise UnusableValueError(table[row, column], row, column, reason)
    row = int(np.searchsorted(table.indptr, first, side="right")) - 1
    raise UnusableValueError(table.data[first], row, table.indices[first], reason)


def per_reference(given: ArrayLike, name: str, n_references: int) -> Array:
    """Return an array that has one value for each reference."""
    values = np.asarray(given)
    if values.shape != (n_references,):
        raise ValueError(
            f"{name} must have one value for each of the {n_references} references, "
            f"but its shape is {values.shape}."
        )
    return values


def is_binary(table: Table) -> bool:
    """Say whether every value is 0 or 1."""
    values = stored(table)
    if values.dtype == np.uint8:
        return bool(values.max(initial=0) <= 1)
    return all(((part == 0) | (part == 1)).all() for part in (values[:64], values))


def is_ranked(graph: Csr) -> bool:
    """Say whether each row is stored by (distance, column), as a search gives it."""
    values, columns = graph.data, graph.indices
    in_order = np.ones(len(values) + 1, bool)
    in_order[1:-1] = values[1:] > values[:-1]
    in_order[graph.indptr] = True
    rest = np.flatnonzero(~in_order)
    return bool(((values[rest] == values[rest - 1]) & (columns[rest] > columns[rest - 1])).all())


def _as_matrix(data: object, name: str) -> Array:
    try:
        matrix = as_array(data)
    except ValueError as error:
        raise ValueError(f"{name} must have the same number of features in every row.") from error
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, rows by features, but its shape is {matrix.shape}. "
            "Use reshape(1, -1) for one row, or reshape(-1, 1) for one feature."
        )
    if matrix.shape[1] == 0:
        raise ValueError(f"{name} has no features.")
    check_count(matrix.shape[1], MAX_FEATURES, f"features in {name}")
    if matrix.dtype.kind in "OUS":
        matrix = _parse_objects(gaps_as_nan(matrix))
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {matrix.dtype}.")
    if matrix.itemsize > 8:
        with np.errstate(over="ignore"):
            return matrix.astype(np.float64)
    if rounded := first_rounded(matrix, data):
        raise UnusableValueError(*rounded, _ROUNDED)
    return matrix


def _as_csr(data: Csr, name: str, pairwise: bool) -> Csr:
    if data.ndim != 2 or data.shape[1] == 0 or data.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a 2-D table of real numbers, not {data.dtype} of shape {data.shape}."
        )
    if pairwise and data.format in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {data.format!r} format is not supported due to its handling of "
            f"explicit zeros: {name} cannot tell a distance of 0 from none. Use CSR."
        )
    from scipy.sparse import csr_array

    table = csr_array(data)
    table.check_format()  # SciPy's own loops trust the indices
    entries = table.data[:, None]
    if rounded := first_rounded(entries, entries):
        require(table.data != rounded[0], table, _ROUNDED)
    table = csr_array(table, dtype=np.float64)
    if not (table.has_canonical_format or (pairwise and is_ranked(table))):
        table = table.copy()
        table.sum_duplicates()
    return table


def _parse_objects(matrix: Array) -> Array:
    try:
        return matrix.astype(np.float64)
    except TypeError, ValueError, OverflowError:
        for (row, column), value in np.ndenumerate(matrix):
            try:
                float(value)
            except TypeError, ValueError, OverflowError:
                raise UnusableValueError(repr(str(value)), row, column, _WORDS) from None
        raise
