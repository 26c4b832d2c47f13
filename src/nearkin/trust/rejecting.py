"""A classifier that declines to answer when it is unsure, or when the query is unfamiliar."""

import warnings
from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils._param_validation import HasMethods, Interval
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import check_is_fitted

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import NO_CLASS, Classifier, Verdict, with_extra_label
from nearkin.estimators.copies import Copies
from nearkin.estimators.folds import split_folds
from nearkin.estimators.inputs import check_sample_weight
from nearkin.estimators.targets import IndexedClassifier
from nearkin.estimators.tuning import sample_rows
from nearkin.estimators.wrapped import classify_any, fit_any, last_features, last_step
from nearkin.metrics import needs_labels
from nearkin.neighbors.kneighbors import KNeighborsClassifier
from nearkin.search import Holdout
from nearkin.trust.domain import ApplicabilityDomain
from nearkin.trust.margins import RejectionCurve, leads, safe_margin

REASONS = ("", "low margin", "out of domain")
_DEFAULT_MARGIN = 0.2  # 60 to 40, between two classes
_MOST_HELD_OUT = 20_000


class Assessment(NamedTuple):
    """The wrapped classifier's verdict on each query, and the grounds for declining it.

    Attributes
    ----------
    verdict : Verdict
        Nothing in it is declined.
    out_of_domain, low_margin : bool arrays of shape (queries,)
    """

    verdict: Verdict
    out_of_domain: NDArray[np.bool_]
    low_margin: NDArray[np.bool_]

    @classmethod
    def of(
        cls,
        model: Any,
        features: Any,
        verdict: Verdict,
        domain: ApplicabilityDomain | None,
        margin: float | None,
    ) -> "Assessment":
        """Hold a model's verdict against a domain and a margin. None finds no fault."""
        no_row = np.zeros(len(verdict.positions), bool)
        far = no_row if domain is None else domain.outside(model, features, verdict)
        return cls(verdict, far, no_row if margin is None else ~(leads(verdict) >= margin))

    @property
    def accepted(self) -> NDArray[np.bool_]:
        """Whether each query is answered."""
        return ~(self.out_of_domain | self.low_margin)

    @property
    def positions(self) -> Rows:
        """The verdict's positions, with -1 for each declined query."""
        return np.where(self.accepted, self.verdict.positions, NO_CLASS)

    @property
    def reasons(self) -> NDArray[np.str_]:
        """For each query "out of domain", else "low margin", else the empty string."""
        return np.array(REASONS)[self.reason_codes]

    @property
    def reason_codes(self) -> Rows:
        """The position of each query's reason in `REASONS`."""
        return np.where(self.out_of_domain, 2, self.low_margin)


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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "max_error": [Interval(Real, 0, 1, closed="neither"), None],
        "margin": [Interval(Real, 0, 1, closed="both"), None],
        "confidence": [Interval(Real, 0, 1, closed="neither")],
        "domain_quantile": [Interval(Real, 0, 1, closed="right"), None],
        "reject_label": [Real, str, None],
    }

    def __init__(
        self,
        estimator: Any = None,
        max_error: float | None = None,
        *,
        margin: float | None = None,
        confidence: float = 0.95,
        domain_quantile: float | None = 0.99,
        reject_label: Any = None,
    ) -> None:
        self.estimator = estimator
        self.max_error = max_error
        self.margin = margin
        self.confidence = confidence
        self.domain_quantile = domain_quantile
        self.reject_label = reject_label

    def fit(
        self,
        X: Any,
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
        self._validate_params()
        if self.margin is not None and self.max_error is not None:
            raise ValueError("max_error sets the margin, so pass only one of the two.")
        copies = Copies.among(X)
        codes = copies.joined(groups)
        weights = check_sample_weight(sample_weight, len(copies.originals))
        self.estimator_ = fit_any(self._unfitted(), X, y, weights, codes)
        classes = self.estimator_.classes_
        if isinstance(classes, list) or np.shape(np.asarray(y))[1:] not in ((), (1,)):
            raise ValueError("RejectingClassifier takes one column of labels.")
        self.reject_label_ = self._checked_reject_label(classes)
        self.domain_ = None
        if self.domain_quantile is not None:
            model, features = last_step(self.estimator_), last_features(self.estimator_, X)
            self.domain_ = ApplicabilityDomain.fit(
                model, features, codes, quantile=self.domain_quantile, sample_weight=weights
            )
        self.margin_ = _DEFAULT_MARGIN if self.margin is None else float(self.margin)
        self.rejection_curve_: RejectionCurve | None = None
        if self.max_error is not None:
            labels = np.asarray(y).ravel()
            counted = copies.counted_rows(labels, weights)
            self._set_margin(X, labels, weights, codes, counted, self.max_error)
        self.classes_ = classes
        return self

    def assess(self, X: Any) -> Assessment:
        """Return the classifier's own verdict and the grounds for declining, from one pass."""
        verdicts, far, unsure = zip(*map(self._assess, self._blocks(self._checked(X))), strict=True)
        return Assessment(Verdict.joined(verdicts), np.concatenate(far), np.concatenate(unsure))

    def accepted(self, X: Any) -> NDArray[np.bool_]:
        """Say which queries `predict` answers."""
        return self.assess(X).accepted

    def reasons(self, X: Any) -> NDArray[np.str_]:
        """Return "out of domain" or "low margin" for each declined query, and "" for the rest."""
        return self.assess(X).reasons

    def labels_at(self, positions: Rows) -> NDArray[Any]:
        """Return the labels at these positions, with the reject label for -1."""
        return with_extra_label(self.classes_, self.reject_label_, "reject_label")[positions]

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._unfitted()).input_tags
        return tags

    def _unfitted(self) -> Any:
        if self.estimator is not None:
            return clone(self.estimator)
        return KNeighborsClassifier("auto", weights="distance", metric="auto", tie_break="nearest")

    def _checked_reject_label(self, classes: NDArray[Any]) -> Any:
        label = self.reject_label
        if label is None:
            label = "rejected" if isinstance(classes[0], str) else -1
        with_extra_label(classes, label, "reject_label")
        if label in classes.tolist():
            raise ValueError(f"{label!r} is a class, so pass another label as reject_label.")
        return label

    def _set_margin(
        self,
        X: Any,
        y: NDArray[Any],
        weights: Floats | None,
        groups: Rows | None,
        counted: Rows,
        max_error: float,
    ) -> None:
        if len(counted) < 2 or (groups is not None and not np.ptp(groups[counted])):
            raise ValueError("max_error needs at least two rows, or groups, to hold one out.")
        ks, held, parts = self._candidate_ks(), [], []
        for model, queries, rows in self._held_out(X, y, weights, groups, counted):
            held.append(rows)
            parts.append(_graded(model, queries, y[rows], ks))
        grades = np.concatenate(parts, axis=2)
        owners = None if groups is None else groups[np.concatenate(held)]
        confidence = 1 - (1 - self.confidence) / len(grades)
        outcomes = [
            safe_margin(lead, wrong > 0, max_error, confidence, owners) for lead, wrong in grades
        ]
        answered = [
            np.sum(lead >= out[0]) for lead, out in zip(grades[:, 0], outcomes, strict=True)
        ]
        best = int(np.argmax(answered))
        self.margin_, self.rejection_curve_ = outcomes[best]
        if ks:
            last_step(self.estimator_).n_neighbors_ = ks[best]
        if np.isinf(self.margin_):
            n_pieces = grades.shape[2] if owners is None else len(np.unique(owners))
            unit = "rows" if n_pieces == grades.shape[2] else "groups"
            warnings.warn(
                f"The {n_pieces:,} held-out {unit} show no margin that keeps the error within "
                f"{max_error:g}, so every query will be declined. Allow more error, or train on "
                f"more {unit}.",
                stacklevel=3,
            )

    def _candidate_ks(self) -> list[int]:
        """Offer an automatic k-NN larger k too: with few voters, even many errors are unanimous."""
        model = last_step(self.estimator_)
        curve = model.error_curve_ if isinstance(model, KNeighborsClassifier) else None
        if curve is None or not isinstance(model.n_neighbors, str):
            return []
        largest = curve.values[-1]
        return np.unique(np.minimum(model.n_neighbors_ * np.array([1, 4, 16]), largest)).tolist()

    def _held_out(
        self, X: Any, y: NDArray[Any], weights: Floats | None, groups: Rows | None, counted: Rows
    ) -> Iterator[tuple[Any, Any, Rows]]:
        """Yield fitted models, each with `counted` rows that it has not seen: queries, numbers."""
        model, template = self.estimator_, self._unfitted()
        if isinstance(model, IndexedClassifier):
            if not needs_labels(model.effective_metric_, model.effective_metric_params_):
                rows = counted[sample_rows(len(counted), _MOST_HELD_OUT)]
                yield model, Holdout(rows, groups), rows
                return
            # The margin is for this model, so the folds refit its metric but keep its choices.
            template.set_params(**model.chosen_params())
        X, n_held = indexable(X)[0], 0
        voters = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        for fold in split_folds(y[voters], None if groups is None else groups[voters]):
            train, test = voters[fold[0]], np.intersect1d(voters[fold[1]], counted)
            extras = (None if column is None else column[train] for column in (weights, groups))
            trained = fit_any(clone(template), *_safe_split(template, X, y, train), *extras)
            test = test[sample_rows(len(test), _MOST_HELD_OUT)]
            yield trained, _safe_split(template, X, y, test, train)[0], test
            n_held += len(test)
            if n_held >= _MOST_HELD_OUT:
                return

    def _assess(self, queries: Any) -> Assessment:
        model, features = last_step(self.estimator_), last_features(self.estimator_, queries)
        checked = isinstance(self.estimator_, Classifier)
        verdict = model._classify(features) if checked else classify_any(model, features)
        return Assessment.of(model, features, verdict, self.domain_, self.margin_)

    def _classify(self, queries: Any) -> Verdict:
        assessment = self._assess(queries)
        return assessment.verdict._replace(positions=assessment.positions)

    # Any other classifier checks the queries itself, and takes them all at once.

    def _checked(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.estimator_._checked(X) if isinstance(self.estimator_, Classifier) else X

    def _count(self, queries: Any) -> int:
        return self.estimator_._count(queries) if isinstance(self.estimator_, Classifier) else 0

    def _blocks(self, queries: Any) -> Iterator[Any]:
        ours = isinstance(self.estimator_, Classifier)
        return self.estimator_._blocks(queries) if ours else iter([queries])


def deciding(model: Any) -> Any:
    """Return the classifier inside any pipeline or `RejectingClassifier`."""
    model = last_step(model)
    return deciding(model.estimator_) if isinstance(model, RejectingClassifier) else model


def _graded(model: Any, X: Any, y: NDArray[Any], ks: list[int]) -> Floats:
    """Return the lead of each prediction and whether it is wrong, for each of `ks` if any."""
    final, features = last_step(model), last_features(model, X)
    if ks:
        found = final._nearest(final._checked(features), ks[-1])
        verdicts = [final._classify_neighbors(found, k) for k in ks]
    else:
        verdicts = [classify_any(final, features)]
    return np.array([(leads(each), final.classes_[each.positions] != y) for each in verdicts])
