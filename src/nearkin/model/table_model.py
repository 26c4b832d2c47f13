"""A classifier that knows the table it was fitted on."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from nearkin.core.arrays import Floats
from nearkin.core.inputs import as_matrix
from nearkin.estimators.base import Classifier
from nearkin.metrics import canonical_name
from nearkin.tables.block import positional_name
from nearkin.tables.columns import Layout, listed
from nearkin.tables.row_names import RowNames
from nearkin.trust.domain import ApplicabilityDomain
from nearkin.trust.rejecting import deciding


def without_names(classifier: BaseEstimator) -> Classifier:
    """Return a shallow copy that takes arrays, even if it was fitted on a data frame."""
    nameless = copy(classifier)
    vars(nameless).pop("feature_names_in_", None)
    if hasattr(nameless, "estimator_"):
        nameless.estimator_ = without_names(nameless.estimator_)
    return nameless


@dataclass(frozen=True, eq=False)
class TableModel:
    """What `nearkin fit` saves, and `nearkin.load` then returns.

    Attributes
    ----------
    classifier : classifier
        Fitted on the features as an array, in the order of `layout.features`.
    layout : Layout
        The training table's columns.
    medians : array of shape (features,), or None
        What stands in for a missing value.
    domain : ApplicabilityDomain or None
        Of a classifier that does not keep its own.
    row_names : RowNames or None
        Of the classifier's references.
    """

    classifier: Classifier
    layout: Layout
    medians: Floats | None
    domain: ApplicabilityDomain | None = None
    row_names: RowNames | None = None

    def __post_init__(self) -> None:
        columns, features, label, carried, _ = self.layout
        names = [*columns, *features, *carried, label or ""]
        n_features = self.classifier.n_features_in_
        if not (
            all(isinstance(name, str) for name in names)
            and features.keys() <= set(columns)
            and all(isinstance(width, int) and width > 0 for width in features.values())
            and sum(features.values()) == n_features
            and (self.medians is None or np.isfinite(self.medians).sum() == n_features)
        ):
            raise ValueError("The table's columns do not fit the classifier.")

    @classmethod
    def of(cls, model: object) -> "TableModel":
        """Return `model`, wrapped if it is a classifier that was fitted in Python."""
        if isinstance(model, cls):
            return model
        if not (isinstance(model, Classifier) and model.__sklearn_is_fitted__()):
            raise ValueError(f"The model must be a fitted classifier, not {model!r:.80}.")
        if not isinstance(model.classes_, np.ndarray):
            raise ValueError("The model predicts several labels for each row, and a table has one.")
        typed = getattr(model, "feature_names_in_", None)
        names = list(map(positional_name, range(model.n_features_in_)) if typed is None else typed)
        layout = Layout(names, dict.fromkeys(names, 1), None, [], has_header=typed is not None)
        return cls(without_names(model), layout, None)

    @property
    def classes_(self) -> NDArray[np.generic]:
        """The labels, sorted."""
        return self.classifier.classes_

    @property
    def takes_only_bits(self) -> bool:
        """Whether the metric refuses any value but 0 and 1."""
        inner = deciding(self.classifier)
        metric = canonical_name(getattr(inner, "effective_metric_", "euclidean"))
        return metric == "jaccard" and not inner.effective_metric_params_.get("packed")

    def predict(self, X: ArrayLike) -> NDArray[np.generic]:
        """Return the label of each row of an array, or of a DataFrame with the table's columns."""
        return self.classifier.predict(self.features(X))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share for each row, in the order of `classes_`."""
        return self.classifier.predict_proba(self.features(X))

    def features(self, X: Any) -> NDArray[np.floating]:
        """Return `X` as the classifier takes it: columns in order, and missing values filled."""
        if hasattr(X, "columns") and self.layout.has_header:
            names = {str(name).strip(): name for name in X.columns}
            if absent := [name for name in self.layout.features if name not in names]:
                raise ValueError(f"X lacks {listed(absent)}, which the model needs.")
            columns = (np.asarray(X[names[name]]) for name in self.layout.features)
            X = np.column_stack(
                [np.array(list(cells)) if cells.dtype == object else cells for cells in columns]
            )
        matrix = as_matrix(X, "X")
        if self.medians is None or matrix.shape[1] != len(self.medians):
            return matrix
        missing = np.isnan(matrix)
        if not missing.any():
            return matrix
        if (empty := missing.all(axis=1)).any():
            raise ValueError(f"Row {empty.argmax()} of X has no values.")
        return np.where(missing, self.medians, matrix)
