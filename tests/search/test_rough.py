"""Matrices and sums from differences in float32. `awkward.check_case` tries such matrices too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from nearkin import Holdout, Index, Potential, pairwise_distances, reference

rng = np.random.default_rng(0)
X, Q = np.split(rng.normal(size=(2250, 40)), [2200])
LABELS = np.arange(2200) % 3


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_and_nearly_equal_rows_keep_their_distances(metric, dtype):
    rows = (np.r_[X[:300], X[:300], X[:300] + 1e-4 * X[300:600]] + 100).astype(dtype)
    found = pairwise_distances(rows, metric=metric, dtype=np.float32, n_jobs=2)
    assert found.dtype == np.float32
    assert_allclose(found, pairwise_distances(rows, metric=metric), rtol=2e-5)
    assert not found.diagonal(300)[:300].any()
    assert_array_equal(found, found.T)
    assert_array_equal(pairwise_distances(rows[7:9], rows, metric, dtype=np.float32), found[7:9])


@pytest.mark.parametrize("width", [4096, 4097])
def test_the_widest_rows_whose_sums_round_alike_at_every_step(width):
    rows = np.full((3, width), [[0.1], [1.2], [7.3]], np.float32)
    found = pairwise_distances(rows, metric="sqeuclidean", dtype=np.float32)
    assert_allclose(found, cdist(rows, rows, "sqeuclidean"), rtol=2e-5)


@pytest.mark.parametrize(
    ("metric", "layout"),
    [
        ("cityblock", np.array),
        ("canberra", np.array),
        ("correlation", np.array),
        ("cosine", csr_array),
    ],
)
def test_every_metric_gives_float32(metric, layout):
    found = pairwise_distances(layout(Q), layout(X[:70]), metric, dtype="float32")
    assert found.dtype == np.float32
    assert_allclose(found, cdist(Q, X[:70], metric), rtol=2e-5)
    assert pairwise_distances(layout(Q), metric=metric, dtype="float32").shape == (50, 50)


def test_other_dtypes_are_refused():
    with pytest.raises(ValueError, match="float32 or float64, not float16"):
        pairwise_distances(Q, dtype=np.float16)


def shares(sums):
    return sums[:, 0] / sums[:, 0].sum(axis=1, keepdims=True)


def true_shares(distances, potential, weights=1.0):
    logs = reference.log_potential(distances, *potential)
    terms = np.exp(logs - np.nanmax(logs, axis=1, keepdims=True))
    return shares(reference.class_sums(terms, LABELS, 3, weights)[:, None])


@pytest.mark.parametrize(
    ("metric", "potential"),
    [
        ("euclidean", Potential("exponential")),
        ("euclidean", Potential("exponential", 6, 2)),
        ("euclidean", Potential("power", 1, 4)),
        ("sqeuclidean", Potential("exponential", 40)),
        ("cosine", Potential("exponential", 0.4)),
        ("cosine", Potential("inverse", 1e-6, 2)),
    ],
)
def test_class_shares_from_float32_distances(metric, potential):
    offset = 1e9 * (metric != "cosine")
    queries = np.r_[Q, Q[:2] * 1e5, X[:2], X[:2] + 1e-6] + offset
    index, weights = Index(X + offset, metric), rng.random(2200)
    sums, scales = index.potential_sums(queries, [potential], LABELS, weights)
    precise = index.potential_sums(queries, [potential], LABELS, weights, precise=True)[0]
    truth = true_shares(index.distances(queries), potential, weights)
    assert_allclose(shares(precise), truth, atol=1e-9)
    assert_allclose(shares(sums), truth, atol=1e-5, rtol=0)
    assert (sums[:50] != precise[:50]).any(axis=2).mean() > 0.9  # or this tests nothing new
    for rows in (slice(3, 4), slice(49, 56)):
        alone = index.potential_sums(queries[rows], [potential], LABELS, weights)
        assert_array_equal(alone[0], sums[rows])
        assert_array_equal(alone[1], scales[rows])


def test_a_narrow_potential_or_a_far_query_is_summed_in_float64():
    index = Index(X)
    for queries, width in ((Q, 0.02), (Q * 1e4, 1), (Q * 1e30, 1)):
        arguments = queries, [Potential("exponential", width)], LABELS
        found = index.potential_sums(*arguments)[0]
        assert_array_equal(found, index.potential_sums(*arguments, precise=True)[0])


def test_rough_sums_leave_out_groups_and_masked_rows():
    rows = np.r_[X[:-1], X[:1] * 1e4]
    chosen, groups, mask = [0, 5, 2199], np.arange(2200) // 100, np.arange(2200) % 7 > 0
    potential = Potential("exponential", 2)
    sums = Index(rows).potential_sums(Holdout(chosen, groups), [potential], LABELS, where=mask)[0]
    distances = reference.leave_out(cdist(rows[chosen], rows), groups[chosen], groups)
    assert_allclose(
        shares(sums), true_shares(np.where(mask, distances, np.nan), potential), atol=1e-5
    )
