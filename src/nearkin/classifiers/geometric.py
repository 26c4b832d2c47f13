"""What the classifiers that work on coordinates, and not on a metric, have in common."""

from typing import Any, ClassVar

import numpy as np

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import Classifier
from nearkin.estimators.inputs import Matrix
from nearkin.metrics.scaling import Standardiser

# Even the seventh power of a product with such a coordinate is finite.
FARTHEST = 1e30


class GeometricClassifier(Classifier):
    """Fits and predicts on float64 points, which `scaling_` makes of the user's rows."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {"standardize": ["boolean"]}

    standardize: bool

    def _start_fit(self, X: Any, y: Any) -> tuple[Floats, Rows]:
        X, labels = super()._start_fit(X, y)
        self.scaling_ = Standardiser.fit(X) if self.standardize else self._plain_scaling(X)
        return self.scaling_.apply(X), labels

    def _plain_scaling(self, X: Matrix) -> Standardiser:
        """Centre the rows and give all features one unit, so that no shape changes."""
        fitted = Standardiser.fit(X)
        unit = np.hypot.reduce(fitted.scale / np.sqrt(X.shape[1])) or 1.0
        return Standardiser(fitted.centre, np.full(X.shape[1], 1 / unit))

    def _points(self, queries: Matrix) -> Floats:
        with np.errstate(over="ignore"):
            points = self.scaling_.apply(queries)
        return points.clip(-FARTHEST, FARTHEST, out=points)
