"""The references that decided each prediction."""

from functools import singledispatch
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_is_fitted

from nearkin.classifiers.aidarkhanov import AidarkhanovClassifier
from nearkin.classifiers.charged.estimators import ChargedEstimator
from nearkin.classifiers.ideal_etalon.classifier import IdealEtalonClassifier
from nearkin.classifiers.information_weight.classifier import InformationWeightClassifier
from nearkin.classifiers.potential import PotentialClassifier
from nearkin.classifiers.splitting_etalon import Spheres, SplittingEtalonClassifier, Store
from nearkin.core.arrays import Array, Floats, Rows
from nearkin.core.inputs import Checked
from nearkin.core.limits import check_size
from nearkin.estimators.base import block_slices
from nearkin.estimators.indexed import CheckedQueries
from nearkin.estimators.targets import ClassTargets, Targets
from nearkin.estimators.voting import Voting
from nearkin.estimators.wrapped import last_features, last_step, settled
from nearkin.neighbors.kneighbors import KNeighbors
from nearkin.neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from nearkin.neighbors.spheres import list_spheres
from nearkin.search import Holdout, Index, Potential, Queries
from nearkin.search.terms import Neighbors
from nearkin.trust.rejecting import RejectingClassifier


class Explanation(NamedTuple):
    """A table with a line for each query and reference that voted on it, nearest first.

    `pandas.DataFrame(explanation._asdict())` makes a data frame of it.

    Attributes
    ----------
    query : array of int
        The query's position.
    rank : array of int
        The line's place among those of its query, from 0.
    row : array of int
        The training row; for an `IdealEtalonClassifier`, the row of `etalons_`.
    id : array
        That row's entry in `ids`, or else the row again.
    label : array
        The reference's class, or its value.
    distance : array of float
        In the units of the model's metric.
    share : array of float
        The reference's part of the whole vote, or its weight in the mean.
    """

    query: Rows
    rank: Rows
    row: Rows
    id: Array
    label: Array
    distance: Floats
    share: Floats


class _Votes(NamedTuple):
    """Queries x neighbours, nearest first. Places with a share of 0 mean nothing."""

    rows: Rows
    labels: Rows  # positions among the classes, or among a regressor's values
    distances: Floats
    shares: Floats

    @classmethod
    def none(cls, n_queries: int, n: int) -> _Votes:
        return cls._make(
            np.zeros((n_queries, n), kind) for kind in (np.intp, np.intp, float, float)
        )

    def put(self, positions: Rows | slice, votes: _Votes) -> None:
        """Copy in as many of the votes on these queries as there is room for."""
        for own, given in zip(self, votes, strict=True):
            own[positions, : given.shape[1]] = given[:, : own.shape[1]]


def explain(
    model: BaseEstimator, X: Queries, n: int = 5, *, ids: ArrayLike | None = None
) -> Explanation:
    """List the references that voted on each query, among its `n` nearest.

    Parameters
    ----------
    model : fitted classifier or regressor
        One whose references vote, alone, in a `RejectingClassifier` or ending a pipeline. That
        leaves out hypersurfaces and perceptrons. In `AidarkhanovClassifier` the votes are weighed
        by the global coefficients, and the surfaces have the rest. `SplittingEtalonClassifier`
        gives the stored row that decided, and no line where a sphere or a cut did.
        Information weights with an infinite width give no lines. Charged potentials give the rows
        that weigh most in the score, heaviest first; as others weigh below 0, shares may pass 1.
    X : array of shape (queries, features)
    n : int, default=5
    ids : array, optional
        A name for each training row. A model of a table has those of its id column, if any.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier, KNeighborsRegressor
    >>> model = KNeighborsClassifier(2, weights="distance").fit([[0], [4], [9]], ["a", "b", "b"])
    >>> found = explain(model, [[3]], ids=["ethanol", "phenol", "toluene"])
    >>> found.id.tolist(), found.label.tolist(), found.share.tolist()
    (['phenol', 'ethanol'], ['b', 'a'], [0.75, 0.25])
    """
    if not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a whole number from 1, not {n!r}.")
    if ids is not None and (kept := getattr(model, "selected_rows_", None)) is not None:
        ids = np.asarray(ids)[kept]
    elif ids is None and (names := getattr(model, "row_names_", None)):
        ids = names.as_array().to_numpy(zero_copy_only=False)
    model, X = settled(last_step(model)), last_features(model, X)
    if isinstance(model, RejectingClassifier):
        check_is_fitted(model)
        return explain(model.estimator_, X, n, ids=ids)
    if not can_explain(model):
        raise TypeError(f"{type(model).__name__} does not decide by a vote of references.")
    queries = model._checked(X)
    several = model.targets_.values.shape[1] > 1 if is_regressor(model) else model.outputs_2d_
    if several:
        raise ValueError("explain takes a model of one output.")
    n_queries = queries.shape[0]
    check_size((n_queries, n), 64, "The explanation")
    votes = _Votes.none(n_queries, n)
    for part in block_slices(n_queries, max(n, model._values_per_query())):
        votes.put(part, _votes(model, queries[part], n))
    return _tabulated(model, votes, ids)


