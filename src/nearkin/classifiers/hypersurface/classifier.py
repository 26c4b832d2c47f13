"""A polynomial surface between each two classes, through the midpoints of their boundary pairs."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from itertools import combinations
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nearkin.classifiers.geometric import GeometricClassifier
from nearkin.classifiers.hypersurface import polynomials
from nearkin.classifiers.hypersurface.boundary import Boundary, compactness
from nearkin.core.arrays import Array, Floats, Rows, sample_rows
from nearkin.core.blas import one_blas_thread
from nearkin.core.limits import check_count, check_size
from nearkin.core.threads import thread_count
from nearkin.estimators.base import Verdict, block_slices, in_blocks
from nearkin.estimators.copies import held_out_groups
from nearkin.estimators.declaring import Auto, Positive, Range, estimator
from nearkin.estimators.folds import stratified_folds
from nearkin.estimators.shares import fit_sharpness, shares_of_scores
from nearkin.metrics.learned.labels import class_members
from nearkin.search import Data, Holdout, Index

MAX_SURFACE_CLASSES = 1000  # each two of them need a surface
_MAX_EQUATION_TERMS = 5_000_000
_RIDGES = (1.0, 0.1, 0.01, 1e-3, 1e-4)
_HIGH_DEGREE_MONOMIALS = 300
_FOLDS = 3
_TUNING_SURFACES = 10
_TUNING_ROWS = 2000  # of each class


@estimator
class HypersurfaceClassifier(GeometricClassifier):
    """Polynomial surfaces between the classes, with equations that can be read.

    Each row is paired with its nearest row of another class, and ridge regression fits a
    polynomial that is 0 at the midpoints of the pairs and 1 and -1 at their ends. A class scores
    the least of its surfaces against the others, and the largest score wins.

    Parameters
    ----------
    degree : int from 1 to 7, or "auto", default="auto"
    ridge : float or "auto", default="auto"
        "auto" takes the fewest errors in three folds, on the classes that lie closest.
    max_pairs : int, default=300
        The most boundary pairs for one surface.
    standardize : bool, default=True
        Whether to give each feature mean 0 and variance 1 first. If False they share one unit.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads for the searches and predictions. All cores by default.

    Attributes
    ----------
    degree_ : int
    ridge_ : float
    boundary_pairs_ : array of shape (pairs, 2)
        Training rows. They are grouped by surface, and shortest first within each.
    compactness_ : array of shape (classes,)
        A class's least distance to a foreign row over its diameter. Above 1 it is compact.

    Examples
    --------
    >>> from nearkin import HypersurfaceClassifier
    >>> X, y = [[0], [1], [3], [4]], ["low", "low", "high", "high"]
    >>> model = HypersurfaceClassifier(degree=1, ridge=1e-4).fit(X, y)
    >>> model.equation("high", "low", feature_names=["dose"], digits=2)
    '0.57*(dose - 2)'
    >>> model.compactness_.round(6).tolist()
    [2.0, 2.0]
    """

    degree: Annotated[int, Range(1, 7, "[]")] | Auto = "auto"
    _: KW_ONLY
    ridge: Positive | Auto = "auto"
    max_pairs: Annotated[int, Range(1, 5000, "[]")] = 300
    n_jobs: int | None = None

    _saved = ("degree_", "ridge_", "sharpness_", "surfaces_", "boundary_pairs_", "compactness_")

    @one_blas_thread()
    def fit(self, X: Data, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit a surface between each two classes of the rows `X`, whose labels are `y`.

        Copies of a row, and rows of one of the `groups`, are held out together to tune it.
        """
        points, labels = self._start_fit(X, y)
        check_count(len(self.classes_), MAX_SURFACE_CLASSES, "classes to part by surfaces")
        members = class_members(labels)
        self._tune(points, labels, held_out_groups(X, groups))
        # Two classes have as many pairs as rows at most, and each pair adds a midpoint.
        n_supports = min(3 * self.max_pairs, 4 * len(points) // len(members))
        size = polynomials.stored_values(points.shape[1], self.degree_, n_supports)
        check_size((math.comb(len(members), 2), size), 8, "The surfaces")
        self.surfaces_, self.boundary_pairs_ = self._fit_surfaces(points, members)
        self.compactness_ = compactness(points, members, self.n_jobs)
        return self

    def class_scores(self, X: Data) -> Floats:
        """Return each class's least surface against the others: queries x classes."""
        return in_blocks(self._own_scores, self._checked(X), self._values_per_query())

    def equation(
        self,
        first: object = None,
        second: object = None,
        *,
        feature_names: Sequence[str] | None = None,
        max_terms: int | None = None,
        digits: int = 6,
    ) -> str:
        """Return the polynomial that is positive for class `first` and negative for `second`.

        It is in the units of `X`, with each feature measured from its mean. The terms that vary
        most over the training rows come first.

        Parameters
        ----------
        first, second : labels
            With two classes they may be left out, and the later class is the positive one.
        feature_names : sequence of str, optional
            By default the columns of the table that was fitted, or x0, x1 and so on.
        max_terms : int, optional
            Show only so many terms, and "..." for the rest.
        digits : int, default=6
            Significant digits of the coefficients. Terms far below that precision are left out.
        """
        check_is_fitted(self)
        if first is None and second is None and len(self.classes_) == 2:
            second, first = self.classes_.tolist()
        surface, sign = self._surface_between(first, second)
        n_terms = polynomials.count_monomials(self.n_features_in_, self.degree_)
        check_count(n_terms, _MAX_EQUATION_TERMS, f"terms in an equation of degree {self.degree_}")
        coefficients = sign * self.surfaces_.expanded(surface)
        factors = polynomials.monomials(self.n_features_in_, self.degree_)
        sizes = np.abs(coefficients)
        n_visible = np.count_nonzero(sizes > sizes.max() / 10 ** (digits + 2))
        order = np.argsort(-sizes, kind="stable")[:n_visible]
        shown = order[:max_terms]
        units = np.append(1, self.scaling_.factors)[factors[shown]].prod(axis=1)
        variables = self._variables(feature_names, digits)
        text = polynomials.written(coefficients[shown] * units, factors[shown], variables, digits)
        return text + " + ..." * (len(shown) < len(order))

    def _surface_between(self, first: object, second: object) -> tuple[int, int]:
        """Return the position of the surface between two labels, and its sign for `first`."""
        known = self.classes_.tolist()
        if first not in known or second not in known or first == second:
            raise ValueError(f"Name two of the classes {known}, not {first!r} and {second!r}.")
        low, high = sorted([known.index(first), known.index(second)])
        position = low * (2 * len(known) - low - 1) // 2 + high - low - 1
        return position, 1 if known[low] == first else -1

    def _variables(self, names: Sequence[str] | None, digits: int) -> list[str]:
        if names is None:
            numbered = [f"x{column}" for column in range(self.n_features_in_)]
            names = getattr(self, "feature_names_in_", numbered)
        if len(names) != self.n_features_in_:
            raise ValueError(f"Got {len(names)} names for {self.n_features_in_} features.")
        variables = []
        for name, centre, scale in zip(
            names, self.scaling_.centre, self.scaling_.scale, strict=True
        ):
            # The mean is rounded relative to the spread, which a large offset would swamp.
            mean = round(float(centre), digits - int(np.log10(scale or 1)))
            name = str(name) if str(name).isidentifier() else f"`{name}`"
            size = repr(abs(mean)).removesuffix(".0")
            variables.append(f"({name} {'-' if mean > 0 else '+'} {size})" if mean else name)
        return variables

    def _tune(self, points: Floats, labels: Rows, groups: Rows | None) -> None:
        """Choose the degree and the ridge, and scale the shares, on held-out rows."""
        degrees = _degrees(points.shape[1]) if self.degree == "auto" else [int(self.degree)]
        ridges = _RIDGES if self.ridge == "auto" else [float(self.ridge)]
        margins = [np.empty((len(degrees), len(ridges), 0))]  # positive where a surface is right
        closest = _closest_classes(points, labels, groups, self.n_jobs)
        random = check_random_state(self.random_state)
        for train, held in stratified_folds(labels, groups, _FOLDS, random):
            for pair in closest:
                first, second = (points[train[label][:_TUNING_ROWS]] for label in pair)
                grid = Boundary(first, second, self.max_pairs, self.n_jobs).fit(degrees, ridges)
                for sign, label in zip((1, -1), pair, strict=True):
                    margins.append(sign * grid.values(points[held[label][:_TUNING_ROWS]]))
        joined = np.concatenate(margins, axis=2)
        degree, ridge = divmod(int((joined <= 0).sum(axis=2).argmin()), len(ridges))
        self.degree_, self.ridge_ = degrees[degree], ridges[ridge]
        scores = np.outer(joined[degree, ridge], [1, -1])
        self.sharpness_ = fit_sharpness(scores, np.zeros(len(scores), np.intp))

    def _fit_surfaces(
        self, points: Floats, members: list[Rows]
    ) -> tuple[polynomials.Surfaces, Rows]:
        pairs = [np.empty((0, 2), np.intp)]

        def between(own: Rows, other: Rows) -> polynomials.Surface:
            boundary = Boundary(points[own], points[other], self.max_pairs, self.n_jobs)
            pairs.append(np.column_stack([own[boundary.pairs[:, 0]], other[boundary.pairs[:, 1]]]))
            boundary.fit([self.degree_], [self.ridge_])
            weights, threshold = boundary.weights[0, 0], boundary.thresholds.item()
            return polynomials.Surface(boundary.supports, weights, threshold)

        surfaces = (between(own, other) for own, other in combinations(members, 2))
        degree = self.degree_ if len(members) > 1 else 1
        return polynomials.collect(surfaces, points.shape[1], degree), np.concatenate(pairs)

    def _held_out_scores(
        self, X: Array, labels: Rows, groups: Rows | None, most: int
    ) -> tuple[Rows, Floats]:
        """Return up to `most` training rows, and their scores by surfaces fitted without them."""
        points, random = self.scaling_.apply(X), check_random_state(self.random_state)
        rows, scores = [], []
        for train, held in stratified_folds(labels, groups, _FOLDS, random):
            surfaces = self._fit_surfaces(points, train)[0]
            rows.append(random.permutation(np.concatenate(held))[:most])
            for part in block_slices(len(rows[-1]), max(surfaces.width, points.shape[1])):
                scores.append(self._scores(surfaces, points[rows[-1][part]]))
            most -= len(rows[-1])
            if not most:
                break
        return np.concatenate(rows), np.concatenate(scores)

    def _scores(self, surfaces: polynomials.Surfaces, points: Floats) -> Floats:
        n_classes = len(self.classes_)
        if n_classes == 1:
            return np.zeros((len(points), 1))
        values = surfaces.values(points, thread_count(self.n_jobs))
        scores, start = np.full((len(points), n_classes), np.inf), 0
        for label in range(n_classes - 1):
            against_later = values[:, start : start + n_classes - label - 1]
            np.minimum(scores[:, label], against_later.min(axis=1), out=scores[:, label])
            np.minimum(scores[:, label + 1 :], -against_later, out=scores[:, label + 1 :])
            start += against_later.shape[1]
        return scores

    def _values_per_query(self) -> int:
        return max(self.surfaces_.width, self.n_features_in_)

    def _own_scores(self, queries: Array) -> Floats:
        return self._scores(self.surfaces_, self._points(queries))

    def _classify(self, queries: Array) -> Verdict:
        return Verdict.of_shares(shares_of_scores(self._own_scores(queries), self.sharpness_))


def _degrees(n_features: int) -> list[int]:
    high = (
        d for d in (5, 7) if polynomials.count_monomials(n_features, d) <= _HIGH_DEGREE_MONOMIALS
    )
    return [1, 2, 3, *high]


def _closest_classes(
    points: Floats, labels: Rows, groups: Rows | None, n_jobs: int | None
) -> list[tuple[int, int]]:
    """Return the pairs of classes whose rows are most often each other's neighbours."""
    n_classes = int(labels.max()) + 1
    pairs = list(combinations(range(n_classes), 2))
    if len(pairs) <= _TUNING_SURFACES:
        return pairs
    rows, k = sample_rows(len(points), _TUNING_ROWS), min(10, len(points) - 1)
    neighbours = Index(points, n_jobs=n_jobs).query(Holdout(rows, groups), k)[1]
    meetings = np.zeros((n_classes, n_classes))
    np.add.at(meetings, (labels[rows, None], labels[neighbours]), neighbours >= 0)
    meetings += meetings.T
    return sorted(pairs, key=lambda pair: -meetings[pair])[:_TUNING_SURFACES]
