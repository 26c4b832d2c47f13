"""Checks on what users pass to an index. Each error names the argument and the place in it."""

import numpy as np

from nearkin.core import inputs as door
from nearkin.core.arrays import Table, to_points
from nearkin.core.inputs import require


def as_table(data: object, name: str, metric_name: str | None) -> Table:
    return door.as_table(data, name, pairwise=metric_name == "precomputed")


def checked_values(
    table: Table, metric_name: str | None, n_threads: int, *, copy: bool = False
) -> Table:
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
        values = np.asarray(table if dense else table.data)
        if values.min(initial=0) < 0:
            require(values >= 0, table, ". Negative values in data cannot be distances")
    return table
