"""Values near the end of float64's range get the right answer, or a refusal that says why."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import nearkin
from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier

pytestmark = pytest.mark.filterwarnings("error")

HUGE = 1.7e308
X = np.random.default_rng(0).uniform(-1, 1, (80, 3))
X[:, 0] = np.where(X[:, 0] < -0.6, -1, 1) * np.linspace(0.9, 1, 80)  # its mean is far from -1
LABELS, WIDE = X[:, 1] > 0, X * [HUGE, 1, 1]


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("seuclidean", {}),
        ("mahalanobis", {}),
        ("dissipative", {"labels": LABELS}),
        ("principal", {"n_components": 3, "standardize": True}),
    ],
)
def test_a_column_may_span_all_of_float64(metric, params):
    expected = Index(X, metric, **params).distances(X)
    assert_allclose(Index(WIDE, metric, **params).distances(WIDE), expected, 1e-9)


def test_even_its_deviation_may_overflow():
    assert_allclose(Index([[-HUGE], [HUGE]], "seuclidean").distances([[0]]), 0.5**0.5)


def test_a_metric_is_chosen_beside_such_a_column():
    plain, wide = (KNeighborsClassifier(metric="auto").fit(rows, LABELS) for rows in (X, WIDE))
    for name in ("seuclidean", "mahalanobis", "dissipative"):
        assert wide.metric_errors_[name] == plain.metric_errors_[name]
    assert nearkin.AutoClassifier().fit(WIDE, LABELS).score(WIDE, LABELS) > 0.95


def test_a_radius_is_chosen_among_the_finite_ones():
    unit = 2.0**1022
    plain, wide = (RadiusNeighborsClassifier("auto").fit(X * size, LABELS) for size in (1, unit))
    assert wide.radius_ == plain.radius_ * unit
    far = RadiusNeighborsClassifier("auto").fit([[0], [HUGE]], [0, 1])
    assert np.isfinite(far.error_curve_.values).all()
    assert far.predict([[1], [1.6e308]]).tolist() == [0, 1]


CHOOSERS = [
    KNeighborsRegressor("auto"),
    nearkin.RadiusNeighborsRegressor("auto"),
    nearkin.ChargedPotentialRegressor(),
    nearkin.AutoRegressor(),
]


@pytest.mark.parametrize("model", [KNeighborsRegressor(), *CHOOSERS], ids=str)
def test_targets_whose_sum_overflows_are_refused(model):
    with pytest.raises(ValueError, match="its sum overflows float64"):
        clone(model).fit(X, X[:, 1] * HUGE)


def test_weights_and_later_rows_count_in_that_sum():
    model = KNeighborsRegressor(2).fit([[0], [1]], [1e308, 0])
    with pytest.raises(ValueError, match="its sum overflows"):
        model.partial_fit([[2]], [1e308])
    with pytest.raises(ValueError, match="its sum overflows"):
        model.fit([[0], [1]], [1e308, 0], [2, 1])
    assert model.predict([[0]]) == 5e307


@pytest.mark.parametrize("model", CHOOSERS, ids=str)
def test_choices_take_targets_whose_errors_can_be_squared(model):
    expected = clone(model).fit(X, X[:, 1]).predict(X + 0.01)
    assert_allclose(clone(model).fit(X, X[:, 1] * 1e140).predict(X + 0.01) / 1e140, expected, 1e-3)
    with pytest.raises(ValueError, match=r"y reaches 9.*e\+199.*squared errors may overflow"):
        clone(model).fit(X, X[:, 1] * 1e200)
