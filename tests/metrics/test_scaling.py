import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from nearkin import HypersurfaceClassifier, IdealEtalonClassifier, Index
from nearkin.metrics.scaling import Standardiser, sparse_deviations

X = np.random.default_rng(0).integers(-50, 50, (40, 3)).astype(float)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e200, 0), (1e-200, 0), (1, 1.7e9)])
def test_standardising_forgets_the_scale_and_the_offset(scale, offset):
    moved = X * scale + offset
    standardiser = Standardiser.fit(moved)
    standardised = standardiser.apply(moved)
    assert_allclose(standardised - standardised[0], (X - X[0]) / X.std(axis=0), atol=1e-13)
    assert_allclose(standardiser.scale, X.std(axis=0) * scale)
    assert_allclose(standardiser.restore(standardised), moved, atol=1e-12 * scale)


@pytest.mark.parametrize("value", [0, 0.1, 1e300])
def test_a_constant_column_is_ignored(value):
    standardiser = Standardiser.fit(np.c_[X[:, 0], np.full(len(X), value)])
    assert standardiser.apply(np.array([[1.0, 7]]))[0, 1] == 0


def test_bytes_do_not_wrap_around():
    points = np.array([[30], [10]], np.uint8)
    assert Standardiser.fit(points).apply(points).tolist() == [[1], [-1]]


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_sparse_deviations_count_the_zeros(scale):
    points = np.c_[X * (X > 0), X + 1e9, np.zeros(len(X))]
    with_constant = csr_array(np.c_[points, np.full(len(X), 0.1)] * scale)
    assert_allclose(sparse_deviations(with_constant), np.r_[points.std(axis=0, ddof=1), 0] * scale)


@pytest.mark.parametrize("layout", [np.array, csr_array])
def test_a_query_that_overflows_in_standard_units_is_refused(layout):
    with pytest.raises(ValueError, match=r"Q contains 1e\+200 at row 1, column 2.*overflows"):
        Index(layout(X * 1e-200), "seuclidean").query(layout([[0, 0, 0], [0, 0, 1e200]]))


CLASSES = (X[:, 0] > 0).astype(int)
NOISE = np.where(CLASSES, 0.3, 0.1 + 0.2)
STANDARDISING = [
    ("seuclidean", {}),
    ("mahalanobis", {}),
    ("mahalanobis", {"labels": CLASSES}),
    ("principal", {"standardize": True}),
    ("dissipative", {"labels": CLASSES}),
    ("dissipative", {"labels": CLASSES, "per_class": True}),
]


@pytest.mark.parametrize(("metric", "params"), STANDARDISING)
def test_a_column_that_varies_only_by_rounding_is_constant(metric, params):
    found = Index(np.c_[X, NOISE], metric, **params).distances()
    assert_allclose(found, Index(X, metric, **params).distances(), atol=1e-12)


def test_rounding_is_constant_in_sparse_and_float32_columns():
    assert sparse_deviations(csr_array(np.c_[NOISE, -NOISE * 1e300])).tolist() == [0, 0]
    assert Standardiser.fit(np.float32([[1], [1 - 2**-24], [1 + 2**-23]])).factors == 0


@pytest.mark.parametrize("kind", [IdealEtalonClassifier, HypersurfaceClassifier])
def test_rounding_does_not_decide_a_class(kind):
    model = kind(random_state=0) if "random_state" in kind().get_params() else kind()
    model.fit(np.c_[X, NOISE], CLASSES)
    assert (model.predict(np.c_[X, NOISE]) == model.predict(np.c_[X, NOISE[::-1]])).all()


@pytest.mark.parametrize(("offset", "step"), [(1.7e9, 2**-14), (1.7e15, 1), (2**53 - 1, 1)])
def test_a_small_spread_on_a_large_offset_is_real(offset, step):
    times = np.array([[offset], [offset + step]], float)
    assert Standardiser.fit(times).scale == step / 2
    assert_allclose(sparse_deviations(csr_array(times)), step / 2**0.5)


@pytest.mark.parametrize(("metric", "params"), [*STANDARDISING, ("mahalanobis", {"V": X.T @ X})])
def test_the_order_of_the_rows_changes_no_bit_of_a_learnt_metric(metric, params):
    points, order = X / 7, np.random.default_rng(1).permutation(len(X))
    moved = {**params, "labels": CLASSES[order]} if "labels" in params else params
    found = Index(points[order], metric, **moved).query(points, len(X))[0]
    assert np.array_equal(found, Index(points, metric, **params).query(points, len(X))[0])
