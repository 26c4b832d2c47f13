import numpy as np
import pytest
from sklearn import neighbors

from nearkin import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from nearkin.neighbors import spheres

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2))
Q = X[:40] + 0.01
Y = rng.integers(3, size=(300, 2)).astype(float)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:Outlier label")


def by_rank(each_sphere):
    return np.array([1.0 / (1 + d.argsort().argsort()) for d in each_sphere], object)


@pytest.mark.parametrize("weights", ["uniform", "distance", by_rank])
@pytest.mark.parametrize("targets", [Y[:, 0], Y], ids=["one output", "two outputs"])
@pytest.mark.parametrize("block_values", [2**20, 500])
def test_agrees_with_scikit_learn(weights, targets, block_values, monkeypatch):
    monkeypatch.setattr(spheres, "BLOCK_VALUES", block_values)
    for ours, method in [
        (RadiusNeighborsClassifier, "predict"),
        (RadiusNeighborsClassifier, "predict_proba"),
        (RadiusNeighborsRegressor, "predict"),
    ]:
        model = ours(weights=weights).fit(X, targets)
        peer = getattr(neighbors, ours.__name__)(weights=weights).fit(X, targets)
        np.testing.assert_allclose(getattr(model, method)(Q), getattr(peer, method)(Q))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("outlier_label", "label", "shares"),
    [
        ("unknown", "unknown", [0, 0]),
        ("b", "b", [0, 1]),
        ("most_frequent", "a", [1, 0]),
        ("nearest", "b", [0, 1]),
    ],
)
def test_an_empty_sphere_gets_the_outlier_label(weights, outlier_label, label, shares):
    model = RadiusNeighborsClassifier(weights=weights, outlier_label=outlier_label)
    model.fit([[0], [1], [5]], ["a", "a", "b"])
    assert model.predict([[0], [9]]).tolist() == ["a", label]
    assert model.predict_proba([[9]]).tolist() == [shares]


def test_an_outlier_label_need_not_fit_the_dtype_of_the_classes():
    model = RadiusNeighborsClassifier(outlier_label=-1).fit([[0], [5]], np.uint8([0, 255]))
    assert model.predict([[5], [9]]).tolist() == [255, -1]


def test_an_empty_sphere_of_a_stated_radius_is_reported():
    with pytest.raises(ValueError, match="No neighbors found"):
        RadiusNeighborsClassifier().fit(X, Y).predict([[50, 50]])
    with pytest.warns(UserWarning, match="the class weights decide"):
        assert (
            RadiusNeighborsClassifier(class_weight={2: 9}).fit(X, Y[:, 0]).predict([[50, 50]]) == 2
        )
    with pytest.warns(UserWarning, match="no neighbors"):
        assert np.isnan(RadiusNeighborsRegressor().fit(X, Y).predict([[50, 50]])).all()


@pytest.mark.parametrize("kind", [RadiusNeighborsClassifier, RadiusNeighborsRegressor])
def test_an_empty_sphere_of_a_chosen_radius_falls_back_to_the_nearest_row(kind):
    model = kind("auto").fit([[0], [1], [5], [6]], [3, 3, 7, 7])
    assert model.predict([[-99], [99]]).tolist() == [3, 7]


@pytest.mark.parametrize(("tie_break", "label"), [("first", "a"), ("nearest", "b")])
def test_the_boundary_is_inside_and_ties_follow_the_rule(tie_break, label):
    model = RadiusNeighborsClassifier(5, tie_break=tie_break).fit([[3, 4], [0, 1]], ["a", "b"])
    assert model.predict([[0, 0]]).tolist() == [label]


@pytest.mark.parametrize("tie_break", ["first", "nearest"])
def test_a_sample_weight_multiplies_a_vote(tie_break):
    model = RadiusNeighborsClassifier(tie_break=tie_break).fit([[0], [1]], [0, 1], [1, 3])
    assert model.predict_proba([[0]]).tolist() == [[0.25, 0.75]]
