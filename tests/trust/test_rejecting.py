import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from nearkin import KNeighborsClassifier, PotentialClassifier, RejectingClassifier


def two_gaussians(n_rows, seed):
    """The least possible error is 0.159."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, 2)) + np.outer(labels, [2, 0]), labels


X, y = two_gaussians(2000, 0)
Q, truth = two_gaussians(10_000, 1)


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        KNeighborsClassifier(25),
        KNeighborsClassifier("auto", metric="dissipative"),
        PotentialClassifier(),
        LogisticRegression(),
        RidgeClassifier(),
        make_pipeline(SimpleImputer(), KNeighborsClassifier(25)),
    ],
    ids=repr,
)
def test_the_error_among_answers_stays_within_the_limit(estimator):
    model = RejectingClassifier(estimator, max_error=0.08).fit(X, y)
    predicted, accepted = model.predict(Q), model.accepted(Q)
    assert (accepted == (predicted != -1)).all()
    assert accepted.mean() > 0.45
    assert np.mean(predicted[accepted] != truth[accepted]) <= 0.08


@pytest.mark.parametrize("estimator", [None, DecisionTreeClassifier(random_state=0)], ids=repr)
def test_labels_that_cannot_be_learnt_get_no_answers(estimator):
    with pytest.warns(UserWarning, match="every query will be declined"):
        model = RejectingClassifier(estimator, max_error=0.2).fit(X[:500], truth[:500])
    assert not model.accepted(X).any()


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(1), DecisionTreeClassifier()], ids=repr)
def test_groups_keep_replicates_from_vouching_for_each_other(estimator):
    groups = np.arange(200).repeat(4)
    rows = X[groups] + np.random.default_rng(0).normal(0, 1e-6, (800, 2))
    model = RejectingClassifier(estimator, max_error=0.1)
    assert model.fit(rows, truth[groups]).margin_ == 1
    with pytest.warns(UserWarning, match="every query will be declined"):
        assert model.fit(rows, truth[groups], groups=groups).margin_ == np.inf


@pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=repr)
def test_a_far_query_is_declined_however_sure_the_classifier_is(estimator):
    model, far = RejectingClassifier(estimator).fit(X, y), [[1000, 0]]
    assert model.predict_proba(far).max() > 0.95
    assert model.reasons(far).tolist() == ["out of domain"]
    assert model.set_params(domain_quantile=None).fit(X, y).predict(far).tolist() == [1]


@pytest.mark.parametrize(("margin", "label", "score"), [(0.2, "a", 1), (0.21, "rejected", 0)])
def test_a_lead_equal_to_the_margin_is_enough_and_declining_scores_as_wrong(margin, label, score):
    model = RejectingClassifier(KNeighborsClassifier(5), margin=margin).fit(X[:5], list("aaabb"))
    assert model.predict(X[:1]).tolist() == [label]
    assert model.score(X[:1], ["a"]) == score
    assert model.assess(X[:1]).verdict.positions.tolist() == [0]


def test_an_automatic_k_grows_where_few_voters_could_prove_nothing():
    X, y = load_digits(return_X_y=True)
    automatic = KNeighborsClassifier("auto", weights="distance")
    model = RejectingClassifier(automatic, max_error=0.005).fit(X, y)
    k = automatic.fit(X, y).n_neighbors_
    assert model.estimator_.n_neighbors_ > k
    assert model.accepted(None).mean() > 0.5
    with pytest.warns(UserWarning, match="every query will be declined"):
        model.set_params(estimator__n_neighbors=k).fit(X, y)


def test_the_reject_label_must_not_be_a_class():
    with pytest.raises(ValueError, match="-1 is a class"):
        RejectingClassifier().fit(X[:50], 2 * y[:50] - 1)
    model = RejectingClassifier(reject_label=0).fit(X[:50], 2 * y[:50] - 1)
    assert model.predict([[99, 99]]).tolist() == [0]


def test_margin_and_max_error_exclude_each_other():
    with pytest.raises(ValueError, match="only one"):
        RejectingClassifier(max_error=0.1, margin=0.5).fit(X, y)


def test_the_domain_of_a_pipeline_is_that_of_its_last_step():
    frame = pd.DataFrame(np.where(X > 3.5, np.nan, X), columns=["mass", "logP"])
    model = RejectingClassifier(make_pipeline(SimpleImputer(), LogisticRegression())).fit(frame, y)
    queries = pd.DataFrame({"mass": [-1, -1], "logP": [np.nan, 50]})
    assert model.reasons(queries).tolist() == ["", "out of domain"]


@pytest.mark.parametrize("estimator", [None, DecisionTreeClassifier()], ids=repr)
def test_copies_of_noise_meet_no_limit(estimator):
    with pytest.warns(UserWarning, match="The 150 held-out rows show no margin"):
        RejectingClassifier(estimator, 0.05).fit(X[:150].repeat(3, 0), truth[:150].repeat(3))


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(25), LogisticRegression()], ids=repr)
def test_rows_of_weight_zero_set_neither_the_margin_nor_the_domain(estimator):
    rows, labels = np.vstack([X, Q[:2000] + 50]), np.r_[y, 1 - y]
    weighted = RejectingClassifier(estimator, 0.08).fit(rows, labels, np.arange(4000) < 2000)
    plain = RejectingClassifier(estimator, 0.08).fit(X, y)
    assert weighted.margin_ == pytest.approx(plain.margin_, abs=1e-3)
    assert weighted.domain_.radius == plain.domain_.radius
    assert weighted.reasons([[50, 50]]).tolist() == ["out of domain"]
