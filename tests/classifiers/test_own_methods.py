"""What each of the methods that only nearkin has must do, whatever its rule."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import check_estimator

from nearkin import (
    AidarkhanovClassifier,
    HypersurfaceClassifier,
    IdealEtalonClassifier,
    InformationWeightClassifier,
    PerceptronClassifier,
    SplittingEtalonClassifier,
    load,
    save,
)

DEFAULTS = [
    AidarkhanovClassifier(),
    HypersurfaceClassifier(),
    IdealEtalonClassifier(),
    InformationWeightClassifier(),
    PerceptronClassifier(),
    SplittingEtalonClassifier(),
]
VARIANTS = [
    AidarkhanovClassifier("dissipative", n_regions=3),
    HypersurfaceClassifier(3, ridge=1e-3, standardize=False),
    IdealEtalonClassifier("sum", standardize=False),
    InformationWeightClassifier("seuclidean", width=np.inf),
    InformationWeightClassifier("dissipative", metric_params={"per_class": True}),
    PerceptronClassifier("plain"),
    PerceptronClassifier("pocket"),
    SplittingEtalonClassifier(hybrid=False, standardize=False),
    SplittingEtalonClassifier(condense=True),
]
X, y = make_blobs(45, centers=[[0, 0, 0], [9, 0, 9], [0, 9, 9]], random_state=0)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=DEFAULTS + VARIANTS, ids=repr)
def model(request):
    return clone(request.param)


def checked_predictions(model, queries):
    shares, labels = model.predict_proba(queries), model.predict(queries)
    assert (shares >= 0).all()
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert model.classes_[shares.argmax(axis=1)].tolist() == labels.tolist()
    return labels.tolist()


@pytest.mark.parametrize("default", DEFAULTS, ids=repr)
def test_passes_the_checks_of_scikit_learn(default):
    check_estimator(default, on_skip=None)


def test_a_class_of_one_row_is_found(model):
    model.fit(np.vstack([X, [[-30, -30, 40]]]), [*y, 3])
    assert checked_predictions(model, X) == y.tolist()
    assert checked_predictions(model, [[-30, -30, 40]]) == [3]


def test_a_constant_feature_is_harmless(model):
    padded = np.column_stack([X, np.full(len(X), 0.1)])
    assert checked_predictions(model.fit(padded, y), padded) == y.tolist()


def test_contradictory_duplicates_leave_the_other_rows_right(model):
    model.fit(np.vstack([X, X[:1]]), [*y, (y[0] + 1) % 3])
    right = np.equal(checked_predictions(model, X), y)
    assert right[y != y[0]].all()


def test_identical_points_all_get_one_answer(model):
    model.fit(np.full((9, 2), 0.1), list("aabbbbbcc"))
    assert len(set(checked_predictions(model, np.full((3, 2), 0.1)))) == 1
    checked_predictions(model, [[5, -5]])


def test_more_features_than_rows(model):
    labels = np.arange(12) % 2
    wide = np.random.default_rng(0).normal(size=(12, 80)) + 3 * labels[:, None]
    assert checked_predictions(model.fit(wide, labels), wide) == labels.tolist()


def test_two_rows(model):
    assert checked_predictions(model.fit([[0], [1]], ["a", "b"]), [[0], [1]]) == ["a", "b"]


@pytest.mark.parametrize("n_rows", [1, 5])
def test_one_class_is_always_the_answer(model, n_rows):
    assert checked_predictions(model.fit(X[:n_rows], ["a"] * n_rows), X[:7]) == ["a"] * 7


@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1, 1.7e9)])
@pytest.mark.parametrize("default", DEFAULTS, ids=repr)
def test_units_and_origin_do_not_matter(default, scale, offset):
    moved = X * scale + offset
    assert checked_predictions(clone(default).fit(moved, y), moved) == y.tolist()


def test_far_queries_and_no_queries(model):
    model.fit(X, y)
    checked_predictions(model, [[1e6, 0, 0], [-1e150, 1e150, 0]])
    assert model.predict_proba(X[:0]).shape == (0, 3)


def test_shares_do_not_depend_on_the_batch_or_on_saving(model, tmp_path):
    noisy, labels = make_blobs(80, n_features=20, cluster_std=14, random_state=1)
    queries = np.random.default_rng(0).normal(scale=10, size=(20, 20))
    together = model.fit(noisy, labels).predict_proba(queries)
    save(model, tmp_path / "model")
    restored = load(tmp_path / "model")
    alone = np.vstack([restored.predict_proba(query[None]) for query in queries])
    np.testing.assert_array_equal(alone, together)
