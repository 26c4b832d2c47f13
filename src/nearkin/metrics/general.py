"""The metrics that have no kernel of their own. `search/general/` computes them."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Mask, Points, Table, dense
from nearkin.core.inputs import require
from nearkin.metrics.fitted import GeneralMetric
from nearkin.metrics.weighting import per_feature


def of_scipy(name: str, points: Table, w: ArrayLike | None = None) -> GeneralMetric:
    """Fit one of SciPy's metrics that take feature weights."""
    return GeneralMetric(name, {} if w is None else {"w": per_feature(w, "w", points)})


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


def are_radians(places: Points) -> Mask:
    """Mark the latitudes and longitudes that lie on the globe, give or take float32's rounding."""
    return np.abs(places, dtype=np.float64) <= np.array([np.pi / 2, 2 * np.pi]) * (1 + 1e-6)


def require_radians(points: Table) -> None:
    """Refuse dense or CSR places that can only be in degrees, or have the longitude first."""
    places = dense(points)
    reason = (
        ", but haversine takes the latitude, then the longitude, in radians. "
        "Convert degrees with np.radians"
    )
    require(are_radians(places), places, reason)
