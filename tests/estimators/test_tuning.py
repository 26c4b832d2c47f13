"""Automatic choices, against refitting with each candidate stated."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import neighbors
from sklearn.base import clone
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from nearkin import (
    Index,
    KNeighborsClassifier,
    KNeighborsRegressor,
    PotentialClassifier,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from nearkin.estimators import metric_choice
from nearkin.estimators import tuning as choice
from nearkin.estimators.targets import ValueTargets

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
y = np.digitize(X[:, 0] + rng.normal(size=120) / 2, [-0.5, 0.5])
Y = np.c_[y, X[:, 1] > 0]
AUTOMATIC = [
    KNeighborsClassifier("auto", metric="auto"),
    KNeighborsRegressor("auto", metric="auto"),
    RadiusNeighborsClassifier("auto", metric="auto"),
    RadiusNeighborsClassifier("auto", metric="auto", weights="distance"),
    RadiusNeighborsRegressor("auto", metric="auto"),
    PotentialClassifier(metric="auto"),
    PotentialClassifier("inverse"),
]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:Outlier label")


def relative_to_the_farthest(each):
    return [1.1 - distances / distances.max(initial=1e-9) for distances in each]


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (KNeighborsClassifier("auto"), y),
        (KNeighborsClassifier("auto", tie_break="nearest"), Y),
        (KNeighborsClassifier([9, 2, 4], weights="distance"), y),
        (KNeighborsClassifier(range(1, 9), weights=relative_to_the_farthest), y),
        (KNeighborsRegressor("auto", weights="distance"), Y),
        (RadiusNeighborsClassifier("auto"), y),
        (RadiusNeighborsClassifier("auto", outlier_label=-1), y),
        (RadiusNeighborsClassifier("auto", outlier_label=-1, tie_break="nearest"), Y),
        (RadiusNeighborsClassifier("auto", weights="distance"), y),
        (RadiusNeighborsClassifier([0.3, 1, 2], weights=relative_to_the_farthest), y),
        (RadiusNeighborsRegressor("auto"), y),
        (PotentialClassifier(), y),
        (PotentialClassifier("power"), y),
        (PotentialClassifier("inverse"), y),
    ],
    ids=lambda value: None if isinstance(value, np.ndarray) else repr(value)[:70],
)
@pytest.mark.parametrize("weights", [None, rng.integers(1, 4, 120)], ids=["equal", "weighted"])
def test_the_curve_holds_the_leave_one_out_error_of_each_candidate(model, targets, weights):
    model = clone(model).fit(X, targets, weights)
    parameter, values, errors = model.error_curve_
    assert len(values) > 2
    for value, error in zip(values, errors, strict=True):
        stated = clone(model).set_params(**{**model.chosen_params(), parameter: [value]})
        predicted = stated.fit(X, targets, weights).predict(None)
        losses = predicted != targets if hasattr(model, "classes_") else (predicted - targets) ** 2
        assert error == pytest.approx(np.average(losses, axis=0, weights=weights).mean())
    chosen = values.tolist().index(getattr(model, f"{parameter}_"))
    assert errors[chosen] == pytest.approx(errors.min())


def test_groups_are_left_out_together():
    groups = np.arange(120) % 6
    curve = KNeighborsClassifier([1, 4, 9]).fit(X, y, groups=groups).error_curve_
    for k, error in zip(curve.values, curve.errors, strict=True):
        peer = neighbors.KNeighborsClassifier(k)
        predicted = cross_val_predict(peer, X, y, groups=groups, cv=LeaveOneGroupOut())
        assert error == pytest.approx(np.mean(predicted != y))


@pytest.mark.parametrize("model", AUTOMATIC, ids=repr)
def test_groups_keep_replicates_from_vouching_for_each_other(model):
    noise = np.random.default_rng(1).integers(2, size=120).repeat(3)
    rows, groups = X.repeat(3, axis=0), np.arange(120).repeat(3)
    assert clone(model).fit(rows, noise, groups=groups).error_curve_.errors.min() > 0.2
    with pytest.raises(ValueError, match="one group"):
        clone(model).fit(rows, noise, groups=0 * groups)


def test_k_comes_from_one_search(monkeypatch):
    searched, query = [], Index.query_ties

    def counted(index, queries, k, *more, **options):
        searched.append(k)
        return query(index, queries, k, *more, **options)

    monkeypatch.setattr(Index, "query_ties", counted)
    KNeighborsClassifier("auto").fit(X, y)
    assert searched == [22]


def test_sqrt_is_the_root_of_the_number_of_rows():
    assert KNeighborsClassifier("sqrt").fit(X, y).kneighbors(X)[1].shape == (120, 11)


@pytest.mark.parametrize("candidates", [[], [0, 1], [1.5], [[1, 2]], ["a"]])
def test_unusable_candidates_are_refused(candidates):
    with pytest.raises(ValueError, match="candidates for n_neighbors"):
        KNeighborsClassifier(candidates).fit(X, y)


@pytest.mark.parametrize("model", AUTOMATIC[:-1], ids=repr)
@pytest.mark.parametrize("most_rows", [80, 10_000])
def test_the_chosen_metric_sees_past_a_loud_useless_feature(model, most_rows, monkeypatch):
    monkeypatch.setattr(metric_choice, "_MOST_ROWS", most_rows)
    rows, labels = X * [1, 1e4, 1], X[:, 0] > 0
    model = clone(model).fit(rows, labels)
    assert model.metric_errors_[model.metric_] < model.metric_errors_["euclidean"] / 3
    repeated = clone(model).set_params(**model.chosen_params()).fit(rows, labels)
    np.testing.assert_array_equal(repeated.predict(None), model.predict(None))


def test_a_heat_is_not_won_by_a_metric_that_has_seen_its_labels():
    rng = np.random.default_rng(0)
    labels = rng.integers(40, size=2100)
    rows = rng.normal(size=(2100, 200)) + rng.normal(0, 0.4, (40, 200))[labels]
    model = KNeighborsClassifier(15, metric="auto").fit(rows, labels)
    assert model.metric_ in ("euclidean", "cosine")
    assert "learned" not in model.metric_errors_


def test_the_candidate_metrics_suit_the_data():
    def tried(rows):
        return set(KNeighborsClassifier(metric="auto").fit(rows, y).metric_errors_)

    scaled = {"euclidean", "seuclidean", "standardised manhattan"}
    dense = scaled | {"mahalanobis", "dissipative", "cosine", "learned"}
    assert tried(X) == dense
    assert tried(X > 0) == dense | {"tanimoto"}
    assert tried(np.tile(X > 0, 200)) == {"tanimoto", "hamming"}
    assert tried(csr_array(X)) == scaled | {"cosine"}


@pytest.mark.parametrize("model", AUTOMATIC, ids=repr)
@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ([[1, 2]], [1]),
        ([[0, 0], [1, 1]], [0, 1]),
        ([[3, 3]] * 40, [0, 1] * 20),
        ([[0, 7], [0, 7], [1, 7], [2, 7]], [0, 1, 1, 2]),
        (X[:3].T.repeat(9, axis=1), [0, 0, 1]),
        (X * 1e100, y),
        (X * 1e-200, y),
    ],
    ids=["one row", "two rows", "identical", "contradictory", "wide", "huge", "tiny"],
)
def test_degenerate_data_still_gets_a_choice(model, rows, labels):
    predicted = clone(model).fit(rows, labels).predict(rows)
    assert ((min(labels) <= predicted) & (predicted <= max(labels))).all()


def test_a_large_set_is_sampled_in_proportion_to_weight():
    weights = np.r_[np.ones(999_000), np.full(1000, 999.0)]
    rows, shares = choice.Examples(ValueTargets.of(np.zeros(10**6), weights), None).sample(5000)
    assert len(rows) <= 2000
    assert shares.sum() == pytest.approx(1)
    assert shares[rows >= 999_000].sum() == pytest.approx(0.5, abs=0.01)


def test_the_typical_gap_looks_past_copies():
    assert choice.typical_gap(Index(np.repeat([[0], [3], [6]], 700, axis=0)), None) == 3
