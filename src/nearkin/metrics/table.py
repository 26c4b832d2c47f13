"""One record for each metric: how it is fitted, and what it takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from inspect import signature

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Table
from nearkin.metrics import general, native
from nearkin.metrics.fitted import GeneralMetric, MappedMetric, Metric, MetricLike, Params
from nearkin.metrics.general import of_scipy
from nearkin.metrics.learned import covariance, dissipative
from nearkin.metrics.learned.metric import learned
from nearkin.metrics.native import of_power, of_squares


@dataclass(frozen=True)
class MetricRecord:
    """What is known of a metric before it sees any rows."""

    name: str | None = None
    fit: Callable[..., Metric] | None = None  # of the references, and the parameters by name
    aliases: str = ""
    takes_nan: bool = False
    takes_sparse: bool = True
    pairwise: bool = False  # rows are distances to the references, not features
    sizeless: bool = False  # a distance may say nothing of how large a feature is
    by_overlap: bool = False  # rows with nothing in common are at 1
    signed: bool = False  # it ranks rows, but may be negative and is not least for equal rows
    maps_rows: bool = False  # its references are a new array, so need no copy first
    learns: bool = False  # its distances depend on the references that it was fitted on
    labels_if: bool | str = False  # whether it learns from labels, or the parameter that says so

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters that `fit` takes."""
        return tuple(signature(self.fit).parameters)[1:] if self.fit else ()


_RECORDS = (
    MetricRecord("braycurtis", partial(of_scipy, "braycurtis"), by_overlap=True),
    MetricRecord("canberra", native.canberra),
    MetricRecord("chebyshev", partial(of_power, np.inf), "infinity chebychev cheby cheb ch"),
    MetricRecord(
        "correlation", native.correlation, "co", maps_rows=True, sizeless=True, by_overlap=True
    ),
    MetricRecord("cosine", partial(of_squares, "cosine"), "cos", sizeless=True, by_overlap=True),
    MetricRecord("dice", partial(of_scipy, "dice"), by_overlap=True),
    MetricRecord(
        "dissipative", dissipative.dissipative, takes_sparse=False, learns=True, labels_if=True
    ),
    MetricRecord("euclidean", partial(of_power, 2), "l2 euclid eu e"),
    MetricRecord("hamming", native.hamming, "matching hamm ha h", maps_rows=True, sizeless=True),
    MetricRecord("haversine", general.haversine),
    MetricRecord("inner_product", native.inner_product, sizeless=True, signed=True),
    MetricRecord(
        "jaccard",
        native.jaccard,
        "tanimoto jacc ja j",
        maps_rows=True,
        sizeless=True,
        by_overlap=True,
    ),
    MetricRecord("jensenshannon", lambda points: GeneralMetric("jensenshannon"), "js"),
    MetricRecord(
        "learned", learned, takes_sparse=False, maps_rows=True, learns=True, labels_if=True
    ),
    MetricRecord(
        "mahalanobis",
        covariance.mahalanobis,
        "mahal mah",
        maps_rows=True,
        takes_sparse=False,
        learns=True,
        labels_if="pooled",
    ),
    MetricRecord("manhattan", partial(of_power, 1), "cityblock l1 cblock cb c"),
    MetricRecord("minkowski", native.minkowski, "p pnorm mi m"),
    MetricRecord("nan_euclidean", general.nan_euclidean, takes_nan=True, takes_sparse=False),
    MetricRecord(
        "precomputed", lambda points: GeneralMetric("precomputed"), pairwise=True, sizeless=True
    ),
    MetricRecord(
        "principal", covariance.principal, maps_rows=True, takes_sparse=False, learns=True
    ),
    MetricRecord("rogerstanimoto", partial(of_scipy, "rogerstanimoto"), "sokalmichener"),
    MetricRecord("russellrao", partial(of_scipy, "russellrao"), by_overlap=True),
    MetricRecord("seuclidean", native.seuclidean, "se s", learns=True),
    MetricRecord("sokalsneath", partial(of_scipy, "sokalsneath"), by_overlap=True),
    MetricRecord("sqeuclidean", partial(of_squares, "sqeuclidean"), "sqeuclid sqe"),
    MetricRecord("yule", partial(of_scipy, "yule")),
)
_BY_NAME = {name: record for record in _RECORDS for name in (record.name, *record.aliases.split())}
_UNNAMED = MetricRecord(sizeless=True)

