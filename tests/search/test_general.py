import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from nearkin import Holdout, Index, Potential, pairwise_distances, reference

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(40, 4)), rng.normal(size=(7, 4))
LABELS = np.arange(40) % 3
HOLEY = X * (rng.random(X.shape) < 0.5)

HARD = {
    "timestamps": np.c_[HOLEY, 1.7e9 + rng.integers(0, 9, 40)],
    "near duplicates": np.r_[HOLEY, HOLEY * (1 + 1e-9), HOLEY],
    "huge": HOLEY * 1e200,
    "tiny": HOLEY * 1e-200,
    "one outlier": np.r_[HOLEY, [[1e160, 0, 0, 1]]],
    "distant clusters": np.r_[X + 1e8, X - 1e8],
    "rare and common columns": np.c_[
        HOLEY, rng.normal(size=(40, 60)) * (rng.random((40, 60)) < 0.05)
    ],
    "many ties": rng.integers(0, 2, (90, 3)) / 10,
    "empty rows": np.zeros((6, 3)),
}


@pytest.mark.parametrize("rows", HARD.values(), ids=HARD)
@pytest.mark.parametrize(
    ("metric", "p", "layout"),
    [
        ("euclidean", 2, sparse.csr_array),
        ("manhattan", 1, sparse.csc_matrix),
        ("nan_euclidean", 2, np.array),
    ],
)
def test_expansions_are_exact_where_they_cancel(rows, metric, p, layout):
    truth = reference.minkowski(rows, rows, p)
    index = Index(layout(rows), metric)
    assert_allclose(index.distances(layout(rows)), truth, rtol=1e-12)
    distances, found = index.query(layout(rows), k=4)
    assert_allclose(distances, reference.nearest(truth, 4)[0], rtol=1e-15)
    assert_allclose(distances, np.take_along_axis(truth, found, axis=1), rtol=1e-15)


def test_sparse_rows_with_nothing_in_common_tie_in_the_order_of_their_rows():
    rows = sparse.csr_array(np.r_[np.kron(np.eye(5), X[:1]), np.zeros((1, 20))])
    distances, found = Index(rows, "cosine").query(rows[[2, 5]], k=3)
    assert found.tolist() == [[2, 0, 1], [0, 1, 2]]
    assert distances.tolist() == [[0, 1, 1], [1, 1, 1]]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "jaccard"])
def test_hashed_features_cost_no_memory(metric):
    bits, columns = sparse.csr_array(HOLEY != 0), np.array([3, 10**6, 10**9, 2**39])
    wide = sparse.csr_array((bits.data, columns[bits.indices], bits.indptr), shape=(40, 2**40))
    found = Index(wide[:30], metric).distances(wide[30:])
    assert_allclose(found, pairwise_distances(HOLEY[30:] != 0, HOLEY[:30] != 0, metric), atol=1e-15)


