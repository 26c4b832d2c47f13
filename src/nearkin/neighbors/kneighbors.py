"""Classification and regression by the k nearest references."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from nearkin.core.arrays import Array, Floats, Rows, Table, plain
from nearkin.estimators.base import Classifier, Verdict, in_blocks
from nearkin.estimators.declaring import Candidates, Count, PerRow, estimator
from nearkin.estimators.indexed import CheckedQueries
from nearkin.estimators.targets import ClassTargets, ClassWeight, Targets, ValueTargets
from nearkin.estimators.tuning import Examples, Trial, checked_candidates
from nearkin.estimators.voting import Equidistant, TieBreak, Voting, WeightRule
from nearkin.neighbors import living
from nearkin.neighbors.queries import KNeighborsQueries
from nearkin.search import Data, Holdout, Index, Neighbors, Queries

NeighborCount = Count | Literal["auto", "sqrt"] | Candidates | None

_LARGEST_AUTOMATIC_K = 256  # a vote's noise costs about 1 / k of the error, so more gains little
_NEIGHBORS_PER_TRIAL = 2**20


@estimator
class KNeighborsClassifier(KNeighborsQueries, Classifier[CheckedQueries]):
    """Gives a query the class that its k nearest references vote for.

    Parameters
    ----------
    n_neighbors : int, "auto", "sqrt" or sequence of int, default=5
        "auto" tries 1 to twice the square root of the number of rows (256 at most) by
        leave-one-out, and a sequence tries its members. "sqrt" takes that square root.
    weights : {"uniform", "distance"} or callable, default="uniform"
        A function gets an array of distances, and returns weights in the same shape.
    algorithm, leaf_size
        Checked, and otherwise ignored: the index picks its own strategy.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        Any metric of `Index`, or "auto" to choose one by leave-one-out.
    metric_params : dict, optional
    n_jobs : int, optional
        The number of threads; every core by default.
    tie_break : {"first", "nearest"}, default="first"
        A tied vote goes to the first class, or to the class with the nearest member.
    class_weight : dict, list of dict or "balanced", optional
        Multiplies the votes of each class. "balanced" gives every class the same total.
    equidistant : {"share", "first"}, default="share"
        All references as far as the k-th share the votes that are left, so the order of the
        training rows does not matter. Under "first", the earliest rows take those votes.

    Attributes
    ----------
    classes_ : array, or a list of them for several outputs
    n_neighbors_ : int
        The k in use.
    metric_ : str or callable
        The metric in use. `effective_metric_` and `effective_metric_params_` spell it out.
    error_curve_ : ErrorCurve or None
        The leave-one-out error of each k that was tried.
    metric_errors_ : dict
        The least leave-one-out error of each metric that was tried.
    index_ : Index

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8]], ["low", "low", "low", "high", "high"]
    >>> model = KNeighborsClassifier(n_neighbors="auto").fit(X, y)
    >>> model.n_neighbors_, model.predict([[6]]).tolist()
    (1, ['high'])
    """

    n_neighbors: NeighborCount = 5
    _: KW_ONLY
    weights: WeightRule = "uniform"
    tie_break: TieBreak = "first"
    class_weight: ClassWeight = None
    equidistant: Equidistant = "share"

    def fit(
        self, X: Data, y: ArrayLike, sample_weight: PerRow = None, groups: PerRow = None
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
        self.targets_: ClassTargets
        _fit_with_k(self, self._fit_targets(X, y, sample_weight), groups)
        return self

    partial_fit = living.partial_fit
    predict = living.predict
    predict_proba = living.predict_proba

    def classify_neighbors(self, distances: Floats, rows: Rows) -> Verdict:
        """Let the result of `kneighbors` vote. The index is not used, so no other row shares."""
        return self._voting().verdict(Neighbors(plain(distances, float), plain(rows, np.intp)))

    def _classify(self, queries: CheckedQueries) -> Verdict:
        voting = self._voting()
        return voting.verdict(voting.nearest(self.index_, queries, self._checked_k(queries)))

    def _voting(self) -> Voting[ClassTargets]:
        weights = _never_silent(self) if callable(self.weights) else self.weights
        return Voting(self.targets_, weights, self.equidistant, self.tie_break)


@estimator
class KNeighborsRegressor(RegressorMixin, KNeighborsQueries):
    """Gives a query the weighted mean of the values of its k nearest references.

    The parameters and attributes are those of `KNeighborsClassifier`, less the ones about
    classes. Automatic choices minimise the leave-one-out mean squared error.

    Examples
    --------
    >>> KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    n_neighbors: NeighborCount = 5
    _: KW_ONLY
    weights: WeightRule = "uniform"
    equidistant: Equidistant = "share"

    def fit(
        self, X: Data, y: ArrayLike, sample_weight: PerRow = None, groups: PerRow = None
    ) -> Self:
        """Keep the references and make the automatic choices, as `KNeighborsClassifier` does."""
        self.targets_: ValueTargets
        _fit_with_k(self, self._fit_targets(X, y, sample_weight), groups)
        return self

    partial_fit = living.partial_fit

    def predict(self, X: Queries, *, where: ArrayLike | None = None) -> Floats:
        """Return the weighted mean of the values around each query, of the references `where`."""
        if where is not None:
            return living.among(self, where).predict(X)
        queries = self._checked(X)
        voting, k = self._voting(), self._checked_k(queries)

        def means(part: CheckedQueries) -> Floats:
            return voting.means(voting.nearest(self.index_, part, k))

        return in_blocks(means, queries, self._values_per_query())

    def _voting(self) -> Voting[ValueTargets]:
        weights = _never_silent(self) if callable(self.weights) else self.weights
        return Voting(self.targets_, weights, self.equidistant)


