import sys
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

from nearkin import Holdout, KNeighborsClassifier, KNeighborsRegressor

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(80, 4)), rng.normal(size=(30, 4))
Y = rng.integers(3, size=(80, 2))
y = Y[:, 0]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("targets", [y, Y], ids=["one output", "two outputs"])
@pytest.mark.parametrize("queries", [Q, X, None], ids=["new", "training", "left out"])
def test_agrees_with_scikit_learn(weights, targets, queries):
    for ours, method in [
        (KNeighborsClassifier, "predict"),
        (KNeighborsClassifier, "predict_proba"),
        (KNeighborsRegressor, "predict"),
    ]:
        found, expected = (
            getattr(kind(4, weights=weights).fit(X, targets), method)(queries)
            for kind in (ours, getattr(neighbors, ours.__name__))
        )
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    "params",
    [
        {"p": 1},
        {"p": 3, "metric_params": {"w": np.arange(4.0)}},
        {"metric": "canberra"},
        {"metric": "cosine"},
        {"metric": "nan_euclidean"},
        {"metric": lambda a, b: abs(a - b).sum() ** 2, "algorithm": "brute"},
        {"metric": DistanceMetric.get_metric("chebyshev")},
        {"metric": DistanceMetric.get_metric("minkowski", p=3)},
        {"metric": DistanceMetric.get_metric("minkowski", p=3, w=np.arange(1.0, 5))},
        {"metric": DistanceMetric.get_metric("seuclidean", V=np.arange(1.0, 5))},
        {"metric": DistanceMetric.get_metric("mahalanobis", V=np.diag(np.arange(1.0, 5)))},
    ],
)
def test_takes_metrics_as_scikit_learn_does(params):
    rows = np.where(X > 1.5, np.nan, X) if params.get("metric") == "nan_euclidean" else X
    expected = neighbors.KNeighborsRegressor(**params).fit(rows, y).kneighbors(Q)
    np.testing.assert_allclose(KNeighborsRegressor(**params).fit(rows, y).kneighbors(Q), expected)


def test_sparse_rows_give_the_answers_of_dense_ones():
    sparse = KNeighborsClassifier().fit(csr_array(X), y).predict_proba(csr_array(Q))
    np.testing.assert_array_equal(sparse, KNeighborsClassifier().fit(X, y).predict_proba(Q))


def test_an_exact_match_takes_the_whole_vote():
    model = KNeighborsClassifier(3, weights="distance").fit([[0], [1], [1.5]], [1, 0, 0])
    assert model.predict_proba([[0]]).tolist() == [[0, 1]]


def test_under_the_nearest_tie_break_the_names_of_classes_do_not_matter():
    names = np.array([2, 0, 1])
    plain, renamed = (
        KNeighborsClassifier(2, tie_break="nearest").fit(X, labels) for labels in (y, names[y])
    )
    assert names[plain.predict(Q)].tolist() == renamed.predict(Q).tolist()
    assert plain.predict(Q).tolist() == KNeighborsClassifier(1).fit(X, y).predict(Q).tolist()


def test_a_sample_weight_multiplies_a_vote():
    fit = {"X": [[0], [2]], "y": [0, 3], "sample_weight": [1, 2]}
    np.testing.assert_allclose(
        KNeighborsClassifier(2).fit(**fit).predict_proba([[1]]), [[1 / 3, 2 / 3]]
    )
    assert KNeighborsRegressor(2).fit(**fit).predict([[1]]).tolist() == [2]


@pytest.mark.parametrize(("class_weight", "share"), [("balanced", 0.5), ({"2": 9}, 0.75)])
def test_a_class_weight_multiplies_the_votes_of_its_class(class_weight, share):
    model = KNeighborsClassifier(4, class_weight=class_weight).fit(X[:4], list("1112"))
    assert model.predict_proba(Q[:1])[0, 1] == pytest.approx(share)


def test_a_misspelt_class_weight_is_refused():
    with pytest.raises(ValueError, match="'B', which is not a class"):
        KNeighborsClassifier(class_weight={"B": 2}).fit(X[:4], list("aaab"))


def test_a_weight_function_that_silences_everyone_is_an_error():
    with pytest.raises(ValueError, match="zero weights"):
        KNeighborsClassifier(weights=np.zeros_like).fit(X, y).predict(Q)


def test_classify_gives_class_shares_and_the_nearest_distance():
    model = KNeighborsClassifier(2, tie_break="nearest").fit([[0], [3]], ["a", "b"])
    for verdict in model.classify([[2]]), model.classify_neighbors(*model.kneighbors([[2]])):
        assert [part.tolist() for part in verdict] == [[1], [[0.5, 0.5]], [1]]


def test_a_held_out_group_may_leave_fewer_than_k_voters():
    model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], [0, 1, 0, 1])
    assert model.predict_proba(Holdout([3], groups=list("abbb"))).tolist() == [[1, 0]]


def test_k_and_threads_can_be_set_after_the_fit():
    model = KNeighborsClassifier(1).fit(X, y).set_params(n_neighbors=7, n_jobs=1)
    assert model.predict(Q).tolist() == KNeighborsClassifier(7).fit(X, y).predict(Q).tolist()
    assert model.index_.n_jobs == 1


def test_predict_holds_no_table_of_all_queries_by_classes():
    model = KNeighborsClassifier().fit(np.arange(1000.0)[:, None], np.arange(1000))
    queries = rng.uniform(0, 1000, (50_000, 1))  # that table would take 400 MB
    tracemalloc.start()
    model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


def test_one_row_takes_few_python_calls():
    model, calls = KNeighborsClassifier().fit(X, y), []
    for _ in range(3):
        calls.clear()
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        model.predict(Q[:1])
        sys.setprofile(None)
    assert 0 < len(calls) <= 30


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_sparse_targets_give_the_answers_of_dense_ones(kind):
    sparse = kind().fit(X, csr_array(Y // 2), sample_weight=np.arange(80)).predict(Q)
    np.testing.assert_array_equal(sparse, kind().fit(X, Y // 2, np.arange(80)).predict(Q))


def test_the_classifier_rests_on_few_of_our_classes():
    ours = [kind for kind in KNeighborsClassifier.__mro__ if kind.__module__.startswith("nearkin")]
    assert len(ours) <= 4
