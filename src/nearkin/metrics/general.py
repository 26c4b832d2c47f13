"""The metrics that have no kernel of their own. `search/general/` computes them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Table
from nearkin.metrics.fitted import GeneralMetric
from nearkin.metrics.row_maps import require_radians
from nearkin.metrics.weighting import per_feature


def of_scipy(name: str) -> Callable[..., GeneralMetric]:
    """Return the fit of one of SciPy's metrics that take feature weights."""

    def fit(points: Table, w: ArrayLike | None = None) -> GeneralMetric:
        return GeneralMetric(name, {} if w is None else {"w": per_feature(w, "w", points)})

    return fit


def nan_euclidean(
    points: Table, missing_values: float = np.nan, squared: bool = False
) -> GeneralMetric:
    return GeneralMetric("nan_euclidean", {"missing_values": missing_values, "squared": squared})


def haversine(points: Table) -> GeneralMetric:
    if points.shape[1] != 2:
        raise ValueError(
            f"haversine takes 2 features, latitude and longitude in radians, not {points.shape[1]}."
        )
    require_radians(points)
    return GeneralMetric("haversine")
