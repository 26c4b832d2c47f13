"""Nested hyperspheres: where the spheres of the classes overlap, look again at the overlap."""

from collections import deque
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from nearkin.classifiers.geometric import GeometricClassifier
from nearkin.core.arrays import Array, Floats, Mask, Rows
from nearkin.core.maps import project
from nearkin.estimators.base import Verdict, block_slices, in_blocks
from nearkin.estimators.declaring import Range, estimator
from nearkin.estimators.shares import shares_of_distances
from nearkin.estimators.targets import ClassTargets
from nearkin.estimators.voting import Equidistant, Voting
from nearkin.metrics.learned.labels import class_members
from nearkin.search import Data, Index

_RADIUS_SLACK = 1 + 1e-9  # a member stays inside on a CPU that rounds differently
_LARGEST_OVERLAP = 0.9  # spheres that settle less than a tenth of their rows give way to a cut
_SHARE_POWER = 8
_RIVALS = 8  # stored rows that are consulted for the shares; the nearest alone decides


class Leaf(NamedTuple):
    """Rows of one class, or rows that cannot be told apart."""

    labels: Rows
    shares: Floats


class Spheres(NamedTuple):
    """A sphere for each class. Node `child`, if any, decides the queries inside two or more."""

    labels: Rows
    centres: Floats
    radii: Floats
    child: int | None


class Cut(NamedTuple):
    """Node `child` decides where `x @ direction <= threshold`, and the node after it elsewhere."""

    direction: Floats
    threshold: float
    child: int


class Store(NamedTuple):
    """Rows kept for the nearest neighbour rule, sorted by class."""

    labels: Rows
    rows: Rows
    references: Index


Node = Leaf | Spheres | Cut | Store


@estimator
class SplittingEtalonClassifier(GeometricClassifier):
    """A sphere around each class, then smaller spheres around the rows where they overlap.

    Parameters
    ----------
    hybrid : bool, default=True
        Whether to store the rows that are still in an overlap after `max_levels`, and decide
        there by the nearest of them. If False no row is stored: the nesting goes on to the end,
        with a cut wherever spheres no longer help.
    max_levels : int, default=3
        The hybrid's levels of spheres.
    condense : bool, default=False
        Whether the hybrid thins its store by Hart's rule.
    standardize : bool, default=True
        Whether to give each feature mean 0 and variance 1 first.
    random_state : int, RandomState or None, default=0
        Seeds the order of condensing.
    n_jobs : int, optional
        Threads. All cores by default.
    equidistant : {"share", "first"}, default="share"
        Stored rows that are equally near share the answer, or the first of their classes has it.

    Attributes
    ----------
    stored_rows_ : array of int
        The training rows that the hybrid keeps.
    n_spheres_, n_cuts_ : int

    Examples
    --------
    >>> from nearkin import SplittingEtalonClassifier
    >>> X, y = [[0], [1], [6], [5], [10], [11]], ["a", "a", "a", "b", "b", "b"]
    >>> model = SplittingEtalonClassifier(max_levels=1).fit(X, y)
    >>> model.stored_rows_.tolist()
    [2, 3]
    >>> model.predict([[2], [5.8], [9]]).tolist()
    ['a', 'a', 'b']
    """

    _: KW_ONLY
    hybrid: bool = True
    max_levels: Annotated[int, Range(0)] = 3
    condense: bool = False
    n_jobs: int | None = None
    equidistant: Equidistant = "share"

    _saved = ("nodes_",)

    def fit(self, X: Data, y: ArrayLike) -> Self:
        """Build the spheres around the rows `X`, whose labels are `y`."""
        points, labels = self._start_fit(X, y)
        self.nodes_: list[Node] = []
        waiting = deque([np.argsort(labels, kind="stable")])
        while waiting:
            child = len(self.nodes_) + len(waiting)
            node, parts = self._node(points, labels, waiting.popleft(), child)
            self.nodes_.append(node)
            waiting.extend(parts)
        return self

    @property
    def stored_rows_(self) -> Rows:
        last = self.nodes_[-1]
        return np.sort(last.rows) if isinstance(last, Store) else np.empty(0, np.intp)

    @property
    def n_spheres_(self) -> int:
        return sum(len(node.radii) for node in self.nodes_ if isinstance(node, Spheres))

    @property
    def n_cuts_(self) -> int:
        return sum(isinstance(node, Cut) for node in self.nodes_)

    def _node(self, X: Floats, y: Rows, rows: Rows, child: int) -> tuple[Node, list[Rows]]:
        """Return the node for `rows`, and the rows of its children, which start at `child`."""
        points = X[rows]
        present, labels, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
        if len(present) == 1 or (points == points[0]).all():
            return Leaf(present, counts / len(rows)), []
        if self.hybrid and len(self.nodes_) == self.max_levels:
            return self._store(points, y[rows], rows), []
        centres = np.array([points[own].mean(axis=0) for own in class_members(labels)])
        radii, overlap = self._radii_and_overlap(points, labels, centres)
        if not overlap.any():
            return Spheres(present, centres, radii, None), []
        if self.hybrid and overlap.all():
            return self._store(points, y[rows], rows), []
        if self.hybrid or overlap.mean() <= _LARGEST_OVERLAP:
            return Spheres(present, centres, radii, child), [rows[overlap]]
        first, second = np.argsort(-counts, kind="stable")[:2]
        cut = _median_cut(points, centres[first] - centres[second], child)
        below = _along(points, cut.direction) <= cut.threshold
        return cut, [rows[below], rows[~below]]

    def _radii_and_overlap(
        self, points: Floats, labels: Rows, centres: Floats
    ) -> tuple[Floats, Mask]:
        index, radii = Index(centres, n_jobs=self.n_jobs), np.zeros(len(centres))
        for part in block_slices(len(points), len(centres)):
            own = np.take_along_axis(index.distances(points[part]), labels[part, None], axis=1)
            np.maximum.at(radii, labels[part], own[:, 0] * _RADIUS_SLACK)
        inside = in_blocks(lambda own: (index.distances(own) <= radii).sum(1), points, len(centres))
        return radii, inside > 1

    def _store(self, points: Floats, labels: Rows, rows: Rows) -> Store:
        if self.condense:
            order = check_random_state(self.random_state).permutation(np.arange(len(rows)))
            kept = Index(points, n_jobs=self.n_jobs).condense(labels, order)
            points, labels, rows = points[kept], labels[kept], rows[kept]
        return Store(labels, rows, Index(points, n_jobs=self.n_jobs))

    def _classify(self, queries: Array) -> Verdict:
        points = self._points(queries)
        shares = np.zeros((len(points), len(self.classes_)))
        waiting = [(0, np.arange(len(points)))]
        while waiting:
            position, rows = waiting.pop()
            if not len(rows):
                continue
            node = self.nodes_[position]
            if isinstance(node, Leaf):
                shares[rows[:, None], node.labels] = node.shares
            elif isinstance(node, Cut):
                below = _along(points[rows], node.direction) <= node.threshold
                waiting += [(node.child, rows[below]), (node.child + 1, rows[~below])]
            elif isinstance(node, Store):
                shares[rows] = _nearest_shares(node, self._voting(node), points[rows])
            else:
                distances = Index(node.centres, n_jobs=self.n_jobs).distances(points[rows])
                if node.child is not None:
                    overlap = (distances <= node.radii).sum(axis=1) > 1
                    waiting.append((node.child, rows[overlap]))
                    rows, distances = rows[~overlap], distances[~overlap]
                shares[rows[:, None], node.labels] = _sphere_shares(distances, node.radii)
        return Verdict.of_shares(shares)

    def _voting(self, store: Store) -> Voting[ClassTargets]:
        targets = ClassTargets(store.labels[:, None], (len(self.classes_),))
        return Voting(targets, equidistant=self.equidistant)


