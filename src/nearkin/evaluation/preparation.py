"""What is settled on the whole of a raw table before any of it is held out. Labels play no part."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from nearkin.core.arrays import Rows
from nearkin.estimators.encoding.encoder import TableEncoder
from nearkin.estimators.encoding.raw_table import as_raw_table
from nearkin.estimators.encoding.roles import FEATURE_ROLES
from nearkin.estimators.labelled import Labelled, take_rows
from nearkin.evaluation.bayes import bayes_error_bounds
from nearkin.model.table_model import TableModel


class Prepared(NamedTuple):
    """Labelled rows, with their features as numbers. Only a `TableModel` has an encoder."""

    data: Labelled
    features: object
    encoder: TableEncoder | None

    @classmethod
    def of(cls, model: BaseEstimator, X: object, y: ArrayLike, groups: ArrayLike | None) -> Self:
        """Look for copies among the features, as a column of ids would hide them."""
        if not isinstance(model, TableModel):
            return cls(Labelled.of(X, y, groups), X, None)
        table, encoder = as_raw_table(X), model.new_encoder().set_params(numbers="auto")
        features = encoder.fit_transform(table)
        return cls(Labelled.of(features, y, groups)._replace(X=table), features, encoder)

    def with_roles(self, model: BaseEstimator) -> BaseEstimator:
        """Fix the columns' roles for all folds. Less some rows, a counter looks measured."""
        encoder = self.encoder
        if encoder is None or not isinstance(model, TableModel):
            return model
        chosen_alike = all(
            np.array_equal(getattr(model, name), getattr(encoder, name))
            for name in ("features", "categorical")
        )
        roles = (encoder if chosen_alike else model.new_encoder().fit(self.data.X)).roles_
        if set(roles.values()) == {"number"}:
            return model
        return clone(model).set_params(
            features=[name for name, role in roles.items() if role in FEATURE_ROLES],
            categorical=[name for name, role in roles.items() if role == "category"],
        )

    def bayes_bounds(self, rows: Rows) -> tuple[float, float] | None:
        """Return `bayes_error_bounds` on these rows, unless the features are text or have gaps."""
        roles = set(self.encoder.roles_.values()) if self.encoder else set()
        # The encoder has put a mixed table on one scale. Standardising would inflate rare levels.
        metric = "euclidean" if "category" in roles else None
        groups = None if self.data.groups is None else self.data.groups[rows]
        try:
            return bayes_error_bounds(
                take_rows(self.features, rows), self.data.y[rows], groups, metric=metric
            )
        except (ValueError, TypeError):
            return None
