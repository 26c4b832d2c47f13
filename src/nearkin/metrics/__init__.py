"""Metric names, each resolved to maps fitted on the references and a base distance."""

from nearkin.metrics.fitted import Metric, MetricLike, Params
from nearkin.metrics.table import (
    METRIC_NAMES,
    MetricRecord,
    canonical_name,
    fit_metric,
    needs_labels,
    record_of,
    require_distance,
    with_labels,
)

__all__ = [
    "METRIC_NAMES",
    "Metric",
    "MetricLike",
    "MetricRecord",
    "Params",
    "canonical_name",
    "fit_metric",
    "needs_labels",
    "record_of",
    "require_distance",
    "with_labels",
]
