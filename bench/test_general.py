"""The general path against scikit-learn: other metric names, callables, graphs and sparse rows.

Each search is timed with its fit, and scikit-learn chooses its own algorithm.
"""

import functools

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics, neighbors, preprocessing

import nearkin

K = 10


def dense(n_rows, n_features):
    return np.random.default_rng(0).random((n_rows, n_features))


def documents(n_rows, n_words=50_000, length=80):
    """Rows of unit length whose columns are as unevenly used as words are."""
    rng = np.random.default_rng(0)
    words = (n_words ** rng.random(n_rows * length)).astype(np.int32)
    owners = np.arange(n_rows, dtype=np.int32).repeat(length)
    counts = sparse.csr_array((rng.random(len(words)), (owners, words)), shape=(n_rows, n_words))
    return preprocessing.normalize(counts)


def scattered(n_rows, n_features, density):
    rng = np.random.default_rng(0)
    return sparse.random_array(
        (n_rows, n_features), density=density, format="csr", random_state=rng
    )


def gappy(n_rows, n_features):
    rows = dense(n_rows, n_features)
    return np.where(rows < 0.1, np.nan, rows)


def largest_gap(query, row):
    return abs(query - row).max()


# For each case: the metric, and rows of which the first tenth are the queries.
CASES = {
    "sparse euclidean": ("euclidean", lambda: documents(10_000)),
    "sparse cosine": ("cosine", lambda: documents(10_000)),
    "sparse euclidean, even columns": ("euclidean", lambda: scattered(10_000, 5_000, 0.005)),
    "sparse manhattan, 30% full": ("manhattan", lambda: scattered(4_000, 200, 0.3)),
    "sparse manhattan": ("manhattan", lambda: documents(5_000)),
    "canberra, 64 features": ("canberra", lambda: dense(5_000, 64)),
    "canberra, 2 features": ("canberra", lambda: dense(20_000, 2)),
    "braycurtis": ("braycurtis", lambda: dense(5_000, 64)),
    "dice": ("dice", lambda: dense(5_000, 256) < 0.2),
    "haversine": ("haversine", lambda: dense(20_000, 2)),
    "nan_euclidean": ("nan_euclidean", lambda: gappy(10_000, 32)),
    "callable": (largest_gap, lambda: dense(1_000, 32)),
}
FAISS_METRICS = {
    "canberra, 64 features": "METRIC_Canberra",
    "braycurtis": "METRIC_BrayCurtis",
    "nan_euclidean": "METRIC_NaNEuclidean",
}
contenders = pytest.mark.parametrize("contender", ["nearkin", "scikit-learn"])


@functools.cache
def problem(case):
    metric, make = CASES[case]
    rows = make()
    n_queries = rows.shape[0] // 10
    return metric, rows[n_queries:], rows[:n_queries]


def search(contender, metric, X, Q):
    if contender == "nearkin":
        return nearkin.Index(X, metric).query(Q, K)
    return neighbors.NearestNeighbors(metric=metric, n_jobs=-1).fit(X).kneighbors(Q, K)


@contenders
@pytest.mark.parametrize("case", CASES)
def test_nearest(race, case, contender):
    metric, X, Q = problem(case)
    title = f"general k-NN, {case}"
    distances, _ = race(title, contender, lambda: search(contender, metric, X, Q), target=1)
    truth = np.sort(metrics.pairwise_distances(Q[:20], X, metric=metric))[:, :K]
    np.testing.assert_allclose(distances[:20], truth, atol=1e-7)


@pytest.mark.parametrize("case", FAISS_METRICS)
def test_nearest_by_faiss(race, case):
    """It joins the races above, on float32 that it gets for free."""
    faiss = pytest.importorskip("faiss")
    X, Q = (part.astype(np.float32) for part in problem(case)[1:])
    metric = getattr(faiss, FAISS_METRICS[case])
    race(f"general k-NN, {case}", "faiss", lambda: faiss.knn(Q, X, K, metric=metric), target=1)


@contenders
@pytest.mark.parametrize("case", CASES)
def test_matrix(race, case, contender):
    metric, X, Q = problem(case)
    run = {
        "nearkin": lambda: nearkin.pairwise_distances(Q, X, metric),
        "scikit-learn": lambda: metrics.pairwise_distances(Q, X, metric=metric),
    }[contender]
    race(f"general matrix, {case}", contender, run, target=1)


@contenders
@pytest.mark.parametrize("layout", ["matrix", "graph"])
def test_precomputed(race, layout, contender):
    if layout == "matrix":
        given = nearkin.pairwise_distances(dense(3_000, 4))
    else:
        given = neighbors.kneighbors_graph(dense(50_000, 4), 3 * K, mode="distance")
    title = f"general k-NN, precomputed {layout}"
    race(title, contender, lambda: search(contender, "precomputed", given, given), target=1)
