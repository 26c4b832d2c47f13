import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB

from nearkin import KNeighborsClassifier, compare, pairwise_distances
from nearkin.classifiers.catalogue import METHODS
from nearkin.estimators.folds import split_folds

X, Y = load_wine(return_X_y=True)


def test_shuffled_labels_give_chance_for_every_method():
    random = np.random.default_rng(0)
    found = compare(random.normal(size=(300, 40)), random.permutation(300) % 2).to_frame()
    assert set(found.index) == set(METHODS)
    assert (abs(found.accuracy - 0.5) < 0.09).all()  # three standard errors


def test_methods_are_ranked_on_the_same_folds():
    seen = []
    methods = {"guess": DummyClassifier(), "bayes": GaussianNB()}
    found = compare(X, Y, methods=methods, progress=seen.append)
    expected = cross_val_predict(GaussianNB(), X, Y, cv=split_folds(Y, None))
    assert found.best == "bayes"
    assert found.to_frame().accuracy.tolist() == [np.mean(expected == Y), 71 / 178]
    assert seen == ["guess"] * 5 + ["bayes"] * 5


def test_a_sample_keeps_rare_classes_and_is_announced():
    y = np.repeat([0, 1, 2], [6000, 3997, 3])
    found = compare(y[:, None] * 2.0, y, methods={"bayes": GaussianNB()}, max_rows=100)
    assert np.bincount(y[found.rows]).tolist() == [60, 40, 3]
    assert "A sample of 103 of 10,000 rows" in str(found)


@pytest.mark.parametrize(("group_size", "n_fits"), [(1, 1), (2, 1), (100, 5)])
def test_a_large_table_takes_one_fit_on_rows_beside_the_sample(group_size, n_fits):
    random, groups, seen = np.random.default_rng(0), np.arange(2000) // group_size, []
    rows = random.normal(size=(2000, 3))[groups] + random.normal(0, 1e-3, (2000, 3))
    methods = {"nearest": KNeighborsClassifier(1)}
    found = compare(rows, groups % 2, groups, methods=methods, max_rows=300, progress=seen.append)
    assert (len(seen), len(found.rows)) == (n_fits, 300)
    rate = found.entries["nearest"].evaluation.accuracy_rate
    assert rate.low < 0.5 < rate.high  # a row that it had seen, or its replicate, would be right


def test_a_sample_of_a_distance_matrix_gives_the_errors_of_its_rows():
    def accuracy(rows, metric):
        methods = {"knn": KNeighborsClassifier(metric=metric)}
        return compare(rows, Y, methods=methods, max_rows=120).to_frame().accuracy.knn

    assert accuracy(pairwise_distances(X), "precomputed") == accuracy(X, "euclidean")


def test_a_method_that_cannot_run_is_named_and_the_rest_go_on():
    found = compare(csr_array(X), Y, methods=["perceptron", "knn"])
    assert list(found.entries) == ["knn"]
    assert "perceptron could not run: Sparse data" in str(found)
    with pytest.raises(ValueError, match=r"No method could run. X contains NaN at row"):
        compare(X * np.nan, Y, methods=["knn"])