def can_explain(model: object) -> bool:
    """Say whether references vote in this kind of estimator."""
    return _votes.dispatch(type(model)) is not _votes.dispatch(object)


def explain_neighbors(model: KNeighbors, neighbors: Neighbors, n: int) -> Explanation:
    """Return what `explain` does, given k neighbours and at least n. The index is not used."""
    votes = _listed(model._voting(), neighbors, model.n_neighbors_)
    return _tabulated(model, _Votes._make(part[:, :n] for part in votes), None)


def _tabulated(model: BaseEstimator, votes: _Votes, ids: ArrayLike | None) -> Explanation:
    voted = votes.shares > 0
    rows, labels, distances, shares = _Votes._make(column[voted] for column in votes)
    query, rank = np.nonzero(voted)[0], voted.cumsum(axis=1)[voted] - 1
    names = rows if ids is None else _names(model, ids, rows)
    known = model.targets_.values[:, 0] if is_regressor(model) else model.classes_
    return Explanation(query, rank, rows, names, known[labels], distances, shares)


def _names(model: BaseEstimator, ids: ArrayLike, rows: Rows) -> Array:
    if isinstance(model, IdealEtalonClassifier):
        return rows  # etalons are free points, not training rows
    names = np.asarray(ids)
    n_rows = getattr(model, "n_samples_fit_", len(names))
    if names.shape != (n_rows,) or n_rows <= rows.max(initial=-1):
        raise ValueError(f"ids needs a name for each training row, but its shape is {names.shape}.")
    return names[rows]


@singledispatch
def _votes(model: object, queries: object, n: int) -> _Votes:
    """Return the votes of each query's nearest references: `n` of them, or all that voted."""
    raise NotImplementedError


@_votes.register
def _of_nearest(model: KNeighbors, queries: CheckedQueries, n: int) -> _Votes:
    voting, k = model._voting(), model._checked_k(queries)
    found = voting.nearest(model.index_, queries, max(k, _as_many_as(n, model.index_, queries)))
    return _listed(voting, found, k)


@_votes.register
def _of_sphere(
    model: RadiusNeighborsClassifier | RadiusNeighborsRegressor, queries: CheckedQueries, n: int
) -> _Votes:
    votes, spheres, index = _Votes.none(queries.shape[0], n), model._spheres(), model.index_
    for batch, neighbors in list_spheres(index, queries, model.radius_, model.where_):
        votes.put(batch, _listed(spheres.voting, neighbors, neighbors.rows.shape[1]))
    if spheres.falls_back:
        empty = np.flatnonzero(votes.rows[:, 0] < 0)
        stand_ins = spheres.voting.nearest(index, queries[empty], _as_many_as(n, index, queries))
        votes.put(empty, _listed(spheres.voting, stand_ins, 1))
    return votes


@_votes.register
def _of_potentials(model: PotentialClassifier, queries: CheckedQueries, n: int) -> _Votes:
    labels, weights = model.targets_.labels[:, 0], model.targets_.weights
    return _summed(model.index_, queries, n, model._potential(), labels, weights)


