"""A regressor's errors on rows that it has not seen."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtrit

from nearkin.core.arrays import Floats, Rows
from nearkin.evaluation.tables import rounded

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class RegressionEvaluation:
    """What a regressor predicted for each row while that row was held out.

    Attributes
    ----------
    scheme : str
        How the rows were held out.
    truth, predicted : arrays of float
        A row that got no prediction has NaN, and counts as if it had got the mean.
    lower, upper : arrays of float
        The ends of each prediction's interval, or NaN if the model gives none.
    groups : array of int, or None
        The rows that were held out together, as copies or as one group.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor, evaluate
    >>> found = evaluate(KNeighborsRegressor(1), [[0], [1], [8], [9]], [10, 11, 20, 27])
    >>> found.rmse, found.mae, round(found.r2, 2)
    (5.0, 4.0, 0.48)
    """

    scheme: str
    truth: Floats
    predicted: Floats
    lower: Floats
    upper: Floats
    groups: Rows | None

    @property
    def residuals(self) -> Floats:
        """Each true value less its prediction."""
        return self.truth - np.where(np.isnan(self.predicted), self.truth.mean(), self.predicted)

    @property
    def rmse(self) -> float:
        """The root of the mean squared error."""
        return math.sqrt(np.square(self.residuals).mean())

    @property
    def mae(self) -> float:
        """The mean absolute error."""
        return float(np.abs(self.residuals).mean())

    @property
    def r2(self) -> float:
        """The share of the variance that the predictions explain. NaN if there is none."""
        return 1 - (self.rmse / self.baseline) ** 2 if self.baseline else math.nan

    @property
    def baseline(self) -> float:
        """The RMSE of always giving the mean."""
        return float(self.truth.std())

    @property
    def rmse_interval(self) -> tuple[float, float]:
        """An approximate 95% interval, from how the squared errors vary between rows or groups."""
        if not (rmse := self.rmse):
            return 0.0, 0.0
        groups = np.arange(len(self.truth)) if self.groups is None else self.groups
        owners = np.unique(groups, return_inverse=True)[1]
        excess = np.bincount(owners, np.square(self.residuals / rmse) - 1) / len(owners)
        # On the scale of logarithms, where the mean of squares is nearer to normal.
        spread = excess.std(ddof=1) * math.sqrt(len(excess))
        factor = math.exp(stdtrit(len(excess) - 1, 0.975) * spread / 2)
        return rmse / factor, rmse * factor

    @property
    def coverage(self) -> float:
        """The share of true values that lie in their interval. NaN if the model gives none."""
        inside = (self.lower <= self.truth) & (self.truth <= self.upper)
        return float(inside.mean()) if np.isfinite(self.lower).any() else math.nan

    @property
    def loss(self) -> float:
        """What methods are ranked by: `rmse`."""
        return self.rmse

    def figures(self) -> dict[str, float]:
        """Return the main figures by name."""
        low, high = self.rmse_interval
        return {
            "rmse": self.rmse,
            "rmse_low": low,
            "rmse_high": high,
            "mae": self.mae,
            "r2": self.r2,
        }

    def in_words(self) -> dict[str, str]:
        """Return the main figures as text, under their headings."""
        low, high = map(rounded, self.rmse_interval)
        return {
            "RMSE (95% interval)": f"{rounded(self.rmse)} ({low} to {high})",
            "MAE": rounded(self.mae),
            "R²": f"{self.r2:.3f}",
        }

    def baseline_in_words(self) -> str:
        """Say what needs no model."""
        return f"Always giving the mean has an RMSE of {rounded(self.baseline)}."

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas DataFrame with each row's value, prediction and interval."""
        import pandas as pd

        names = ["truth", "predicted", "lower", "upper"]
        return pd.DataFrame({name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        lines = [
            f"{len(self.truth):,} rows, {self.scheme}, with a 95% interval",
            "RMSE {}, MAE {}, R² {}".format(*self.in_words().values()),
            self.baseline_in_words(),
        ]
        if not math.isnan(self.coverage):
            lines.append(f"The predictions' intervals held {self.coverage:.1%} of the values.")
        if n_silent := np.isnan(self.predicted).sum():
            lines.append(f"Rows with no prediction, which count as the mean: {n_silent:,}.")
        return "\n".join(lines)