METRIC_NAMES = tuple(str(record.name) for record in _RECORDS)


def record_of(metric: object) -> MetricRecord:
    """Return the record of a name or a fitted metric. Anything else gets one with no name."""
    if isinstance(metric, Metric):
        name = metric.name if isinstance(metric, MappedMetric) else metric.function
        return replace(record_of(name), fit=None, learns=False, labels_if=False)
    if isinstance(metric, str):
        return _BY_NAME.get(metric.lower(), _UNNAMED)
    # A DistanceMetric of scikit-learn tells its kind by its class, but keeps its parameters hidden.
    kind = type(metric).__name__.partition("Distance")[0].lower()
    known = hasattr(metric, "pairwise") and kind not in ("mahalanobis", "minkowski", "seuclidean")
    return _BY_NAME.get(kind, _UNNAMED) if known else _UNNAMED


def canonical_name(metric: MetricLike) -> str | None:
    """Return a metric's main name, or None if it has none. Refuse the unknown."""
    name = record_of(metric).name
    if name or callable(metric) or isinstance(metric, Metric) or hasattr(metric, "pairwise"):
        return name
    close = get_close_matches(str(metric).lower(), [*METRIC_NAMES, "cityblock", "tanimoto"], n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(
        f"Unknown metric {metric!r}.{hint} Pass a callable or one of {', '.join(METRIC_NAMES)}."
    )


def needs_labels(metric: object, params: Params | None = None) -> bool:
    """Say whether an estimator should pass its training labels to this metric, as `labels`.

    That is so for "dissipative", and for "mahalanobis" with `pooled=True`.
    """
    params, labels_if = params or {}, record_of(metric).labels_if
    learns = params.get(labels_if) if isinstance(labels_if, str) else labels_if
    return bool(learns) and params.get("labels") is None


def require_distance(metric: object, user: str) -> None:
    """Refuse a metric that only ranks rows, on behalf of a `user` that needs more."""
    if (record := record_of(metric)).signed:
        raise ValueError(
            f'{user} needs a true distance, but "{record.name}" can be negative, and a row need '
            'not be nearest to itself. Use "cosine" or "euclidean".'
        )


def with_labels(
    metric: object, params: Params | None, labels: ArrayLike | Callable[[], ArrayLike] | None
) -> Params:
    """Return the parameters, with the labels if the metric needs them. A function gives those."""
    if labels is None or not needs_labels(metric, params):
        return dict(params or {})
    return {**(params or {}), "labels": labels() if callable(labels) else labels}


def fit_metric(metric: MetricLike, points: Table, params: Params) -> Metric:
    """Fit a metric on the checked references. One that is fitted already stays as it is."""
    if isinstance(metric, Metric):
        if params:
            raise TypeError(f"A fitted metric takes no parameters, but got {', '.join(params)}.")
        return metric
    record = record_of(canonical_name(metric))
    if record.fit is None:
        return GeneralMetric(metric, dict(params))
    for key in params:
        if key not in record.parameters:
            taken = ", ".join(record.parameters) or "none"
            raise TypeError(f"metric={metric!r} has no parameter {key!r}. It takes: {taken}.")
    if not (record.takes_sparse or isinstance(points, np.ndarray)):
        raise TypeError(
            f'metric="{record.name}" needs dense references, not sparse ones. Use X.toarray().'
        )
    fitted = record.fit(points, **params)
    return replace(fitted, name=record.name) if isinstance(fitted, MappedMetric) else fitted
