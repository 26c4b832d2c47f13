"""Other metrics, and the other reductions: matrices, spheres and sums."""

import numpy as np
import peers
import pytest
import workloads
from scipy.spatial.distance import cdist
from sklearn import metrics, neighbors

import nearkin

MATRICES = {
    "nearkin": nearkin.pairwise_distances,
    "cdist": lambda X, Y, metric: cdist(X, Y, {"manhattan": "cityblock"}.get(metric, metric)),
    "scikit-learn": lambda X, Y, metric: metrics.pairwise_distances(X, Y, metric),
    "scikit-learn, n_jobs": lambda X, Y, metric: metrics.pairwise_distances(
        X, Y, metric, n_jobs=peers.THREADS
    ),
}
BRUTE_FORCE = peers.installed("scikit-learn", "scikit-learn-intelex", "faiss")


@pytest.mark.parametrize("contender", MATRICES)
@pytest.mark.parametrize(
    ("metric", "width", "target"),
    [
        *(
            (m, *rest)
            for m in ("euclidean", "cosine")
            for rest in [(16, 2), (64, 2), (150, 1.5), (768, 1)]
        ),
        *((m, width, 8) for m in ("manhattan", "chebyshev") for width in (64, 256)),
    ],
)
def test_matrix(race, contender, metric, width, target):
    Y, X = workloads.gaussian(width, "float64", 2000, 5000)
    title = f"{metric} matrix, 2,000 x 5,000, {width} features"
    race(title, contender, lambda: MATRICES[contender](X, Y, metric), target=target)


@pytest.mark.parametrize("contender", ["nearkin", "faiss", "scikit-learn"])
@pytest.mark.parametrize(("metric", "target"), [("euclidean", 1.5), ("sqeuclidean", None)])
def test_float32_matrix(race, contender, metric, target):
    Y, X = workloads.gaussian(128, "float32", 4000, 4000)

    def with_faiss():  # which gives squares, and some below 0 where rows are equal
        squares = pytest.importorskip("faiss").pairwise_distances(X, Y)
        return np.sqrt(squares, out=squares) if metric == "euclidean" else squares

    run = {
        "nearkin": lambda: nearkin.pairwise_distances(X, Y, metric, dtype=np.float32),
        "faiss": with_faiss,
        "scikit-learn": lambda: metrics.euclidean_distances(X, Y, squared=metric != "euclidean"),
    }[contender]
    found = race(f"{metric} matrix in float32, 4,000 x 4,000 x 128", contender, run, target=target)
    np.testing.assert_allclose(found[:20], cdist(X[:20], Y, metric), rtol=2e-5)


@pytest.mark.parametrize("contender", ["nearkin", "faiss"])
@pytest.mark.parametrize("width", [32, 128])
def test_manhattan_search(race, contender, width):
    X, Q = workloads.gaussian(width, n_queries=2000)
    if contender == "nearkin":
        search = peers.ours(X, "manhattan")
    else:
        faiss = pytest.importorskip("faiss")
        search = peers.faiss_search(faiss.IndexFlat(width, faiss.METRIC_L1), X)
    race(f"Manhattan search, {width} features", contender, lambda: search(Q, 10), target=6)


@pytest.mark.parametrize("contender", ["nearkin", *BRUTE_FORCE])
@pytest.mark.parametrize("metric", ["mahalanobis", "cosine"])
@pytest.mark.parametrize("width", [32, 128])
def test_mapped_search(race, contender, metric, width):
    """Peers get the mapped data for free; we map the queries on the clock."""
    X, Q = workloads.gaussian(width)
    if contender == "nearkin":
        search = peers.ours(X, metric)
    else:
        if metric == "cosine":
            X, Q = (part / np.linalg.norm(part, axis=1, keepdims=True) for part in (X, Q))
        else:
            whitening = np.linalg.cholesky(np.linalg.inv(np.cov(X.T))).astype("f")
            X, Q = X @ whitening, Q @ whitening
        search = peers.CONTENDERS[contender][1](X)
    race(f"{metric} search, {width} features", contender, lambda: search(Q, 10), target=4)


