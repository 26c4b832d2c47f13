import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError

import nearkin
from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    PotentialClassifier,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RejectingClassifier,
)
from nearkin.estimators import base, inputs

X, y = np.arange(24.0).reshape(8, 3), np.arange(8) // 4
MAKERS = [
    KNeighborsClassifier,
    KNeighborsRegressor,
    PotentialClassifier,
    RejectingClassifier,
    lambda: RadiusNeighborsClassifier(9),
    lambda: RadiusNeighborsClassifier(9, weights="distance"),
    lambda: RadiusNeighborsRegressor(9),
]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_named_by_row_and_column(make, container, value, word, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_VALUES", 4)
    bad = X.copy()
    bad[6, 2] = value
    with pytest.raises(ValueError, match=f"{word} at row 6, column 2"):
        make().fit(container(bad), y)
    with pytest.raises(ValueError, match=f"{word} at row 6, column 2"):
        make().fit(X, y).predict(container(bad))


def test_a_bad_value_in_a_data_frame_is_named_by_its_column():
    frame = pd.DataFrame(X.copy(), columns=["mass", "logP", "rings"])
    frame.loc[1, "logP"] = np.nan
    with pytest.raises(ValueError, match=r"row 1, column 1 \('logP'\)"):
        KNeighborsClassifier().fit(frame, y)


def test_a_masked_value_is_missing():
    with pytest.raises(ValueError, match="NaN at row 1, column 1"):
        KNeighborsClassifier().fit(np.ma.masked_equal(X, 4), y)


@pytest.mark.parametrize("make", MAKERS)
def test_no_queries_give_no_predictions(make):
    assert make().fit(X, y).predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("queries", [X + 0.4, None])
def test_blocks_change_no_prediction(make, queries, monkeypatch):
    model = make().fit(X, y)
    whole = model.predict(queries)
    monkeypatch.setattr(base, "BLOCK_VALUES", 6)
    assert model.predict(queries).tolist() == whole.tolist()


@pytest.mark.parametrize("make", MAKERS)
def test_a_failed_first_fit_leaves_no_half_of_a_model(make):
    model = make()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("name", [name for name in nearkin.__all__ if name[0].isupper()])
def test_a_failed_second_fit_leaves_the_earlier_model(name):
    if not hasattr(getattr(nearkin, name), "fit"):
        pytest.skip("not an estimator")
    model = getattr(nearkin, name)().fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"infinity|not a finite number"):
        model.fit(pd.DataFrame({"mass": np.r_[1:8, np.inf]}), y + 5)
    assert pickle.dumps(model) == before


def test_an_interrupted_fit_leaves_the_earlier_model_answering():
    def interrupted(a, b):
        raise KeyboardInterrupt

    model = KNeighborsClassifier("auto").fit(X, y)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(metric=interrupted).fit(X[:, :1], y + 5)
    assert model.predict(X).tolist() == y.tolist()


def test_a_fit_on_an_array_forgets_earlier_column_names():
    model = KNeighborsClassifier().fit(pd.DataFrame(X, columns=list("abc")), y).fit(X, y)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["b", "a", "", "ab", "ba", "é"]),
        np.array(["b", "a", "c"], object),
        np.array([f"class {number}" for number in range(900)]),
        np.array([-1, 4095, 7, 2**40]),  # the first two share a hash
        np.array([2**64 - 1, 3], np.uint64),
        np.array([-128, 127], np.int8),
        np.array([True, False]),
        np.array([2.0, -1.0]),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_are_encoded_as_numpy_does(classes):
    labels = np.random.default_rng(0).choice(classes, 6000)[::2]
    found, expected = inputs.encode_labels(labels), np.unique(labels, return_inverse=True)
    assert found[0].dtype == classes.dtype
    assert [part.tolist() for part in found] == [part.tolist() for part in expected]


def test_a_missing_text_label_is_named_by_row():
    with pytest.raises(ValueError, match="None at row 2"):
        KNeighborsClassifier().fit(X, ["a", "a", None, "a", "b", "b", "b", "b"])


def test_too_many_classes_are_refused(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_CLASSES", 7)
    with pytest.raises(ValueError, match="8 classes"):
        KNeighborsClassifier().fit(X, np.arange(8))


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_an_unusable_sample_weight_is_named_by_row(weight):
    with pytest.raises(ValueError, match="row 3"):
        KNeighborsClassifier().fit(X, y, sample_weight=[1, 1, 1, weight, 1, 1, 1, 1])


def test_a_column_of_words_is_named_with_the_estimators_that_take_it():
    frame = pd.DataFrame({"size": [1, 2], "colour": ["red", "green"]})
    with pytest.raises(ValueError, match=r"column 1 \('colour'\).*TableClassifier"):
        KNeighborsClassifier(1).fit(frame, [0, 1])
