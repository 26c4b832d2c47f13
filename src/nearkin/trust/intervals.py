"""Prediction intervals for a regressor, from its residuals on held-out rows."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from nearkin.core.arrays import Floats
from nearkin.estimators.labelled import Labelled, TooFewToHoldOut

_MOST_HELD_OUT = 4000  # they pin the coverage to within a point
_ROWS_PER_KNOT = 150
_MOST_KNOTS = 10


@dataclass(frozen=True, eq=False)
class Intervals:
    """Puts a range around each prediction, which holds a given share of the true values.

    Errors often grow with the value, so each held-out residual is divided by the mean error of
    like predictions. The quantiles of those ratios then scale back to any prediction.

    Attributes
    ----------
    coverage : float
    knots, errors : arrays
        Ascending predictions, and the mean absolute error around each.
    below, above : float
        How far an interval reaches on each side, in units of that error.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> X = np.arange(100.0)[:, None]
    >>> y = np.arange(100) % 2
    >>> model = KNeighborsRegressor(4).fit(X, y)
    >>> Intervals.fit(model, X, y).around(model.predict([[50.5]]))
    (array([0.]), array([1.]))
    """

    coverage: float
    knots: Floats
    errors: Floats
    below: float
    above: float

    @classmethod
    def fit(
        cls,
        model: BaseEstimator,
        X: object,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        coverage: float = 0.9,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self | None:
        """Measure the intervals of a fitted regressor. Too few rows to show them give None.

        Parameters
        ----------
        model : regressor
        X, y, groups, sample_weight
            What it was fitted on.
        coverage : float, default=0.9
            The share of new rows, drawn as `X` was, whose value should lie in its interval.
        """
        if hasattr(model, "held_out_"):  # its fit has answered rows that it did not learn from
            rows, predicted = map(np.ravel, model.held_out_)
            return cls.of_residuals(predicted, np.ravel(y)[rows] - predicted, coverage)
        try:
            data = Labelled.of(X, y, groups, sample_weight)
        except TooFewToHoldOut:
            return None
        if _rank(len(data.y), coverage) < 1:
            return None
        parts = [
            (rows, np.ravel(fitted.predict(queries)))
            for fitted, queries, rows in data.held_out(model, _MOST_HELD_OUT)
        ]
        rows, predicted = map(np.concatenate, zip(*parts, strict=True))
        return cls.of_residuals(predicted, data.y[rows] - predicted, coverage)

    @classmethod
    def of_residuals(cls, predicted: Floats, residuals: Floats, coverage: float) -> Self | None:
        """Do what `fit` does, given held-out predictions and the true values less those."""
        order = np.argsort(predicted, kind="stable")[: np.isfinite(predicted).sum()]
        if (rank := _rank(len(order), coverage)) < 1:
            return None
        bins = np.array_split(order, np.clip(len(order) // _ROWS_PER_KNOT, 1, _MOST_KNOTS))
        knots = np.array([np.median(predicted[rows]) for rows in bins])
        errors = np.array([np.abs(residuals[rows]).mean() for rows in bins])
        errors = np.maximum(errors, 1e-6 * (errors.mean() or 1))  # a stretch may be faultless
        ratios = np.sort(residuals[order] / np.interp(predicted[order], knots, errors))
        below, above = max(0.0, -float(ratios[rank - 1])), max(0.0, float(ratios[-rank]))
        return cls(coverage, knots, errors, below, above)

    def around(self, predicted: ArrayLike) -> tuple[Floats, Floats]:
        """Return the low and the high end of each prediction's interval."""
        values = np.asarray(predicted, np.float64)
        errors = np.interp(values, self.knots, self.errors)
        return values - self.below * errors, values + self.above * errors


def _rank(n_residuals: int, coverage: float) -> int:
    """Return the place of each end among sorted residuals. A new one is as likely in any gap."""
    return math.floor(round((n_residuals + 1) * (1 - coverage) / 2, 9))