@pytest.mark.parametrize("metric", ["seuclidean", "chebyshev", "canberra"])
def test_sparse_references_are_never_dense_as_a_whole(metric):
    rows = sparse.csr_array(
        (np.ones(1000), (np.arange(1000), np.arange(0, 20_000, 20))), (1000, 20_000)
    )
    Index(rows[:2], metric)  # imports
    tracemalloc.start()
    Index(rows, metric, n_jobs=1).query(rows[:1], 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 20_000 * 8 / 5


def test_unsorted_and_repeated_entries_are_summed_in_a_copy():
    rows = sparse.csr_array(([1.0, 3, 3], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    assert pairwise_distances(rows)[0, 1] == 5
    assert rows.indices.tolist() == [1, 0, 1]


def test_bad_sparse_input_is_refused_with_its_place():
    with pytest.raises(ValueError, match="X contains NaN at row 2, column 1"):
        Index(sparse.csr_array([[0, 1], [0, 0], [0, np.nan]]))
    with pytest.raises(ValueError, match=r"Q contains 2\.0 at row 0, column 1"):
        Index(sparse.eye_array(2), "tanimoto").query(sparse.csr_array([[0, 2]]))
    with pytest.raises(TypeError, match="needs dense references"):
        Index(sparse.eye_array(2), "mahalanobis")


def test_rows_with_no_feature_in_common_come_last():
    index = Index([[np.nan, 1], [4, np.nan], [np.nan, np.nan]], "nan_euclidean")
    query = [[1, np.nan]]
    assert_allclose(index.distances(query), [[np.nan, 18**0.5, np.nan]])
    assert_allclose(index.query(query, 3), [[[18**0.5, np.inf, np.inf]], [[1, 0, 2]]])
    sums, _ = index.potential_sums(query, [Potential("exponential")], [0, 1, 0])
    assert (sums / sums.sum()).tolist() == [[[0, 1]]]


def test_another_value_can_stand_for_missing():
    found = pairwise_distances(
        [[-1, 1]], [[5, 4]], "nan_euclidean", missing_values=-1, squared=True
    )
    assert found.tolist() == [[18]]


@pytest.mark.parametrize("metric", ["braycurtis", "dice", "sokalsneath", "yule", "canberra"])
def test_two_empty_rows_are_at_zero(metric):
    assert not pairwise_distances(np.zeros((2, 3)), metric=metric).any()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_bray_curtis_on_counts_takes_queries_of_any_sign(dtype):
    counts = np.random.default_rng(0).poisson(2, (60, 30)).astype(dtype)
    queries = np.vstack([counts[:3] * 1.1, counts[3] - 2.5, np.zeros(30)])
    expected = cdist(queries, counts, "braycurtis")
    assert_allclose(Index(counts, "braycurtis").distances(queries), expected, rtol=1e-13)


def test_a_callable_that_returns_nan_is_an_error():
    with pytest.raises(ValueError, match="returned NaN as a distance to reference 1"):
        Index([[0], [1]], lambda _, row: np.nan if row[0] else 0).query([[0]])


def test_a_callable_may_return_negative_distances():
    distances, rows = Index(X, lambda query, row: -query @ row).query(Q, 5)
    assert_allclose((distances, rows), reference.nearest(-Q @ X.T, 5))


def test_a_callable_cannot_change_the_references():
    def meddle(query, row):
        row -= query

    with pytest.raises(ValueError, match="read-only"):
        Index(X, meddle).query(Q)


def test_haversine_reaches_the_far_side_of_the_sphere():
    index = Index([[0, 0], [0, np.pi], [np.pi / 2, 0]], "haversine")
    distances, rows, _ = index.query_radius([[0, 0]], np.pi)
    assert_allclose(distances, [0, np.pi / 2, np.pi])
    assert rows.tolist() == [0, 2, 1]


def test_a_precomputed_matrix_gives_the_answers_of_its_metric():
    index, plain = Index(cdist(X, X), "precomputed"), Index(X)
    for given, rows in ((cdist(Q, X), Q), (None, None), (Holdout([3, 1], LABELS),) * 2):
        assert_allclose(index.query(given, 5), plain.query(rows, 5))
        assert_array_equal(
            index.sphere_votes(given, [2], LABELS), plain.sphere_votes(rows, [2], LABELS)
        )
    assert_array_equal(index.condense(LABELS, np.arange(40)), plain.condense(LABELS, np.arange(40)))


def test_a_precomputed_graph_offers_only_its_stored_pairs():
    twins = np.r_[X[:39], X[:1]]
    graph = kneighbors_graph(twins, 6, mode="distance", include_self=True)
    index, peer = Index(graph, "precomputed"), NearestNeighbors(metric="precomputed").fit(graph)
    assert_array_equal(index.query(None, 5)[0], peer.kneighbors(None, 5)[0])
    assert index.query(graph[:1], 2)[1].tolist() == [[0, 39]]

    truth, entries = np.full(graph.shape, np.nan), graph.tocoo()
    truth[entries.row, entries.col] = entries.data
    assert_array_equal(index.distances(), np.where(np.isnan(truth), np.inf, truth))
    truth = reference.leave_out(truth, LABELS, LABELS)
    found = index.query_radius(Holdout(groups=LABELS), 1.5)
    for ours, theirs in zip(found, reference.within(truth, 1.5), strict=True):
        assert_array_equal(ours, theirs)
    votes = index.sphere_votes(Holdout(groups=LABELS), [0.5, 1.5], LABELS, X[:, 0])
    assert_allclose(votes[:, 1], reference.class_sums(truth <= 1.5, LABELS, 3, X[:, 0]), atol=1e-14)
    with pytest.raises(ValueError, match=r"6 neighbors .* row 0 .* has only 5"):
        index.query(None, 6)


@pytest.mark.parametrize(
    ("distances", "columns"),
    [
        ([1, 1, 2], [1, 2, 0]),
        ([1, 1, 2], [2, 1, 0]),
        ([2, 1, 1], [0, 1, 2]),
        ([1, 2, 1], [2, 0, 1]),
    ],
)
def test_ties_in_a_graph_go_to_the_lower_row_however_it_is_stored(distances, columns):
    graph = sparse.csr_array((distances, columns, [0, 3]), shape=(1, 3))
    index = Index(np.eye(3), "precomputed")
    assert index.query(graph, 3)[1].tolist() == [[1, 2, 0]]
    assert index.query_radius(graph, 1)[1].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Index(np.ones((3, 2)), "precomputed"), ValueError, "must be square"),
        (lambda: Index(-np.eye(2), "precomputed"), ValueError, "-1.0 at row 0, column 0"),
        (lambda: Index(np.eye(2), "precomputed").query([[1]]), ValueError, "are 2 references"),
        (lambda: Index(sparse.dok_array(np.eye(2)), "precomputed"), TypeError, "explicit zeros"),
    ],
)
def test_bad_precomputed_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
