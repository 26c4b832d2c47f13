"""The ideal etalon: the fewest free points that classify the training rows as well as any."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from nearkin.classifiers.geometric import GeometricClassifier
from nearkin.classifiers.ideal_etalon.placement import STEEPNESS, Etalons, Placement
from nearkin.classifiers.information_weight.object_weights import (
    Columns,
    object_weights,
    vote_weights,
)
from nearkin.core.arrays import Array, Floats, Rows
from nearkin.core.blas import one_blas_thread
from nearkin.estimators.base import Verdict
from nearkin.estimators.declaring import Count, Range, estimator
from nearkin.estimators.shares import shares_of_distances
from nearkin.metrics.learned.labels import class_members
from nearkin.search import Data, Index, pairwise_distances

_PATIENCE = 2  # rounds in a row that may gain nothing


@estimator
class IdealEtalonClassifier(GeometricClassifier):
    """A few points for each class, moved and multiplied until they classify well.

    Each class starts with its mean and one of its rows. A round moves all etalons to lower the
    training error, and then adds one to each class that still has errors. The smallest set
    within `tol` of the best accuracy is kept.

    Parameters
    ----------
    rule : {"nearest", "sum"}, default="nearest"
        A query goes to the class of the nearest etalon, or to the class with the least weighted
        sum of distances to its etalons.
    max_etalons : int, optional
        The most etalons in all. At least the number of classes.
    max_rounds : int, default=15
    tol : float, default=0.005
        The gain in training accuracy that justifies more etalons.
    standardize : bool, default=True
        Whether to give each feature mean 0 and variance 1 first.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads for the searches. All cores by default.

    Attributes
    ----------
    etalons_ : array of shape (etalons, features)
        In the units of `X`. They mark the boundaries, and need not look like real rows.
    etalon_labels_ : array of shape (etalons,)
    sizes_, accuracies_ : arrays
        Each number of etalons that was tried, ascending, and the best training accuracy with it.

    Examples
    --------
    >>> from nearkin import IdealEtalonClassifier
    >>> X, y = [[0], [1], [5], [6], [10], [11]], ["out", "out", "in", "in", "out", "out"]
    >>> model = IdealEtalonClassifier().fit(X, y)
    >>> model.etalon_labels_.tolist()
    ['in', 'out', 'out']
    >>> model.predict([[-1], [5.5], [12]]).tolist()
    ['out', 'in', 'out']
    """

    rule: Literal["nearest", "sum"] = "nearest"
    _: KW_ONLY
    max_etalons: Count | None = None
    max_rounds: Count = 15
    tol: Annotated[float, Range(0, 1)] = 0.005
    n_jobs: int | None = None

    _saved = ("placed_", "index_", "sizes_", "accuracies_")

    @one_blas_thread()
    def fit(self, X: Data, y: ArrayLike) -> Self:
        """Place the etalons for the rows `X` and their labels `y`."""
        points, labels = self._start_fit(X, y)
        if self.max_etalons is not None and self.max_etalons < len(self.classes_):
            raise ValueError(
                f"max_etalons is {self.max_etalons}, but each of the {len(self.classes_)} classes "
                "needs an etalon."
            )
        if len(self.classes_) == 1:
            tried = [(Etalons(points.mean(axis=0, keepdims=True), labels[:1]), 1.0)]
        else:
            tried = self._search(Placement(points, labels, self.n_jobs))
        sizes = np.array([len(etalons.labels) for etalons, _ in tried])
        accuracies = np.array([accuracy for _, accuracy in tried])
        self.placed_ = self._smallest_good(tried)
        self.index_ = Index(self.placed_.points, n_jobs=self.n_jobs)
        self.sizes_ = np.unique(sizes)
        self.accuracies_ = np.array([accuracies[sizes == size].max() for size in self.sizes_])
        return self

    @property
    def etalons_(self) -> Floats:
        return self.scaling_.restore(self.placed_.points)

    @property
    def etalon_labels_(self) -> Array:
        return self.classes_[self.placed_.labels]

    def _search(self, placement: Placement) -> list[tuple[Etalons, float]]:
        """Return each set of etalons that was tried, with its training accuracy."""
        random = check_random_state(self.random_state)
        cap = self.max_etalons or len(self.classes_) * (self.max_rounds + 1)
        etalons = _first_etalons(placement.points, placement.labels, cap, random)
        tried, level, stalls = [], 0.0, 0
        while True:
            etalons = placement.moved(_weighted(etalons) if self.rule == "sum" else etalons)
            wrong = placement.wrong(etalons)
            accuracy, room = 1 - float(wrong.mean()), cap - len(etalons.labels)
            tried.append((etalons, accuracy))
            level, stalls = (accuracy, 0) if accuracy > level + self.tol else (level, stalls + 1)
            finished = accuracy >= 1 - self.tol or stalls == _PATIENCE
            if finished or not room or len(tried) == self.max_rounds:
                break
            etalons = placement.grown(etalons, wrong, room, random)
        if self.rule == "nearest":
            floor = max(accuracy for _, accuracy in tried) - self.tol
            for rest, accuracy in placement.thinned(self._smallest_good(tried)):
                tried.append((rest, accuracy))
                if accuracy < floor:
                    break
        return tried

    def _smallest_good(self, tried: list[tuple[Etalons, float]]) -> Etalons:
        floor = max(accuracy for _, accuracy in tried) - self.tol
        good = (etalons for etalons, accuracy in tried if accuracy >= floor)
        return min(good, key=lambda etalons: len(etalons.labels))

    def _values_per_query(self) -> int:
        return max(len(self.placed_.labels), self.n_features_in_)

    def _classify(self, queries: Array) -> Verdict:
        distances = self.placed_.class_distances(self.index_.distances(self._points(queries)))
        # Near a boundary, the loss of the fit is the rival's share under these powers.
        power = STEEPNESS["nearest"] if self.placed_.weights is None else STEEPNESS["sum"] / 2
        return Verdict.of_shares(shares_of_distances(distances, power))


def _first_etalons(
    points: Floats, labels: Rows, cap: int, random: np.random.RandomState
) -> Etalons:
    """Give each class its mean, and one of its rows as well, largest class first, up to `cap`."""
    members = class_members(labels)
    largest = np.argsort(-np.bincount(labels), kind="stable")[: cap - len(members)]
    starts = [points[rows].mean(axis=0) for rows in members]
    starts += [points[random.choice(members[label])] for label in largest]
    owners = np.r_[np.arange(len(members)), largest]
    order = np.argsort(owners, kind="stable")
    return Etalons(np.array(starts)[order], owners[order])


def _weighted(etalons: Etalons) -> Etalons:
    """Weigh the etalons of each class as the literal information weights weigh rows."""
    distances, weights = pairwise_distances(etalons.points, n_jobs=1), []
    for label, own in enumerate(class_members(etalons.labels)):
        foreign = np.flatnonzero(etalons.labels != label)
        columns = Columns(distances[:, own].__getitem__, own, foreign, np.inf, zero_diagonal=True)
        weights.append(vote_weights(object_weights(columns)))
    return etalons._replace(weights=np.concatenate(weights))
