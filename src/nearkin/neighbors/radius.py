"""Classification and regression by the references within a radius."""

import warnings
from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import StrOptions

from nearkin.core.arrays import Floats, Rows
from nearkin.estimators.base import NO_CLASS, Verdict, with_extra_label
from nearkin.estimators.indexed import Queries, count_queries, take_queries, voters_of
from nearkin.estimators.tuning import Training, Trial, checked_candidates, sample_rows, typical_gap
from nearkin.estimators.voting import WeightRule, count_votes, vote_losses
from nearkin.neighbors.nearest_neighbors import RADIUS, RadiusQueries, ragged
from nearkin.neighbors.neighborhoods import (
    MEAN_CONSTRAINTS,
    VOTE_CONSTRAINTS,
    NeighborsClassifier,
    NeighborsEstimator,
    NeighborsRegressor,
)
from nearkin.neighbors.spheres import inner_spheres, list_spheres, sphere_sizes
from nearkin.search import Holdout, Index
from nearkin.search.terms import Neighbors

_RADIUS_CONSTRAINT = [RADIUS, StrOptions({"auto"}), "array-like", None]
_RADII = 2.0 ** (np.arange(-4, 17) / 4)  # in units of the typical gap
_LARGEST_AUTOMATIC_SPHERE = 512  # references in the median sphere
_PILOT_ROWS = 64
_QUERIES_PER_TRIAL = 5000


