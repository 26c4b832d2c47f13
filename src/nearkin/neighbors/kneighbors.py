"""Classification and regression by the k nearest references."""

import math
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from nearkin.core.arrays import Floats, Rows, plain
from nearkin.estimators.base import NO_CLASS, Verdict
from nearkin.estimators.indexed import Queries
from nearkin.estimators.tuning import Training, Trial, checked_candidates
from nearkin.estimators.voting import WeightRule
from nearkin.neighbors.nearest_neighbors import COUNT, KNeighborsQueries
from nearkin.neighbors.neighborhoods import (
    MEAN_CONSTRAINTS,
    VOTE_CONSTRAINTS,
    NeighborsClassifier,
    NeighborsEstimator,
    NeighborsRegressor,
)
from nearkin.search import Holdout, Index
from nearkin.search.terms import Neighbors

_K_CONSTRAINT = [COUNT, StrOptions({"auto", "sqrt"}), "array-like", None]
_LARGEST_AUTOMATIC_K = 256  # a vote's noise costs about 1 / k of the error, so more gains little
_NEIGHBORS_PER_TRIAL = 2**20


class KNeighborsEstimator(KNeighborsQueries, NeighborsEstimator):
    """Chooses k: the neighbours for the largest candidate start with those for all others."""

    def _k(self) -> int:
        # As in scikit-learn, a number set after the fit takes effect.
        stated = isinstance(self.n_neighbors, int | np.integer)
        return self.n_neighbors if stated else self.n_neighbors_

    def _values_per_query(self) -> int:
        return max(self._k() or 1, super()._values_per_query())

    def _open_params(self) -> list[str]:
        k = self.n_neighbors
        is_open = k == "auto" if isinstance(k, str) else hasattr(k, "__len__")
        return ["n_neighbors"] if is_open else []

    def _stated_k(self, n_rows: int) -> Any:
        return round(math.sqrt(n_rows)) if isinstance(self.n_neighbors, str) else self.n_neighbors

    def _settle(self, chosen: dict[str, Any], index: Index, training: Training) -> None:
        self.n_neighbors_ = chosen.get("n_neighbors") or self._stated_k(len(index))

    def _trial(self, index: Index, training: Training) -> Trial:
        if isinstance(self.n_neighbors, str) and self.n_neighbors == "auto":
            largest = min(2 * round(math.sqrt(len(index))), _LARGEST_AUTOMATIC_K)
            candidates = np.arange(1, largest + 1)
        else:
            candidates = checked_candidates(self._stated_k(len(index)), "n_neighbors", whole=True)
        reach = max(1, training.reach())
        candidates = candidates[: max(1, np.count_nonzero(candidates <= reach))]
        counts = np.minimum(candidates, reach)

        def score(holdout: Holdout, held: Rows) -> Floats:
            neighbors = self._held_out_search(index, holdout, counts[-1], training)
            if not callable(self.weights):
                return self._running_losses(neighbors, training, held)[:, :, counts - 1]
            # A function may weigh a neighbour by the others, so it must see each candidate's own.
            ballots = self._ballots_of(training)
            each = (self._first(neighbors, k, ballots) for k in counts)
            return np.dstack([self._running_losses(own, training, held)[:, :, -1] for own in each])

        width = max(counts[-1], super()._values_per_query())
        most = _NEIGHBORS_PER_TRIAL // counts[-1]
        return training.trial({"n_neighbors": candidates}, score, most, width)

    def _nearest(self, queries: Queries, at_least: int = 1) -> Neighbors:
        """Find the k nearest, or more if there are so many, and count those tied with the last."""
        most = self.n_samples_fit_ - isinstance(queries, Holdout)
        k = max(self._checked_k(queries), min(at_least, most))
        return self._search(self.index_, queries, k, self._ballots, self.where_)

    def _refuse_if_function_is_silent(self, silent: Any, neighbors: Neighbors) -> None:
        if not callable(self.weights) or self.reference_weights_ is not None:
            return
        if np.isfinite(neighbors.distances[silent, 0]).any():
            raise ValueError(
                "The weights function gave zero weights to all neighbours of a query, "
                "which leaves nothing to decide by."
            )


class KNeighborsClassifier(KNeighborsEstimator, NeighborsClassifier):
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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **VOTE_CONSTRAINTS,
        "n_neighbors": _K_CONSTRAINT,
    }

    def __init__(
        self,
        n_neighbors: Any = 5,
        *,
        weights: WeightRule = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "first",
        class_weight: Any = None,
        equidistant: str = "share",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.tie_break = tie_break
        self.class_weight = class_weight
        self.equidistant = equidistant

    def classify_neighbors(self, distances: Floats, rows: Rows) -> Verdict:
        """Let the result of `kneighbors` vote. The index is not used, so no other row shares."""
        (verdict,) = self._verdicts_of(Neighbors(plain(distances, float), plain(rows, np.intp)))
        return verdict

    def _classify_neighbors(self, neighbors: Neighbors, k: int | None = None) -> Verdict:
        """Return what `classify` does, given k neighbours or more. The index is not used."""
        (verdict,) = self._verdicts_of(self._first(neighbors, k or self._k(), self._ballots))
        return verdict

    def _verdicts(self, queries: Queries) -> list[Verdict]:
        return self._verdicts_of(self._nearest(queries))

    def _verdicts_of(self, neighbors: Neighbors) -> list[Verdict]:
        verdicts = self._votes(neighbors)
        self._refuse_if_function_is_silent(verdicts[0].positions == NO_CLASS, neighbors)
        return [self._or_prior(verdict, output) for output, verdict in enumerate(verdicts)]


class KNeighborsRegressor(KNeighborsEstimator, NeighborsRegressor):
    """Gives a query the weighted mean of the values of its k nearest references.

    The parameters and attributes are those of `KNeighborsClassifier`, less the ones about
    classes. Automatic choices minimise the leave-one-out mean squared error.

    Examples
    --------
    >>> KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MEAN_CONSTRAINTS,
        "n_neighbors": _K_CONSTRAINT,
    }

    def __init__(
        self,
        n_neighbors: Any = 5,
        *,
        weights: WeightRule = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        equidistant: str = "share",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.equidistant = equidistant

    def _means(self, queries: Queries) -> Floats:
        neighbors = self._nearest(queries)
        means = self._weighted_means(neighbors)
        self._refuse_if_function_is_silent(np.isnan(means[:, 0]), neighbors)
        return self._or_overall_mean(means)
