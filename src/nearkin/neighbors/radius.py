"""Classification and regression by the references within a radius."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from nearkin.core.arrays import Array, Floats, Rows, Table
from nearkin.estimators.base import Classifier, Verdict, in_blocks, labels_of, with_extra_label
from nearkin.estimators.declaring import Auto, Candidates, PerRow, estimator
from nearkin.estimators.indexed import CheckedQueries
from nearkin.estimators.targets import ClassTargets, ClassWeight, ValueTargets, overall_totals
from nearkin.estimators.voting import Equidistant, TieBreak, Voting, WeightRule
from nearkin.neighbors import living
from nearkin.neighbors.queries import Radius, RadiusQueries
from nearkin.neighbors.spheres import SphereVoting, by_sphere, try_radii
from nearkin.search import Data, Queries


@estimator
class RadiusNeighborsClassifier(RadiusQueries, Classifier[CheckedQueries]):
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

    radius: Radius | Auto | Candidates | None = 1.0
    _: KW_ONLY
    weights: WeightRule = "uniform"
    outlier_label: float | bool | str | Sequence[object] | None = None
    tie_break: TieBreak = "first"
    class_weight: ClassWeight = None
    equidistant: Equidistant = "share"

    _saved = ("outlier_label_",)

    def fit(
        self, X: Data, y: ArrayLike, sample_weight: PerRow = None, groups: PerRow = None
    ) -> Self:
        """Keep the references and make the automatic choices, as `KNeighborsClassifier` does."""
        self.targets_: ClassTargets
        table = self._fit_targets(X, y, sample_weight)
        self._follow_targets()
        _fit_with_radius(self, table, groups)
        return self

    partial_fit = living.partial_fit
    predict = living.predict
    predict_proba = living.predict_proba

    def labels_at(self, positions: Rows) -> Array:
        """Return the labels at these positions, with the outlier label for -1."""
        if self.outlier_label_ is None:
            return super().labels_at(positions)
        outputs = zip(self._outputs(), self.outlier_label_, strict=True)
        return labels_of([with_extra_label(*each, "outlier_label") for each in outputs], positions)

    def _classify(self, queries: CheckedQueries) -> Verdict:
        batches, verdicts = [], []
        for batch, totals, poll in self._spheres().tallies(self.index_, queries, self.radius_):
            if (empty := ~totals.any(axis=1)).any():
                totals[empty] = self._outlier_totals(int(empty.sum()))
            batches.append(batch)
            verdicts.append(self.targets_.verdict(totals, poll)[:2])
        order = np.concatenate(batches).argsort()
        positions, shares = (np.concatenate(parts)[order] for parts in zip(*verdicts, strict=True))
        return Verdict(positions, shares)

    def _follow_targets(self) -> None:
        self.outlier_label_ = self._checked_outlier_labels()

    def _spheres(self) -> SphereVoting[ClassTargets]:
        voting = Voting(self.targets_, by_sphere(self.weights), self.equidistant, self.tie_break)
        if self.outlier_label is None:
            return SphereVoting(voting, bool(self._open_params()))
        return SphereVoting(voting, _is_word(self.outlier_label, "nearest"))

    def _checked_outlier_labels(self) -> list[object] | None:
        stated, outputs = self.outlier_label, self._outputs()
        if stated is None or _is_word(stated, "nearest"):
            return None
        if _is_word(stated, "most_frequent"):
            commonest = self.targets_.verdict(overall_totals(self.targets_)[None]).positions
            return [classes[at] for classes, at in zip(outputs, commonest.flat, strict=True)]
        labels = [stated] * len(outputs) if np.isscalar(stated) else list(cast(Array, stated))
        if len(labels) != len(outputs):
            raise ValueError(
                f"outlier_label has {len(labels)} labels, but y has {len(outputs)} outputs."
            )
        for label, classes in zip(labels, outputs, strict=True):
            with_extra_label(classes, label, "outlier_label")
        return labels

    def _outlier_totals(self, n_empty: int) -> Floats:
        """Return the votes for an empty sphere."""
        if self.outlier_label_ is None:
            found = f"No neighbors found within {self.radius_} of {n_empty} of the queries"
            advice = 'Use a larger radius, radius="auto", or an outlier_label.'
            if self.class_weight is None:
                raise ValueError(f"{found}, so they have no class. {advice}")
            warnings.warn(f"{found}, so the class weights decide them. {advice}", stacklevel=2)
            return overall_totals(self.targets_)
        votes = []
        for label, classes in zip(self.outlier_label_, self._outputs(), strict=True):
            votes.append(classes == label)
            if not votes[-1].any():
                message = f"Outlier label {label} is not in training classes, so its shares are 0."
                warnings.warn(message, stacklevel=2)
        return np.concatenate(votes)


@estimator
class RadiusNeighborsRegressor(RegressorMixin, RadiusQueries):
    """Gives a query the weighted mean of the values of the references within a radius.

    The parameters and attributes are those of `RadiusNeighborsClassifier`, less the ones about
    classes. An empty sphere gives NaN if the radius was stated, and the value of the nearest
    reference if it was chosen.

    Examples
    --------
    >>> RadiusNeighborsRegressor(radius=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    radius: Radius | Auto | Candidates | None = 1.0
    _: KW_ONLY
    weights: WeightRule = "uniform"
    equidistant: Equidistant = "share"

    def fit(
        self, X: Data, y: ArrayLike, sample_weight: PerRow = None, groups: PerRow = None
    ) -> Self:
        """Keep the references and make the automatic choices, as `KNeighborsClassifier` does."""
        self.targets_: ValueTargets
        _fit_with_radius(self, self._fit_targets(X, y, sample_weight), groups)
        return self

    partial_fit = living.partial_fit

    def predict(self, X: Queries, *, where: ArrayLike | None = None) -> Floats:
        """Return the weighted mean of the values around each query, of the references `where`."""
        if where is not None:
            return living.among(self, where).predict(X)
        means = in_blocks(self._means, self._checked(X), self._values_per_query())
        if np.isnan(means).any():
            message = "Some queries have no neighbors within the radius, and are predicted as NaN."
            warnings.warn(message, stacklevel=2)
        return means

    def _means(self, queries: CheckedQueries) -> Floats:
        totals = np.empty((queries.shape[0], self.targets_.ballots.width))
        for batch, sums, _ in self._spheres().tallies(self.index_, queries, self.radius_):
            totals[batch] = sums
        return self.targets_.means(totals)

    def _spheres(self) -> SphereVoting[ValueTargets]:
        voting = Voting(self.targets_, by_sphere(self.weights), self.equidistant)
        return SphereVoting(voting, bool(self._open_params()))


def _fit_with_radius(
    model: RadiusNeighborsClassifier | RadiusNeighborsRegressor, X: Table, groups: PerRow
) -> None:
    try_on = partial(try_radii, model.radius, model._spheres())
    model._fit_index(X, groups, try_on)
    model.fitted_radius_ = cast(float, model.chosen_.get("radius", model.radius))
    if "radius" in model.chosen_:  # as a lone candidate, it keeps its answer for an empty sphere
        model.chosen_["radius"] = [model.fitted_radius_]


def _is_word(value: object, word: str) -> bool:
    return isinstance(value, str) and value == word
