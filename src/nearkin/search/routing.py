"""Choose the searcher for a metric and its references. Only the general path imports SciPy."""

import numpy as np

from nearkin.core.arrays import Table
from nearkin.core.base_distance import BaseDistance
from nearkin.metrics.fitted import MappedMetric, Metric, PerClassMetric
from nearkin.search.general.boolean import RATIOS, BooleanSearcher
from nearkin.search.general.haversine import HaversineSearcher
from nearkin.search.general.missing import MissingValueSearcher
from nearkin.search.general.precomputed import PrecomputedSearcher
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.parts import PerClassSearcher
from nearkin.search.searcher import Searcher


def dense_mapping(metric: Metric, references: Table) -> MappedMetric | None:
    """Return the metric if rows are mapped before its searcher sees them, as dense ones are."""
    return (
        metric if isinstance(metric, MappedMetric) and isinstance(references, np.ndarray) else None
    )


def native_base(metric: Metric, references: Table) -> BaseDistance | None:
    """Return the base distance if one `NativeSearcher` serves these references."""
    mapping = dense_mapping(metric, references)
    return mapping.base if mapping and not isinstance(metric, PerClassMetric) else None


def searcher_for(metric: Metric, references: Table) -> Searcher:
    """Return the searcher for references that are checked and, if dense, mapped."""
    if isinstance(metric, PerClassMetric):
        return PerClassSearcher(references, metric)
    if isinstance(metric, MappedMetric):
        if isinstance(references, np.ndarray):
            return NativeSearcher(references, metric.base)
        from nearkin.search.sparse import sparse_searcher

        return sparse_searcher(references, metric)
    if metric.function == "precomputed":
        return PrecomputedSearcher(references)
    if metric.function == "haversine":
        return HaversineSearcher(references)
    if metric.function == "nan_euclidean":
        return MissingValueSearcher(references, **metric.params)
    plain = isinstance(references, np.ndarray) and isinstance(metric.function, str)
    if plain and metric.function in RATIOS and metric.params.get("w") is None:
        return BooleanSearcher(references, metric.function)
    if plain and metric.function == "braycurtis" and not metric.params and references.min() >= 0:
        from nearkin.search.general.abundance import AbundanceSearcher

        return AbundanceSearcher(references)
    from nearkin.search.general.library import CallableSearcher, PairwiseSearcher, SciPySearcher

    if hasattr(metric.function, "pairwise"):
        return PairwiseSearcher(references, metric.function)
    kind = CallableSearcher if callable(metric.function) else SciPySearcher
    return kind(references, metric)
