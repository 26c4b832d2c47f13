"""Estimators that take a table as it is. They are what the command fits and saves."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearkin.classifiers.default import AutoClassifier, AutoRegressor
from nearkin.classifiers.ideal_etalon.classifier import IdealEtalonClassifier
from nearkin.core.arrays import Array, Floats, Mask
from nearkin.core.frames import require_present
from nearkin.estimators.base import NO_CLASS
from nearkin.estimators.declaring import SavedNames, Share, forwarded
from nearkin.estimators.declaring import estimator as declared
from nearkin.estimators.encoding.encoder import Columns, Encoded, TableEncoder
from nearkin.estimators.encoding.leaks import leaking_columns
from nearkin.estimators.encoding.raw_table import RawTable, as_raw_table, positional_name
from nearkin.estimators.encoding.roles import Role
from nearkin.estimators.encoding.spelling import is_text
from nearkin.estimators.wrapped import Predictor, fit_any, last_step, settled
from nearkin.metrics import record_of
from nearkin.model.inner import (
    method_of,
    takes_only_bits,
    tell_sources,
    treatment_for,
    without_names,
    without_selector,
)
from nearkin.tables.columns import Layout, completed_layout
from nearkin.tables.row_names import RowNames
from nearkin.trust.domain import ApplicabilityDomain
from nearkin.trust.explanation import can_explain
from nearkin.trust.intervals import Intervals
from nearkin.trust.rejecting import RejectingClassifier, deciding, domain_of


@declared
class TableModel(BaseEstimator):
    """What `TableClassifier` and `TableRegressor` share: an encoder, then an estimator.

    Parameters
    ----------
    estimator : estimator, optional
        It is fitted on the features. By default the method and its settings are chosen on held-out
        rows. If it names a metric, such as "euclidean" or "tanimoto", numbers reach it unchanged.
    features, categorical, na, decimal
        As for `TableEncoder`.

    Attributes
    ----------
    encoder_ : TableEncoder
    estimator_ : estimator
        Fitted on what the encoder gives. `classifier` is another name for it.
    roles_, gaps_ : dict
        Each column's role, and the number of training gaps in each that has any.
    leaks_ : list of str
        The feature columns that are the label in other words.
    n_rows_ : int or None
        The size of the training table. A model file from nearkin 0.1 does not have it.
    selected_rows_ : array or None
        The training rows that a selector kept.
    layout : Layout
        The training table's columns.
    medians : array or None
        What stands in for a gap among the numbers.
    domain : ApplicabilityDomain or None
        The estimator's own, if it declines rows.
    row_names : RowNames or None
        Of the estimator's references.
    """

    estimator: Predictor | None = None
    features: Columns = None
    categorical: Columns = None
    na: Sequence[str] | str | None = None
    decimal: Literal[".", ","] | None = None

    _saved: ClassVar[SavedNames] = (
        *("encoder_", "estimator_", "domain_", "layout_", "row_names_"),
        *("leaks_", "n_rows_", "selected_rows_"),
    )

    roles_ = forwarded("encoder_.roles_", dict[str, Role])
    gaps_ = forwarded("encoder_.gaps_", dict[str, int])
    n_features_in_ = forwarded("encoder_.n_features_in_", int)
    feature_names_in_ = forwarded("encoder_.feature_names_in_", Array)
    classifier = forwarded("estimator_", BaseEstimator)
    layout = forwarded("layout_", Layout)

    def fit(
        self,
        X: object,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        row_names: RowNames | None = None,
        layout: Layout | None = None,
    ) -> Self:
        """Give each column its role, encode the table, and fit the estimator.

        Parameters
        ----------
        X : pandas, Polars or Arrow frame, array or sparse matrix
            The table without its labels.
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
        groups : array of shape (rows,), optional
            Rows of one group are held out together.
        row_names, layout : optional
            What the command knows of the file, if `X` is only some of its columns.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        require_present(y, "y")
        table, targets = as_raw_table(X), column_or_1d(y, warn=True)
        check_consistent_length(table, targets)
        if not is_classifier(self):
            targets = targets.astype(np.float64)
        model = self._unfitted()
        method, self.encoder_ = method_of(model), self.new_encoder()
        values = self.encoder_.fit_values(table)
        schema = self.encoder_.schema_
        if takes_only_bits(getattr(method, "metric", None), getattr(method, "metric_params", None)):
            schema.require_bits(table, values)
        features = self.encoder_.encode(values).features
        tell_sources(method, self.encoder_.sources_)
        model = fit_any(model, features, targets, sample_weight, groups)
        self.leaks_ = leaking_columns(schema, values, targets, ordered=not is_classifier(self))
        self.estimator_, self.selected_rows_ = without_selector(model)
        self.domain_ = domain_of(self.estimator_, features, groups)
        if isinstance(self, TableRegressor):
            fitted = self.estimator_, features, targets, groups
            self.intervals_ = None
            if self.coverage is not None:
                self.intervals_ = Intervals.fit(*fitted, self.coverage, sample_weight=sample_weight)
        self.layout_ = completed_layout(schema, layout, getattr(y, "name", None))
        self.row_names_ = self._reference_names(row_names, table)
        self.n_rows_: int | None = len(table)
        return self

    @staticmethod
    def of(model: BaseEstimator) -> TableModel:
        """Return `model`, wrapped if it is an estimator that was fitted on plain numbers."""
        if isinstance(model, TableModel):
            return model
        if not (isinstance(model, Predictor) and hasattr(model, "n_features_in_")):
            raise ValueError(
                f"The model must be a fitted classifier or regressor, not {model!r:.80}."
            )
        if getattr(deciding(model), "outputs_2d_", False):
            raise ValueError("The model predicts several labels for each row, and a table has one.")
        typed = getattr(model, "feature_names_in_", None)
        names = map(positional_name, range(model.n_features_in_)) if typed is None else typed
        self = (TableClassifier if is_classifier(model) else TableRegressor)()
        self.encoder_ = TableEncoder.of_numbers(list(names), has_names=typed is not None)
        self.estimator_ = without_names(settled(model))
        self.layout_ = completed_layout(self.encoder_.schema_)
        self.row_names_ = self.n_rows_ = self.selected_rows_ = None
        self.domain_, self.leaks_ = domain_of(self.estimator_), []
        return self

    def new_encoder(self) -> TableEncoder:
        """Return the encoder that `fit` starts with."""
        numbers = treatment_for(last_step(method_of(self._unfitted())))
        return TableEncoder(
            self.features, self.categorical, numbers=numbers, na=self.na, decimal=self.decimal
        )

    def encode(self, X: object) -> Encoded:
        """Return what `estimator_` takes for a table, and what the encoder noticed of each row."""
        check_is_fitted(self)
        schema = self.encoder_.schema_
        table = self.encoder_.aligned(X)
        values, method = schema.read(table), getattr(self.estimator_, "estimator_", self.estimator_)
        metric = getattr(method, "effective_metric_", None)
        if takes_only_bits(metric, getattr(method, "effective_metric_params_", None)):
            schema.require_bits(table, values)
        encoded = self.encoder_.encode(values)
        if self.medians is None and not record_of(metric).takes_nan:
            has_gap = encoded.has_value & (encoded.n_missing > 0)
            if has_gap.any():
                row, name = schema.first_marked(np.isnan(values.numbers) & has_gap[:, None])
                raise ValueError(
                    f"{table.place(row, name)} has no value, and a model that was fitted on plain "
                    "numbers has no training medians. Fill the cell, or use nearkin fit."
                )
        return encoded

    def out_of_domain(self, X: object) -> Mask:
        """Mark the rows that are unlike the training rows, as one with an unseen category is."""
        encoded = self.encode(X)
        outside = encoded.unfamiliar | ~encoded.has_value
        if domain := self.domain:
            outside |= domain.outside(deciding(self.estimator_), encoded.features)
        return outside

    @property
    def steps(self) -> list[tuple[str, BaseEstimator]]:
        """The fitted parts, as a pipeline has them."""
        return [("encoder", self.encoder_), ("estimator", self.estimator_)]

    @property
    def medians(self) -> Floats | None:
        number_map = self.encoder_.number_map_
        return None if number_map is None else number_map.medians

    @property
    def domain(self) -> ApplicabilityDomain | None:
        return getattr(self.estimator_, "domain_", self.domain_)

    @property
    def row_names(self) -> RowNames | None:
        return self.row_names_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = TableEncoder().__sklearn_tags__().input_tags
        return tags

    def _unfitted(self) -> BaseEstimator:
        if self.estimator is None:
            return AutoClassifier() if is_classifier(self) else AutoRegressor()
        if is_classifier(self.estimator) != is_classifier(self):
            raise ValueError(
                f"{type(self).__name__} cannot take {self.estimator!r:.80}. TableClassifier takes "
                "a classifier, and TableRegressor a regressor."
            )
        return clone(self.estimator)

    def _reference_names(self, names: RowNames | None, table: RawTable) -> RowNames | None:
        """Name the references as given, or else by the first column of ids, if there is one."""
        ids = (table.columns[name] for name, role in self.roles_.items() if role == "id")
        usable = (each for each in ids if pa.types.is_integer(each.type) or is_text(each.type))
        names, method = names or next(map(RowNames.of, usable), None), deciding(self.estimator_)
        if names is None or not can_explain(method) or isinstance(method, IdealEtalonClassifier):
            return None  # etalons are free points, not training rows
        return names if self.selected_rows_ is None else names.take(self.selected_rows_)


