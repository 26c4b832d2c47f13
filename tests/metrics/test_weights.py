"""Feature weights apply to the differences of a pair."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from nearkin import Index, KNeighborsClassifier, NearestNeighbors, pairwise_distances
from nearkin.core import _core

LINE = np.arange(5.0)[:, None]


@pytest.mark.parametrize("layout", [np.array, csr_array])
def test_a_weight_of_two_doubles_a_square_exactly(layout):
    index = Index(layout(LINE), "sqeuclidean", w=[2])
    distances, rows, _ = index.query_radius([[0]], 2)
    assert (distances.tolist(), rows.tolist()) == ([0, 2], [0, 1])
    assert index.distances([[1]]).tolist() == [[2, 0, 2, 8, 18]]
    assert index.sphere_votes([[0]], [2], [0, 1, 1, 1, 1]).tolist() == [[[1, 1]]]
    model = NearestNeighbors(radius=2, metric="sqeuclidean", metric_params={"w": [2]})
    assert model.fit(layout(LINE)).radius_neighbors([[0]])[1][0].tolist() == [0, 1]


def weighted_metrics(width, n_rows):
    w, labels = np.linspace(0.3, 7, width), np.arange(n_rows) // 2 % 3
    named = ("euclidean", "sqeuclidean", "manhattan", "chebyshev")
    yield from ((name, {"w": w}) for name in named)
    yield from (("minkowski", {"p": p, "w": w}) for p in (0.5, 3))
    yield from (("seuclidean", params) for params in ({}, {"V": w}))
    yield from (("dissipative", {"labels": labels, "per_class": own}) for own in (False, True))


@pytest.mark.parametrize("layout", [np.array, csr_array])
@pytest.mark.parametrize(("width", "scale"), [(3, 1), (20, 1), (3, 2.0**-400)])
def test_equal_gaps_give_equal_distances(width, scale, layout):
    rng = np.random.default_rng(width)
    query, gaps = rng.integers(50, 99, (1, width)), rng.integers(-40, 40, (60, 1, width))
    X = (query + gaps * [[1], [-1]]).reshape(-1, width) * scale
    for metric, params in weighted_metrics(width, len(X)):
        if metric != "dissipative" or layout is np.array:
            index = Index(layout(np.r_[X[:-2], X[:2] * 1.7]), metric, **params)
            distances, rows = index.query(query * scale, len(X))
            by_row = distances[0, rows[0].argsort()][:-2]
            assert np.array_equal(by_row[::2], by_row[1::2]), metric


def test_rows_on_either_side_share_the_vote_under_a_standardised_metric():
    X = np.arange(40)[:, None]
    model = KNeighborsClassifier(2, metric="seuclidean", weights="distance").fit(X, X[:, 0] % 2)
    assert (model.predict_proba(X[:-1] + 0.5) == 0.5).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float32])
def test_references_keep_their_dtype_and_are_the_index_own(dtype):
    X = np.random.default_rng(0).integers(0, 99, (12, 4)).astype(dtype)
    for metric, params in weighted_metrics(4, len(X)):
        references = Index(X, metric, **params).__getstate__()["references"]
        assert references.dtype == dtype
        assert not np.shares_memory(references, X)


@pytest.mark.parametrize("layout", [np.array, csr_array])
@pytest.mark.parametrize("p", [1, 2, 7, np.inf])
def test_a_weight_of_zero_hides_even_a_gap_that_overflows(p, layout):
    X = layout([[1e308, 0], [-1e308, 3], [1e100, 5]])
    index = Index(X, "minkowski", p=p, w=[0, 1])
    assert_allclose(index.query(X[[0]], 3)[0], [[0, 3, 5]])
    assert_allclose(Index(X[[2]], "minkowski", p=p, w=[0, 1]).distances(X), [[5], [2], [0]])


@pytest.mark.parametrize("layout", [np.array, csr_array])
@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("size", [1e-300, 1e-100, 1e100, 1e300])
def test_extreme_weights_cancel_extreme_scales(size, p, layout):
    X, w = np.random.default_rng(0).normal(size=(9, 2)), np.array([size, 1])
    found = pairwise_distances(layout(X / w ** (1 / p)), metric="minkowski", p=p, w=w)
    assert_allclose(found, cdist(X, X, "minkowski", p=p), rtol=1e-11)


@pytest.mark.parametrize(("width", "strategy"), [(4, "tree"), (16, "screen"), (128, "principal")])
def test_searches_prune_in_the_weighted_units(width, strategy):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(12_000, 4)) @ rng.normal(size=(4, width))
    X = points * 10.0 ** rng.integers(-6, 6, width) + 1000
    index = Index(X, "seuclidean")
    rows = index.query(X[:6000], 3)[1]
    assert index.strategy == strategy
    assert index.counts.scored < 6000 * len(X) / 100
    truth = cdist(X[:20], X, "seuclidean", V=X.var(axis=0, ddof=1))
    assert np.array_equal(rows[:20], truth.argsort(axis=1)[:, :3])


GENERAL_PATHS = """
import hashlib, numpy as np, scipy.sparse, nearkin
rng, digest = np.random.default_rng(0), hashlib.sha256()
X = rng.integers(1, 4, (150, 20)) * (rng.random((150, 20)) < 0.3) / 7
S, labels, w = scipy.sparse.csr_array(X), np.arange(150) % 3, rng.random(20)
names = "euclidean sqeuclidean manhattan chebyshev cosine correlation hamming canberra".split()
cases = [(S, name, params) for name in names for params in ({}, {"w": w})] + [
    (S, "seuclidean", {}),
    (S, "minkowski", {"p": 3, "w": w}),
    (X[:, :2], "haversine", {}),
    (np.where(X == 1 / 7, np.nan, X), "nan_euclidean", {}),
    (X, "dissipative", {"labels": labels, "per_class": True}),
]
for rows, name, params in cases:
    index = nearkin.Index(rows, name, **params)
    distances, found = index.query(rows, 9)
    within = index.query_radius(rows, distances[:, -1])
    for array in (distances, found, *within, index.condense(labels, np.arange(150))):
        digest.update(array.tobytes())
print(digest.hexdigest())
"""


def test_the_general_paths_give_the_same_bits_on_every_instruction_set():
    command = [sys.executable, "-c", GENERAL_PATHS]
    digests = {
        subprocess.check_output(command, env={**os.environ, "NEARKIN_ISA": isa})
        for isa in _core.ISAS
    }
    assert len(digests) == 1
