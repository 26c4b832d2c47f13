import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB

from nearkin import compare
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


def test_a_method_that_cannot_run_is_named_and_the_rest_go_on():
    found = compare(csr_array(X), Y, methods=["perceptron", "knn"])
    assert list(found.entries) == ["knn"]
    assert "perceptron could not run: Sparse data" in str(found)
    with pytest.raises(ValueError, match=r"No method could run. X contains NaN at row"):
        compare(X * np.nan, Y, methods=["knn"])
