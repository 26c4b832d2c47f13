"""How a query's neighbours are found and heard, for classes and for means alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core import _core
from nearkin.core.arrays import Array, Floats, Mask, Rows, plain
from nearkin.estimators.base import Verdict
from nearkin.estimators.targets import ClassTargets, Targets, ValueTargets, overall_totals
from nearkin.search import Index, Neighbors, Queries
from nearkin.search.merge import merge_ties

WeightRule = Literal["uniform", "distance"] | Callable[[Array], ArrayLike] | None
Equidistant = Literal["share", "first"]
TieBreak = Literal["first", "nearest"]

_UNIFORM = ("uniform", None)


@dataclass(frozen=True)
class Voting[Kind: Targets]:
    """The references' targets, and the parameters of an estimator that rule a vote."""

    targets: Kind
    weights: WeightRule = "uniform"
    equidistant: Equidistant = "share"
    tie_break: TieBreak = "first"

    def nearest(self, index: Index, queries: Queries, k: int) -> Neighbors:
        """Find the k nearest references and, if they share, count those tied with the last."""
        ballots = self.targets.ballots if self.equidistant == "share" else None
        return index.query_ties(queries, k, ballots, where=self.targets.where)

    def merged(self, parts: Sequence[Neighbors], k: int) -> Neighbors:
        """Return what `nearest` would, given its results on parts of the references."""
        return merge_ties(parts, k, self.targets.ballots if self.equidistant == "share" else None)

    def first(self, neighbors: Neighbors, k: int) -> Neighbors:
        """Return what a search for fewer neighbours would have found."""
        return neighbors if k >= neighbors.rows.shape[1] else self.merged([neighbors], k)

    def poll(self, neighbors: Neighbors) -> _core.Poll:
        """Return the votes of `neighbors`, ready to be added up or scored."""
        shared, by_nearest = self.equidistant == "share", self.tie_break == "nearest"
        strengths = None if self.weights in _UNIFORM else self._strengths(neighbors)
        return _core.Poll(neighbors, strengths, self.targets.ballots, shared, by_nearest)

    def totals(self, poll: _core.Poll) -> Floats:
        """Add up the votes. All references vote on a query that has no voters of its own."""
        totals = poll.totals()
        if poll.n_silent:
            totals[~totals.any(axis=1)] = overall_totals(self.targets)
        return totals

    def verdict(self: Voting[ClassTargets], neighbors: Neighbors) -> Verdict:
        """Let each query's neighbours vote for their classes."""
        poll = self.poll(neighbors)
        return self.targets.verdict(self.totals(poll), poll, neighbors.distances[:, 0].copy())

    def means(self: Voting[ValueTargets], neighbors: Neighbors) -> Floats:
        """Average the values of each query's neighbours."""
        return self.targets.means(self.totals(self.poll(neighbors)))

    def running_losses(self, neighbors: Neighbors, held: Rows) -> Floats:
        """Score the first 1, 2, 3... neighbours of the `held` rows: 2 x queries x neighbours."""
        return self.targets.running_losses(self.poll(neighbors), held)

    def shares(self, neighbors: Neighbors, k: int) -> Floats:
        """Return each one's part of a vote of the first k and of those tied with them."""
        voters = self.first(neighbors, k)
        strengths = 1.0 if self.weights in _UNIFORM else self._strengths(voters)
        own, last = np.isfinite(voters.distances) * strengths, voters.distances[:, -1:]
        shares = np.pad(own, [(0, 0), (0, neighbors.rows.shape[1] - own.shape[1])])
        if voters.n_unlisted is not None:
            tied, n_unlisted = voters.distances == last, voters.n_unlisted[:, None]
            part = (own * tied).sum(1, keepdims=True) / (tied.sum(1, keepdims=True) + n_unlisted)
            shares = np.where((neighbors.distances == last) & (n_unlisted > 0), part, shares)
        if self.targets.weights is not None:
            shares *= self.targets.weights[neighbors.rows]
        totals = self.poll(voters).totals()
        cast = totals[:, :1] if isinstance(self.targets, ValueTargets) else totals.sum(1)[:, None]
        return shares / np.where(cast > 0, cast, 1)

    def _strengths(self, neighbors: Neighbors) -> Floats:
        """Return how much each place counts, in its query's own unit."""
        distances, own_weights = neighbors.distances, self.targets.weights
        if own_weights is not None:
            distances = np.where(own_weights.take(neighbors.rows) > 0, distances, np.inf)
        if callable(self.weights):
            return _called(self.weights, neighbors.distances, np.isfinite(distances))
        nearest = distances[:, :1] if own_weights is None else distances.min(axis=1, keepdims=True)
        # Unlike 1 / d, this cannot overflow, and at distance 0 it leaves only exact matches.
        farther = distances > nearest
        return np.divide(nearest, distances, out=np.ones(distances.shape), where=farther)


def _called(rule: Callable[[Array], ArrayLike], distances: Floats, voting: Mask) -> Floats:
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
