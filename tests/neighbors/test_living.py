"""partial_fit equals one fit on all rows, and where= equals a fit on the rows that it keeps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import nearkin
from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

RNG = np.random.default_rng(0)
X, Q = RNG.integers(4, size=(90, 3)), RNG.integers(4, size=(25, 3))
NUMBERS = np.r_[RNG.integers(1, 3, 30), RNG.integers(4, size=60)]  # two classes come late
WEIGHTS = np.r_[RNG.integers(1, 4, 30), [0] * 10, RNG.integers(3, size=50)]
MODELS = [
    KNeighborsClassifier(),
    KNeighborsClassifier(weights="distance", class_weight="balanced"),
    KNeighborsRegressor(),
    RadiusNeighborsClassifier(0.5, outlier_label="most_frequent"),
    RadiusNeighborsRegressor(4),
]


def targets(model):
    return np.array(["ash", "elm", "oak", "sycamore"])[NUMBERS] if is_classifier(model) else NUMBERS


def answers(model, **where):
    return (model.predict_proba if is_classifier(model) else model.predict)(Q, **where)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_partial_fits_equal_one_fit(model, weights, tmp_path):
    grown, y = clone(model), targets(model)
    for rows in np.split(np.arange(90), [30, 40, 41]):
        own = None if weights is None else weights[rows]
        nearkin.save(grown.partial_fit(X[rows], y[rows].tolist(), None, own), tmp_path / "m.nkm")
        grown = nearkin.load(tmp_path / "m.nkm")
    whole = clone(model).fit(X, y, weights)
    assert_allclose(answers(grown), answers(whole), atol=1e-12)
    assert grown.predict(Q).tolist() == whole.predict(Q).tolist()


@pytest.mark.parametrize("model", [MODELS[0], *MODELS[2:]], ids=repr)
def test_where_equals_a_fit_on_those_rows(model):
    y, where = targets(model), np.arange(90) % 3 > 0
    whole = clone(model).fit(X, y, WEIGHTS)
    before, some = answers(whole), clone(model).fit(X[where], y[where], WEIGHTS[where])
    assert_allclose(answers(whole, where=where), answers(some))
    assert whole.predict(Q, where=where).tolist() == some.predict(Q).tolist()
    assert_array_equal(answers(whole), before)
    with pytest.raises(ValueError, match="keeps no reference"):
        whole.predict(Q, where=WEIGHTS == 0)


def test_neighbors_are_added_and_filtered():
    model = NearestNeighbors(n_neighbors=2).partial_fit([[0], [5]]).partial_fit([[1]])
    assert model.kneighbors([[0]], where=[False, True, True])[1].tolist() == [[2, 1]]
    assert model.radius_neighbors([[0]], where=[False, True, True])[1][0].tolist() == [2]


def test_declared_classes_and_several_outputs():
    model = KNeighborsClassifier(1).partial_fit([[0]], [5], classes=[1, 5, 9])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    model = KNeighborsClassifier(1).partial_fit([[0]], [[5, 7]]).partial_fit([[9]], [[2, 7]])
    assert model.predict([[1], [8]]).tolist() == [[5, 7], [2, 7]]


def test_automatic_choices_stay_and_frames_are_checked():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = KNeighborsClassifier("auto").fit(frame[:60], NUMBERS[:60])
    k = model.n_neighbors_
    assert model.partial_fit(frame[60:], pd.Series(NUMBERS[60:])).n_neighbors_ == k
    with pytest.raises(ValueError, match="feature names"):
        model.partial_fit(frame.rename(columns={"a": "z"}), NUMBERS)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (["oak", "elm"], None, "cannot be mixed"),
        ([1], None, "y has 1"),
        ([1, None], None, "row 1"),
        ([0.5, 1], None, "continuous"),
        ([[1, 1], [2, 2]], None, "2 outputs"),
        ([1, 2], [1, -1], "row 1 has -1"),
    ],
)
def test_a_failed_partial_fit_changes_nothing(y, weights, message):
    model = KNeighborsClassifier().fit(X, NUMBERS)
    before = answers(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X[:2], y, sample_weight=weights)
    assert model.n_samples_fit_ == 90
    assert_array_equal(answers(model), before)


def test_rows_removed_from_a_models_index_have_no_vote():
    model, kept = KNeighborsClassifier().fit(X, NUMBERS), np.arange(90) >= 10
    wanted = model.predict_proba(Q, where=kept)
    model.index_.remove(range(10))
    assert_array_equal(model.predict_proba(Q), wanted)
    assert_array_equal(model.predict_proba(Q, where=np.ones(90, bool)), wanted)
    assert model.kneighbors_graph().shape == (80, 90)
