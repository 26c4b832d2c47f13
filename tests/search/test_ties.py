"""Masks, and the rows that tie with the k-th neighbour."""

import math

import awkward
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nearkin import Holdout, Index, Potential, reference
from nearkin.core import costs
from nearkin.core.base_distance import BaseDistance
from nearkin.search import Ballots, Neighbors
from nearkin.search.merge import merge_ties
from nearkin.search.native import guesses
from nearkin.search.searcher import Request
from nearkin.search.terms import Exclusion


def grid(rng, n_rows, width=3):
    return rng.integers(3, size=(n_rows, width)).astype(float)


def class_ballots(rng, n_rows):
    return Ballots(rng.integers(4, size=(n_rows, 1)), None, 4)


def assert_ties(found, distances, k, ballots):
    listed, rows = reference.nearest(distances, k)
    assert_array_equal(found.rows, np.where(np.isnan(listed), -1, rows))
    n_unlisted, tally = reference.ties(distances, k, *ballots)
    assert_array_equal(found.n_unlisted, n_unlisted)
    assert_array_equal(found.tally, tally)


@pytest.mark.parametrize("strategy", ["scan", "tree", "screen"])
@pytest.mark.parametrize("held_out", ["nothing", "itself", "its twins", "a group"])
@pytest.mark.parametrize("k", [1, 5, 40])
def test_long_chains_of_twins_are_tallied(strategy, held_out, k):
    rng = np.random.default_rng(k)
    X, everyone = grid(rng, 700), np.arange(700)
    groups = {"its twins": (X @ [9, 3, 1]).astype(np.intp), "a group": everyone % 7}.get(held_out)
    distances, exclusion = reference.minkowski(X, X), Exclusion()
    if held_out != "nothing":
        own = everyone if groups is None else groups
        distances, exclusion = reference.leave_out(distances, own, own), Exclusion(own, groups)
    search = awkward.forced(X, BaseDistance("euclidean"), strategy)
    ballots, mask = class_ballots(rng, 700), rng.random(700) < 0.8
    assert_ties(search.nearest(Request(X, exclusion), k, ballots), distances, k, ballots)
    ballots = ballots._replace(amounts=rng.integers(9, size=(700, 1)) / 4)
    found = search.nearest(Request(X, exclusion._replace(mask=mask), 2), k, ballots)
    assert_ties(found, np.where(mask, distances, np.nan), k, ballots)


@pytest.mark.parametrize("k", [1, 7, 50])
def test_parts_merge_into_the_whole(k, monkeypatch):
    rng = np.random.default_rng(k)
    X, Q, ballots = grid(rng, 300, 4), grid(rng, 9, 4), class_ballots(rng, 300)
    distances = reference.minkowski(Q, X)
    masks = [np.digitize(np.arange(300), [3, 100]) == part for part in range(3)]
    parts = [Index(X).query_ties(Q, k, ballots, where=mask) for mask in masks]
    assert_ties(merge_ties(parts, k, ballots), distances, k, ballots)
    wider = Index(X).query_ties(Q, k + 3, ballots)
    assert_ties(merge_ties([wider], k, ballots), distances, k, ballots)
    monkeypatch.setattr(costs, "PART", 1e-9)
    monkeypatch.setattr(costs, "BRIEF", 0)
    assert_ties(Index(X, n_jobs=3).query_ties(Q, k, ballots), distances, k, ballots)


def test_sparse_query_with_nothing_in_common_ties_with_every_row():
    X, ballots = csr_array(np.eye(100, 101)), Ballots(np.arange(100)[:, None] % 2, None, 2)
    found = Index(X, "cosine").query_ties(csr_array(np.eye(1, 101, 100)), 3, ballots)
    assert (found.n_unlisted.tolist(), found.tally.tolist()) == ([97], [[48, 49]])


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_precomputed_distances_have_masks_and_ties(layout):
    rng = np.random.default_rng(0)
    among, ballots = rng.integers(1, 4, (30, 30)).astype(float), class_ballots(rng, 30)
    index, mask = Index(layout(among), "precomputed"), rng.random(30) < 0.5
    assert_ties(index.query_ties(layout(among), 4, ballots), among, 4, ballots)
    left = np.where(mask & ~np.eye(30, dtype=bool), among, np.nan)
    for k in (4, 25):
        assert_ties(index.query_ties(None, k, ballots, where=mask), left, k, ballots)


