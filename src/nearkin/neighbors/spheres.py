"""The vote of the references inside each query's sphere, and the choice of its radius."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from nearkin.core import _core
from nearkin.core.arrays import Array, Floats, Mask, Rows, sample_rows
from nearkin.estimators.base import BLOCK_VALUES
from nearkin.estimators.indexed import CheckedQueries, HeldOut
from nearkin.estimators.targets import Targets
from nearkin.estimators.tuning import Examples, Trial, checked_candidates, typical_gap
from nearkin.estimators.voting import Voting, WeightRule
from nearkin.neighbors.queries import ragged
from nearkin.search import Holdout, Index, Neighbors, Queries

_RADII = 2.0 ** (np.arange(-4, 17) / 4)  # in units of the typical gap
_LARGEST_AUTOMATIC_SPHERE = 512  # references in the median sphere
_PILOT_ROWS = 64
_QUERIES_PER_TRIAL = 5000


@dataclass(frozen=True)
class SphereVoting[Kind: Targets]:
    """A vote in spheres. If it `falls_back`, the nearest reference answers for an empty one."""

    voting: Voting[Kind]
    falls_back: bool

    def tallies(
        self, index: Index, queries: CheckedQueries, radius: float
    ) -> Iterator[tuple[Rows, Floats, _core.Poll | None]]:
        """Yield the positions of some queries, their totals and any poll, until all are done."""
        for batch, totals, poll in self._own_tallies(index, queries, radius):
            empty = np.flatnonzero(~totals.any(axis=1))
            if self.falls_back and len(empty):
                stand_ins = self.voting.nearest(index, queries[batch[empty]], 1)
                totals[empty] = self.voting.totals(self.voting.poll(stand_ins))
            yield batch, totals, poll

    def losses(self, index: Index, holdout: HeldOut, radii: Floats) -> Floats:
        """Score the spheres of held-out rows: 2 x queries x radii."""
        voting, targets, held = self.voting, self.voting.targets, holdout.rows
        if self._only_counts():
            totals = index.sphere_tallies(holdout, radii, targets.ballots, where=targets.where)
            losses, empty = targets.losses(totals, held), ~totals.any(axis=2)
        else:
            sizes = _sphere_sizes(index, holdout, radii, targets.where)
            losses, empty = np.empty((2, *sizes.shape)), sizes == 0
            for batch, neighbors in list_spheres(index, holdout, radii[-1], targets.where):
                losses[:, batch] = _inner_losses(voting, neighbors, sizes[batch], held[batch])
        stand_ins = Neighbors(np.full((len(held), 1), np.inf), np.full((len(held), 1), -1))
        if self.falls_back:
            stand_ins = voting.nearest(index, holdout, 1)
        return np.where(empty, voting.running_losses(stand_ins, held), losses)

    def _only_counts(self) -> bool:
        """Say whether the totals decide, so that no neighbour need be listed."""
        return self.voting.weights in ("uniform", None) and self.voting.tie_break == "first"

    def _own_tallies(
        self, index: Index, queries: CheckedQueries, radius: float
    ) -> Iterator[tuple[Rows, Floats, _core.Poll | None]]:
        targets = self.voting.targets
        if self._only_counts():
            totals = index.sphere_tallies(queries, radius, targets.ballots, where=targets.where)
            yield np.arange(len(totals)), totals[:, 0], None
            return
        for batch, neighbors in list_spheres(index, queries, radius, targets.where):
            poll = self.voting.poll(neighbors)
            yield batch, poll.totals(), poll


def try_radii(
    stated: object, rule: SphereVoting[Targets], index: Index, examples: Examples
) -> Trial:
    """Score every radius from one search: the largest sphere starts with all the others."""
    spheres = replace(rule, voting=replace(rule.voting, targets=examples.targets))
    if isinstance(stated, str):
        gap = typical_gap(index, examples.groups, examples.targets.where)
        with np.errstate(over="ignore"):
            radii = _RADII[np.isfinite(_RADII * gap)] * gap
        pilot = Holdout(sample_rows(len(index), _PILOT_ROWS), examples.groups)
        sizes = np.median(_sphere_sizes(index, pilot, radii, examples.targets.where), axis=0)
        # Copies of a row are in its every sphere, so they do not count against a larger one.
        radii = radii[sizes <= sizes[0] + _LARGEST_AUTOMATIC_SPHERE]
    else:
        radii = checked_candidates(stated, "radius")

    def score(holdout: Holdout, held: Rows) -> Floats:
        return spheres.losses(index, HeldOut(held, holdout.groups), radii)

    width = len(radii) * examples.targets.ballots.width
    return examples.trial({"radius": radii}, score, _QUERIES_PER_TRIAL, width)


def by_sphere(rule: WeightRule) -> WeightRule:
    """Show a function each sphere as an array of its own, as scikit-learn does."""
    if not callable(rule):
        return rule

    def weigh(distances: Floats) -> Floats:
        inside, strengths = np.isfinite(distances), np.zeros(distances.shape)
        spheres = ragged(distances[inside], np.r_[0, inside.sum(axis=1).cumsum()])
        strengths[inside] = np.concatenate([[], *cast(Array, rule(spheres))])
        return strengths

    return weigh


def list_spheres(
    index: Index, queries: CheckedQueries, radius: float, where: Mask | None
) -> Iterator[tuple[Rows, Neighbors]]:
    """Yield the positions of some queries and their neighbours, until all have had their turn."""
    for positions in _batches(index, queries, radius, where):
        yield positions, _padded(*index.query_radius(queries[positions], radius, where=where))


def _batches(
    index: Index, queries: CheckedQueries, radius: float, where: Mask | None
) -> Iterator[Rows]:
    n_queries = queries.shape[0]
    if n_queries * len(index) <= BLOCK_VALUES:
        yield np.arange(n_queries)
        return
    # Spheres of like size go together, so that little of a batch is padding.
    sizes = _sphere_sizes(index, queries, np.array([radius]), where)[:, 0]
    order = np.argsort(-sizes, kind="stable")
    while len(order):
        largest = max(16, sizes[order[0]])
        batch = order[: max(1, BLOCK_VALUES // largest)]
        batch = batch[(8 * sizes[batch] >= largest) | (largest == 16)]
        yield batch
        order = order[len(batch) :]


def _padded(distances: Floats, rows: Rows, offsets: Rows) -> Neighbors:
    sizes = np.diff(offsets)
    inside = np.arange(sizes.max(initial=1)) < sizes[:, None]
    neighbors = Neighbors(np.full(inside.shape, np.inf), np.full(inside.shape, -1))
    neighbors.distances[inside], neighbors.rows[inside] = distances, rows
    return neighbors


def _sphere_sizes(index: Index, queries: Queries, radii: Floats, where: Mask | None) -> Rows:
    """Count the references within each of the ascending `radii`: queries x radii."""
    one_class = np.zeros(len(index), np.intp)
    return index.sphere_votes(queries, radii, one_class, where=where)[:, :, 0].astype(np.intp)


def _inner_losses(voting: Voting[Targets], neighbors: Neighbors, sizes: Rows, held: Rows) -> Floats:
    """Score the first `sizes` (queries x radii) neighbours of the `held` rows."""
    if not callable(voting.weights):
        return np.take_along_axis(voting.running_losses(neighbors, held), sizes[None] - 1, 2)
    # A function may weigh a neighbour by the others, so it must see each sphere's own.
    inside = (np.arange(neighbors.rows.shape[1]) < size[:, None] for size in sizes.T)
    each = (Neighbors(np.where(own, neighbors.distances, np.inf), neighbors.rows) for own in inside)
    return np.dstack([voting.running_losses(sphere, held)[:, :, -1] for sphere in each])
