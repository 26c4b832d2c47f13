"""The table of metric names, and the parameters that each takes."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from inspect import signature
from typing import Any

from nearkin.metrics import native
from nearkin.metrics.fitted import GeneralMetric, MappedMetric, Metric
from nearkin.metrics.row_maps import require_radians

_NATIVE: dict[str, Callable[..., Metric]] = {
    "chebyshev": native.chebyshev,
    "correlation": native.correlation,
    "cosine": native.cosine,
    "dissipative": native.dissipative,
    "euclidean": native.euclidean,
    "hamming": native.hamming,
    "jaccard": native.jaccard,
    "mahalanobis": native.mahalanobis,
    "manhattan": native.manhattan,
    "minkowski": native.minkowski,
    "principal": native.principal,
    "seuclidean": native.seuclidean,
    "sqeuclidean": native.sqeuclidean,
}

_PARAMETERS: dict[str, tuple[str, ...]] = {
    **{name: tuple(signature(fit).parameters)[1:] for name, fit in _NATIVE.items()},
    "braycurtis": ("w",),
    "canberra": ("w",),
    "dice": ("w",),
    "haversine": (),
    "jensenshannon": (),
    "nan_euclidean": ("missing_values", "squared"),
    "precomputed": (),
    "rogerstanimoto": ("w",),
    "russellrao": ("w",),
    "sokalsneath": ("w",),
    "yule": ("w",),
}

_ALIASES = {
    alias: name
    for name, aliases in {
        "chebyshev": "infinity chebychev cheby cheb ch",
        "correlation": "co",
        "cosine": "cos",
        "euclidean": "l2 euclid eu e",
        "hamming": "matching hamm ha h",
        "jaccard": "tanimoto jacc ja j",
        "jensenshannon": "js",
        "mahalanobis": "mahal mah",
        "manhattan": "cityblock l1 cblock cb c",
        "minkowski": "p pnorm mi m",
        "rogerstanimoto": "sokalmichener",
        "seuclidean": "se s",
        "sqeuclidean": "sqeuclid sqe",
    }.items()
    for alias in aliases.split()
}

METRIC_NAMES = tuple(sorted(_PARAMETERS))


def _main_name(metric: Any) -> str:
    name = metric.lower() if isinstance(metric, str) else ""
    return _ALIASES.get(name, name)


def canonical_name(metric: Any) -> str | None:
    """Return a metric's main name, or None for a callable or fitted one. Refuse the unknown."""
    if callable(metric) or isinstance(metric, MappedMetric):
        return None
    name = _main_name(metric)
    if name not in _PARAMETERS:
        close = get_close_matches(name, [*METRIC_NAMES, "cityblock", "tanimoto"], n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(
            f"Unknown metric {metric!r}.{hint} Pass a callable or one of {', '.join(METRIC_NAMES)}."
        )
    return name


def needs_labels(metric: Any, params: Mapping[str, Any] | None = None) -> bool:
    """Say whether an estimator should pass its training labels to this metric, as `labels`.

    That is so for "dissipative", and for "mahalanobis" with `pooled=True`.
    """
    params = params or {}
    name = _main_name(metric)
    supervised = name == "dissipative" or (name == "mahalanobis" and bool(params.get("pooled")))
    return supervised and params.get("labels") is None


def fit_metric(metric: Any, points: Any, params: Mapping[str, Any]) -> Metric:
    """Fit a metric, given by name or as a callable, on the checked references."""
    if isinstance(metric, MappedMetric):
        if params:
            raise TypeError(f"A fitted metric takes no parameters, but got {', '.join(params)}.")
        return metric
    name = canonical_name(metric)
    if name is None:
        return GeneralMetric(metric, dict(params))
    for key in params:
        if key not in _PARAMETERS[name]:
            taken = ", ".join(_PARAMETERS[name]) or "none"
            raise TypeError(f"metric={metric!r} has no parameter {key!r}. It takes: {taken}.")
    if name in _NATIVE:
        return _NATIVE[name](points, **params)
    if name == "haversine":
        if (width := points.shape[1]) != 2:
            raise ValueError(
                f"haversine takes 2 features, latitude and longitude in radians, not {width}."
            )
        require_radians(points)
    if params.get("w") is not None:
        return GeneralMetric(name, {"w": native.per_feature(params["w"], "w", points)})
    return GeneralMetric(name, dict(params))
