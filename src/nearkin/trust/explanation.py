"""The references that decided each prediction."""

from functools import singledispatch
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.classifiers.aidarkhanov import AidarkhanovClassifier
from nearkin.classifiers.ideal_etalon.classifier import IdealEtalonClassifier
from nearkin.classifiers.information_weight.classifier import InformationWeightClassifier
from nearkin.classifiers.potential import PotentialClassifier
from nearkin.classifiers.splitting_etalon import SplittingEtalonClassifier, Store
from nearkin.core.arrays import Floats, Rows
from nearkin.core.limits import check_size
from nearkin.estimators.base import Classifier, block_slices
from nearkin.estimators.indexed import Queries, count_queries, take_queries, voters_of
from nearkin.estimators.voting import class_ballots, shared_strengths, vote_strengths
from nearkin.estimators.wrapped import last_features, last_step
from nearkin.neighbors.kneighbors import KNeighborsClassifier
from nearkin.neighbors.neighborhoods import NeighborsClassifier
from nearkin.neighbors.radius import RadiusNeighborsClassifier
from nearkin.reference import log_potential
from nearkin.search import Index, Potential
from nearkin.search.merge import merge_ties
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
        The reference's class.
    distance : array of float
        In the units of the model's metric.
    share : array of float
        The reference's part of the whole vote.
    """

    query: Rows
    rank: Rows
    row: Rows
    id: NDArray[Any]
    label: NDArray[Any]
    distance: Floats
    share: Floats


class _Votes(NamedTuple):
    """Queries x neighbours, nearest first. Places with a share of 0 mean nothing."""

    rows: Rows
    labels: Rows
    distances: Floats
    shares: Floats

    @classmethod
    def none(cls, n_queries: int, n: int) -> "_Votes":
        return cls._make(
            np.zeros((n_queries, n), kind) for kind in (np.intp, np.intp, float, float)
        )

    def put(self, positions: Any, votes: "_Votes") -> None:
        """Copy in as many of the votes on these queries as there is room for."""
        for own, given in zip(self, votes, strict=True):
            own[positions, : given.shape[1]] = given[:, : own.shape[1]]


def explain(model: Any, X: Any, n: int = 5, *, ids: ArrayLike | None = None) -> Explanation:
    """List the references that voted on each query, among its `n` nearest.

    Parameters
    ----------
    model : fitted classifier
        One whose references vote, alone, in a `RejectingClassifier` or ending a pipeline. That
        leaves out hypersurfaces and perceptrons. In `AidarkhanovClassifier` the votes are weighed
        by the global coefficients, and the surfaces have the rest. `SplittingEtalonClassifier`
        gives the stored row that decided, and no line where a sphere or a cut did.
        Information weights with an infinite width give no lines.
    X : array of shape (queries, features)
    n : int, default=5
    ids : array, optional
        A name for each training row.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(2, weights="distance").fit([[0], [4], [9]], ["a", "b", "b"])
    >>> found = explain(model, [[3]], ids=["ethanol", "phenol", "toluene"])
    >>> found.id.tolist(), found.label.tolist(), found.share.tolist()
    (['phenol', 'ethanol'], ['b', 'a'], [0.75, 0.25])
    """
    if not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a whole number from 1, not {n!r}.")
    model, X = last_step(model), last_features(model, X)
    if isinstance(model, RejectingClassifier):
        model._checked(X)
        return explain(model.estimator_, X, n, ids=ids)
    if not can_explain(model):
        raise TypeError(f"{type(model).__name__} does not decide by a vote of references.")
    queries = model._checked(X)
    if getattr(model, "outputs_2d_", False):
        raise ValueError("explain takes a model of one output.")
    n_queries = count_queries(queries)
    check_size((n_queries, n), 64, "The explanation")
    votes = _Votes.none(n_queries, n)
    for part in block_slices(n_queries, max(n, model._values_per_query())):
        votes.put(part, _votes(model, take_queries(queries, part), n))
    return _tabulated(model, votes, ids)


def can_explain(model: Any) -> bool:
    """Say whether references vote in this kind of classifier."""
    return _votes.dispatch(type(model)) is not _votes.dispatch(object)


def explain_neighbors(model: KNeighborsClassifier, neighbors: Neighbors, n: int) -> Explanation:
    """Return what `explain` does, given k neighbours and at least n. The index is not used."""
    votes = _listed(model, neighbors, model._k())
    return _tabulated(model, _Votes._make(part[:, :n] for part in votes), None)


def _tabulated(model: Classifier, votes: _Votes, ids: ArrayLike | None) -> Explanation:
    voted = votes.shares > 0
    rows, labels, distances, shares = _Votes._make(column[voted] for column in votes)
    query, rank = np.nonzero(voted)[0], voted.cumsum(axis=1)[voted] - 1
    names = rows if ids is None else _names(model, ids, rows)
    return Explanation(query, rank, rows, names, model.classes_[labels], distances, shares)


def _names(model: Classifier, ids: ArrayLike, rows: Rows) -> NDArray[Any]:
    if isinstance(model, IdealEtalonClassifier):
        return rows  # etalons are free points, not training rows
    names = np.asarray(ids)
    n_rows = getattr(model, "n_samples_fit_", len(names))
    if names.shape != (n_rows,) or n_rows <= rows.max(initial=-1):
        raise ValueError(f"ids needs a name for each training row, but its shape is {names.shape}.")
    return names[rows]


@singledispatch
def _votes(model: Any, queries: Queries, n: int) -> _Votes:
    """Return the votes of each query's nearest references: `n` of them, or all that voted."""
    raise NotImplementedError


