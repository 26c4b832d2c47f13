"""A classifier that declines to answer when it is unsure, or when the query is unfamiliar."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Annotated, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from nearkin.classifiers.charged.estimators import ChargedEstimator
from nearkin.core.arrays import Array, Floats, Mask, Rows
from nearkin.core.pieces import Arrays
from nearkin.estimators.base import Classifier, Verdict, in_blocks, with_extra_label
from nearkin.estimators.copies import held_out_groups
from nearkin.estimators.declaring import Range, Share, estimator, forwarded
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.labelled import Labelled
from nearkin.estimators.wrapped import Predictor, classify_any, fit_any, last_features, last_step
from nearkin.metrics import record_of
from nearkin.neighbors.kneighbors import KNeighborsClassifier
from nearkin.search import Queries
from nearkin.trust.assessment import Assessment
from nearkin.trust.domain import ApplicabilityDomain
from nearkin.trust.margins import RejectionCurve, leads, safe_margin

_DEFAULT_MARGIN = 0.2  # 60 to 40, between two classes
_MOST_HELD_OUT = 20_000


@estimator
class RejectingClassifier(MetaEstimatorMixin, Classifier):
    """Answers only where the winning class leads by enough, and the query is like the references.

    Parameters
    ----------
    estimator : classifier, optional
        Any classifier. By default, k-NN with distance weights and an automatic k and metric.
    max_error : float, optional
        The highest error rate to allow among the answers. It sets the margin, from held-out
        predictions. It may also raise an automatic k, if that lets more queries be answered.
    margin : float, optional
        How far the winner's share must exceed the next. It is 0.2 if `max_error` is not given.
    confidence : float, default=0.95
        How sure the fit must be that `max_error` holds for new rows drawn as the training rows.
    domain_quantile : float or None, default=0.99
        The share of such rows that should count as in the domain. None declines no row for that.
    reject_label : label, optional
        What `predict` gives for a declined row: -1 among numbers and "rejected" among strings
        by default. It must not be a class.

    Attributes
    ----------
    estimator_ : classifier
    margin_ : float
        It is infinite if no margin could be shown to meet `max_error`.
    rejection_curve_ : RejectionCurve or None
        With `max_error`, the held-out error and share answered at each margin.
    domain_ : ApplicabilityDomain or None
    reject_label_ : label

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    >>> model = RejectingClassifier(KNeighborsClassifier(2)).fit(X, y)
    >>> model.predict([[0.5], [1.5], [50]]).tolist()
    ['a', 'rejected', 'rejected']
    >>> model.reasons([[0.5], [1.5], [50]]).tolist()
    ['', 'low margin', 'out of domain']
    """

    estimator: Predictor | None = None
    max_error: Share | None = None
    _: KW_ONLY
    margin: Annotated[float, Range(0, 1, "[]")] | None = None
    confidence: Share = 0.95
    domain_quantile: Annotated[float, Range(0, 1, "(]")] | None = 0.99
    reject_label: float | str | None = None

    _saved = ("estimator_", "reject_label_", "domain_", "margin_", "rejection_curve_")

    n_features_in_ = forwarded("estimator_.n_features_in_", int)
    feature_names_in_ = forwarded("estimator_.feature_names_in_", Array)

    def fit(
        self,
        X: object,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the classifier, and measure its domain and the margin.

        Parameters
        ----------
        X : array or sparse matrix of shape (rows, features)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            For the classifier. In `max_error` a row counts once, or not at all if it weighs 0.
        groups : array of shape (rows,), optional
            Rows of one group are held out together, and are one piece of evidence. So are the
            copies of a row.
        """
        if self.margin is not None and self.max_error is not None:
            raise ValueError("max_error sets the margin, so pass only one of the two.")
        if hasattr(self.estimator, "new_encoder"):  # only it can tell an unseen category
            raise ValueError("Nest them the other way: TableClassifier(RejectingClassifier(...)).")
        codes = held_out_groups(X, groups)
        self.estimator_ = fit_any(self._unfitted(), X, y, sample_weight, codes)
        classes = self.estimator_.classes_
        if isinstance(classes, list) or np.shape(np.asarray(y))[1:] not in ((), (1,)):
            raise ValueError("RejectingClassifier takes one column of labels.")
        self.reject_label_ = _checked_reject_label(self.reject_label, classes)
        model, features = last_step(self.estimator_), last_features(self.estimator_, X)
        if features is not X:  # a pipeline may drop the ids that told copies apart
            codes = held_out_groups(features, codes)
        self.domain_ = None
        if self.domain_quantile is not None:
            self.domain_ = ApplicabilityDomain.fit(
                model, features, codes, quantile=self.domain_quantile, sample_weight=sample_weight
            )
        self.margin_ = _DEFAULT_MARGIN if self.margin is None else float(self.margin)
        self.rejection_curve_: RejectionCurve | None = None
        if self.max_error is not None:
            self._set_margin(Labelled.of(X, y, codes, sample_weight), self.max_error)
        self.classes_ = classes
        return self

    def assess(self, X: object) -> Assessment:
        """Return the classifier's own verdict and the grounds for declining, from one pass."""

        def flat(queries: object) -> tuple[Array | None, ...]:
            verdict, far, unsure = self._assess(queries)
            return (*verdict, far, unsure)

        *verdict, far, unsure = self._in_blocks(flat, X)
        return Assessment(Verdict._make(verdict), cast(Mask, far), cast(Mask, unsure))

    def predict(self, X: Queries) -> Array:
        """Return the label of each query, or the reject label."""
        return self.labels_at(self._in_blocks(lambda part: self._assess(part).positions, X))

    def accepted(self, X: object) -> Mask:
        """Say which queries `predict` answers."""
        return self.assess(X).accepted

    def reasons(self, X: object) -> NDArray[np.str_]:
        """Return "out of domain" or "low margin" for each declined query, and "" for the rest."""
        return self.assess(X).reasons

    def labels_at(self, positions: Rows) -> Array:
        """Return the labels at these positions, with the reject label for -1."""
        return with_extra_label(self.classes_, self.reject_label_, "reject_label")[positions]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._unfitted()).input_tags
        return tags

    def _unfitted(self) -> BaseEstimator:
        if self.estimator is not None:
            return clone(self.estimator)
        return KNeighborsClassifier("auto", weights="distance", metric="auto", tie_break="nearest")

    def _set_margin(self, data: Labelled, max_error: float) -> None:
        """Find the margin for each candidate k, and keep the pair that answers most."""
        ks, held, parts = _candidate_ks(last_step(self.estimator_)), [], []
        for model, queries, rows in data.held_out(self.estimator_, _MOST_HELD_OUT):
            held.append(rows)
            parts.append(_graded(model, queries, data.y[rows], ks))
        grades, rows = np.concatenate(parts, axis=2), np.concatenate(held)
        groups = rows if data.groups is None else data.groups[rows]
        confidence = 1 - (1 - self.confidence) / len(grades)
        outcomes = [
            safe_margin(lead, wrong > 0, max_error, confidence, groups) for lead, wrong in grades
        ]
        margins = np.array([margin for margin, _ in outcomes])
        best = (grades[:, 0] >= margins[:, None]).sum(axis=1).argmax()
        self.margin_, self.rejection_curve_ = outcomes[best]
        if ks:
            last_step(self.estimator_).set_params(n_neighbors=ks[best])
        if np.isinf(self.margin_):
            n_pieces = len(np.unique(groups))
            unit = "rows" if n_pieces == len(rows) else "groups"
            warnings.warn(
                f"The {n_pieces:,} held-out {unit} show no margin that keeps the error within "
                f"{max_error:g}, so every query will be declined. Allow more error, or train on "
                f"more {unit}.",
                stacklevel=4,
            )

    def _assess(self, queries: object) -> Assessment:
        model, features = last_step(self.estimator_), last_features(self.estimator_, queries)
        checked = isinstance(self.estimator_, Classifier)
        verdict = model._classify(features) if checked else classify_any(model, features)
        return Assessment.of(model, features, verdict, self.domain_, self.margin_)

    def _verdict(self, X: Queries) -> Verdict:
        assessment = self.assess(X)
        return assessment.verdict._replace(positions=assessment.positions)

    def _in_blocks[Answer: Arrays](self, answer: Callable[[object], Answer], X: Queries) -> Answer:
        check_is_fitted(self)
        model = self.estimator_
        if not isinstance(model, Classifier):  # it checks the queries itself, and takes them all
            return answer(X)
        return in_blocks(answer, model._checked(X), model._values_per_query())


