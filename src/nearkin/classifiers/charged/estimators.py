"""Classification and regression by charged potentials."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from nearkin.classifiers.charged.fitting import (
    Rehearsed,
    Settings,
    merge_twins,
    place_charges,
    rehearse,
)
from nearkin.core.arrays import Array, Floats, Points, Rows, dense, to_points
from nearkin.core.limits import check_size
from nearkin.estimators.base import Classifier, Verdict, in_blocks
from nearkin.estimators.declaring import (
    Auto,
    Count,
    PerRow,
    Positive,
    SavedNames,
    estimator,
    forwarded,
)
from nearkin.estimators.inputs import check_queries, check_training
from nearkin.estimators.rehearsal import SMALL_TABLE, Rehearsal
from nearkin.estimators.targets import (
    ClassWeight,
    Targets,
    ValueTargets,
    take_targets,
)
from nearkin.estimators.tuning import Examples
from nearkin.metrics import MetricLike, fit_metric, record_of
from nearkin.search import Data, Index


@estimator
class ChargedEstimator(BaseEstimator):
    """What the classifier and the regressor share: all but the form of their answers."""

    metric: MetricLike = "learned"
    _: KW_ONLY
    width: Positive | Auto = "auto"
    noise: Positive | Auto = "auto"
    n_neighbors: Count | Auto = "auto"
    metric_params: dict[str, object] | None = None
    n_jobs: int | None = None

    _saved: ClassVar[SavedNames] = (
        "targets_",
        "charges_",
        "members_",
        "calibration_",
        "held_out_error_",
    )
    where_ = None  # rows of weight 0 are not in the index

    index_ = forwarded("charges_.index", Index)
    width_ = forwarded("charges_.width", float)
    noise_ = forwarded("charges_.noise", float)

    def fit(
        self, X: Data, y: ArrayLike, sample_weight: PerRow = None, groups: PerRow = None
    ) -> Self:
        """Learn the metric, solve for the charges, and calibrate any class shares.

        Parameters
        ----------
        X : array of shape (rows, features)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            Over their mean, they divide each row's noise. A row of weight 0 is left out.
        groups : array of shape (rows,), optional
            Rows of one group never predict each other, in learning or in a trial.
        """
        table, y = check_training(self, X, y)
        targets = take_targets(self, y, sample_weight)
        if not isinstance(table, np.ndarray):
            check_size(table.shape, 8, "A dense copy of X, which charged potentials need,")
        points = dense(table)
        rehearsal = Rehearsal(points, Examples.to_hold_out(points, targets, groups), self.n_jobs)
        return self._fit(points, targets, rehearsal, self._rehearse(rehearsal))

    @property
    def n_samples_fit_(self) -> int:
        return len(self.targets_)

    @property
    def n_neighbors_(self) -> int:
        return self.charges_.n_neighbors or len(self.index_)

    def set_params(self, **params: object) -> Self:
        """Set parameters. A new `n_jobs` takes effect without another fit."""
        super().set_params(**params)
        if "n_jobs" in params and hasattr(self, "index_"):
            self.index_.n_jobs = self.n_jobs
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "index_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _rehearse(self, rehearsal: Rehearsal) -> Rehearsed:
        stated = (self.width, self.noise, self.n_neighbors)
        settings = Settings._make(None if isinstance(each, str) else each for each in stated)
        return rehearse(rehearsal, self.metric, self.metric_params or {}, settings)

    def _fit(self, X: Points, targets: Targets, rehearsal: Rehearsal, tried: Rehearsed) -> Self:
        """Place the charges, as the rehearsal of these rows has chosen."""
        params, settings = self.metric_params or {}, tried.settings
        if record_of(self.metric).learns:
            metric = rehearsal.final_metric(self.metric, params)
        else:
            metric = fit_metric(self.metric, to_points(X), params)
        self.targets_, self.calibration_ = targets, tried.calibration
        # The weight of each training row in each reference, which merges identical rows.
        self.members_ = merge_twins(X, rehearsal.order, targets.weights)
        if self.n_neighbors == "auto" and self.members_.shape[0] <= SMALL_TABLE:
            settings = settings._replace(n_neighbors=None)
        self.charges_ = place_charges(
            X, self.targets_, self.members_, metric, settings, self.n_jobs
        )
        if not tried.calibration:
            self.held_out_ = rehearsal.order[rehearsal.held], tried.answers
        self.held_out_error_ = None
        if len(rehearsal.held):
            self.held_out_error_ = rehearsal.mean(rehearsal.losses(tried.answers)[0])
        return self

    def _heaviest(self, queries: Points, n: int) -> tuple[Rows, Floats, Floats]:
        """Return the `n` training rows that weigh most in a score: rows, distances, weights."""
        distances, references, weights = self.charges_.influences(queries)
        weights, references, distances = _with_largest(n, weights, references, distances)
        # Identical rows split their reference's weight. The first `n` of each are enough.
        members, ends = self.members_, self.members_.indptr
        n_twins = min(n, np.diff(ends).max())
        turns = np.tile(np.arange(n_twins), weights.shape[1])
        places = ends[references].repeat(n_twins, axis=1) + turns
        real = places < ends[references + 1].repeat(n_twins, axis=1)
        unit = (weights / self.charges_.weights[references]).repeat(n_twins, axis=1)
        shares, rows = unit * members.data[places * real] * real, members.indices[places * real]
        shares, rows, distances = _with_largest(n, shares, rows, distances.repeat(n_twins, axis=1))
        return rows, distances, shares

    def _checked(self, X: Data) -> Array:
        return cast(Array, check_queries(self, X))

    def _values_per_query(self) -> int:
        return max(self.n_neighbors_, 2 * self.charges_.targets.shape[1])


@estimator
class ChargedPotentialClassifier(ChargedEstimator, Classifier[Array]):
    """Sums potentials whose charges are solved to fit the labels, in a metric learnt for that.

    A reference at distance r adds ``charge * exp(-r / width)`` to each class's score. A charge may
    be negative, so a crowd counts for little more than one row, and a row among strangers for
    much. Scores become shares by a calibration on rows that the metric has not learnt from.

    Parameters
    ----------
    metric : str, default="learned"
        Or another Euclidean metric of `Index`, such as "seuclidean" or "mahalanobis"; or "cosine",
        "correlation", "manhattan", "hamming" or "tanimoto". Sparse rows are made dense.
    metric_params : dict, optional
    width : float or "auto", default="auto"
        In the units of the metric. "auto" is 1 in the learned metric, and in any other twice the
        mean distance between rows.
    noise : float or "auto", default="auto"
        The larger it is, the less closely the charges fit each label. "auto" learns it with the
        metric, or else chooses it on held-out rows.
    n_neighbors : int or "auto", default="auto"
        Each query solves for the charges of this many nearest references. "auto" solves once for
        all, up to 3,000 distinct rows, and beyond that chooses from 16 to 128.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    n_jobs : int, optional
        The number of threads; every core by default.

    Attributes
    ----------
    classes_ : array
    width_, noise_, n_neighbors_ : number
        The values in use.
    held_out_error_ : float or None
        The share of held-out rows that got a wrong label, if any could be held out.
    index_ : Index
        Of the distinct rows. Its `fitted_metric` has what the metric has learnt.

    Examples
    --------
    >>> X, y = [[0, 5], [1, 2], [2, 9], [7, 3], [8, 8], [9, 4]], list("aaabbb")
    >>> ChargedPotentialClassifier().fit(X, y).predict([[1, 4], [8, 9]]).tolist()
    ['a', 'b']
    """

    _: KW_ONLY
    class_weight: ClassWeight = None

    def _classify(self, queries: Array) -> Verdict:
        assert self.calibration_ is not None
        scores, nearest = self.charges_.score(queries)
        shares = self.calibration_.shares(scores)
        return Verdict(shares.argmax(axis=1), shares, nearest)


class ChargedPotentialRegressor(RegressorMixin, ChargedEstimator):
    """Sums potentials whose charges are solved to fit the values, in a metric learnt for that.

    The parameters and attributes are those of `ChargedPotentialClassifier`, less the ones about
    classes. `held_out_error_` is a mean squared error, and `held_out_` has the rows that it was
    measured on, and their answers.

    Examples
    --------
    >>> model = ChargedPotentialRegressor().fit([[x] for x in range(20)], range(0, 200, 10))
    >>> model.predict([[6.5]]).round()
    array([65.])
    """

    _saved = ("held_out_",)

    def predict(self, X: Data) -> Floats:
        """Return the value of each query."""
        queries = self._checked(X)
        values = in_blocks(self.charges_.score, queries, self._values_per_query())[0]
        return values[:, 0] if cast(ValueTargets, self.targets_).is_column else values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _with_largest(n: int, weights: Array, *others: Array) -> list[Array]:
    """Keep the columns with each row's `n` largest weights, in that order."""
    largest = np.argsort(-weights, axis=1, kind="stable")[:, :n]
    return [np.take_along_axis(each, largest, axis=1) for each in (weights, *others)]