def _along(points: Floats, direction: Floats) -> Floats:
    return project(points, np.zeros(len(direction)), direction[:, None])[:, 0]


def _median_cut(points: Floats, direction: Floats, child: int) -> Cut:
    """Halve the points along `direction`, or along the widest feature if they don't vary there."""
    values = np.sort(_along(points, direction))
    if values[0] == values[-1]:
        direction = np.zeros(len(direction))
        direction[np.ptp(points, axis=0).argmax()] = 1
        values = np.sort(_along(points, direction))
    steps = np.flatnonzero(values[:-1] < values[1:])
    step = steps[np.abs(steps + 1 - len(values) / 2).argmin()]
    low, high = values[step : step + 2]
    middle = (low + high) / 2
    return Cut(direction, float(middle if middle < high else low), child)


def _sphere_shares(distances: Floats, radii: Floats) -> Floats:
    """Favour the least `distance - radius`, by as much as it leads relative to that distance."""
    gaps = distances - radii
    winners = gaps.argmin(axis=1, keepdims=True)
    lead = gaps - np.take_along_axis(gaps, winners, axis=1)
    return shares_of_distances(np.take_along_axis(distances, winners, axis=1) + lead, _SHARE_POWER)


def _nearest_shares(store: Store, voting: Voting[ClassTargets], points: Floats) -> Floats:
    """Favour each class by its nearest row. Where classes are equally near, their rows vote."""
    found = voting.nearest(store.references, points, min(_RIVALS, len(store.labels)))
    votes = voting.verdict(voting.first(found, 1)).shares
    by_class = np.full(votes.shape, np.inf)
    for distances, rows in zip(found.distances.T[::-1], found.rows.T[::-1], strict=True):
        by_class[np.arange(len(points)), store.labels[rows]] = distances
    contested = np.count_nonzero(votes, axis=1)[:, None] > 1
    return np.where(contested, votes, shares_of_distances(by_class, _SHARE_POWER))