def deciding(model: BaseEstimator) -> BaseEstimator:
    """Return the classifier inside any pipeline or `RejectingClassifier`."""
    model = last_step(model)
    return deciding(model.estimator_) if isinstance(model, RejectingClassifier) else model


def domain_of(
    model: BaseEstimator, X: object = None, groups: ArrayLike | None = None
) -> ApplicabilityDomain | None:
    """Measure a model's domain, on `X` or on its index. One that declines rows has its own."""
    signed = record_of(getattr(model, "effective_metric_", None)).signed
    if isinstance(model, RejectingClassifier) or signed:  # under an inner product nothing is near
        return None
    measurable = X is not None or isinstance(model, IndexedEstimator | ChargedEstimator)
    return ApplicabilityDomain.fit(model, X, groups) if measurable else None


def _checked_reject_label(label: float | str | None, classes: Array) -> float | str:
    if label is None:
        label = "rejected" if isinstance(classes[0], str) else -1
    with_extra_label(classes, label, "reject_label")
    if label in classes.tolist():
        raise ValueError(f"{label!r} is a class, so pass another label as reject_label.")
    return label


def _candidate_ks(model: BaseEstimator) -> list[int]:
    """Offer an automatic k-NN larger k too: with few voters, even many errors are unanimous."""
    curve = model.error_curve_ if isinstance(model, KNeighborsClassifier) else None
    if curve is None or not isinstance(model.n_neighbors, str):
        return []
    ks = model.n_neighbors_ * np.array([1, 4, 16])
    return np.unique(np.minimum(ks, curve.values[-1])).tolist()


def _graded(model: BaseEstimator, X: object, y: Array, ks: list[int]) -> Floats:
    """Return the lead of each prediction and whether it is wrong, for each of `ks` if any."""
    final, features = last_step(model), last_features(model, X)
    if ks:
        voting, most = final._voting(), max(1, final.n_samples_fit_ - 1)
        found = voting.nearest(final.index_, features, min(ks[-1], most))
        verdicts = [voting.verdict(voting.first(found, k)) for k in ks]
    else:
        verdicts = [classify_any(final, features)]
    return np.array([(leads(each), final.classes_[each.positions] != y) for each in verdicts])
