"""Aidarkhanov's ensemble: a weighted sum of four measures of closeness to each class."""

from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linprog
from sklearn.utils import Tags, check_random_state

from nearkin.classifiers.hypersurface.classifier import HypersurfaceClassifier
from nearkin.classifiers.potential import PotentialClassifier
from nearkin.core.arrays import Array, Floats, Rows
from nearkin.core.blas import one_blas_thread
from nearkin.estimators.base import BLOCK_VALUES, Classifier, Verdict, in_blocks
from nearkin.estimators.copies import held_out_groups
from nearkin.estimators.declaring import Count, Seed, estimator
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.kmeans import cell_means, kmeans_cells
from nearkin.estimators.shares import fit_sharpness, shares_of_scores
from nearkin.metrics import MetricLike, record_of
from nearkin.neighbors.kneighbors import KNeighborsClassifier
from nearkin.neighbors.radius import RadiusNeighborsClassifier
from nearkin.search import Data, Holdout, Index

ALGORITHMS = ("neighbours", "sphere", "potential", "angle")
_MARGIN = 0.25
_EVENNESS = 1e-3  # the price of the largest coefficient, which picks among equal solutions
_FITTING_ROWS = 2000  # ample for four coefficients
_FITTING_ROWS_PER_REGION = 500
_GLOBAL_ROWS = 200  # a region of this many rows is halfway between its own solution and the whole's