@_votes.register
def _of_nearest(model: KNeighborsClassifier, queries: Queries, n: int) -> _Votes:
    return _listed(model, model._nearest(queries, n), model._k())


@_votes.register
def _of_sphere(model: RadiusNeighborsClassifier, queries: Queries, n: int) -> _Votes:
    votes = _Votes.none(count_queries(queries), n)
    for batch, neighbors in model._spheres(queries):
        votes.put(batch, _listed(model, neighbors, neighbors.rows.shape[1]))
    if model._falls_back():
        empty = np.flatnonzero(votes.rows[:, 0] < 0)
        most = model.n_samples_fit_ - (not hasattr(queries, "shape"))
        votes.put(empty, _listed(model, model._stand_ins(queries, empty, min(n, most)), 1))
    return votes


@_votes.register
def _of_potentials(model: PotentialClassifier, queries: Queries, n: int) -> _Votes:
    labels, weights = model.targets_[:, 0], model.reference_weights_
    return _summed(model.index_, queries, n, model._potential(), labels, weights)


@_votes.register
def _of_weighted_rows(model: InformationWeightClassifier, queries: Queries, n: int) -> _Votes:
    if np.isinf(model.width_):  # classes are compared by their mean distance, so no row votes
        return _Votes.none(count_queries(queries), n)
    potential = Potential("exponential", model.width_)
    return _summed(model.index_, queries, n, potential, model.labels_, model.votes_)


@_votes.register
def _of_ensemble(model: AidarkhanovClassifier, queries: Queries, n: int) -> _Votes:
    # The voters share a metric, so their lists agree as far as each goes. The last lists all.
    shares, member = np.zeros((count_queries(queries), n)), _Votes.none(0, n)
    for voter, coefficient in zip(model.voters_, model.coefficients_, strict=False):
        member = _Votes.none(len(shares), n)
        member.put(slice(None), _votes(voter, queries, n))
        shares += coefficient * member.shares
    return member._replace(shares=shares)


@_votes.register
def _of_etalons(model: IdealEtalonClassifier, queries: Queries, n: int) -> _Votes:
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
def _of_store(model: SplittingEtalonClassifier, queries: Queries, n: int) -> _Votes:
    votes, store = _Votes.none(len(queries), n), model.nodes_[-1]
    if isinstance(store, Store):
        points, undecided = model._points(queries), np.arange(len(queries))
        levels: list[Any] = model.nodes_[:-1]  # the hybrid is a chain of spheres, then the store
        for spheres in levels:
            inside = Index(spheres.centres).distances(points[undecided]) <= spheres.radii
            undecided = undecided[inside.sum(axis=1) > 1]
        ballots = class_ballots(store.labels[:, None], [len(model.classes_)], None)
        listed = store.references.query_ties(points[undecided], min(n, len(store.rows)), ballots)
        distances, found = listed[:2]
        voters = merge_ties([listed], 1, ballots if model.equidistant == "share" else None)
        shares = shared_strengths(voters, None, distances)
        votes.put(undecided, _Votes(store.rows[found], store.labels[found], distances, shares))
    return votes


def _listed(model: NeighborsClassifier, neighbors: Neighbors, k: int) -> _Votes:
    """Return the votes of `neighbors`, of whom only the first k and those tied with them vote."""
    ballots, weights = model._ballots, model.reference_weights_
    voters = model._first(neighbors, k, ballots)
    strengths = vote_strengths(voters, model._weight_rule(voters), weights)
    shares = shared_strengths(voters, strengths, neighbors.distances)
    shares *= 1 if weights is None else weights[neighbors.rows]
    totals = model._poll(voters, ballots, weights).totals().sum(axis=1, keepdims=True)
    shares /= np.where(totals > 0, totals, 1)
    return _Votes(neighbors.rows, model.targets_[neighbors.rows, 0], neighbors.distances, shares)


def _summed(
    index: Index, queries: Queries, n: int, potential: Potential, labels: Rows, weights: Any
) -> _Votes:
    most = len(index) - (not hasattr(queries, "shape"))  # a held-out row leaves itself out
    neighbors = Neighbors(*index.query(queries, min(n, most), where=voters_of(weights)))
    sums, log_scales = index.potential_sums(queries, [potential], labels, weights)
    terms = np.exp(log_potential(neighbors.distances, *potential) - log_scales)
    terms *= 1 if weights is None else weights[neighbors.rows]
    totals = sums.sum(axis=2)
    shares = terms / np.where(totals > 0, totals, 1)
    return _Votes(neighbors.rows, labels[neighbors.rows], neighbors.distances, shares)