class TableClassifier(ClassifierMixin, TableModel):
    """Classifies the rows of a table as it is: with words, gaps and ids.

    `TableModel` lists the parameters and attributes.

    Examples
    --------
    >>> import pyarrow as pa
    >>> known = pa.table({"id": [1, 2, 3, 4], "colour": ["red", "red", "green", "green"]})
    >>> model = TableClassifier().fit(known, ["ripe", "ripe", "raw", "raw"])
    >>> model.predict(pa.table({"colour": ["green"]})).tolist()
    ['raw']
    >>> model.out_of_domain(pa.table({"colour": ["green", "blue"]})).tolist()
    [False, True]
    """

    @property
    def classes_(self) -> Array:
        """The labels, sorted."""
        return self.estimator_.classes_

    def predict(self, X: object) -> Array:
        """Return the label of each row of a frame, or of an array of the features."""
        encoded, model = self.encode(X), self.estimator_
        if not isinstance(model, RejectingClassifier) or model.domain_ is None:
            return model.predict(encoded.features)
        positions = model.assess(encoded.features).positions
        return model.labels_at(np.where(encoded.unfamiliar, NO_CLASS, positions))

    @available_if(
        lambda self: self.estimator is None or hasattr(method_of(self.estimator), "predict_proba")
    )
    def predict_proba(self, X: object) -> Floats:
        """Return each class's share for each row, in the order of `classes_`."""
        features = self.encode(X).features
        return self.estimator_.predict_proba(features)


@declared
class TableRegressor(RegressorMixin, TableModel):
    """Predicts a number for the rows of a table as it is: with words, gaps and ids.

    `TableModel` lists the other parameters and attributes.

    Parameters
    ----------
    coverage : float or None, default=0.9
        The share of new rows whose value should lie in the prediction's `interval`.

    Examples
    --------
    >>> import pyarrow as pa
    >>> known = pa.table({"size": ["small", "small", "large", "large"]})
    >>> model = TableRegressor().fit(known, [10, 12, 30, 34])
    >>> model.predict(pa.table({"size": ["large"]})).tolist()
    [32.0]
    """

    coverage: Share | None = 0.9

    _saved = ("intervals_",)
    intervals_ = cast(Intervals | None, None)

    def predict(self, X: object) -> Floats:
        """Return the value for each row of a frame, or of an array of the features."""
        features = self.encode(X).features
        return self.estimator_.predict(features)

    def interval(self, values: ArrayLike) -> tuple[Floats, Floats] | None:
        """Return the low and the high end of an interval around each predicted value.

        It is None if `coverage` is, or if the training rows were too few to measure it.
        """
        return self.intervals_.around(values) if self.intervals_ else None
