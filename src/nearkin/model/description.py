"""Plain data as JSON and arrays, and back. Nothing here knows a class of ours."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None
Take = Callable[[int], NDArray[np.uint8]]  # gives the next array's bytes, given their number

_DTYPE = re.compile(r"\|[biu]1|<[iu][248]|<f[248]|\|S[1-9]\d{0,6}|<U[1-9]\d{0,6}")
_LAST_CHARACTER = 0x10FFFF


@dataclass
class Saved:
    """An object as a file holds it: the name of its class, and its fields."""

    name: str
    fields: dict[str, Any]


def describe(
    value: object, arrays: list[NDArray], take_apart: Callable[[object], Saved | None], where: str
) -> Json:
    """Return `value` as JSON, and append the arrays that it describes to `arrays`."""

    def each(items: Iterable[object]) -> list[Json]:
        return [describe(item, arrays, take_apart, where) for item in items]

    if isinstance(value, np.generic):
        return {"scalar": each([np.asarray(value)])[0]}
    if saved := take_apart(value):
        fields = {
            key: describe(saved.fields[key], arrays, take_apart, f"{where}.{key}")
            for key in sorted(saved.fields)
        }
        return {"object": [saved.name, fields]}
    match value:
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return each(value)
        case tuple() if type(value) is tuple:
            return {"tuple": each(value)}
        case dict() if type(value) is dict:
            return {"dict": [each(item) for item in value.items()]}
        case sparse.csr_array() | sparse.csr_matrix():
            return {"csr": each([value.data, value.indices, value.indptr, list(value.shape)])}
        case np.random.RandomState():
            return None  # a parameter, which has played its part once the model is fitted
    kind = type(value).__name__
    if hasattr(value, "__array__"):  # a pandas Series too, given as a parameter
        array = np.asarray(value)
        if array.dtype == object:
            return {"items": [each(array.flat), list(array.shape)]}
        arrays.append(np.asarray(array, array.dtype.newbyteorder("<"), order="C"))
        if _DTYPE.fullmatch(arrays[-1].dtype.str):
            return {"array": [arrays[-1].dtype.str, list(array.shape)]}
        kind = f"array of {array.dtype}"
    if callable(value):
        raise TypeError(
            f"{where} is a function, and a model file holds no code. Use a built-in option "
            "instead, or pickle the model."
        )
    raise TypeError(f"{where} is of type {kind}, which a model file cannot hold.")


def parse(node: Json, take: Take) -> Any:
    """Return the plain data that `describe` wrote, with a `Saved` for each object."""
    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [parse(item, take) for item in node]
        case {"float": "nan" | "inf" | "-inf" as text}:
            return float(str(text))
        case {"scalar": array}:
            return parse(array, take).reshape(())[()]
        case {"tuple": list(items)}:
            return tuple(parse(items, take))
        case {"dict": list(pairs)}:
            return dict(parse(pairs, take))
        case {"items": [list(items), list(shape)]}:
            return np.fromiter(parse(items, take), object).reshape(_shape(shape))
        case {"array": [str(dtype), list(shape)]} if _DTYPE.fullmatch(dtype):
            return _array(np.dtype(dtype), _shape(shape), take)
        case {"csr": [data, indices, offsets, [int(n_rows), int(n_columns)]]}:
            parts = tuple(parse([data, indices, offsets], take))
            matrix = sparse.csr_array(parts, shape=(n_rows, n_columns))
            matrix.check_format()
            return matrix
        case {"object": [str(name), dict(fields)]}:
            return Saved(name, {key: parse(field, take) for key, field in fields.items()})
    raise ValueError(f"it describes a value of no known kind: {node!r:.80}")


def convert(data: object, change: Callable[[Saved], object]) -> object:
    """Return plain data with `change` applied to each object in it, the innermost first."""
    match data:
        case Saved(name, fields):
            return change(Saved(name, {key: convert(fields[key], change) for key in fields}))
        case list() | tuple():
            return type(data)(convert(item, change) for item in data)
        case dict():
            return {key: convert(item, change) for key, item in data.items()}
        case np.ndarray() if data.dtype == object:
            items = (convert(item, change) for item in data.flat)
            return np.fromiter(items, object).reshape(data.shape)
    return data


def _shape(sizes: list[Json]) -> list[int]:
    shape = [size for size in sizes if type(size) is int and 0 <= size < 2**48]
    if len(sizes) > 8 or len(shape) < len(sizes):
        raise ValueError(f"it gives an array the shape {sizes!r:.80}")
    return shape


def _array(dtype: np.dtype, shape: list[int], take: Take) -> NDArray:
    octets = take(math.prod(shape) * dtype.itemsize)
    if (dtype.kind == "U" and octets.view("<u4").max(initial=0) > _LAST_CHARACTER) or (
        dtype.kind == "b" and octets.max(initial=0) > 1
    ):
        raise ValueError(f"an array holds values that are not {dtype}")
    return octets.view(dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
