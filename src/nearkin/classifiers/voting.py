"""The vote of a query's neighbours.

Neighbours come as arrays of queries x neighbours, nearest first. One whose reference weight is 0
has no say at all, so rows of unequal length can be padded with such neighbours.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.classifiers.base import NO_CLASS, Verdict

WeightRule = str | Callable[[Any], Any] | None


def vote(
    distances: Floats,
    labels: Rows,
    n_classes: int,
    *,
    weights: WeightRule = "uniform",
    reference_weights: Floats | None = None,
    tie_break: str = "first",
) -> Verdict:
    """Let each query's neighbours vote for their classes.

    Parameters
    ----------
    distances, labels : arrays of shape (queries, neighbours)
        Each neighbour's distance, ascending, and its class counted from 0.
    n_classes : int
    weights : {"uniform", "distance"} or callable
        How a vote depends on distance.
    reference_weights : array of shape (queries, neighbours), optional
        Multiplies each vote.
    tie_break : {"first", "nearest"}
        A tie goes to the first class, or to the class with the nearest member.

    Returns
    -------
    Verdict
        A query that got no vote has position -1 and shares of 0.

    Examples
    --------
    >>> vote(np.array([[1.0, 3.0]]), np.array([[1, 0]]), 2, weights="distance").shares
    array([[0.25, 0.75]])
    """
    strengths = vote_strengths(distances, weights, reference_weights)
    n_queries, n_neighbors = labels.shape
    n_cells = n_queries * n_classes
    cells = labels + np.arange(0, n_cells, n_classes)[:, None]
    flat_strengths = np.ones(cells.size) if strengths is None else strengths.ravel()
    flat_votes = np.bincount(cells.ravel(), flat_strengths, n_cells)
    votes = flat_votes.astype(np.float64, copy=False).reshape(n_queries, n_classes)
    if tie_break == "first":
        positions = votes.argmax(axis=1)
    else:
        support = votes.take(cells)
        if strengths is not None:
            support = np.where(strengths == 0, -np.inf, support)
        positions = labels[np.arange(n_queries), support.argmax(axis=1)]
    if strengths is None:
        votes /= n_neighbors
        return Verdict(positions, votes, distances[:, 0].copy())
    return _shared_out(positions, votes, distances[:, 0].copy())


def count_votes(votes: Floats) -> Verdict:
    """Decide by each class's total, queries x classes. A tie goes to the first class."""
    return _shared_out(votes.argmax(axis=1), votes.copy(), None)


def vote_losses(votes: Floats, truth: Rows) -> Floats:
    """Score the totals of each class, queries x candidates x classes.

    Returns 1 where a vote misses `truth`, and its Brier score: 2 x queries x candidates.
    """
    totals = np.einsum("qkc->qk", votes)
    shares = votes / np.where(totals > 0, totals, 1)[:, :, None]
    own = shares[np.arange(len(truth)), :, truth]
    wrong = (votes.argmax(axis=2) != truth[:, None]) | (totals == 0)
    return np.stack([wrong, 1 + np.einsum("qkc,qkc->qk", shares, shares) - 2 * own])


def vote_strengths(
    distances: Floats, weights: WeightRule, reference_weights: Floats | None
) -> Floats | None:
    """Return the strength of each vote, in a unit of its query's own, or None if all are equal."""
    if callable(weights):
        strengths = _called(weights, distances, reference_weights)
    elif weights == "distance":
        if reference_weights is None:
            nearest = distances[:, :1]
        else:
            nearest = np.where(reference_weights > 0, distances, np.inf).min(axis=1, keepdims=True)
        # Unlike 1 / d, this cannot overflow, and at distance 0 it leaves only exact matches.
        farther = distances > nearest
        strengths = np.divide(nearest, distances, out=np.ones(distances.shape), where=farther)
    else:
        return reference_weights
    return strengths if reference_weights is None else strengths * reference_weights


def running_losses(
    strengths: Floats, labels: Rows, truth: Rows, n_classes: int, tie_break: str
) -> Floats:
    """Score the votes of the first 1, 2, 3... neighbours, at the cost of one vote of them all.

    Returns 1 where a vote misses `truth`, and its Brier score: 2 x queries x neighbours.
    """
    n_queries, n_neighbors = labels.shape
    strengths, labels = np.ascontiguousarray(strengths.T), np.ascontiguousarray(labels.T)
    starts = np.arange(0, n_queries * n_classes, n_classes)
    cells = labels + starts
    votes = np.zeros(n_queries * n_classes)
    total, squares, best_rival = np.zeros((3, n_queries))
    true_cells = starts + truth
    # A rival that would win a tie counts as one unit in the last place more than its votes.
    if tie_break == "first":
        wins_ties = np.less.outer(np.arange(n_classes), truth).T.ravel()
    else:
        wins_ties = np.zeros(len(votes), bool)
    wrong, brier = losses = np.empty((2, n_neighbors, n_queries))
    for rank in range(n_neighbors):
        cell, strength = cells[rank], strengths[rank]
        before = votes.take(cell)
        votes[cell] = after = before + strength
        own = votes.take(true_cells)
        if tie_break == "nearest" and not own.all():
            wins_ties[cell[(own == 0) & (strength > 0)]] = True
        claim = (after.view(np.int64) + wins_ties.take(cell)).view(np.float64)
        np.maximum(best_rival, claim, out=best_rival)
        wrong[rank] = (best_rival > own) | (own == 0)
        total += strength
        squares += strength * (before + after)
        unit = 1 / np.where(total > 0, total, 1)
        brier[rank] = 1 + (squares * unit - 2 * own) * unit
    return losses.transpose(0, 2, 1)


def _shared_out(positions: Rows, votes: Floats, nearest: Floats | None) -> Verdict:
    totals = np.einsum("ij->i", votes)
    if not totals.all():
        positions[totals == 0] = NO_CLASS
        totals[totals == 0] = 1
    votes /= totals[:, None]
    return Verdict(positions, votes, nearest)


def _called(
    weights: Callable[[Any], Any], distances: Floats, reference_weights: Floats | None
) -> Floats:
    strengths = np.asarray(weights(distances.copy()), np.float64)
    if strengths.shape != distances.shape:
        raise ValueError(
            f"The weights function must return the shape that it is given, {distances.shape}, "
            f"not {strengths.shape}."
        )
    if reference_weights is not None:
        strengths = np.where(reference_weights > 0, strengths, 0)
    usable = strengths >= 0
    if not usable.all():
        raise ValueError(
            f"The weights function gave {strengths[~usable][0]} for the distance "
            f"{distances[~usable][0]}, but a weight must be 0 or more."
        )
    infinite = np.isinf(strengths)
    return np.where(infinite.any(axis=1, keepdims=True), infinite, strengths)