@pytest.mark.parametrize("contender", ["nearkin", "faiss, Hamming"])
@pytest.mark.parametrize(
    ("metric", "density", "target"), [("hamming", 0.5, 2), ("tanimoto", 0.05, 1.5)]
)
def test_fingerprints(race, contender, metric, density, target):
    X, Q = workloads.fingerprints(density)
    if contender == "nearkin":
        search = nearkin.Index(X, metric, packed=True).query
    else:
        index = pytest.importorskip("faiss").IndexBinaryFlat(1024)
        index.add(X)
        search = index.search
    race(f"{metric} search, 1,024 bits", contender, lambda: search(Q, 10), target=target)


@pytest.mark.parametrize("contender", ["nearkin", "brute", "kd_tree"])
@pytest.mark.parametrize("width", [3, 16, 128])
def test_radius(race, contender, width):
    X, Q = workloads.gaussian(width, "float64")
    radius = np.median(nearkin.Index(X).query(Q[:50], 50)[0][:, -1])
    if contender == "nearkin":
        search = nearkin.Index(X).query_radius
    elif contender == "kd_tree" and width > 8:
        pytest.skip("far slower than brute force here")
    else:
        n_jobs = peers.THREADS if contender == "kd_tree" else None
        search = (
            neighbors.NearestNeighbors(algorithm=contender, n_jobs=n_jobs).fit(X).radius_neighbors
        )
        contender = f"scikit-learn {contender}"
    race(f"radius search, {width} features", contender, lambda: search(Q, radius), target=4)


@pytest.mark.parametrize("contender", ["nearkin", "scikit-learn"])
@pytest.mark.parametrize("kind", ["RadiusNeighborsClassifier", "RadiusNeighborsRegressor"])
def test_crowded_spheres(race, contender, kind):
    """Each sphere holds about 1,000 references."""
    X, _ = workloads.gaussian(12, "float64", 0, 20_000)
    model = getattr(nearkin if contender == "nearkin" else neighbors, kind)(3.3, algorithm="brute")
    y = (X[:, 0] > 0).astype(int)
    race(f"{kind}, crowded", contender, lambda: model.fit(X, y).predict(X[:3000]), target=3)


def blocked_sums(X, Q, one_hot):
    """exp(-r), summed for each class through BLAS, in place and in blocks that stay in cache."""
    sums, squares = np.zeros((len(Q), one_hot.shape[1])), np.einsum("ij,ij->i", X, X)
    for top in range(0, len(Q), 256):
        queries = Q[top : top + 256]
        doubled, own = -2 * queries, np.einsum("ij,ij->i", queries, queries)[:, None]
        for left in range(0, len(X), 1024):
            block = doubled @ X[left : left + 1024].T
            block += own
            block += squares[left : left + 1024]
            np.sqrt(np.maximum(block, 0, out=block), out=block)
            sums[top : top + 256] += (
                np.exp(np.negative(block, out=block), out=block) @ one_hot[left : left + 1024]
            )
    return sums


@pytest.mark.parametrize("contender", ["nearkin", "blocked numpy"])
@pytest.mark.parametrize(("width", "target"), [(4, 6), (16, 6), (64, 8)])
def test_potential_sums(race, contender, width, target):
    X, Q = workloads.gaussian(width, "float64", 2000, 20_000)
    labels, index = np.arange(len(X)) % 5, nearkin.Index(X)
    one_hot, potentials = np.eye(5)[labels], [nearkin.Potential("exponential")]
    runs = {
        "nearkin": lambda: index.potential_sums(Q, potentials, labels),
        "blocked numpy": lambda: blocked_sums(X, Q, one_hot),
    }
    race(f"potential sums, {width} features", contender, runs[contender], target=target)