def test_too_few_rows_are_padded_and_have_no_ties():
    index, ballots = Index([[0], [1], [1]]), Ballots(np.zeros((3, 1), int), None, 1)
    found = index.query_ties(Holdout([0]), 2, ballots, where=[True, False, True])
    assert [part.tolist() for part in found] == [[[1, np.inf]], [[2, -1]], [0], [[0]]]
    assert isinstance(found, Neighbors)
    assert index.query([[0]], where=[False] * 3)[1].tolist() == [[-1]]


@pytest.mark.parametrize("width", [3, 20])
def test_masked_rows_are_not_scored(width):
    X = np.random.default_rng(0).normal(size=(2000, width))
    index = Index(X)
    index.query(X, 5, where=np.arange(2000) < 3)
    assert index.counts.scored == 3 * 2000


@pytest.mark.parametrize("params", [{}, {"metric": "dissipative", "per_class": True}])
def test_truncated_sums_follow_the_mask(params):
    rng = np.random.default_rng(0)
    X, labels, mask = rng.random((17_000, 2)), np.arange(17_000) % 2, rng.random(17_000) < 0.5
    index = Index(X, **params, **({"labels": labels} if params else {}))
    distances, weights = index.distances(X[:9], where=mask), rng.random(17_000) + 1
    width = np.sort(distances)[:, 1].mean() / 12
    sums, scales = index.potential_sums(
        X[:9], [Potential("exponential", width)], labels, weights, where=mask
    )
    expected = reference.class_sums(np.exp(-distances / width - scales), labels, 2, weights)
    assert_allclose(sums[:, 0], expected, atol=1e-6)
    assert index.counts.scored > 0  # only the truncated sums search


@pytest.mark.parametrize(
    ("ballots", "where", "message"),
    [
        (Ballots([[0], [2], [0]], None, 2), None, "outside the tally"),
        (Ballots([[0], [-1], [0]], None, 2), None, "outside the tally"),
        (Ballots([0, 1, 0], None, 2), None, "a row of whole numbers"),
        (Ballots([[0]] * 3, [[1.0]], 2), None, "amounts have shape"),
        (Ballots([[0]] * 3, None, 2), [True], "where must have one value"),
        (Ballots([[0]] * 3, None, 2), [0, 1, 2], "True or False"),
    ],
)
def test_bad_masks_and_ballots_are_refused(ballots, where, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Index([[1], [1], [1]]).query_ties([[0]], 1, ballots, where=where)


@pytest.mark.parametrize("strategy", ["scan", "tree", "screen"])
def test_sphere_tallies_keep_every_digit_in_any_order(strategy):
    rng = np.random.default_rng(0)
    X, amounts = grid(rng, 600), rng.normal(size=(600, 2)) * [1e-9, 1] + [0, 1.7e9]
    ballots, radii = Ballots(np.tile([0, 1], (600, 1)), amounts, 2), np.array([0.0, 1.5])
    search = awkward.forced(X, BaseDistance("euclidean"), strategy)
    found = search.sphere_tallies(Request(X[:20]), radii, ballots)
    inside = reference.minkowski(X[:20], X)[:, None] <= radii[:, None]
    exact = [[[math.fsum(own) for own in amounts[ring].T] for ring in rings] for rings in inside]
    assert_allclose(found, exact, rtol=1e-15)
    backwards = Index(X[::-1]).sphere_tallies(
        X[:20], radii, ballots._replace(amounts=amounts[::-1])
    )
    assert_array_equal(found, backwards)


@pytest.mark.parametrize("deviations", [2.5, -0.5])
@pytest.mark.parametrize("strategy", ["scan", "screen"])
def test_a_guessed_limit_changes_no_answer_even_if_too_near(strategy, deviations, monkeypatch):
    monkeypatch.setattr(guesses, "_DEVIATIONS", deviations)
    rng = np.random.default_rng(0)
    X, ballots, rows = (
        grid(rng, 3000, 10) + rng.integers(9, size=(3000, 1)),
        class_ballots(rng, 3000),
        np.arange(40),
    )
    mask = rng.random(3000) < 0.9
    distances = reference.leave_out(reference.minkowski(X[:40], X), rows, np.arange(3000))
    search = awkward.forced(X, BaseDistance("euclidean"), strategy)
    found = search.nearest(Request(X[:40], Exclusion(rows, None, mask), 2), 200, ballots)
    assert_ties(found, np.where(mask, distances, np.nan), 200, ballots)


def test_many_neighbours_take_few_exact_distances():
    X = np.random.default_rng(0).normal(size=(20_100, 16))
    index = Index(X[100:]).prepare()
    index.query(X[:100], 500)
    assert index.counts.scored < 3 * 500 * 100
