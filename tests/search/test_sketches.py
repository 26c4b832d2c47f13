"""One row's own codes, in a scan and as a second look after principal components."""

import awkward
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin import Index, reference
from nearkin.core.base_distance import BaseDistance


@pytest.mark.parametrize("name", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("kind", awkward.KINDS)
def test_sketches_change_no_answer(kind, name):
    rng = np.random.default_rng(len(kind))
    width, n_queries = rng.choice([16, 17, 63, 65, 130, 300]), rng.choice([8, 40, 70, 200])
    X, Q, base = awkward.draw(rng, kind, BaseDistance(name), 2**16 // width + 1, n_queries, width)
    scan = awkward.forced(X, base, "scan")
    exact = reference.nearest(scan.matrix(Q, exact=True), 3)
    for searcher in filter(None, [scan, awkward.forced(X, base, "principal")]):
        assert_array_equal(searcher.nearest(awkward.Request(Q), 3)[:2], exact)


@pytest.mark.parametrize("apart", [0, 1e6])
def test_a_scan_scores_few_pairs_even_where_its_codes_are_too_coarse(apart):
    points = np.random.default_rng(0).normal(size=(20_016, 32))
    points[::2] += apart
    X, Q = np.split(points, [20_000])
    index = Index(X, n_jobs=1)
    assert_array_equal(index.query(Q, 3)[1], reference.query(X, Q, 3)[1])
    assert index.strategy == "scan"
    assert index.counts.scored < len(X) * len(Q) / 100


def test_a_second_look_spares_most_of_the_scoring(monkeypatch):
    X, Q = np.split(np.random.default_rng(0).normal(size=(2020, 64)) / np.arange(9, 73), [2000])

    def n_scored():
        searcher = awkward.forced(X, BaseDistance("euclidean"), "principal")
        searcher.nearest(awkward.Request(Q), 3)
        return searcher.counts.scored

    with_sketches = n_scored()
    monkeypatch.setattr(awkward.strategies, "has_room_for_sketches", lambda *_: False)
    assert with_sketches < n_scored() / 3


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_found_in_any_place(value, dtype):
    X = np.full((13, 3), np.finfo(dtype).min, dtype)
    index = Index(X, copy=False)
    for row, column in np.ndindex(X.shape):
        spoilt = X.copy()
        spoilt[row, column] = value
        for door in (Index, index.query):
            with pytest.raises(ValueError, match=f"row {row}, column {column}"):
                door(spoilt)


def test_a_scan_of_few_rows_scores_little_more_than_its_neighbours():
    X, Q = np.split(np.random.default_rng(0).normal(size=(340, 20)), [300])
    index = Index(X)
    assert_array_equal(index.query(Q, 10)[1], reference.query(X, Q, 10)[1])
    assert index.counts.scored < 15 * len(Q)
