import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.neighbors import VALID_METRICS

from nearkin import Index, pairwise_distances
from nearkin.metrics import canonical_name

rng = np.random.default_rng(0)
WHOLE = rng.integers(-20, 20, (70, 6)).astype(float)
MAPPED = [
    ("seuclidean", {}),
    ("mahalanobis", {}),
    ("principal", {}),
    ("minkowski", {"p": 3, "w": rng.random(6)}),
    ("dissipative", {"labels": np.arange(70) % 3}),
    ("dissipative", {"labels": np.arange(70) % 3, "per_class": True}),
]


@pytest.mark.parametrize(("metric", "params"), [*MAPPED, ("correlation", {})])
def test_a_large_offset_changes_no_distance(metric, params):
    found = pairwise_distances(WHOLE + 1.7e12, metric=metric, **params)
    assert_allclose(found, pairwise_distances(WHOLE, metric=metric, **params), rtol=1e-10)


@pytest.mark.parametrize(("metric", "params"), [*MAPPED, ("cosine", {}), ("correlation", {})])
def test_a_copy_of_a_reference_is_at_exactly_zero_alone_and_in_a_batch(metric, params):
    X = (WHOLE / 7 + 50).astype(np.float32)
    index = Index(X, metric, **params)
    distances, rows = index.query(np.asfortranarray(X, np.float64), k=3)
    assert not distances[:, 0].any()
    for row in (0, 33, 69):
        alone = index.query(X[row : row + 1], k=3)
        assert np.array_equal(alone[0][0], distances[row])
        assert np.array_equal(alone[1][0], rows[row])


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_a_zero_row_is_at_cosine_distance_one_from_everything(scale):
    found = pairwise_distances(np.array([[0, 0], [3, 0], [-1, 0]]) * scale, metric="cosine")
    assert found.tolist() == [[1, 1, 1], [1, 0, 2], [1, 2, 0]]


@pytest.mark.parametrize("n_bits", [1, 7, 64, 167, 1030])
@pytest.mark.parametrize(("metric", "theirs"), [("tanimoto", "jaccard"), ("hamming", "hamming")])
def test_integers_booleans_and_packed_bits_give_the_same_answer(metric, theirs, n_bits):
    bits = np.random.default_rng(n_bits).random((30, n_bits)) < 0.3
    expected = cdist(bits, bits, theirs)
    for dtype in (bool, np.int8, np.int64, np.float32):
        assert_allclose(pairwise_distances(bits.astype(dtype), metric=metric), expected, 1e-15)
    params = {"n_bits": n_bits} if metric == "hamming" else {}
    for packed in (np.packbits(bits, axis=1), np.packbits(bits, axis=1).tolist()):
        found = pairwise_distances(packed, metric=metric, packed=True, **params)
        assert_allclose(found, expected, 1e-15)


def test_hamming_takes_any_query_against_binary_references():
    index = Index([[0, 1, 1], [1, 0, 1]], "hamming")
    distances, rows = index.query([[2, 0, 1], [0, 1, 0.5], [0, 1, 1]], k=2)
    assert rows.tolist() == [[1, 0], [0, 1], [0, 1]]
    assert_allclose(distances * 3, [[1, 2], [1, 3], [0, 2]])


def test_tanimoto_does_not_read_packed_bytes_as_booleans():
    with pytest.raises(ValueError, match=r"X contains 129 at row 1, column 0.*packed=True"):
        Index(np.array([[1], [129]], np.uint8), "tanimoto")
    with pytest.raises(ValueError, match=r"Q contains 0.5 at row 0, column 1.*only 0 and 1"):
        Index([[0, 1]], "jaccard").query([[1, 0.5]])


@pytest.mark.parametrize(
    ("metric", "params", "error", "message"),
    [
        ("manhatan", {}, ValueError, "Did you mean 'manhattan'"),
        (3, {}, ValueError, "Unknown metric 3"),
        ("euclidean", {"p": 1}, TypeError, "no parameter 'p'. It takes: w"),
        ("minkowski", {"p": 0}, ValueError, "p must be a number above 0"),
        ("minkowski", {"p": np.nan}, ValueError, "p must be a number above 0"),
        ("minkowski", {"w": [1, 1]}, ValueError, "each of the 6 features"),
        ("canberra", {"w": [1, 1, -1, 1, 1, 1]}, ValueError, r"w\[2\] is -1"),
        ("hamming", {"packed": True}, ValueError, "bytes, from 0 to 255"),
        ("hamming", {"packed": True, "n_bits": 40}, ValueError, "from 41 to 48"),
        ("haversine", {}, ValueError, "latitude and longitude"),
    ],
)
def test_bad_names_and_parameters_are_refused(metric, params, error, message):
    with pytest.raises(error, match=message):
        Index(WHOLE, metric, **params)


def test_every_name_of_scikit_learn_is_known():
    names = set().union(*VALID_METRICS.values()) - {"pyfunc"}
    assert {canonical_name(name) for name in names} >= {"manhattan", "chebyshev", "haversine"}


def test_native_metrics_import_neither_scipy_nor_scikit_learn():
    script = """
import sys, nearkin
for metric in ("euclidean", "cosine", "jaccard", "mahalanobis", "principal", "seuclidean"):
    nearkin.Index([[0, 1], [1, 0], [1, 1]], metric).query([[0, 0]])
sys.exit(sorted({"scipy", "sklearn"} & set(sys.modules)) or 0)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("layout", [np.array, csr_array])
def test_haversine_refuses_degrees(layout):
    with pytest.raises(ValueError, match=r"X contains 60.0 at row 1, column 0.*degrees"):
        Index(layout([[0.0, 1], [60, 1]]), "haversine")
    poles = Index(layout(np.radians([[90, -180], [-90, 360]], dtype=np.float32)), "haversine")
    with pytest.raises(ValueError, match=r"Q contains -78.5 at row 0, column 1.*degrees"):
        poles.query(layout([[-0.2, -78.5]]))


def test_canberra_holds_at_both_ends_of_the_range_and_at_zero():
    X = np.array([[1.5e308, 0, 5e-324], [-1.5e308, 0, 0], [0.5e308, 0, 15e-324]])
    by_hand = [0, 1 + 0 + 1, 0.5 + 0 + 0.5]
    np.testing.assert_allclose(pairwise_distances(X[:1], X, "canberra")[0], by_hand)
    np.testing.assert_allclose(Index(X, "canberra").query(X[:1], 3)[0][0], sorted(by_hand))
