"""A fitted model as JSON and plain arrays, and back, without running any code that it names."""

import math
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.model.checks import is_consistent

# The only classes that a file can name. A class may move, but its name is part of the format.
_MODULES = {
    name: f"nearkin.{module}"
    for module, names in {
        "core.base_distance": "BaseDistance",
        "tables.columns": "Layout",
        "tables.row_names": "RowNames",
        "model.table_model": "TableModel",
        "classifiers.aidarkhanov": "AidarkhanovClassifier",
        "estimators.tuning": "ErrorCurve",
        "trust.domain": "ApplicabilityDomain",
        "classifiers.ideal_etalon.placement": "Etalons",
        "classifiers.hypersurface.classifier": "HypersurfaceClassifier",
        "classifiers.ideal_etalon.classifier": "IdealEtalonClassifier",
        "classifiers.information_weight.classifier": "InformationWeightClassifier",
        "neighbors.kneighbors": "KNeighborsClassifier KNeighborsRegressor",
        "trust.margins": "RejectionCurve",
        "neighbors.nearest_neighbors": "KNeighborsTransformer NearestNeighbors",
        "classifiers.perceptron": "PerceptronClassifier",
        "classifiers.hypersurface.polynomials": "KernelSurfaces MonomialSurfaces",
        "classifiers.potential": "PotentialClassifier",
        "neighbors.radius": "RadiusNeighborsClassifier RadiusNeighborsRegressor",
        "trust.rejecting": "RejectingClassifier",
        "classifiers.splitting_etalon": "Cut Leaf Spheres SplittingEtalonClassifier Store",
        "metrics.fitted": "GeneralMetric MappedMetric PerClassMetric",
        "metrics.row_maps": "Bits Projection Rescale Stretch UnitLength",
        "metrics.scaling": "Standardiser",
        "search.index": "Index",
        "search.terms": "Potential",
    }.items()
    for name in names.split()
}
_DTYPE = re.compile(r"\|[biu]1|<[iu][248]|<f[248]|\|S[1-9]\d{0,6}|<U[1-9]\d{0,6}")
_LAST_CHARACTER = 0x10FFFF


def encode(value: Any, arrays: list[NDArray[Any]], where: str = "model") -> Any:
    """Return `value` as JSON, and append the arrays that it describes to `arrays`."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, where) for item in items]

    if isinstance(value, np.generic):
        return {"scalar": encode(np.asarray(value), arrays, where)}
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if type(value) in (list, range):
        return each(value)
    if type(value) is tuple:
        return {"tuple": each(value)}
    if type(value) is dict:
        return {"dict": [each(item) for item in value.items()]}
    if isinstance(value, sparse.csr_array | sparse.csr_matrix):
        return {"csr": each([value.data, value.indices, value.indptr, list(value.shape)])}
    if isinstance(value, np.random.RandomState):
        return None  # a parameter, which has played its part once the model is fitted
    if (name := type(value).__name__) in _MODULES and type(value) is _class_named(name):
        state = _state(value)
        fields = {key: encode(state[key], arrays, f"{where}.{key}") for key in sorted(state)}
        return {"object": [name, fields]}
    if hasattr(value, "__array__"):  # a pandas Series too, given as a parameter
        array = np.asarray(value)
        if array.dtype == object:
            return {"items": [each(array.flat), list(array.shape)]}
        arrays.append(np.asarray(array, array.dtype.newbyteorder("<"), order="C"))
        if _DTYPE.fullmatch(arrays[-1].dtype.str):
            return {"array": [arrays[-1].dtype.str, list(array.shape)]}
        name = f"array of {array.dtype}"
    if callable(value):
        raise TypeError(
            f"{where} is a function, and a model file holds no code. Use a built-in option "
            "instead, or pickle the model."
        )
    raise TypeError(f"{where} is of type {name}, which a model file cannot hold.")


def decode(node: Any, take: Callable[[int], Any]) -> Any:
    """Rebuild what `encode` described. `take(n)` gives the next n bytes of the arrays."""
    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [decode(item, take) for item in node]
        case {"float": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"scalar": array}:
            return decode(array, take).reshape(())[()]
        case {"tuple": list(items)}:
            return tuple(decode(items, take))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, take))
        case {"items": [list(items), list(shape)]}:
            return np.fromiter(decode(items, take), object).reshape(shape)
        case {"array": [str(dtype), list(shape)]} if _DTYPE.fullmatch(dtype):
            return _array(np.dtype(dtype), shape, take)
        case {"csr": [data, indices, offsets, [int(n_rows), int(n_columns)]]}:
            parts = tuple(decode([data, indices, offsets], take))
            matrix = sparse.csr_array(parts, shape=(n_rows, n_columns))
            matrix.check_format()
            return matrix
        case {"object": [str(name), dict(fields)]}:
            state = {key: decode(field, take) for key, field in fields.items()}
            if not is_consistent(value := _restore(_class_named(name), state)):
                raise ValueError(f"the parts of its {name} do not fit together")
            return value
    raise ValueError(f"it describes a value of no known kind: {node!r:.80}")


def _class_named(name: str) -> Any:
    if name not in _MODULES:
        raise ValueError(f"it names the class {name!r:.80}, which this release does not have")
    return getattr(import_module(_MODULES[name]), name)


def _state(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    if not hasattr(value, "get_params"):
        return value.__getstate__()
    return {key: part for key, part in vars(value).items() if key != "_ballots"}


def _restore(kind: Any, state: dict[str, Any]) -> Any:
    if issubclass(kind, tuple) or is_dataclass(kind):
        return kind(**state)
    if not hasattr(kind, "get_params"):
        value = kind.__new__(kind)
        value.__setstate__(state)
        return value
    if shadowed := [key for key in state if hasattr(kind, key)]:
        raise ValueError(f"it would replace {kind.__name__}.{shadowed[0]}")
    estimator = kind()  # so a parameter that a later release adds has its default
    vars(estimator).update(state)
    if hasattr(estimator, "equidistant"):
        estimator.equidistant = state.get("equidistant", "first")
    if hasattr(estimator, "_prepare") and "index_" in state:
        estimator.where_ = state.get("where_")
        estimator._prepare()
    return estimator


def _array(dtype: np.dtype[Any], shape: list[Any], take: Callable[[int], Any]) -> NDArray[Any]:
    if len(shape) > 8 or not all(type(size) is int and 0 <= size < 2**48 for size in shape):
        raise ValueError(f"it gives an array the shape {shape!r:.80}")
    octets = take(math.prod(shape) * dtype.itemsize)
    if (dtype.kind == "U" and octets.view("<u4").max(initial=0) > _LAST_CHARACTER) or (
        dtype.kind == "b" and octets.max(initial=0) > 1
    ):
        raise ValueError(f"an array holds values that are not {dtype}")
    return octets.view(dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
