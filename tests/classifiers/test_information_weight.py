import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine, make_blobs

from nearkin import InformationWeightClassifier
from nearkin.classifiers.information_weight import classifier as information_weight
from nearkin.classifiers.information_weight import object_weights


def dense_weights(distances_to, y, width):
    """Form F for each class, and solve it whole. `distances_to(label)` is own rows x all rows."""
    weights = np.empty(len(y))
    for label in np.unique(y):
        own = y == label
        psi = distances_to(label) if np.isinf(width) else 1 - np.exp(-distances_to(label) / width)
        R, Q = psi[:, own], psi[:, ~own]
        R[np.diag_indices_from(R)] = R.sum(axis=1) / (len(R) - 1)
        vector = np.linalg.eigh(Q @ Q.T / Q.shape[1] - R @ R.T / len(R))[1][:, -1]
        weights[own] = vector * np.sign(vector @ Q.mean(axis=1)) * np.sqrt(len(R))
    return weights


@pytest.fixture(scope="module")
def blobs():
    return make_blobs([150, 90, 20], n_features=4, cluster_std=4, random_state=0)


def test_literal_rule_by_hand():
    # Two rows weigh the same. From 3 the mean distances are 2 and 4; from 5, 4 and 2.
    model = InformationWeightClassifier("euclidean", width=np.inf)
    model.fit([[0], [2], [6], [8]], list("aabb"))
    assert model.object_weights_.tolist() == [1, 1, 1, 1]
    assert model.predict([[3], [5]]).tolist() == ["a", "b"]
    np.testing.assert_allclose(model.predict_proba([[3]]), [[256 / 257, 1 / 257]], atol=1e-5)


def test_finite_width_by_hand():
    model = InformationWeightClassifier("euclidean", width=2).fit([[0], [2], [6]], list("aab"))
    closeness = np.array([(np.exp(-2) + np.exp(-1)) / 2, np.exp(-1)])
    np.testing.assert_allclose(model.predict_proba([[4]])[0], closeness / closeness.sum(), 1e-5)


@pytest.mark.parametrize("width", [np.inf, 3.0])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "canberra"])
def test_weights_equal_those_of_a_dense_solver(blobs, metric, width):
    X, y = blobs
    model = InformationWeightClassifier(metric, width=width).fit(X, y)
    expected = dense_weights(lambda label: cdist(X[y == label], X, metric), y, width)
    np.testing.assert_allclose(model.object_weights_, expected, atol=1e-6)


def test_each_class_is_weighed_in_its_own_metric(blobs):
    X, y = blobs
    model = InformationWeightClassifier("dissipative", width=0.5, metric_params={"per_class": True})
    weights, Z = model.fit(X, y).feature_weights_, (X - X.mean(axis=0)) / X.std(axis=0)
    expected = dense_weights(lambda c: cdist(Z[y == c], Z, w=weights[c] ** 2), y, 0.5)
    np.testing.assert_allclose(model.object_weights_, expected, atol=1e-6)


def test_streamed_blocks_give_the_same_weights(blobs, monkeypatch):
    X, y = blobs
    monkeypatch.setattr(object_weights, "_CACHED_VALUES", 2000)
    monkeypatch.setattr(object_weights, "_KEPT_VALUES", 5000)
    model = InformationWeightClassifier("euclidean", width=3).fit(X, y)
    expected = dense_weights(lambda label: cdist(X[y == label], X), y, 3)
    np.testing.assert_allclose(model.object_weights_, expected, atol=1e-6)


def test_a_sample_of_the_columns_gives_nearly_the_same_weights(monkeypatch):
    X, y = make_blobs([900, 500, 100], n_features=4, cluster_std=3, random_state=0)
    monkeypatch.setattr(information_weight, "_FEWEST_COMPARED", 600)
    model = InformationWeightClassifier("euclidean", width=3, max_pairs=1).fit(X, y)
    expected = dense_weights(lambda label: cdist(X[y == label], X), y, 3)
    assert 1e-4 < np.abs(model.object_weights_ - expected).mean() < 0.05


def test_no_square_matrix_is_held(monkeypatch):
    X, y = make_blobs(2000, centers=2, random_state=0)
    monkeypatch.setattr(object_weights, "_CACHED_VALUES", 2**15)
    monkeypatch.setattr(object_weights, "_KEPT_VALUES", 2**15)
    tracemalloc.start()
    InformationWeightClassifier("euclidean", width=1, n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 1000 * 8 / 2


def test_precomputed_distances_give_the_same_answers(blobs):
    X, y = blobs
    direct = InformationWeightClassifier("euclidean").fit(X, y)
    given = InformationWeightClassifier("precomputed").fit(cdist(X, X), y)
    np.testing.assert_allclose(given.object_weights_, direct.object_weights_, atol=1e-6)
    assert given.predict(cdist(X + 1, X)).tolist() == direct.predict(X + 1).tolist()


def test_wrong_labels_head_the_suspects():
    X, y = load_wine(return_X_y=True)
    y[[3, 100, 170]] = [2, 0, 0]
    model = InformationWeightClassifier().fit(X, y)
    assert set(model.suspects_[:3]) == {3, 100, 170}
    assert set(model.suspects_) == set(np.flatnonzero(model.object_weights_ < 0.5))
    assert set(model.outliers_) == set(np.flatnonzero(model.object_weights_ < 0))


def test_noise_features_get_low_weights_and_the_dissipative_metric_is_chosen():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 30))
    X[:, 7] += 3 * y
    model = InformationWeightClassifier().fit(X, y)
    assert model.feature_weights_.argmax(axis=1).tolist() == [7, 7]
    assert model.metric_ == "dissipative"


def test_parameters_for_an_unnamed_metric_are_refused(blobs):
    with pytest.raises(ValueError, match="takes no metric_params"):
        InformationWeightClassifier(metric_params={"per_class": True}).fit(*blobs)
