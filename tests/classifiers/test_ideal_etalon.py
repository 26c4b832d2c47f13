import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.datasets import make_blobs, make_moons

from nearkin import IdealEtalonClassifier
from nearkin.classifiers.ideal_etalon.placement import Etalons, Placement


def test_a_class_on_both_sides_of_another_needs_two_etalons():
    X, y = [[0], [1], [5], [6], [10], [11]], ["out", "out", "in", "in", "out", "out"]
    model = IdealEtalonClassifier().fit(X, y)
    assert model.etalon_labels_[model.etalons_[:, 0].argsort()].tolist() == ["out", "in", "out"]
    # One boundary leaves two of the six rows wrong.
    assert dict(zip(model.sizes_, model.accuracies_, strict=True))[2] == pytest.approx(4 / 6)
    assert model.accuracies_[model.sizes_ == 3] == 1


def test_separate_blobs_need_one_etalon_each():
    X, y = make_blobs(90, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    assert IdealEtalonClassifier().fit(X, y).etalon_labels_.tolist() == [0, 1, 2]


def test_a_query_goes_to_the_nearest_of_the_published_etalons():
    X, y = make_moons(200, noise=0.2, random_state=0)
    X = X * [1, 300] + 50
    model = IdealEtalonClassifier().fit(X, y)
    nearest = cdist(X, model.etalons_, "seuclidean", V=X.var(axis=0)).argmin(axis=1)
    assert model.predict(X).tolist() == model.etalon_labels_[nearest].tolist()
    assert model.score(X, y) > 0.95
    assert model.accuracies_[model.sizes_ == len(model.etalons_)] == pytest.approx(
        model.score(X, y)
    )


def test_the_sum_rule_adds_weighted_distances():
    X, y = make_moons(200, noise=0.2, random_state=0)
    model = IdealEtalonClassifier("sum", standardize=False).fit(X, y)
    shares = np.equal.outer(model.etalon_labels_, [0, 1]) * model.placed_.weights[:, None]
    np.testing.assert_allclose(shares.sum(axis=0), 1)
    assert model.predict(X).tolist() == (cdist(X, model.etalons_) @ shares).argmin(axis=1).tolist()


@pytest.mark.parametrize("rule", ["nearest", "sum"])
@pytest.mark.parametrize("cap", [3, 4, 7])
def test_the_cap_holds(rule, cap):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 2)), np.arange(60) % 3
    assert IdealEtalonClassifier(rule, max_etalons=cap).fit(X, y).sizes_.max() == cap


def test_a_cap_below_the_classes_is_refused():
    with pytest.raises(ValueError, match="each of the 3 classes"):
        IdealEtalonClassifier(max_etalons=2).fit([[0], [1], [2]], [0, 1, 2])


@pytest.mark.parametrize("weights", [None, np.array([0.3, 0.7, 1, 0.5, 0.5])])
def test_the_loss_and_its_gradient_follow_the_definition(weights, monkeypatch):
    monkeypatch.setattr("nearkin.estimators.base.BLOCK_VALUES", 8 * 85)  # blocks straddle classes
    random = np.random.default_rng(0)
    X, y = random.normal(size=(40, 3)), random.integers(3, size=40)
    etalons = Etalons(random.normal(size=(5, 3)), np.array([0, 0, 1, 2, 2]), weights)

    def defined(flat):
        distances = cdist(X, flat.reshape(5, 3))
        masks = [etalons.labels == label for label in range(3)]
        if weights is None:
            energies = np.column_stack([distances[:, own].min(axis=1) ** 2 for own in masks])
        else:
            energies = np.column_stack([distances[:, own] @ weights[own] for own in masks])
        own = energies[np.arange(40), y]
        rival = np.where(np.equal.outer(y, range(3)), np.inf, energies).min(axis=1)
        return expit((20 if weights is None else 80) * (own - rival) / (own + rival)).sum()

    value, gradient = Placement(X, y, None).loss(etalons)
    assert value == pytest.approx(defined(etalons.points))
    expected = approx_fprime(etalons.points.ravel(), defined)
    np.testing.assert_allclose(gradient.ravel(), expected, atol=1e-4)
