"""Metric names, each resolved to maps fitted on the references and a base distance."""

from nearkin.metrics.names import METRIC_NAMES, canonical_name, fit_metric, needs_labels

__all__ = ["METRIC_NAMES", "canonical_name", "fit_metric", "needs_labels"]
