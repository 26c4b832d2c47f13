"""Charged potentials against scikit-learn's Gaussian process, and the default's choice."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, make_blobs, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import log_loss

import nearkin
from nearkin import (
    AutoClassifier,
    AutoRegressor,
    ChargedPotentialClassifier,
    ChargedPotentialRegressor,
    KNeighborsClassifier,
)

RANDOM = np.random.default_rng(0)
X, Q = RANDOM.normal(size=(150, 3)), RANDOM.normal(size=(20, 3))
values = np.sin(2 * X[:, 0]) + X[:, 1] + RANDOM.normal(0, 0.1, 150)
labels = np.digitize(values, [-0.5, 0.5])
STATED = {"width": 2.0, "noise": 0.3}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def kriged(X, y, Q, weights, centre):
    process = GaussianProcessRegressor(Matern(2.0, nu=0.5), alpha=0.3 / weights, optimizer=None)
    return process.fit(X, y - centre).predict(Q) + centre


def test_it_is_kriging_with_weights_and_identical_rows(rng):
    rows, weights = np.arange(150) % 110, rng.uniform(0.2, 3, 150)
    model = ChargedPotentialRegressor("euclidean", **STATED).fit(X[rows], values, weights)
    expected = kriged(
        X[rows], values, Q, weights / weights.mean(), np.average(values, None, weights)
    )
    assert len(model.index_) == 110
    np.testing.assert_allclose(model.predict(Q), expected, atol=1e-6)


@pytest.mark.parametrize("k", [1, 7, 8, 33, 64, 149])
def test_the_local_solve_is_kriging_on_the_nearest_rows(k):
    model = ChargedPotentialRegressor("euclidean", n_neighbors=k, **STATED).fit(X, values)
    expected = [
        kriged(X[near], values[near], query[None], np.ones(k), values.mean())[0]
        for query, near in zip(Q, cdist(Q, X).argsort()[:, :k], strict=True)
    ]
    np.testing.assert_allclose(model.predict(Q), expected, atol=1e-6)


@pytest.mark.parametrize("k", ["auto", 20])
@pytest.mark.parametrize("metric", ["manhattan", "tanimoto", "hamming", "cosine", "seuclidean"])
def test_other_metrics_solve_the_same_system(metric, k):
    rows = np.random.default_rng(1).random((170, 70))
    rows = rows if metric in ("manhattan", "cosine", "seuclidean") else rows > 0.6
    model = ChargedPotentialRegressor(metric, n_neighbors=k, **STATED).fit(rows[:150], values)
    name = {"manhattan": "cityblock", "tanimoto": "jaccard"}.get(metric, metric)
    extra = {"V": rows[:150].var(axis=0, ddof=1)} if metric == "seuclidean" else {}
    distances = cdist(rows, rows, name, **extra)
    potentials = np.exp(-(np.sqrt(2 * distances) if metric == "cosine" else distances) / 2)
    first_rows = model.members_.indices
    for query, near in enumerate(model.index_.query(rows[150:], model.n_neighbors_)[1], 150):
        own = first_rows[near]
        system = potentials[own][:, own] + 0.3 * np.eye(len(own))
        score = potentials[query, own] @ np.linalg.solve(system, values[own] - values.mean())
        assert model.predict(rows[[query]]) == pytest.approx(score + values.mean(), abs=1e-6)


@pytest.mark.parametrize("size", [1, 3])
def test_held_out_answers_are_those_of_refitting_without_each_group(size):
    groups = np.arange(150) // size
    model = ChargedPotentialRegressor("euclidean", **STATED).fit(X, values, groups=groups)
    for row, answer in list(zip(*model.held_out_, strict=True))[::15]:
        rest = groups != groups[row]
        expected = kriged(X[rest], values[rest], X[[row]], np.ones(rest.sum()), values.mean())
        assert answer == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("k", ["auto", 20])
def test_answers_do_not_depend_on_the_batch_the_threads_the_order_or_a_file(k, tmp_path, rng):
    model = ChargedPotentialClassifier(n_neighbors=k, n_jobs=1).fit(X, labels)
    queries, order = np.tile(Q, (40, 1)), rng.permutation(150)
    shares = model.predict_proba(queries)
    alone = [model.predict_proba(query[None])[0] for query in Q]
    np.testing.assert_array_equal(shares, np.tile(alone, (40, 1)))
    shuffled = ChargedPotentialClassifier(n_neighbors=k, n_jobs=3).fit(X[order], labels[order])
    np.testing.assert_allclose(shuffled.predict_proba(queries), shares, atol=1e-12)
    nearkin.save(model, tmp_path / "model")
    np.testing.assert_array_equal(nearkin.load(tmp_path / "model").predict_proba(queries), shares)


@pytest.mark.parametrize("k", ["auto", 20])
def test_an_explanation_gives_the_rows_that_weigh_most(k, rng):
    rows, weights = np.arange(150) % 110, rng.uniform(0.5, 2, 150)
    model = ChargedPotentialRegressor("euclidean", n_neighbors=k, **STATED)
    before = model.fit(X[rows], values, weights).predict(Q[:2])
    found = nearkin.explain(model, Q[:2], n=3)
    assert found.query.tolist() == [0, 0, 0, 1, 1, 1]
    assert (np.diff(found.share.reshape(2, 3)) <= 0).all()
    np.testing.assert_allclose(found.distance, cdist(Q, X[rows])[found.query, found.row])
    for query, row, share in zip(found.query, found.row, found.share, strict=True):
        # A row's share is how far the answer follows its value, but for its part in the centre.
        moved = model.fit(X[rows], values + (np.arange(150) == row), weights).predict(Q[:2])
        assert (moved - before)[query] == pytest.approx(share, abs=0.005)


def test_the_default_declines_within_its_bound_and_outside_its_domain():
    rows, y = load_breast_cancer(return_X_y=True)
    model = nearkin.RejectingClassifier(AutoClassifier(), max_error=0.05).fit(rows[::2], y[::2])
    assert isinstance(model.estimator_, ChargedPotentialClassifier)
    answered = model.accepted(rows[1::2])
    assert answered.mean() > 0.5
    assert np.mean(model.predict(rows[1::2]) != y[1::2], where=answered) <= 0.05
    assert set(model.reasons(rows[:5] * 100)) == {"out of domain"}


def test_shuffled_labels_are_evaluated_at_chance(rng):
    found = nearkin.evaluate(AutoClassifier(), rng.normal(size=(120, 20)), np.arange(120) % 2)
    assert found.accuracy < 0.62


def test_many_identical_rows_all_count():
    x = np.append(np.zeros(200), np.arange(1.0, 41))[:, None]
    y = np.append(np.arange(200) >= 40, np.arange(40) % 2)
    model = ChargedPotentialRegressor(n_neighbors=8).fit(x, y)
    assert model.predict([[0]]) == pytest.approx(0.8, abs=0.03)


def test_rows_of_weight_zero_are_left_out_and_classes_can_be_weighed():
    weights = np.arange(150) < 100
    some = ChargedPotentialClassifier().fit(X, np.where(weights, labels, 0), weights)
    alone = ChargedPotentialClassifier().fit(X[:100], labels[:100])
    np.testing.assert_allclose(some.predict_proba(Q), alone.predict_proba(Q), atol=1e-9)
    favoured = ChargedPotentialClassifier(class_weight={1: 20}).fit(X[:100], labels[:100])
    assert favoured.predict_proba(Q)[:, 1].mean() > alone.predict_proba(Q)[:, 1].mean() + 0.1


@pytest.mark.parametrize("n_copies", [1, 3])
def test_random_labels_get_shares_near_the_priors(n_copies, rng):
    rows, gaps, errors = np.arange(120).repeat(n_copies), [], []
    for _ in range(4):  # a single draw may show a pattern by chance
        noise, lots = rng.normal(size=(240, 30)), rng.random(120) < 0.3
        model = ChargedPotentialClassifier().fit(noise[rows], lots[rows])
        gaps.append(np.abs(model.predict_proba(noise[120:])[:, 1] - lots.mean()))
        errors.append(model.held_out_error_)
    assert np.mean(gaps) < 0.1
    assert np.mean(errors) > 0.22


@pytest.mark.parametrize("metric", ["chebyshev", "canberra"])
def test_a_metric_whose_system_may_have_no_solution_is_refused(metric):
    with pytest.raises(ValueError, match="Charged potentials take"):
        ChargedPotentialClassifier(metric).fit(X, labels)


def test_the_default_beats_a_forest():
    rows, y = load_breast_cancer(return_X_y=True)
    ours, forest = (
        log_loss(y[1::2], model.fit(rows[::2], y[::2]).predict_proba(rows[1::2]))
        for model in (AutoClassifier(), RandomForestClassifier(random_state=0))
    )
    assert ours < forest
    rows, y = make_friedman1(600, noise=0.5, random_state=0)
    ours, forest = (
        1 - model.fit(rows[::2], y[::2]).score(rows[1::2], y[1::2])
        for model in (AutoRegressor(), RandomForestRegressor(30, random_state=0))
    )
    assert ours < forest / 2


def test_a_large_table_is_solved_locally():
    rows, y = make_friedman1(4000, random_state=0)
    model = AutoRegressor().fit(rows[:3500], y[:3500])
    assert model.estimator_.n_neighbors_ in (16, 32, 64, 128)
    assert model.score(rows[3500:], y[3500:]) > 0.99


def test_the_default_is_the_quicker_vote_where_that_is_as_good_or_rows_are_sparse(rng):
    rows, y = make_blobs(300, centers=[[0, 0], [30, 30]], random_state=0)
    model = AutoClassifier().fit(rows, y)
    assert isinstance(model.estimator_, KNeighborsClassifier)
    assert model.errors_["charged, learned"] == 0
    model.fit(sparse.csr_array(rng.random((150, 600)) < 0.05), labels)
    assert isinstance(model.estimator_, KNeighborsClassifier)


def test_narrow_sparse_rows_are_answered_as_dense_ones():
    as_dense, as_sparse = (AutoClassifier().fit(rows, labels) for rows in (X, sparse.csr_array(X)))
    shares = as_dense.predict_proba(sparse.csr_array(Q))
    np.testing.assert_array_equal(as_sparse.predict_proba(Q), shares)


def test_a_table_model_sees_which_numbers_were_missing():
    table = pd.DataFrame({"dose": np.where(labels == 0, np.nan, X[:, 2].round()), "age": X[:, 2]})
    model = nearkin.TableClassifier().fit(table[:100], labels[:100] == 0)
    assert model.score(table[100:], labels[100:] == 0) == 1