class RadiusEstimator(RadiusQueries, NeighborsEstimator):
    """Chooses the radius: the members of the largest sphere start with those of all others."""

    def chosen_params(self) -> dict[str, Any]:
        """Return the parameters that repeat this fit's automatic choices on other data."""
        chosen = super().chosen_params()
        # As a lone candidate, the radius keeps its answer for an empty sphere.
        return {**chosen, "radius": [self.radius_]} if "radius" in chosen else chosen

    def _radius(self) -> Any:
        # As in scikit-learn, a number set after the fit takes effect.
        return self.radius_ if self._open_params() else self.radius

    def _open_params(self) -> list[str]:
        return [] if self.radius is None or isinstance(self.radius, Real) else ["radius"]

    def _settle(self, chosen: dict[str, Any], index: Index, training: Training) -> None:
        self.radius_ = chosen.get("radius", self.radius)

    def _falls_back(self) -> bool:
        """Say whether the nearest reference answers for an empty sphere."""
        return bool(self._open_params())

    def _spheres(self, queries: Queries) -> Iterator[tuple[Rows, Neighbors]]:
        return list_spheres(self.index_, queries, self._radius(), self.where_)

    def _stand_ins(self, queries: Queries, empty: Rows, k: int = 1) -> Neighbors:
        """Find the nearest references of the queries whose spheres are `empty`."""
        lonely = take_queries(queries, empty)
        return self._search(self.index_, lonely, k, self._ballots, self.where_)

    def _weight_rule(self, neighbors: Neighbors) -> WeightRule:
        """Show a function each sphere as an array of its own, as scikit-learn does."""
        function = self.weights
        if not callable(function):
            return function
        inside = neighbors.rows >= 0
        offsets = np.r_[0, inside.sum(axis=1).cumsum()]

        def weigh(distances: Floats) -> Floats:
            strengths = np.zeros(distances.shape)
            strengths[inside] = np.concatenate([[], *function(ragged(distances[inside], offsets))])
            return strengths

        return weigh

    def _radii(self, index: Index, training: Training) -> Floats:
        if not isinstance(self.radius, str):
            return checked_candidates(self.radius, "radius")
        radii = _RADII * typical_gap(index, training.groups, voters_of(training.weights))
        pilot = Holdout(sample_rows(len(index), _PILOT_ROWS), training.groups)
        sizes = np.median(sphere_sizes(index, pilot, radii, voters_of(training.weights)), axis=0)
        # Copies of a row are in its every sphere, so they do not count against a larger one.
        return radii[sizes <= sizes[0] + _LARGEST_AUTOMATIC_SPHERE]

    def _trial(self, index: Index, training: Training) -> Trial:
        radii = self._radii(index, training)
        score = partial(self._score_radii, index, training, radii)
        width = len(radii) * self._values_per_query()
        return training.trial({"radius": radii}, score, _QUERIES_PER_TRIAL, width)

    def _score_radii(
        self, index: Index, training: Training, radii: Floats, holdout: Holdout, held: Rows
    ) -> Floats:
        losses, empty = self._sphere_losses(index, training, radii, holdout, held)
        if self._falls_back():
            stand_ins = self._held_out_search(index, holdout, 1, training)
        else:
            stand_ins = Neighbors(np.full((len(held), 1), np.inf), np.full((len(held), 1), -1))
        return np.where(empty, self._running_losses(stand_ins, training, held), losses)

    def _sphere_losses(
        self, index: Index, training: Training, radii: Floats, holdout: Holdout, held: Rows
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Score each sphere of the `held` rows, and say which are empty."""
        losses, where = np.empty((2, len(held), len(radii))), voters_of(training.weights)
        counts = sphere_sizes(index, holdout, radii, where)
        for batch, neighbors in list_spheres(index, holdout, radii[-1], where):
            score = partial(self._running_losses, training=training, held=held[batch])
            if callable(self.weights):  # it may weigh a neighbour by the others in its sphere
                each = (score(inner_spheres(neighbors, count)) for count in counts[batch].T)
                losses[:, batch] = np.dstack([running[:, :, -1] for running in each])
            else:
                losses[:, batch] = np.take_along_axis(score(neighbors), counts[None, batch] - 1, 2)
        return losses, counts == 0


class RadiusNeighborsClassifier(RadiusEstimator, NeighborsClassifier):
    """Gives a query the class that the references within a radius vote for.

    Parameters
    ----------
    radius : float, "auto" or sequence of float, default=1.0
        "auto" and a sequence choose by leave-one-out.
    outlier_label : label, "most_frequent", "nearest" or a list with a label for each output
        The answer for an empty sphere; "nearest" is the label of the nearest reference. By
        default an empty sphere is an error if the radius was stated, and "nearest" if chosen.
        With `class_weight`, that error is a warning, and the heaviest class is the answer.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, tie_break, class_weight
        As in `KNeighborsClassifier`.
    equidistant : {"share", "first"}, default="share"
        Where the nearest reference decides and several are as near, they share or the first wins.

    Attributes
    ----------
    radius_ : float
        The radius in use.
    outlier_label_ : list or None
        The label of an empty sphere, for each output.
    classes_, metric_, error_curve_, metric_errors_, index_
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(radius=2, outlier_label="unknown")
    >>> model.fit([[0], [1], [5]], ["a", "a", "b"]).predict([[2], [9]]).tolist()
    ['a', 'unknown']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **VOTE_CONSTRAINTS,
        "radius": _RADIUS_CONSTRAINT,
        "outlier_label": [Real, "boolean", str, "array-like", None],
    }

    def __init__(
        self,
        radius: Any = 1.0,
        *,
        weights: WeightRule = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "first",
        class_weight: Any = None,
        equidistant: str = "share",
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.outlier_label = outlier_label
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.tie_break = tie_break
        self.class_weight = class_weight
        self.equidistant = equidistant

    def _falls_back(self) -> bool:
        if self.outlier_label is None:
            return super()._falls_back()
        return isinstance(self.outlier_label, str) and self.outlier_label == "nearest"

    def _only_counts(self) -> bool:
        """Say whether the totals of each class decide, so that no neighbour need be listed."""
        plain = self.weights in ("uniform", None) and self.tie_break == "first"
        return plain and not self.outputs_2d_

    def _settle(self, chosen: dict[str, Any], index: Index, training: Training) -> None:
        super()._settle(chosen, index, training)
        stated, outputs = self.outlier_label, self._output_classes()
        self.outlier_label_: Any = None
        if isinstance(stated, str) and stated == "most_frequent":
            self.outlier_label_ = [
                classes[count_votes(np.bincount(labels, training.weights)[None]).positions[0]]
                for classes, labels in zip(outputs, training.targets.T, strict=True)
            ]
        elif stated is not None and not self._falls_back():
            self.outlier_label_ = [stated] * len(outputs) if np.isscalar(stated) else list(stated)
            _check_outlier_labels(self.outlier_label_, outputs)

    def _verdicts(self, queries: Queries) -> list[Verdict]:
        verdicts = [self._counted(queries)] if self._only_counts() else self._listed(queries)
        empty = np.flatnonzero(verdicts[0].positions == NO_CLASS)
        if self._falls_back() and len(empty):
            for verdict, stand_in in zip(
                verdicts, self._votes(self._stand_ins(queries, empty)), strict=True
            ):
                verdict.positions[empty], verdict.shares[empty] = stand_in[:2]
        return [self._with_outliers(verdict, output) for output, verdict in enumerate(verdicts)]

    def _counted(self, queries: Queries) -> Verdict:
        labels, weights = self.targets_[:, 0], self.reference_weights_
        return count_votes(self.index_.sphere_votes(queries, self._radius(), labels, weights)[:, 0])

    def _listed(self, queries: Queries) -> list[Verdict]:
        batches, parts = [], []
        for batch, neighbors in self._spheres(queries):
            batches.append(batch)
            parts.append(self._votes(neighbors))
        order = np.concatenate(batches).argsort()
        joined = map(Verdict.joined, zip(*parts, strict=True))
        return [Verdict(verdict.positions[order], verdict.shares[order]) for verdict in joined]

    def _with_outliers(self, verdict: Verdict, output: int) -> Verdict:
        empty = verdict.positions == NO_CLASS
        if self._falls_back() or not empty.any():
            return self._or_prior(verdict, output)
        if self.outlier_label_ is None:
            found = f"No neighbors found within {self._radius()} of {empty.sum()} of the queries"
            advice = 'Use a larger radius, radius="auto", or an outlier_label.'
            if self.class_weight is None:
                raise ValueError(f"{found}, so they have no class. {advice}")
            warnings.warn(f"{found}, so the class weights decide them. {advice}", stacklevel=2)
            return self._or_prior(verdict, output)
        label = self.outlier_label_[output]
        position = np.flatnonzero(self._output_classes()[output] == label)
        if len(position):
            verdict.positions[empty], verdict.shares[empty, position] = position, 1
        else:
            message = f"Outlier label {label} is not in training classes, so its shares are all 0."
            warnings.warn(message, stacklevel=2)
        return verdict

    def _output_labels(self, output: int, positions: Rows) -> NDArray[Any]:
        classes = self._output_classes()[output]
        if self.outlier_label_ is None:
            return classes[positions]
        return with_extra_label(classes, self.outlier_label_[output], "outlier_label")[positions]

    def _sphere_losses(
        self, index: Index, training: Training, radii: Floats, holdout: Holdout, held: Rows
    ) -> tuple[Floats, NDArray[np.bool_]]:
        if not self._only_counts():
            return super()._sphere_losses(index, training, radii, holdout, held)
        labels = training.targets[:, 0]
        votes = index.sphere_votes(holdout, radii, labels, training.weights)
        return vote_losses(votes, labels[held]), votes.sum(axis=2) == 0


class RadiusNeighborsRegressor(RadiusEstimator, NeighborsRegressor):
    """Gives a query the weighted mean of the values of the references within a radius.

    The parameters and attributes are those of `RadiusNeighborsClassifier`, less the ones about
    classes. An empty sphere gives NaN if the radius was stated, and the value of the nearest
    reference if it was chosen.

    Examples
    --------
    >>> RadiusNeighborsRegressor(radius=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MEAN_CONSTRAINTS,
        "radius": _RADIUS_CONSTRAINT,
    }

    def __init__(
        self,
        radius: Any = 1.0,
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
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.equidistant = equidistant

    def _means(self, queries: Queries) -> Floats:
        means = np.empty((count_queries(queries), self.targets_.shape[1]))
        for batch, neighbors in self._spheres(queries):
            means[batch] = self._weighted_means(neighbors)
        if self._falls_back():
            empty = np.flatnonzero(np.isnan(means[:, 0]))
            means[empty] = self._weighted_means(self._stand_ins(queries, empty))
            return self._or_overall_mean(means)
        if np.isnan(means).any():
            message = "Some queries have no neighbors within the radius, and are predicted as NaN."
            warnings.warn(message, stacklevel=4)
        return means


def _check_outlier_labels(labels: list[Any], outputs: list[NDArray[Any]]) -> None:
    if len(labels) != len(outputs):
        raise ValueError(
            f"outlier_label has {len(labels)} labels, but y has {len(outputs)} outputs."
        )
    for label, classes in zip(labels, outputs, strict=True):
        with_extra_label(classes, label, "outlier_label")
