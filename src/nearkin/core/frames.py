"""Columns and gaps of pandas, Polars and Arrow tables, without importing any of the three."""

import sys
from typing import Any

import numpy as np

from nearkin.core.arrays import Array, Mask

Frame = Any  # a table of one of those libraries, or whatever else was passed for one


def column_names(data: Frame) -> list[str] | None:
    """Return the column names of a table as text, or None for an array."""
    names = data.column_names if _is_arrow(data) else getattr(data, "columns", ())
    return [str(name) for name in list(names)] or None


def column_values(data: Frame, column: int) -> Array:
    """Return a column of a table or of nested lists in its own type, without its gaps."""
    if _is_arrow(data):
        return np.asarray(data.column(column).drop_null())
    if hasattr(data, "iloc"):
        return np.asarray(data.iloc[:, column].dropna())
    if hasattr(data, "to_series"):
        return np.asarray(data.to_series(column).drop_nulls())
    values = np.asarray(data, object)[:, column]
    return values[~is_missing(values)]


def with_columns(data: Frame, wanted: list[str], name: str) -> Frame:
    """Return a table with its columns in the `wanted` order; anything else as it is."""
    found = column_names(data)
    if found is None or found == wanted:
        return data
    places = {label: place for place, label in enumerate(found)}
    if sorted(found) == sorted(wanted) and len(places) == len(found):
        order = [places[label] for label in wanted]
        if _is_arrow(data):
            return data.select(order)
        return data.iloc[:, order] if hasattr(data, "iloc") else data[:, order]
    if _are_positions(found) or _are_positions(wanted):
        return data
    missing, extra = sorted(set(wanted) - set(found)), sorted(set(found) - set(wanted))
    faults = [f"lacks {missing[:5]}"] * bool(missing) + [f"also has {extra[:5]}"] * bool(extra)
    raise ValueError(
        f"{name} must have the same columns as the references, but it "
        f"{' and '.join(faults) or 'repeats a name, so they cannot be matched'}."
    )


def is_missing(values: Array) -> Mask:
    """Mark NaN, NaT, None and pandas' NA."""
    if values.dtype != object:
        return values != values
    pandas = sys.modules.get("pandas")  # whoever has its NA has imported it
    return pandas.isna(values) if pandas else (values != values) | np.equal(values, np.array(None))


def gaps_as_nan(values: Array) -> Array:
    """Return an array whose gaps, of any kind, convert to NaN."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.ma.filled(values.astype(np.float64), np.nan)
    return np.where(is_missing(values), np.nan, values) if values.dtype == object else values


def as_array(data: Frame) -> Array:
    """Return a table, nested lists or a masked array as a plain array."""
    if hasattr(type(data), "iloc") and data.ndim == 2:
        dtypes = set(data.dtypes)
        plain = all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in dtypes)
        if not plain and dtypes != {np.dtype(bool)} and all(d.kind in "biuf" for d in dtypes):
            return data.to_numpy(np.float64, na_value=np.nan)  # np.asarray would make objects
    return np.asarray(gaps_as_nan(data) if isinstance(data, np.ma.MaskedArray) else data)


def require_present(given: object, name: str) -> None:
    """Refuse a gap among labels, groups or weights, by its row."""
    values = np.asarray(given)
    if values.dtype.kind in "US" and not isinstance(given, np.ndarray):
        values = np.asarray(given, object)  # or NaN in a list of words would be the word "nan"
    if values.ndim and (gaps := is_missing(values)).any():
        place = tuple(np.argwhere(gaps)[0])
        shown = "NaN" if isinstance(values[place], float | np.floating) else values[place]
        raise ValueError(f"{name} contains {shown} at row {place[0]}. Fill it, or drop the row.")


def _is_arrow(data: Frame) -> bool:
    return hasattr(type(data), "column_names")  # pandas would offer a column of that name


def _are_positions(names: list[str]) -> bool:
    """Say whether these are the numbers that pandas gives to columns with no names."""
    return all(label == str(place) for place, label in enumerate(names))
