import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import (
    AidarkhanovClassifier,
    IdealEtalonClassifier,
    InformationWeightClassifier,
    KNeighborsClassifier,
    PerceptronClassifier,
    PotentialClassifier,
    RadiusNeighborsClassifier,
    RejectingClassifier,
    SplittingEtalonClassifier,
    explain,
)

X, y = load_iris(return_X_y=True)
Q = X[::7] + 0.13


def class_totals(found):
    totals = np.zeros((len(Q), 3))
    np.add.at(totals, (found.query, found.label), found.share)
    return totals


def test_lists_the_voters_nearest_first():
    model = KNeighborsClassifier(3, weights="distance").fit([[0], [2], [6], [50]], list("abbc"))
    found = explain(model, [[3], [50]], n=2, ids=["w", "x", "y", "z"])
    assert list(zip(*found, strict=True)) == [
        (0, 0, 1, "x", "b", 1, pytest.approx(0.6)),
        (0, 1, 0, "w", "a", 3, pytest.approx(0.2)),
        (1, 0, 3, "z", "c", 0, 1),
    ]


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(7, class_weight={0: 1, 1: 2, 2: 3}),
        RadiusNeighborsClassifier(0.3, outlier_label="nearest"),
        RadiusNeighborsClassifier(1, weights="distance"),
        PotentialClassifier(class_weight={0: 0, 1: 2, 2: 3}),
        PotentialClassifier("power"),
        PotentialClassifier("inverse"),
        InformationWeightClassifier(width=0.3),
        IdealEtalonClassifier(),
        IdealEtalonClassifier("sum"),
        RejectingClassifier(),
        RejectingClassifier(make_pipeline(StandardScaler(), KNeighborsClassifier())),
    ],
    ids=repr,
)
def test_the_shares_of_all_voters_add_up_to_the_class_shares(model):
    model = clone(model).fit(X, y)
    totals = class_totals(explain(model, Q, n=200))
    np.testing.assert_allclose(totals, model.predict_proba(Q), atol=1e-5)


def test_the_ensemble_explains_the_part_of_the_vote_that_references_have():
    model = AidarkhanovClassifier().fit(X, y)
    model.coefficients_ = np.array([0.1, 0.2, 0.3, 0.4])
    expected = np.tensordot([0.1, 0.2, 0.3], [voter.predict_proba(Q) for voter in model.voters_], 1)
    np.testing.assert_allclose(class_totals(explain(model, Q, n=200)), expected, atol=1e-5)


@pytest.mark.parametrize("model", [KNeighborsClassifier(), PotentialClassifier()], ids=repr)
def test_a_training_row_can_be_explained_by_the_others(model):
    found = explain(model.fit(X, y), None, n=3)
    assert len(found.row) == 3 * len(X)
    assert (found.row != found.query).all()


def test_splitting_etalons_list_a_row_only_where_the_spheres_overlap():
    rows, labels = [[11], [10], [5], [6], [1], [0]], list("bbbaaa")
    found = explain(SplittingEtalonClassifier(max_levels=1).fit(rows, labels), [[2], [5.8], [9]])
    assert (found.query.tolist(), found.row.tolist(), found.label.tolist()) == ([1], [3], ["a"])


def test_a_model_without_references_is_refused():
    with pytest.raises(TypeError, match="PerceptronClassifier does not decide by a vote"):
        explain(PerceptronClassifier().fit(X, y), Q)


def test_ids_must_name_every_training_row():
    with pytest.raises(ValueError, match="each training row"):
        explain(KNeighborsClassifier().fit(X, y), Q, ids=["a", "b"])


def test_mean_distances_have_no_voters_to_list():
    model = InformationWeightClassifier(width=np.inf).fit([[0], [1], [5], [6]], [0, 0, 1, 1])
    assert len(explain(model, [[2]]).row) == 0
