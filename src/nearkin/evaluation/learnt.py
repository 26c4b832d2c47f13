"""What a learned metric makes of a table, in the table's own columns and units."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from nearkin.core.arrays import Floats
from nearkin.metrics.curves import Curves
from nearkin.metrics.learned.metric import LearnedMetric
from nearkin.model.table_model import TableModel
from nearkin.trust.rejecting import deciding

_FEWEST_VALUES = 3  # two values have no curve to show


class Learnt(NamedTuple):
    """Each column's share of the distance, and each number's curve, the heaviest first."""

    weights: dict[str, float]
    curves: dict[str, tuple[Floats, Floats]]  # values in the column's units, and their heights

    @classmethod
    def of(cls, model: BaseEstimator, names: ArrayLike | None = None) -> Self | None:
        """Read a fitted model. One whose metric was not learned gives None."""
        metric = getattr(getattr(deciding(model), "index_", None), "fitted_metric", None)
        if not isinstance(metric, LearnedMetric):
            return None
        knots, heights = metric.curves.seen()
        if isinstance(model, TableModel):
            names, owners = list(model.roles_), model.encoder_.sources_
            if number_map := model.encoder_.number_map_:
                knots = _uncurved(knots, number_map.curves, number_map.curved)
        else:
            owners = np.arange(len(knots))
            if names is None:
                names = getattr(deciding(model), "feature_names_in_", owners + 1)
        labels = list(map(str, np.asarray(names)))
        firsts = np.unique(metric.sources, return_index=True)[1]
        shares = np.bincount(owners[firsts], metric.weights)
        features = dict(zip(*np.unique(owners, return_index=True), strict=True))
        columns = sorted(features, key=lambda column: -shares[column])
        curves = {
            labels[column]: (knots[features[column]], heights[features[column]])
            for column in columns
            if len(np.unique(knots[features[column]])) >= _FEWEST_VALUES
            and (not isinstance(model, TableModel) or model.roles_[labels[column]] == "number")
        }
        return cls({labels[column]: float(shares[column]) for column in columns}, curves)


def _uncurved(knots: Floats, curves: Curves, features: ArrayLike) -> Floats:
    """Take the knots of the features that the encoder curved back to their columns' units."""
    knots = knots.copy()
    for feature, raw, heights in zip(
        np.asarray(features), curves.knots, curves.heights, strict=True
    ):
        knots[feature] = np.interp(knots[feature], heights, raw)
    return knots
