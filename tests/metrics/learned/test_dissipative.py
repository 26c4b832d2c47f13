import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearkin import Index, pairwise_distances
from nearkin.metrics import fit_metric, needs_labels
from nearkin.metrics.learned.dissipative import feature_weights


def weights_by_definition(Z, y):
    rows = []
    for label in np.unique(y):
        own, foreign = Z[y == label], Z[y != label]
        R = np.abs(own[:, None] - own).sum(axis=1) / (len(own) - 1)
        Q = np.abs(own[:, None] - foreign).mean(axis=1)
        b = np.linalg.eigh(Q.T @ Q - R.T @ R)[1][:, -1]
        b = np.maximum(b * np.sign((Q @ b).sum()), 0)
        rows.append(b / np.linalg.norm(b))
    return np.array(rows)


def labelled(n_rows, n_features):
    rng = np.random.default_rng(n_features)
    y = np.arange(n_rows) % 3
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(3, n_features))[y]
    return X.round(1) * rng.uniform(1, 100, n_features), y


def test_weights_of_a_case_worked_by_hand():
    # Every row has Q = (2, 1) and R = (0, 2), so Q'Q - R'R is twice [[4, 2], [2, -3]].
    Z = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
    leading = np.array([2, (1 + 65**0.5) / 2 - 4])
    assert_allclose(feature_weights(Z, list("aabb")), [leading / np.hypot(*leading)] * 2)


@pytest.mark.parametrize("shape", [(60, 1), (60, 7), (90, 96), (90, 97), (9, 300), (300, 150)])
def test_weights_equal_those_of_the_definition(shape):
    X, y = labelled(*shape)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(feature_weights(Z, y), weights_by_definition(Z, y), atol=1e-10)


@pytest.mark.parametrize("per_class", [False, True])
def test_distances_use_the_weights_of_the_reference(per_class):
    X, y = labelled(45, 5)
    Q = X[:7] * 1.1
    squares = weights_by_definition((X - X.mean(axis=0)) / X.std(axis=0), y) ** 2
    squares = squares[y] if per_class else squares.mean(axis=0)
    expected = np.sqrt((((Q[:, None] - X) / X.std(axis=0)) ** 2 * squares).sum(axis=2))
    found = pairwise_distances(Q, X, "dissipative", labels=y, per_class=per_class)
    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("n_features", [2, 200])
@pytest.mark.parametrize("labels", [[0, 0, 0, 0], [0, 1, 2, 3], [0, 0, 1, 1]])
def test_a_class_that_nothing_sets_apart_weighs_varying_features_equally(labels, n_features):
    Z = np.c_[np.tile([[-1.0], [1], [-1], [1]], n_features), np.zeros(4)]
    for weights in feature_weights(Z, labels):
        assert_allclose(weights, [*[n_features**-0.5] * n_features, 0])


def test_identical_rows_are_at_zero():
    assert not pairwise_distances(np.ones((4, 3)), metric="dissipative", labels=[0, 1, 0, 1]).any()


def test_one_fit_serves_both_forms():
    X, y = labelled(30, 4)
    fitted = fit_metric("dissipative", X, {"labels": y, "per_class": True})
    pooled = pairwise_distances(X, metric="dissipative", labels=y)
    assert np.array_equal(Index(X, fitted.pooled()).distances(), pooled)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "needs labels"),
        ([0, 1], "each of the 3 references"),
        ([0, np.nan, 1], "NaN at row 1"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        Index(np.eye(3), "dissipative", labels=labels)


def test_only_supervised_metrics_ask_for_labels():
    assert needs_labels("dissipative", None)
    assert needs_labels("mahalanobis", {"pooled": True})
    assert not needs_labels("dissipative", {"labels": [0, 1]})
    assert not any(needs_labels(metric, {}) for metric in ("mahalanobis", "cosine", len))