@_votes.register
def _of_charges(model: ChargedEstimator, queries: Array, n: int) -> _Votes:
    rows, distances, weights = model._heaviest(queries, n)
    targets = model.targets_
    labels = targets.labels[rows, 0] if isinstance(targets, ClassTargets) else rows
    return _Votes(rows, labels, distances, weights)


@_votes.register
def _of_weighted_rows(model: InformationWeightClassifier, queries: Array, n: int) -> _Votes:
    if np.isinf(model.width_):  # classes are compared by their mean distance, so no row votes
        return _Votes.none(queries.shape[0], n)
    potential = Potential("exponential", model.width_)
    return _summed(model.index_, queries, n, potential, model.labels_, model.votes_)


@_votes.register
def _of_ensemble(model: AidarkhanovClassifier, queries: Array, n: int) -> _Votes:
    # The voters share a metric, so their lists agree as far as each goes. The last lists all.
    shares, member = np.zeros((queries.shape[0], n)), _Votes.none(0, n)
    for voter, coefficient in zip(model.voters_, model.coefficients_, strict=False):
        member = _Votes.none(len(shares), n)
        member.put(slice(None), _votes(voter, Checked(queries), n))
        shares += coefficient * member.shares
    return member._replace(shares=shares)


@_votes.register
def _of_etalons(model: IdealEtalonClassifier, queries: Array, n: int) -> _Votes:
    """Give a class's share to its nearest etalon, or under the sum rule split it by weight."""
    etalons = model.placed_
    distances, rows = model.index_.query(model._points(queries), len(etalons.labels))
    labels = etalons.labels[rows]
    shares = np.take_along_axis(model._classify(queries).shares, labels, axis=1)
    if etalons.weights is not None:
        return _Votes(rows, labels, distances, shares * etalons.weights[rows])
    leading = np.zeros(rows.shape, bool)
    np.put_along_axis(leading, labels.argsort(axis=1, kind="stable")[:, etalons.starts], True, 1)
    return _Votes(rows, labels, distances, shares * leading)


@_votes.register
def _of_store(model: SplittingEtalonClassifier, queries: Array, n: int) -> _Votes:
    votes, store = _Votes.none(len(queries), n), model.nodes_[-1]
    if isinstance(store, Store):
        points, undecided = model._points(queries), np.arange(len(queries))
        for spheres in model.nodes_[:-1]:  # the hybrid is a chain of spheres, then the store
            assert isinstance(spheres, Spheres)
            inside = Index(spheres.centres).distances(points[undecided]) <= spheres.radii
            undecided = undecided[inside.sum(axis=1) > 1]
        voting, k = model._voting(store), min(n, len(store.rows))
        listed = _listed(voting, voting.nearest(store.references, points[undecided], k), 1)
        votes.put(undecided, listed._replace(rows=store.rows[listed.rows]))
    return votes


def _listed(voting: Voting[Targets], neighbors: Neighbors, k: int) -> _Votes:
    """Return the votes of `neighbors`, of whom only the first k and those tied with them vote."""
    rows, targets = neighbors.rows, voting.targets
    labels = targets.labels[rows, 0] if isinstance(targets, ClassTargets) else rows
    return _Votes(rows, labels, neighbors.distances, voting.shares(neighbors, k))


def _as_many_as(n: int, index: Index, queries: object) -> int:
    return min(n, len(index) - isinstance(queries, Holdout))  # a held-out row leaves itself out


def _summed(
    index: Index,
    queries: object,
    n: int,
    potential: Potential,
    labels: Rows,
    weights: Floats | None,
) -> _Votes:
    where = None if weights is None else weights > 0
    neighbors = Neighbors(*index.query(queries, _as_many_as(n, index, queries), where=where))
    sums, log_scales = index.potential_sums(queries, [potential], labels, weights)
    terms = np.exp(potential.log_at(neighbors.distances) - log_scales)
    terms *= 1 if weights is None else weights[neighbors.rows]
    totals = sums.sum(axis=2)
    shares = terms / np.where(totals > 0, totals, 1)
    return _Votes(neighbors.rows, labels[neighbors.rows], neighbors.distances, shares)
