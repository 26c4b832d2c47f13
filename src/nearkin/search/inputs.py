"""Checks on what users pass to an index. Each error names the argument and the place in it."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.core import inputs as door
from nearkin.core.arrays import Floats, Rows, plain, to_points
from nearkin.core.frames import require_present
from nearkin.core.inputs import is_ranked as is_ranked
from nearkin.core.limits import MAX_CLASSES, check_count
from nearkin.metrics.row_maps import all_finite, require
from nearkin.search.terms import Potential, Voters

_FEW_VALUES = 2**13
_KERNEL_DTYPES = frozenset(map(np.dtype, (np.float64, np.float32, np.uint8)))
_KERNELS = ("exponential", "power", "inverse", "linear")


def as_table(data: Any, name: str, metric_name: str | None) -> Any:
    return door.as_table(data, name, pairwise=metric_name == "precomputed")


def checked_values(
    table: Any, metric_name: str | None, n_threads: int, *, copy: bool = False
) -> Any:
    """Return the rows of `as_table` as the searchers take them, refusing NaN and infinity."""
    dense, may_be_missing = isinstance(table, np.ndarray), metric_name == "nan_euclidean"
    if dense and not may_be_missing:
        try:
            table = to_points(table, check=True, copy=copy, n_threads=n_threads)
        except FloatingPointError:  # only the caller knows where these rows stand
            with np.errstate(over="ignore"):
                values = table.astype(np.float64)
            require(np.isfinite(values), values)
            raise
    else:
        table = table.astype(np.float64, copy=copy)
        values = table if dense else table.data
        require(~np.isinf(values) if may_be_missing else np.isfinite(values), table)
    if metric_name == "precomputed":
        values = table if dense else table.data
        if values.min(initial=0) < 0:
            require(values >= 0, table, ". Negative values in data cannot be distances")
    return table


def is_plain(data: Any) -> bool:
    """Say whether the kernels can read `data` without a copy."""
    return type(data) is np.ndarray and data.dtype in _KERNEL_DTYPES and data.flags.carray


def is_ready(data: Any, width: int) -> bool:
    """Say whether `data` is a few valid rows that the kernels can read as they are."""
    small = is_plain(data) and data.size <= _FEW_VALUES
    return small and data.shape[1:] == (width,) and all_finite(data)


def checked_k(k: Any, n_references: int, held_out: bool) -> int:
    """Return the number of neighbours, if there are so many references to choose from."""
    if type(k) is not int and (isinstance(k, bool) or not isinstance(k, Integral)):
        raise TypeError(f"k must be a whole number, not {k!r}.")
    most = n_references - held_out
    if not 1 <= int(k) <= most:
        which = "references other than the query itself" if held_out else "references"
        raise ValueError(f"k must be from 1 to {most}, the number of {which}, but it is {k}.")
    return int(k)


def checked_radii(given: ArrayLike, name: str) -> Floats:
    """Return one radius or several as a 1-D array. Infinity is allowed."""
    radii = np.array(given, np.float64, ndmin=1)
    if radii.ndim != 1:
        raise ValueError(f"{name} must be a number or a 1-D array, not of shape {radii.shape}.")
    if not (radii >= 0).all():
        raise ValueError(f"{name} must be 0 or more, not {radii[(radii >= 0).argmin()]}.")
    return radii


def checked_potentials(given: Sequence[Potential]) -> list[Potential]:
    """Return one or more potentials with known kernels and positive, finite parameters."""
    potentials = [given] if isinstance(given, Potential) else list(given)
    if not potentials:
        raise ValueError("potentials is empty. Pass at least one Potential.")
    for kernel, width, power in potentials:
        if kernel not in _KERNELS:
            raise ValueError(f"kernel must be one of {', '.join(_KERNELS)}, not {kernel!r}.")
        if not (0 < width < np.inf and 0 < power < np.inf):
            raise ValueError(
                f"A potential's width and power must be positive and finite, not {width}, {power}."
            )
    return potentials


def per_reference(given: ArrayLike, name: str, n_references: int) -> NDArray[Any]:
    """Return an array that has one value for each reference."""
    values = np.asarray(given)
    if values.shape != (n_references,):
        raise ValueError(
            f"{name} must have one value for each of the {n_references} references, "
            f"but its shape is {values.shape}."
        )
    return values


def checked_voters(labels: ArrayLike, weights: ArrayLike | None, n_references: int) -> Voters:
    """Return the class number and the finite weight of each reference."""
    classes = per_reference(labels, "labels", n_references)
    if classes.dtype.kind not in "biu":
        require_present(classes, "labels")
    if classes.dtype.kind not in "biu" or classes.min() < 0:
        raise ValueError(
            "labels must be class numbers, counted from 0. "
            "np.unique(y, return_inverse=True) turns any labels into those."
        )
    n_classes = int(classes.max()) + 1
    check_count(n_classes, MAX_CLASSES, "classes")
    votes = None
    if weights is not None:
        votes = plain(per_reference(weights, "weights", n_references), np.float64)
        if not np.isfinite(votes).all():
            row = np.isfinite(votes).argmin()
            raise ValueError(f"weights must be finite, but row {row} has {votes[row]}.")
    return Voters(plain(classes, np.intp), n_classes, votes)


def checked_order(given: ArrayLike, n_references: int) -> Rows:
    """Return an order in which to visit the references."""
    order = per_reference(given, "order", n_references)
    if not np.array_equal(np.sort(order), np.arange(n_references)):
        raise ValueError(f"order must hold each row from 0 to {n_references - 1} once.")
    return plain(order, np.intp)
