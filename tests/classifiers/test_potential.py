import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearkin import PotentialClassifier

rng = np.random.default_rng(0)
X, Q, y = rng.normal(size=(90, 3)), rng.normal(size=(20, 3)), rng.integers(3, size=90)
FORMULAS = {
    "exponential": lambda r: np.exp(-((r / 0.7) ** 3)),
    "power": lambda r: 1 / (1 + (r / 0.7) ** 3),
    "inverse": lambda r: r**-3.0,
}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("kernel", FORMULAS)
def test_shares_follow_the_formula(kernel):
    weights = rng.random(len(X))
    model = PotentialClassifier(kernel, 0.7, 3, metric="euclidean").fit(X, y, weights)
    others = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    for queries, distances in (Q, cdist(Q, X)), (None, others):
        sums = (FORMULAS[kernel](distances) * weights) @ np.eye(3)[y]
        expected = sums / sums.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(model.predict_proba(queries), expected, atol=1e-5)


def test_a_far_query_does_not_underflow_into_a_tie():
    model = PotentialClassifier(width=1, power=2, metric="euclidean").fit([[0], [1]], ["a", "b"])
    assert model.predict([[40]]).tolist() == ["b"]


def test_the_inverse_kernel_gives_a_reference_its_own_label():
    assert PotentialClassifier("inverse", power=1).fit(X, y).predict(X).tolist() == y.tolist()


def test_balanced_classes_compare_means_in_place_of_sums():
    model = PotentialClassifier(width=1, class_weight="balanced")
    shares = model.fit([[-1], [-1], [-1], [1]], list("aaab")).predict_proba([[0]])
    np.testing.assert_allclose(shares, [[0.5, 0.5]], atol=1e-5)


@pytest.mark.parametrize("kernel", FORMULAS)
def test_the_units_of_features_do_not_matter(kernel):
    units = np.array([1e-6, 1, 1e6])
    plain, scaled = (PotentialClassifier(kernel).fit(rows, y) for rows in (X, X * units))
    np.testing.assert_allclose(scaled.predict_proba(Q * units), plain.predict_proba(Q), atol=1e-5)


def test_a_width_is_chosen_among_the_largest_numbers():
    rows = np.eye(3).repeat(2, axis=0) * np.tile([4e307, 1e308], 3)[:, None]
    model = PotentialClassifier(metric="euclidean").fit(rows, list("aabbcc"))
    assert model.predict(rows).tolist() == list("aabbcc")
