"""What a metric is once it has seen the references. These fields are saved in model files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from nearkin.core.arrays import Floats, Points, Rows, all_finite
from nearkin.core.base_distance import BaseDistance
from nearkin.core.inputs import UnusableValueError
from nearkin.metrics.row_maps import OVERFLOWS, RowMap

Params = Mapping[str, Any]


@runtime_checkable
class Pairwise(Protocol):
    """A distance between all rows of two arrays, as `sklearn.metrics.DistanceMetric` is."""

    def pairwise(self, X: Points, Y: Points, /) -> Floats: ...


@dataclass(frozen=True, eq=False)
class MappedMetric:
    """A base distance between rows that went through `maps`, in order."""

    base: BaseDistance
    maps: tuple[RowMap, ...] = ()
    name: str | None = None  # that it was fitted under

    def base_at(self, row: int) -> BaseDistance:
        """Return the distance from any query to this reference."""
        return self.base

    @np.errstate(over="ignore", invalid="ignore")
    def apply(self, points: Points, n_threads: int = 1) -> Points:
        """Return finite `points` in the metric's own space."""
        mapped = points
        for row_map in self.maps:
            mapped = row_map.apply(mapped, n_threads)
            if not all_finite(mapped):
                row = int(np.isfinite(mapped).all(axis=1).argmin())
                column = int(np.abs(points[row]).argmax())
                raise UnusableValueError(points[row, column], row, column, OVERFLOWS)
        return mapped


@dataclass(frozen=True, eq=False, kw_only=True)
class PerClassMetric(MappedMetric):
    """Gaps are further multiplied by the `weights` row of the reference's class."""

    classes: Rows
    weights: Floats

    def base_at(self, row: int) -> BaseDistance:
        return self._weighted(np.square(self.weights[self.classes[row]]))

    def pooled(self) -> MappedMetric:
        """Return the symmetric metric whose squared weights are the means over the classes."""
        return MappedMetric(
            self._weighted(np.square(self.weights).mean(axis=0)), self.maps, self.name
        )

    def _weighted(self, squares: Floats) -> BaseDistance:
        shared = self.base.weights
        return self.base._replace(weights=squares if shared is None else squares * shared)


@dataclass(frozen=True, eq=False)
class GeneralMetric:
    """A metric with no kernel of its own: a name or a callable, and its arguments."""

    function: Any  # a name, a function of two rows, or a `Pairwise`
    params: Params = field(default_factory=dict)


Metric = MappedMetric | GeneralMetric
MetricLike = str | Callable[..., float] | Pairwise | Metric
