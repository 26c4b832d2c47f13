"""Screening each pair once gives the answers of a scan, to the bit."""

from itertools import combinations

import awkward
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin import Holdout, Index, reference
from nearkin.core.base_distance import BaseDistance
from nearkin.search.native import graph, jobs, strategies
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Exclusion

BASES = [*map(BaseDistance, ["euclidean", "sqeuclidean", "cosine"]), BaseDistance("minkowski", 3)]


def check_graph(seed, kind, height=2200):
    rng = np.random.default_rng(seed)
    X, _, base = awkward.draw(rng, kind, BASES[rng.integers(4)], height, 1, rng.choice([9, 17, 65]))
    if base.name == "euclidean" and rng.random() < 0.5:
        base = base._replace(weights=rng.integers(3, size=X.shape[1]) / 2)
    space = NativeSearcher(X, base)._space
    screen = strategies.screen(space, 1)
    if not screen.structure.links_pairs:  # it has twins
        return
    groups = rng.integers(20, size=height)
    exclusion = [
        Exclusion(),
        Exclusion(np.arange(height)),
        Exclusion(groups, groups, rng.random(height) < 0.8),
    ][rng.integers(3)]
    k, ballots = int(rng.choice([1, 7, 40])), Ballots(groups[:, None] % 3, None, 3)
    request = Request(X, exclusion, int(rng.integers(1, 4)))
    wanted = jobs.nearest(space, strategies.scan(space, height), request, k, ballots)
    # On the boundary, or with no limit, so that lists fill up.
    limits = np.where(rng.random(height) < 0.9, wanted.distances[:, -1], np.inf)
    found = graph.nearest(space, screen, request, k, ballots, limits)
    for ours, theirs in zip(found, wanted, strict=True):
        assert_array_equal(ours, theirs, f"seed {seed}: {kind}, {base.name}, {X.shape}")


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_awkward_graphs(kind):
    check_graph(list(kind.encode()), kind)


@pytest.mark.parametrize("n_spans", [1, 2, 5, 10])
def test_all_spans_meet_once(n_spans):
    assert sorted(graph._meetings(n_spans)) == list(combinations(range(n_spans), 2))


def test_a_graph_of_wide_rows_screens_about_half_the_pairs():
    X = np.random.default_rng(0).standard_normal((9000, 200), np.float32)
    index = Index(X).prepare()
    for queries, first in (None, 1), (Holdout(), 1), (X.copy(), 0):
        before, rows = index.counts.screened, index.query(queries, 5)[1]
        assert index.counts.screened - before < 0.75 * len(X) ** 2
        assert_array_equal(rows[:30], reference.query(X, X[:30], 6)[1][:, first : first + 5])
