"""Every metric with every reduction, dense and sparse, against SciPy and the reference."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

from nearkin import Holdout, Index, Potential, pairwise_distances, reference
from nearkin.search import Ballots, parts, references
from nearkin.search.general import blocks, tiles

N_FEATURES = 9
W = np.r_[0, np.linspace(0.5, 3, N_FEATURES - 1)]
VI = np.eye(N_FEATURES) + np.outer(W, W)
POTENTIALS = [Potential("exponential", 3, 1), Potential("power", 2, 2), Potential("linear")]


def real(rng, n_rows):
    rows = rng.normal(size=(n_rows, N_FEATURES)) * (rng.random((n_rows, N_FEATURES)) < 0.6)
    rows[:, 1] += 1
    return rows


def positive(rng, n_rows):
    return np.abs(real(rng, n_rows))


def binary(rng, n_rows):
    return real(rng, n_rows) != 0


def whole(rng, n_rows):
    return rng.integers(-1, 3, (n_rows, N_FEATURES))


def places(rng, n_rows):
    return rng.uniform(-1, 1, (n_rows, 2)) * [np.pi / 2, np.pi]


def gappy(rng, n_rows):
    rows = real(rng, n_rows)
    return np.where(rows == 0, np.nan, rows)


def uphill(query, row, cost):
    query, row = (v if isinstance(v, np.ndarray) else v.toarray() for v in (query, row))
    return np.maximum(query - row, cost * (row - query)).sum()


def case(metric, rows=real, truth=None, *, sparse=True, **params):
    truth = truth or partial(cdist, metric=metric, **params)
    name = "-".join([getattr(metric, "__name__", metric), rows.__name__, *params])
    layouts = [np.asarray, csr_array] if sparse else [np.asarray]
    return [
        pytest.param(metric, params, rows, truth, f, id=f"{name}-{f.__name__}") for f in layouts
    ]


def standardised(Q, X):
    return cdist(Q, X, "seuclidean", V=np.where(np.ptp(X, axis=0), X.var(axis=0, ddof=1), np.inf))


def over_common_features(Q, X):
    return np.sqrt(np.nanmean((Q[:, None] - X) ** 2, axis=2) * N_FEATURES)


def by_class(Q, X):
    """The matrix is checked against the definition in test_dissipative.py."""
    return pairwise_distances(Q, X, "dissipative", labels=np.arange(len(X)) % 4, per_class=True)


WEIGHTED = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"]
CASES = [
    *(case(name, **w) for name in [*WEIGHTED, "canberra", "braycurtis"] for w in ({}, {"w": W})),
    *(case(name, whole) for name in ("euclidean", "cityblock", "hamming")),
    *(case(name, binary, **w) for name in ("hamming", "jaccard") for w in ({}, {"w": W})),
    *(
        case(name, binary)
        for name in ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
    ),
    case("minkowski", p=0.5),
    case("minkowski", p=3, w=W),
    case("seuclidean", V=W + 1),
    case("seuclidean", truth=standardised),
    case("mahalanobis", VI=VI, sparse=False),
    case("dissipative", truth=by_class, sparse=False, per_class=True),
    case("jensenshannon", positive),
    case("haversine", places, pairwise.haversine_distances),
    case("nan_euclidean", gappy, over_common_features, sparse=False),
    case("dice", binary, w=W),
    case(uphill, cost=2),
]


@pytest.fixture(scope="module", autouse=True)
def small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        for module in (blocks, tiles):
            patch.setattr(module, "BLOCK_VALUES", 100)
        for module in (references, parts):
            patch.setattr(module, "_PIECE_VALUES", 50)
        patch.setattr(references, "_UNCOPIED_VALUES", 100)
        patch.setattr(references, "_OWN_ROWS", 6)
        yield


def condensed(distances, labels, order):
    kept = sorted(order[np.unique(labels[order], return_index=True)[1]])
    for row in np.tile(order, len(order)):
        least = distances[row, kept].min()
        opposed = (labels[kept] != labels[row])[distances[row, kept] == least].any()
        if row not in kept and opposed and least > 0:
            kept = sorted([*kept, row])
    return kept


def check_reductions(index, Q, truth, rng):
    """Distances must match the truth; order and boundaries must match the distances exactly."""
    close = partial(assert_allclose, rtol=1e-9, atol=1e-7)
    n_queries, n_references = truth.shape
    where = None
    if rng.random() < 0.5:
        where = rng.permutation(n_references) < rng.integers(3, n_references)
        truth = np.where(where, truth, np.nan)
        assert (index.distances(Q, where=where)[:, ~where] == np.inf).all()
    distances, rows, offsets = index.query_radius(Q, np.inf, where=where)
    found = np.full(truth.shape, np.nan)
    found[np.arange(n_queries).repeat(np.diff(offsets)), rows] = distances
    close(found, truth)

    k = rng.integers(1, (~np.isnan(truth)).sum(axis=1).min() + 1)
    nearest = reference.nearest(found, k)
    assert_array_equal(index.query(Q, k, where=where), nearest)
    cells = rng.integers(3, size=(n_references, 2))
    for ballots in Ballots(cells, None, 3), Ballots(cells, rng.normal(size=cells.shape), 3):
        shared = index.query_ties(Q, k, ballots, where=where)
        n_unlisted, tally = reference.ties(found, k, *ballots)
        assert_array_equal(shared[:2], nearest)
        assert_array_equal(shared.n_unlisted, n_unlisted)
        close(shared.tally, tally)
    radii = nearest[0][:, -1]
    for ours, theirs in zip(
        index.query_radius(Q, radii, where=where), reference.within(found, radii), strict=True
    ):
        assert_array_equal(ours, theirs)

    labels, weights = rng.permutation(n_references) % 3, rng.random(n_references)
    radii = np.sort(radii[:3])
    votes = [reference.class_sums(found <= radius, labels, 3, weights) for radius in radii]
    close(index.sphere_votes(Q, radii, labels, weights, where=where), np.stack(votes, axis=1))
    sums, log_scales = index.potential_sums(
        Q, POTENTIALS, labels, weights, where=where, precise=True
    )
    terms = [np.exp(reference.log_potential(found, *potential)) for potential in POTENTIALS]
    expected = np.stack([reference.class_sums(t, labels, 3, weights) for t in terms], axis=1)
    assert_allclose(sums * np.exp(log_scales)[..., None], expected, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(
    ("metric", "params", "make", "truth", "layout"), [one for both in CASES for one in both]
)
@settings(max_examples=3, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
def test_every_reduction_agrees_with_the_truth(metric, params, make, truth, layout, seed):
    rng = np.random.default_rng(seed)
    X, Q = make(rng, rng.integers(6, 24)), make(rng, rng.integers(1, 12))
    X[-1] = X[-2] = Q[0] = X[0]
    if metric == "dissipative":
        params = {**params, "labels": np.arange(len(X)) % 4}
    index = Index(layout(X), metric, n_jobs=2, **params)
    among, across = truth(X, X), truth(Q, X)
    assert_allclose(pairwise_distances(layout(X), None, metric, **params), among, atol=1e-7)
    assert_allclose(index.distances(layout(Q)), across, atol=1e-7)

    index = pickle.loads(pickle.dumps(index))
    check_reductions(index, csr_array(Q) if rng.random() < 0.5 else Q, across, rng)
    everyone, groups, rows = np.arange(len(X)), np.arange(len(X)) // 2, rng.permutation(len(X))[:7]
    if rng.random() < 0.5:
        check_reductions(index, None, reference.leave_out(among, everyone, everyone), rng)
    else:
        left = reference.leave_out(among[rows], groups[rows], groups)
        check_reductions(index, Holdout(rows, groups), left, rng)

    labels, order = rng.integers(0, 3, len(X)), rng.permutation(len(X))
    assert index.condense(labels, order).tolist() == condensed(index.distances(), labels, order)
    for empty in (Q[:0], csr_array(Q[:0]), Holdout([])):
        assert index.query(empty, 2)[1].shape == (0, 2)
        assert index.query_ties(empty, 2, Ballots(labels[:, None], None, 3)).tally.shape == (0, 3)
        assert index.query_radius(empty, 1)[2].tolist() == [0]
        assert index.distances(empty).shape == (0, len(X))