@estimator
class AidarkhanovClassifier(Classifier[Array]):
    """Add up a neighbour count, a sphere count, a potential and an angle for each class.

    The angle grows with the class's score under `HypersurfaceClassifier`. Each algorithm tunes
    itself, and a linear programme on their held-out answers gives their coefficients.

    Parameters
    ----------
    metric : str or callable, default="seuclidean"
        For the neighbours, the sphere and the potential. Surfaces and regions always work on
        standardised features.
    metric_params : dict, optional
    n_regions : int, default=1
        Divide the space into so many k-means cells, each with its own coefficients, drawn toward
        those of the whole.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads. All cores by default.

    Attributes
    ----------
    coefficients_ : array of shape (4,)
        Of the neighbours, the sphere, the potential and the angle. They sum to 1.
    region_coefficients_ : array of shape (regions, 4)
    region_centres_ : array of shape (regions, features)
    voters_ : list
        The fitted classifiers for the neighbours, the sphere and the potential.
    hypersurface_ : HypersurfaceClassifier
        It and the voters know each class by its position in `classes_`.

    Examples
    --------
    >>> from nearkin import AidarkhanovClassifier
    >>> X, y = [[0], [1], [2], [10], [11], [12]], ["a", "a", "a", "b", "b", "b"]
    >>> model = AidarkhanovClassifier().fit(X, y)
    >>> model.coefficients_.round(2).tolist()
    [0.25, 0.25, 0.25, 0.25]
    >>> model.predict([[3], [9]]).tolist()
    ['a', 'b']
    """

    metric: MetricLike = "seuclidean"
    _: KW_ONLY
    metric_params: dict[str, object] | None = None
    n_regions: Count = 1
    random_state: Seed = 0
    n_jobs: int | None = None

    _saved = (
        "hypersurface_",
        "voters_",
        "coefficients_",
        "centres_",
        "region_coefficients_",
        "sharpness_",
        "medians_",
    )

    @one_blas_thread()
    def fit(self, X: Data, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the four algorithms on the rows `X` and their labels `y`, then the coefficients.

        Copies of a row, and rows of one of the `groups`, are held out together to tune it.
        """
        table, labels = self._start_fit(X, y)
        if record_of(self.metric).pairwise:
            raise ValueError('The surfaces need features, so metric cannot be "precomputed".')
        groups = held_out_groups(table, groups)
        random = check_random_state(self.random_state)
        seed = random.randint(2**31)
        self.hypersurface_ = HypersurfaceClassifier(random_state=seed, n_jobs=self.n_jobs)
        self.medians_ = None
        if record_of(self.metric).takes_nan:
            self.medians_ = np.ma.median(np.ma.masked_invalid(table), axis=0).filled(0)
        filled = self._filled(table)
        self.hypersurface_.fit(filled, labels, groups)
        self.voters_: list[IndexedEstimator] = [
            KNeighborsClassifier("auto", tie_break="nearest"),
            RadiusNeighborsClassifier("auto", outlier_label="nearest"),
            PotentialClassifier("power"),
        ]
        shared = {"metric": self.metric, "metric_params": self.metric_params, "n_jobs": self.n_jobs}
        for voter in self.voters_:
            voter.set_params(**shared).fit(table, labels, groups=groups)

        most = max(_FITTING_ROWS, _FITTING_ROWS_PER_REGION * self.n_regions)
        most = min(most, 4 * BLOCK_VALUES // len(self.classes_))
        rows, scores = self.hypersurface_._held_out_scores(filled, labels, groups, most)
        measures = self._measures(Holdout(rows, groups), scores)
        self.coefficients_ = solve_coefficients(measures, labels[rows])

        points = self.hypersurface_.scaling_.apply(filled)
        cells = np.zeros(len(table), np.intp)
        if self.n_regions > 1:
            cells = kmeans_cells(points, self.n_regions, random, self.n_jobs)
        self.centres_ = cell_means(points, cells)
        self.region_coefficients_ = np.tile(self.coefficients_, (len(self.centres_), 1))
        for cell in np.unique(cells[rows]) if self.n_regions > 1 else ():
            inside = cells[rows] == cell
            local = solve_coefficients(measures[inside], labels[rows[inside]])
            trust = inside.sum() / (inside.sum() + _GLOBAL_ROWS)
            self.region_coefficients_[cell] += trust * (local - self.coefficients_)
        closeness = _combined(measures, self.region_coefficients_[cells[rows]])
        self.sharpness_ = fit_sharpness(closeness, labels[rows])
        return self

    @property
    def region_centres_(self) -> Floats:
        return self.hypersurface_.scaling_.restore(self.centres_)

    def closeness(self, X: Data) -> Floats:
        """Return the weighted sum for each query and class, from 0 to 1. The largest wins."""
        return in_blocks(self._closeness, self._checked(X), self._values_per_query())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = record_of(self.metric).takes_nan
        return tags

    def _filled(self, table: Array) -> Array:
        """Fill the gaps for the surfaces. The metric sees them."""
        return table if self.medians_ is None else np.where(np.isnan(table), self.medians_, table)

    def _measures(self, queries: Array | Holdout, scores: Floats) -> Floats:
        """Return queries x classes x algorithms."""
        if not len(scores):
            return np.empty((*scores.shape, len(ALGORITHMS)))
        shares = [voter.predict_proba(queries) for voter in self.voters_]
        return np.stack([*shares, 0.5 + np.arctan(2 * scores) / np.pi], axis=2)

    def _closeness(self, queries: Array) -> Floats:
        coefficients, filled = self.region_coefficients_, self._filled(queries)
        if len(coefficients) > 1:
            regions = Index(self.centres_, n_jobs=self.n_jobs)
            coefficients = coefficients[regions.query(self.hypersurface_._points(filled))[1][:, 0]]
        scores = self.hypersurface_.class_scores(filled)
        return _combined(self._measures(queries, scores), coefficients)

    def _values_per_query(self) -> int:
        return max(len(ALGORITHMS) * len(self.classes_), self.n_features_in_)

    def _classify(self, queries: Array) -> Verdict:
        return Verdict.of_shares(shares_of_scores(self._closeness(queries), self.sharpness_))


def solve_coefficients(measures: Floats, labels: Rows) -> Floats:
    """Return the weights, summing to 1, under which rows fall least short of leading by a margin.

    `measures` is rows x classes x algorithms. A row's shortfall is that against its best rival.
    """
    n_rows, _, n_algorithms = measures.shape
    leads = measures[np.arange(n_rows), labels, None] - measures
    leads[np.arange(n_rows), labels] = np.inf
    rows, rivals = np.nonzero(leads.min(axis=2) < _MARGIN)  # any weights satisfy the others
    if not len(rows):
        return np.full(n_algorithms, 1 / n_algorithms)
    slacks = np.unique(rows, return_inverse=True)[1]
    # The unknowns are the coefficients, the largest of them, and each row's shortfall.
    owners = sparse.coo_array((np.ones(len(rows)), (np.arange(len(rows)), slacks)))
    inequalities = sparse.block_array(
        [
            [-leads[rows, rivals], None, -owners],
            [np.eye(n_algorithms), -np.ones((n_algorithms, 1)), None],
        ]
    )
    costs = np.r_[np.zeros(n_algorithms), _EVENNESS, np.ones(owners.shape[1])]
    limits = np.r_[np.full(len(rows), -_MARGIN), np.zeros(n_algorithms)]
    solution = linprog(costs, inequalities, limits, [costs == 0], [1])
    coefficients = np.maximum(solution.x[:n_algorithms], 0)
    return coefficients / coefficients.sum()


def _combined(measures: Floats, coefficients: Floats) -> Floats:
    return (measures * coefficients[:, None, :]).sum(axis=2)
