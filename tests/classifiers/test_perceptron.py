import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import Perceptron

from nearkin import PerceptronClassifier

AS_GIVEN = {"shuffle": False, "standardize": False}


def test_rosenblatts_rule_by_hand():
    # (2, 1) is added to class 1 at a tie. Then (-1, 1) scores -1 for it, which is right.
    model = PerceptronClassifier("plain", **AS_GIVEN).fit([[2], [-1]], [1, 0])
    assert model.coef_.tolist() == [[-2], [2]]
    assert model.intercept_.tolist() == [-1, 1]
    assert (model.n_iter_, model.converged_) == (2, True)


def test_two_classes_get_the_weights_of_scikit_learn():
    X, y = make_blobs(80, centers=2, cluster_std=3, random_state=0)
    model = PerceptronClassifier("plain", max_epochs=7, **AS_GIVEN).fit(X, y)
    peer = Perceptron(max_iter=7, tol=None, shuffle=False).fit(X, y)
    assert not model.converged_
    np.testing.assert_allclose(model.coef_[1:], peer.coef_)
    np.testing.assert_allclose(model.intercept_[1:], peer.intercept_)


def test_the_pocket_keeps_the_best_epoch():
    X, y = make_blobs(80, centers=3, cluster_std=2, random_state=0)
    each = [PerceptronClassifier("plain", max_epochs=n).fit(X, y).score(X, y) for n in range(1, 7)]
    assert each[-1] < max(each)
    assert PerceptronClassifier("pocket", max_epochs=6).fit(X, y).score(X, y) == max(each)


def test_stochastic_approximation_finds_the_boundary_of_overlapping_classes():
    # Unit Gaussians at 0 and 2 part at 1, and the posterior at 2 is 1 / (1 + exp(-2)).
    y = np.arange(3000) % 2
    model = PerceptronClassifier().fit((np.random.default_rng(0).normal(2 * y))[:, None], y)
    assert model.predict([[0.9], [1.1]]).tolist() == [0, 1]
    assert model.predict_proba([[2]])[0, 1] == pytest.approx(0.88, abs=0.03)


def test_the_coefficients_are_in_the_units_of_x():
    X, y = make_blobs(90, centers=4, cluster_std=2, random_state=0)
    X = X * [1, 1000] + 500
    model = PerceptronClassifier().fit(X, y)
    scores = X @ model.coef_.T + model.intercept_
    assert model.predict(X).tolist() == scores.argmax(axis=1).tolist()


def test_raw_values_that_would_overflow_are_refused():
    with pytest.raises(ValueError, match="standardize=True"):
        PerceptronClassifier(standardize=False).fit([[1e200], [0]], [0, 1])
