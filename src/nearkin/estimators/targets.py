"""How the estimators on an `Index` take classes, values and weights."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from nearkin.core.arrays import Floats, Rows
from nearkin.core.limits import check_size
from nearkin.estimators.base import NO_CLASS, Classifier, Verdict
from nearkin.estimators.indexed import Queries, SupervisedEstimator
from nearkin.estimators.inputs import check_sample_weight, encode_labels
from nearkin.estimators.voting import count_votes

CLASS_WEIGHT_CONSTRAINT = [dict, list, StrOptions({"balanced"}), None]


class IndexedClassifier(SupervisedEstimator, Classifier):
    """A classifier whose references vote. It may have several outputs, if its tags say so."""

    class_weight: Any

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Keep the references, and make the automatic choices.

        Parameters
        ----------
        X : array or sparse matrix of shape (rows, features)
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Multiplies each row's vote, and its error in the automatic choices. A row of weight 0
            is no neighbour.
        groups : array of shape (rows,), optional
            Rows of one group are left out together in the automatic choices.
        """
        X, labels = self._check_fit(X, y)
        columns = [encode_labels(column) for column in _as_columns(labels).T]
        self.outputs_2d_ = len(columns) > 1
        if labels.ndim == 2 and not self.outputs_2d_:
            message = "A column-vector y was passed when a 1d array was expected; use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        classes, positions = zip(*columns, strict=True)
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        targets = np.array(positions).T
        weights = self._with_class_weights(check_sample_weight(sample_weight, len(labels)), targets)
        self._fit_references(X, targets, weights, groups)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the label of each query.

        Parameters
        ----------
        X : array or sparse matrix of shape (queries, features), None or Holdout
            None stands for each training row, answered by the others.
        """
        if not getattr(self, "outputs_2d_", False):
            return super().predict(X)
        blocks = self._blocks(self._checked(X))
        positions = [[verdict.positions for verdict in self._verdicts(block)] for block in blocks]
        return self.labels_at(np.concatenate(positions, axis=1).T)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote; for several outputs, a list of such arrays.

        Parameters
        ----------
        X : array or sparse matrix of shape (queries, features), None or Holdout
            None stands for each training row, answered by the others.
        """
        if not getattr(self, "outputs_2d_", False):
            return super().predict_proba(X)
        queries = self._checked(X)
        check_size((self._count(queries), self._n_classes()), 8, "The class shares")
        outputs = zip(*map(self._verdicts, self._blocks(queries)), strict=True)
        return [Verdict.joined(parts).shares for parts in outputs]

    def labels_at(self, positions: Rows) -> NDArray[Any]:
        """Return the labels at these positions, which have a column for each of several outputs."""
        if not self.outputs_2d_:
            return self._output_labels(0, positions)
        return np.stack([self._output_labels(*column) for column in enumerate(positions.T)], axis=1)

    def _output_labels(self, output: int, positions: Rows) -> NDArray[Any]:
        return self._output_classes()[output][positions]

    def _classify(self, queries: Queries) -> Verdict:
        if self.outputs_2d_:
            raise ValueError("classify takes a model of one output. Use predict or predict_proba.")
        return self._verdicts(queries)[0]

    def _verdicts(self, queries: Queries) -> list[Verdict]:
        """Decide one block of queries, for each output."""
        raise NotImplementedError

    def _output_classes(self) -> list[NDArray[Any]]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _n_classes(self) -> int:
        return sum(map(len, self._output_classes()))

    def _values_per_query(self) -> int:
        return self._n_classes()

    def _or_prior(self, verdict: Verdict, output: int = 0) -> Verdict:
        """Give the weighted class frequencies to each query that has no voters."""
        silent = verdict.positions == NO_CLASS
        if silent.any():
            totals = np.bincount(self.targets_[:, output], self.reference_weights_)
            verdict.positions[silent], verdict.shares[silent], _ = count_votes(totals[None])
        return verdict

    def _metric_labels(self, targets: Rows) -> Rows:
        if not self.outputs_2d_:
            return targets[:, 0]
        return np.unique(targets, axis=0, return_inverse=True)[1].ravel()

    def _with_class_weights(self, weights: Floats | None, targets: Rows) -> Floats | None:
        if self.class_weight is None:
            return weights
        given = np.ones(len(targets)) if weights is None else weights
        combined = given.copy()
        for rule, classes, labels in zip(
            self._class_weight_rules(), self._output_classes(), targets.T, strict=True
        ):
            if rule == "balanced":
                totals = np.bincount(labels, given)
                factors = totals.mean() / np.where(totals > 0, totals, 1)
            else:
                factors = _class_factors(rule or {}, classes.tolist())
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError(f"class_weight must be finite and not negative, not {rule!r}.")
            combined *= factors[labels]
        if not combined.any():
            raise ValueError("With this class_weight every row weighs zero, so none could vote.")
        return combined

    def _class_weight_rules(self) -> Iterator[Any]:
        n_outputs = len(self._output_classes())
        if not isinstance(self.class_weight, list):
            return iter([self.class_weight] * n_outputs)
        if len(self.class_weight) != n_outputs:
            raise ValueError(
                f"class_weight has {len(self.class_weight)} entries, but y has {n_outputs} outputs."
            )
        return iter(self.class_weight)


