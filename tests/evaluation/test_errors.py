import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import binomtest
from sklearn import metrics, neighbors
from sklearn.datasets import load_iris, load_wine
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneGroupOut,
    LeaveOneOut,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from systems import imblearn

import nearkin
from nearkin import KNeighborsClassifier, RejectingClassifier, evaluate
from nearkin.estimators.folds import split_folds
from nearkin.evaluation.rates import Rate

X, Y = load_wine(return_X_y=True)


@pytest.mark.parametrize("groups", [None, np.arange(len(Y)) // 9])
def test_one_pass_equals_a_refit_for_each_row_or_group(groups):
    splitter = LeaveOneOut() if groups is None else LeaveOneGroupOut()
    expected = cross_val_predict(
        neighbors.KNeighborsClassifier(3), X, Y, groups=groups, cv=splitter
    )
    found = evaluate(KNeighborsClassifier(3), X, Y, groups)
    assert found.scheme.startswith("leave-one-")
    assert np.array_equal(found.confusion[:, :-1], metrics.confusion_matrix(Y, expected))
    assert found.accuracy == pytest.approx(metrics.accuracy_score(Y, expected))
    assert found.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(Y, expected))


def test_any_classifier_goes_through_folds():
    frame, labels = load_wine(return_X_y=True, as_frame=True)
    labels = labels.map({0: "c", 1: "a", 2: "b"})
    model = make_pipeline(StandardScaler(), SVC())
    expected = cross_val_predict(model, frame, labels, cv=split_folds(labels.to_numpy(), None))
    found = evaluate(model, frame, labels)
    assert found.classes[found.favoured].tolist() == expected.tolist()


@pytest.mark.parametrize("folds", [None, 4])
def test_sparse_and_precomputed_input_give_the_same_errors(folds):
    expected = evaluate(KNeighborsClassifier(), X, Y, folds=folds).confusion
    sparse = evaluate(KNeighborsClassifier(), csr_array(X), Y, folds=folds)
    model, distances = KNeighborsClassifier(metric="precomputed"), nearkin.pairwise_distances(X)
    assert np.array_equal(sparse.confusion, expected)
    assert np.array_equal(evaluate(model, distances, Y, folds=folds).confusion, expected)


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier("auto"),
        KNeighborsClassifier(metric="auto"),
        KNeighborsClassifier(metric="dissipative"),
        KNeighborsClassifier(metric="mahalanobis", metric_params={"pooled": True}),
        KNeighborsClassifier(class_weight="balanced"),
        nearkin.PotentialClassifier(),
        make_pipeline(SelectKBest(k=5), KNeighborsClassifier()),
        nearkin.EditedSelector(),
    ],
)
def test_whatever_learns_from_labels_is_repeated_in_folds(model):
    if isinstance(model, nearkin.EditedSelector):
        model = imblearn("pipeline").make_pipeline(model, KNeighborsClassifier())
    noise = np.random.default_rng(0).normal(size=(200, 150))
    found = evaluate(model, noise, np.arange(200) % 2)
    assert found.scheme == "5 folds"
    assert abs(found.accuracy - 0.5) < 0.11  # three standard errors


@pytest.mark.parametrize("model", [KNeighborsClassifier(1), KNeighborsClassifier("auto")])
def test_a_series_cannot_vouch_for_itself(model):
    random, groups = np.random.default_rng(0), np.arange(600) // 6
    rows = random.normal(size=(100, 4))[groups] + random.normal(0, 0.01, (600, 4))
    alone, together = (evaluate(model, rows, groups % 2, given) for given in (None, groups))
    assert alone.accuracy > 0.99
    assert together.accuracy_rate.low < 0.5 < together.accuracy_rate.high


def test_errors_of_both_kinds_have_exact_intervals():
    found = evaluate(KNeighborsClassifier(1), [[0], [1], [3], [8], [9]], list("aabbb"))
    frame = found.to_frame()
    assert frame.first_kind.tolist() == [0, 1 / 3]
    assert frame.second_kind.tolist() == [1 / 3, 0]
    assert found.first_kind[1][1:] == pytest.approx(binomtest(1, 3).proportion_ci())
    assert found.first_kind[0][1:] == pytest.approx(binomtest(0, 2).proportion_ci())
    assert "33.3% (0.8 to 90.6)" in str(found)


def test_groups_that_err_together_count_once():
    groups = np.arange(100) // 10
    rate = Rate.of(groups < 3, np.ones(100, bool), groups)
    assert rate[1:] == pytest.approx(binomtest(3, 10).proportion_ci())


@pytest.mark.parametrize(
    "wrap", [lambda model: model, make_pipeline, lambda model: GridSearchCV(model, {}, cv=2)]
)
def test_declined_rows_have_their_own_column(wrap):
    rows, labels = (np.delete(part, 142, 0) for part in load_iris(return_X_y=True))  # a copy
    model = wrap(RejectingClassifier(KNeighborsClassifier(9), margin=0.9))
    expected = cross_val_predict(model, rows, labels, cv=split_folds(labels, None))
    found = evaluate(model, rows, labels)
    table = metrics.confusion_matrix(labels, expected, labels=[0, 1, 2, -1])[:3]
    assert np.array_equal(found.confusion, table)
    assert 0 < found.answered == np.mean(expected != -1) < 1
    assert found.answered_error.value == np.mean((expected != labels)[expected != -1])


