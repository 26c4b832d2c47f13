"""The votes of a query's neighbours, for classes and for means alike.

Each reference has a ballot. For classes, it adds the reference's weight to the cell of its class,
in each output. For means, it adds the weight to cell 0, and the weighted values to the others.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.core import _core
from nearkin.core.arrays import Floats, Rows, plain
from nearkin.estimators.base import Verdict
from nearkin.search.terms import Ballots, Neighbors

WeightRule = str | Callable[[Any], Any] | None


def class_ballots(labels: Rows, n_classes: Sequence[int], weights: Floats | None) -> Ballots:
    """Return the ballots for `labels`, references x outputs, with so many classes in each."""
    cells = plain(labels + np.cumsum([0, *n_classes[:-1]]))
    amounts = None if weights is None else weights[:, None].repeat(len(n_classes), axis=1)
    return Ballots(cells, amounts, sum(n_classes))


def value_ballots(values: Floats, weights: Floats | None) -> Ballots:
    """Return the ballots for `values`, references x outputs."""
    amounts = np.column_stack([np.ones(len(values)), values])
    if weights is not None:
        amounts *= weights[:, None]
    width = amounts.shape[1]
    return Ballots(np.tile(np.arange(width), (len(values), 1)), plain(amounts), width)


def count_votes(votes: ArrayLike) -> Verdict:
    """Decide by each class's total, queries x classes. A draw goes to the first class."""
    shares = np.array(votes, np.float64, order="C")
    return Verdict(_core.elect(shares, 0, 0, shares.shape[1]), shares)


def vote_losses(votes: Floats, truth: Rows) -> Floats:
    """Score the totals of each class, queries x candidates x classes.

    Returns 1 where a vote misses `truth`, and its Brier score: 2 x queries x candidates.
    """
    verdict = count_votes(votes.reshape(-1, votes.shape[2]))
    shares = verdict.shares.reshape(votes.shape)
    own = shares[np.arange(len(truth)), :, truth]
    wrong = verdict.positions.reshape(own.shape) != truth[:, None]
    return np.stack([wrong, 1 + np.einsum("qkc,qkc->qk", shares, shares) - 2 * own])


def vote_strengths(neighbors: Neighbors, rule: WeightRule, weights: Floats | None) -> Floats | None:
    """Return how much each place counts, in a unit of its query's own, or None if all are equal.

    The references' own `weights` are in their ballots. Here they only say who has a vote.
    """
    distances = neighbors.distances
    if callable(rule):
        voting = np.isfinite(distances)
        if weights is not None:
            voting &= weights.take(neighbors.rows) > 0
        return _called(rule, distances, voting)
    if rule != "distance":
        return None
    nearest = distances[:, :1]
    if weights is not None:
        voters = np.where(weights.take(neighbors.rows) > 0, distances, np.inf)
        nearest = voters.min(axis=1, keepdims=True)
    # Unlike 1 / d, this cannot overflow, and at distance 0 it leaves only exact matches.
    return np.divide(nearest, distances, out=np.ones(distances.shape), where=distances > nearest)


def shared_strengths(voters: Neighbors, strengths: Floats | None, distances: Floats) -> Floats:
    """Return the strength of each reference at `distances`, a list that starts with `voters`."""
    k, last = voters.rows.shape[1], voters.distances[:, -1:]
    listed = np.zeros(distances.shape)
    listed[:, :k] = np.isfinite(voters.distances) * (1 if strengths is None else strengths)
    if voters.n_unlisted is None:
        return listed
    tied, n_unlisted = voters.distances == last, voters.n_unlisted[:, None]
    pooled = (listed[:, :k] * tied).sum(axis=1, keepdims=True)
    part = pooled / (tied.sum(axis=1, keepdims=True) + n_unlisted)
    return np.where((distances == last) & (n_unlisted > 0), part, listed)


def _called(rule: Callable[[Any], Any], distances: Floats, voting: NDArray[np.bool_]) -> Floats:
    strengths = np.asarray(rule(distances.copy()), np.float64)
    if strengths.shape != distances.shape:
        raise ValueError(
            f"The weights function must return the shape that it is given, {distances.shape}, "
            f"not {strengths.shape}."
        )
    strengths = np.where(voting, strengths, 0)
    usable = strengths >= 0
    if not usable.all():
        raise ValueError(
            f"The weights function gave {strengths[~usable][0]} for the distance "
            f"{distances[~usable][0]}, but a weight must be 0 or more."
        )
    infinite = np.isinf(strengths)
    return plain(np.where(infinite.any(axis=1, keepdims=True), infinite, strengths))