class IndexedRegressor(RegressorMixin, SupervisedEstimator):
    """A regressor that averages the values of references."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Keep the references, and make the automatic choices.

        Parameters
        ----------
        X : array or sparse matrix of shape (rows, features)
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Multiplies each row's part in a mean, and its error in the automatic choices. A row of
            weight 0 is no neighbour.
        groups : array of shape (rows,), optional
            Rows of one group are left out together in the automatic choices.
        """
        X, values = self._check_fit(X, y)
        targets = _as_columns(values).astype(np.float64)
        if not np.isfinite(targets).all():
            row = np.isfinite(targets).all(axis=1).argmin()
            raise ValueError(f"y contains NaN or infinity at row {row}.")
        self.outputs_2d_ = values.ndim == 2
        self._fit_references(X, targets, check_sample_weight(sample_weight, len(targets)), groups)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the weighted mean of the values around each query.

        Parameters
        ----------
        X : array or sparse matrix of shape (queries, features), None or Holdout
            None stands for each training row, answered by the others.
        """
        means = np.concatenate([self._means(block) for block in self._blocks(self._checked(X))])
        return means if self.outputs_2d_ else means[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _means(self, queries: Queries) -> Floats:
        """Predict one block of queries: queries x outputs."""
        raise NotImplementedError

    def _values_per_query(self) -> int:
        return self.targets_.shape[1]

    def _or_overall_mean(self, means: Floats) -> Floats:
        """Give the mean of all references to each query that has no neighbours."""
        silent = np.isnan(means[:, 0])
        if silent.any():
            means[silent] = np.average(self.targets_, axis=0, weights=self.reference_weights_)
        return means

    def _metric_labels(self, targets: Floats) -> Rows:
        """Let the quartiles of the first output stand in for classes."""
        return np.searchsorted(np.quantile(targets[:, 0], [0.25, 0.5, 0.75]), targets[:, 0])


def _class_factors(rule: dict[Any, float], classes: list[Any]) -> Floats:
    # A fold may lack a class, but a stray name beside a class with no weight is a misspelling.
    strays, unnamed = rule.keys() - set(classes), set(classes) - rule.keys()
    if strays and unnamed:
        raise ValueError(f"class_weight names {strays.pop()!r}, which is not a class in y.")
    return np.array([rule.get(label, 1) for label in classes], np.float64)


def _as_columns(y: Any) -> NDArray[Any]:
    if issparse(y):
        raise TypeError("y must be dense, not a sparse matrix. Use y.toarray().")
    return y.reshape(len(y), -1)