KNeighbors = KNeighborsClassifier | KNeighborsRegressor


def _fit_with_k(model: KNeighbors, X: Table, groups: PerRow) -> None:
    stated = model.n_neighbors
    try_on = partial(try_counts, stated, replace(model._voting(), weights=model.weights))
    model._fit_index(X, groups, try_on)
    model.fitted_k_ = cast(int, model.chosen_.get("n_neighbors") or _counts(stated, X.shape[0]))


def _counts(stated: NeighborCount, n_rows: int) -> ArrayLike | None:
    """Return the k, or the several, that `n_neighbors` stands for."""
    if not isinstance(stated, str):
        return stated
    root = round(math.sqrt(n_rows))
    return root if stated == "sqrt" else np.arange(1, min(2 * root, _LARGEST_AUTOMATIC_K) + 1)


def try_counts(
    stated: NeighborCount, rule: Voting[Targets], index: Index, examples: Examples
) -> Trial:
    """Score every k from one search: the neighbours for the largest start with all others'."""
    voting, reach = replace(rule, targets=examples.targets), max(1, examples.reach())
    candidates = checked_candidates(_counts(stated, len(index)), "n_neighbors", whole=True)
    candidates = candidates[: max(1, np.count_nonzero(candidates <= reach))]
    counts = np.minimum(candidates, reach)

    def score(holdout: Holdout, held: Rows) -> Floats:
        neighbors = voting.nearest(index, holdout, counts[-1])
        if not callable(voting.weights):
            return voting.running_losses(neighbors, held)[:, :, counts - 1]
        # A function may weigh a neighbour by the others, so it must see each candidate's own.
        each = (voting.running_losses(voting.first(neighbors, k), held) for k in counts)
        return np.dstack([losses[:, :, -1] for losses in each])

    width = max(counts[-1], voting.targets.ballots.width)
    most = _NEIGHBORS_PER_TRIAL // counts[-1]
    return examples.trial({"n_neighbors": candidates}, score, most, width)


def _never_silent(model: KNeighbors) -> Callable[[Array], ArrayLike]:
    """Return the model's weights function, made to refuse what leaves a query with no vote."""
    function = model.weights
    assert callable(function)

    def weigh(distances: Floats) -> ArrayLike:
        strengths = np.asarray(function(distances))
        voters = np.isfinite(distances[:, 0])
        if strengths.shape == distances.shape and not strengths[voters].any(axis=1).all():
            raise ValueError(
                "The weights function gave zero weights to all neighbours of a query, "
                "which leaves nothing to decide by."
            )
        return strengths

    return weigh if model.targets_.weights is None else function