def test_a_class_of_one_row_is_missed_and_shifts_no_other():
    rows, labels = [[50], [0], [1], [2], [8], [9], [10]], list("abbbccc")
    found = evaluate(KNeighborsClassifier(1), rows, labels, folds=5)
    assert found.confusion.tolist() == [[0, 0, 1, 0], [0, 3, 0, 0], [0, 0, 3, 0]]


def test_too_little_to_hold_out_is_refused():
    with pytest.raises(ValueError, match="two rows, or groups"):
        evaluate(KNeighborsClassifier(), X, Y, np.zeros(len(Y)))
    with pytest.raises(ValueError, match="folds must be"):
        evaluate(KNeighborsClassifier(), X, Y, folds=1)


NOISE = np.random.default_rng(0).normal(size=(150, 5)).repeat(3, axis=0)
COINS = np.arange(450) // 3 % 2


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (KNeighborsClassifier(1), NOISE),
        (KNeighborsClassifier("auto"), csr_array(NOISE)),
        (KNeighborsClassifier(1, metric="precomputed"), metrics.pairwise_distances(NOISE)),
        (make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier(1)), NOISE),
    ],
)
def test_copies_cannot_vouch_for_each_other(model, rows):
    found = evaluate(model, rows, COINS)
    assert abs(found.accuracy - 0.5) < 0.12
    assert found.accuracy_rate[1:] == pytest.approx(
        binomtest(round(150 * found.accuracy), 150).proportion_ci()
    )


def test_rows_that_repeat_by_nature_stay_among_the_references():
    random = np.random.default_rng(0)
    rows = random.integers(2, size=(1200, 4))
    labels = (rows.sum(axis=1) + (random.random(1200) < 0.25)) % 2  # no other row tells parity
    found = evaluate(KNeighborsClassifier(25), rows, labels)
    assert found.scheme == "leave-one-out"
    assert abs(found.accuracy - 0.75) < 0.04


@pytest.mark.parametrize("n_groups", [3, 5, 20])
@pytest.mark.parametrize("shape", [(6, 2), (0.3, 0.1)])
def test_the_interval_of_a_few_groups_covers_the_truth(n_groups, shape):
    random, groups = np.random.default_rng(0), np.arange(n_groups).repeat(40)
    right = random.random((300, len(groups))) < random.beta(*shape, (300, n_groups))[:, groups]
    rates = [Rate.of(row, np.ones(len(groups), bool), groups) for row in right]
    assert np.mean([low <= 0.75 <= high for _, low, high in rates]) >= 0.95


def test_of_very_many_classes_the_worst_are_shown():
    labels = np.arange(300) // 3
    rows = labels + np.random.default_rng(0).normal(0, 0.01, 300)
    rows[[231, 232, 30]] = 5.3, 6.3, 77.2
    found = evaluate(KNeighborsClassifier(1), rows[:, None], labels)
    assert [row[0] for row in found.error_table().rows[:2]] == ["77", "10"]
    assert found.shown_confusion().shape == (30, 32)
    assert found.shown_confusion().sum(axis=1).tolist() == [3] * 30


@pytest.mark.parametrize("positive", [None, 2, "2"])
def test_auc_and_average_precision_are_those_of_scikit_learn(positive):
    peer = neighbors.KNeighborsClassifier(9)
    shares = cross_val_predict(peer, X, Y, cv=split_folds(Y, None), method="predict_proba")
    columns = slice(None) if positive is None else 2
    truth, shares = np.eye(3)[Y][:, columns], shares[:, columns]
    found = evaluate(KNeighborsClassifier(9), X, Y, folds=5, positive=positive)
    assert found.auc == pytest.approx(metrics.roc_auc_score(truth, shares))
    assert found.average_precision == pytest.approx(metrics.average_precision_score(truth, shares))


def test_a_rare_class_is_set_against_the_commonest_label():
    rows = np.r_[np.arange(96.0), 200, 201, 202, 203][:, None]
    found = evaluate(KNeighborsClassifier(9), rows, ["no"] * 96 + ["active"] * 4)
    assert (found.accuracy, found.baseline, found.recalls.tolist()) == (0.96, 0.96, [0, 1])
    assert (found.positive, found.auc, found.enrichment(0.04)) == ("active", 1, pytest.approx(25))
    assert "commonest label has an accuracy of 96.0%" in str(found)
    assert found.error_table().rows[0][:3] == ["active", "4", "0.0%"]


def test_an_unknown_positive_label_is_refused():
    with pytest.raises(ValueError, match="'yes' is not a class"):
        evaluate(KNeighborsClassifier(), X, Y, positive="yes")
