"""Cosine on rows in their own dtype, and the inner product."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import nearkin
from nearkin import Index, Potential

rng = np.random.default_rng(0)
WHOLE = rng.integers(0, 100, (300, 20))
DTYPES = [np.uint8, np.int8, np.float16, np.float32, np.float64]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("metric", "params"),
    [("cosine", {}), ("cosine", {"w": np.arange(20)}), ("inner_product", {}), ("seuclidean", {})],
)
def test_a_mapped_file_is_searched_in_place_in_any_dtype(metric, params, dtype, tmp_path):
    np.save(tmp_path / "rows.npy", WHOLE.astype(dtype))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    index = Index(X, metric, copy=False, **params)
    assert np.shares_memory(index.__getstate__()["references"], X)
    assert_array_equal(index.query(X, 5), Index(WHOLE + 0.0, metric, **params).query(WHOLE, 5))


def test_every_float16_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    for width in (1, 8):  # one at a time, and in vectors
        index = Index(values.reshape(-1, width), "inner_product")
        for column, query in enumerate(-np.eye(width)):
            distances, rows = index.query([query], len(index))
            assert_array_equal(distances[0], values[rows[0] * width + column])


def test_cosine_is_exact_for_equal_disjoint_and_near_rows():
    X = np.array([[49, 7, 0, 0], [0, 0, 3, 11], [0, 0, 0, 0], [49, 7, 0, 1e-6]])
    distances, rows = Index(X, "cosine").query(X[:1], 4)
    assert rows.tolist() == [[0, 3, 1, 2]]
    assert_allclose(distances[0], [0, 1e-12 / 2450 / 2, 1, 1], rtol=1e-9)
    assert distances[0, 2:].tolist() == [1, 1]


def test_cosine_ignores_even_extreme_lengths():
    X = rng.normal(size=(5, 9))
    scaled = X * np.array([[1e-310], [1e-170], [1], [1e170], [1e307]])
    index = Index(scaled, "cosine")
    assert_allclose(index.distances(scaled), cdist(X, X, "cosine"), atol=1e-12)
    assert_array_equal(index.__getstate__()["references"], scaled)


@pytest.mark.parametrize("layout", [np.array, csr_array])
def test_the_largest_products_come_first_and_a_radius_is_a_least_product(layout):
    index = Index(layout([[1.0, 0], [3, 1], [-2, 0], [0, 5]]), "inner_product")
    assert_array_equal(index.query([[2, 0]], 4), [[[-6, -2, 0, 4]], [[1, 0, 3, 2]]])
    assert index.query_radius([[2, 0]], -2)[1].tolist() == [1, 0]
    assert index.distances([[1, 1]]).tolist() == [[-1, -4, 2, -5]]


@pytest.mark.parametrize(("spread", "most_screened"), [(0, 1), (1, 0.3)])
def test_the_bound_on_products_prunes_whatever_the_lengths(spread, most_screened):
    X, Q = np.split(rng.normal(size=(20_100, 24)), [20_000])
    X *= rng.lognormal(0, spread, (len(X), 1)) / np.linalg.norm(X, axis=1, keepdims=True)
    index = Index(X, "inner_product")
    index.prepare()
    assert_array_equal(index.query(Q * 1e-9, 5)[1], np.argsort(-Q @ X.T, axis=1)[:, :5])
    assert index.counts.scored < 200 * len(Q)
    assert index.counts.screened <= most_screened * len(X) * len(Q)


def test_neighbours_by_product_vote():
    X, y = [[1, 0], [5, 0], [0, 2]], ["short", "long", "up"]
    model = nearkin.KNeighborsClassifier(1, metric="inner_product").fit(X, y)
    assert model.predict([[1, 0], [0, 1]]).tolist() == ["long", "up"]


@pytest.mark.parametrize(
    "make",
    [
        lambda **metric: nearkin.KNeighborsRegressor(weights="distance", **metric),
        lambda **metric: nearkin.RejectingClassifier(nearkin.KNeighborsClassifier(**metric)),
        nearkin.RadiusNeighborsClassifier,
        nearkin.PotentialClassifier,
        nearkin.InformationWeightClassifier,
        nearkin.AidarkhanovClassifier,
        nearkin.CondensedSelector,
        nearkin.LocalOutlierFactor,
        nearkin.KernelDensity,
    ],
)
def test_what_needs_a_distance_refuses_the_product(make):
    with pytest.raises(ValueError, match="needs a true distance"):
        make(metric="inner_product").fit(WHOLE[:40, :3], np.arange(40) % 2)


def test_potentials_and_overflowing_products_are_refused():
    index = Index([[1.0], [2]], "inner_product")
    with pytest.raises(ValueError, match="needs a true distance"):
        index.potential_sums([[1]], [Potential("linear")], [0, 0])
    with pytest.raises(ValueError, match="may overflow"):
        index.query([[1e200]])
