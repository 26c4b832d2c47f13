"""What the classifiers that work on coordinates, and not on a metric, have in common."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Array, Floats, Rows
from nearkin.estimators.base import Classifier
from nearkin.estimators.declaring import SavedNames, Seed
from nearkin.metrics.scaling import Standardiser
from nearkin.search import Data

# Even the seventh power of a product with such a coordinate is finite.
FARTHEST = 1e30


@dataclass(eq=False, repr=False, kw_only=True)
class GeometricClassifier(Classifier[Array]):
    """Fits and predicts on float64 points, which `scaling_` makes of the user's rows."""

    standardize: bool = True
    random_state: Seed = 0

    _saved: ClassVar[SavedNames] = ("scaling_",)

    def _start_fit(self, X: Data, y: ArrayLike) -> tuple[Floats, Rows]:
        table, labels = super()._start_fit(X, y)
        self.scaling_ = Standardiser.fit(table) if self.standardize else self._plain_scaling(table)
        return self.scaling_.apply(table), labels

    def _plain_scaling(self, X: Array) -> Standardiser:
        """Centre the rows and give all features one unit, so that no shape changes."""
        fitted = Standardiser.fit(X)
        unit = np.hypot.reduce(fitted.scale / np.sqrt(X.shape[1])) or 1.0
        return Standardiser(fitted.centre, np.full(X.shape[1], 1 / unit))

    def _points(self, queries: Array) -> Floats:
        with np.errstate(over="ignore"):
            points = self.scaling_.apply(queries)
        return points.clip(-FARTHEST, FARTHEST, out=points)
