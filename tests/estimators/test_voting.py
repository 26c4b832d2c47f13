"""Votes, against their definition worked from a whole matrix of distances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import BaggingClassifier

from nearkin import (
    CondensedSelector,
    EditedSelector,
    KNeighborsClassifier,
    KNeighborsRegressor,
    PotentialClassifier,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    SplittingEtalonClassifier,
    explain,
    pairwise_distances,
)
from nearkin.metrics import METRIC_NAMES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RULES = {"uniform": np.ones_like, "distance": lambda d: 1 / d, np.cosh: np.cosh}


def tied_table(seed, n_rows=40, n_features=2, levels=3):
    rng = np.random.default_rng(seed)
    X = rng.integers(levels, size=(n_rows, n_features)).astype(float)
    return X, rng.permutation(np.arange(n_rows) % 3), rng.integers(1, 4, n_rows), rng


def parts_of_the_vote(distances, k):
    """Rows nearer than the k-th have a vote each, and those as near share the rest."""
    last = np.sort(distances)[:, k - 1 : k]
    nearer, tied = distances < last, distances == last
    return nearer + tied * (k - nearer.sum(1, keepdims=True)) / tied.sum(1, keepdims=True)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 40), st.sampled_from(list(RULES)))
def test_votes_means_and_explanations_follow_the_definition(seed, k, rule):
    X, y, weights, _ = tied_table(seed)
    Q = X[:9] + np.array([0.5, 0])
    distances = cdist(Q, X)
    votes = parts_of_the_vote(distances, k) * RULES[rule](distances) * weights
    votes /= votes.sum(axis=1, keepdims=True)
    model = KNeighborsClassifier(k, weights=rule).fit(X, y, weights)
    np.testing.assert_allclose(model.predict_proba(Q), votes @ np.eye(3)[y], atol=1e-12)
    means = KNeighborsRegressor(k, weights=rule).fit(X, np.c_[y, -y], weights).predict(Q)
    np.testing.assert_allclose(means, votes @ np.c_[y, -y], atol=1e-12)
    for n in (2, 99):
        found = explain(model, Q, n)
        np.testing.assert_allclose(found.share, votes[found.query, found.row])
    assert len(found.row) == np.count_nonzero(votes)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.integers(0, 10**6),
    st.sampled_from(list(RULES)),
    st.sampled_from(["first", "nearest"]),
    st.sampled_from(["share", "first"]),
)
def test_the_choice_of_k_scores_the_votes_that_predict_casts(seed, rule, tie_break, equidistant):
    X, y, weights, _ = tied_table(seed, 30, levels=4)
    fit = X, np.c_[y, y == 1], weights * (seed % 2) + 1, np.arange(30)
    shared = {"weights": rule, "equidistant": equidistant}
    for model in (
        KNeighborsClassifier(range(1, 9), tie_break=tie_break, **shared),
        KNeighborsRegressor(range(1, 9), **shared),
    ):
        curve = model.fit(*fit).error_curve_
        for k, error in zip(curve.values, curve.errors, strict=True):
            gaps = model.set_params(n_neighbors=k).predict(None) - fit[1]
            losses = gaps != 0 if hasattr(model, "classes_") else gaps**2
            assert error == pytest.approx(np.average(losses.mean(axis=1), weights=fit[2]))


@pytest.mark.parametrize("order", [np.arange(200), np.arange(200)[::-1]])
@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        KNeighborsClassifier(1, weights="distance", tie_break="nearest"),
        KNeighborsClassifier("auto", metric="auto"),
        RadiusNeighborsClassifier(0.1, outlier_label="nearest"),
        PotentialClassifier(),
    ],
    ids=repr,
)
def test_a_table_sorted_by_label_gives_the_commoner_one(model, order):
    labels = np.repeat(["a", "b"], [40, 160])[order]
    model = clone(model).fit(np.zeros((200, 1)), labels)
    assert model.predict([[0], [1]]).tolist() == ["b", "b"]
    np.testing.assert_allclose(model.predict_proba([[0], [1]]), [[0.2, 0.8]] * 2)


def test_under_first_the_earliest_rows_take_the_votes():
    model = KNeighborsClassifier(equidistant="first")
    model.fit(np.zeros((200, 1)), np.repeat(["a", "b"], [40, 160]))
    assert model.predict_proba([[0]]).tolist() == [[1, 0]]


def test_stored_rows_of_splitting_etalons_share_too():
    X, y = np.r_[np.zeros(200), 3, 4][:, None], np.repeat(list("abab"), [40, 160, 1, 1])
    model = SplittingEtalonClassifier(max_levels=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba([[0.1]]), [[0.2, 0.8]])
    np.testing.assert_allclose(explain(model, [[0.1]], 3).share, [1 / 200] * 3)


def assert_order_does_not_matter(model, X, y, weights, Q, rng):
    order = rng.permutation(len(y))
    answers = []
    for rows in (np.arange(len(y)), order):
        references, queries = X[rows], Q
        if model.metric == "precomputed":
            references, queries = pairwise_distances(X[rows]), pairwise_distances(Q, X[rows])
        fitted = clone(model).fit(references, y[rows], weights[rows])
        answers.append((fitted.predict(queries), fitted.predict_proba(queries)))
    np.testing.assert_array_equal(answers[0][0], answers[1][0])
    np.testing.assert_allclose(answers[0][1], answers[1][1], atol=1e-12)
    return fitted


@pytest.mark.parametrize("metric", METRIC_NAMES)
@settings(derandomize=True, max_examples=6, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 40), st.sampled_from(["first", "nearest"]))
def test_the_order_of_the_rows_does_not_matter_in_any_metric(metric, seed, k, tie_break):
    X, y, weights, rng = tied_table(seed, 90, 2 if metric == "haversine" else 4, levels=2)
    model = KNeighborsClassifier(k, metric=metric, tie_break=tie_break)
    assert_order_does_not_matter(model, X, y, weights / 7, X[:20], rng)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "jaccard"])
def test_nor_among_sparse_rows(metric):
    X, y, weights, rng = tied_table(1, 90, 5, levels=2)
    model = KNeighborsClassifier(7, metric=metric)
    assert_order_does_not_matter(model, csr_array(X), y, weights, csr_array(X[:20]), rng)


@pytest.mark.parametrize(
    ("strategy", "n_features", "n_queries"),
    [("scan", 9, 2), ("tree", 3, 3000), ("screen", 9, 3000), ("principal", 360, 20_000)],
)
def test_nor_under_any_strategy(strategy, n_features, n_queries):
    X, y, weights, rng = tied_table(2, 9000, min(n_features, 9), levels=2)
    X = X.repeat(n_features // X.shape[1], axis=1)
    model = KNeighborsClassifier(5, weights="distance", tie_break="nearest")
    Q = X[rng.integers(9000, size=n_queries)] + (np.arange(n_features) == 0) / 2
    assert assert_order_does_not_matter(model, X, y, weights, Q, rng).index_.strategy == strategy


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier("auto", tie_break="nearest"),
        RadiusNeighborsClassifier(1.2, tie_break="nearest", outlier_label="nearest"),
        RadiusNeighborsClassifier([0.1, 0.2], weights="distance"),
        PotentialClassifier(width=1, metric="euclidean"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("seed", range(4))
def test_nor_in_the_other_methods(model, seed):
    X, y, weights, rng = tied_table(seed, levels=4)
    assert_order_does_not_matter(model, X, y, weights, X + 0.5, rng)


@pytest.mark.parametrize("seed", range(5))
def test_selectors_count_all_rows_that_tie(seed):
    X, y, _, rng = tied_table(seed, 60, levels=5)
    order = rng.permutation(len(y))
    kept, shuffled = (EditedSelector().fit(X[rows], y[rows]) for rows in (slice(None), order))
    assert sorted(order[shuffled.sample_indices_]) == kept.sample_indices_.tolist()
    X, rows = np.unique(X, axis=0, return_index=True)
    for metric in ("euclidean", lambda a, b: np.hypot(*(a - b))):
        condensed = CondensedSelector(metric=metric).fit_resample(X, y[rows])
        assert KNeighborsClassifier(1).fit(*condensed).score(X, y[rows]) == 1


def test_a_query_with_no_word_in_common_gets_the_class_frequencies():
    words = csr_array(np.eye(11)[:10])
    model = KNeighborsClassifier(3, metric="cosine").fit(words, [0] * 3 + [1] * 7)
    np.testing.assert_allclose(model.predict_proba(csr_array(np.eye(11)[10:])), [[0.3, 0.7]])


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / distances])
def test_a_row_with_nothing_in_common_has_no_vote(weights):
    X, gaps = [[2, 2], [np.nan, 7]], {"metric": "nan_euclidean", "weights": weights}
    queries = [[1, np.nan], [np.nan, np.nan]]
    for model in KNeighborsRegressor(2, **gaps), RadiusNeighborsRegressor([9], **gaps):
        assert model.fit(X, [10, 90]).predict(queries).tolist() == [10, 50]
    for model in KNeighborsClassifier(1, **gaps), PotentialClassifier(metric="nan_euclidean"):
        shares = model.fit([*X, [3, 3]], list("abb")).predict_proba(queries[1:])
        np.testing.assert_allclose(shares, [[1 / 3, 2 / 3]])


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(3),
        KNeighborsClassifier([1, 3, 5], weights="distance"),
        KNeighborsRegressor(3),
        RadiusNeighborsClassifier(0.1, outlier_label="nearest"),
        RadiusNeighborsRegressor([0.1, 0.5], weights="distance"),
        PotentialClassifier(width=1e-4, metric="euclidean"),
    ],
    ids=repr,
)
def test_a_row_of_weight_zero_is_as_good_as_absent(model):
    rng = np.random.default_rng(0)
    X, y, kept = rng.normal(size=(90, 2)), np.arange(90) % 3, rng.random(90) < 0.3
    weighted, absent = clone(model).fit(X, y, kept), clone(model).fit(X[kept], y[kept])
    np.testing.assert_allclose(weighted.predict(X), absent.predict(X))
    if hasattr(model, "kneighbors"):
        assert kept[weighted.kneighbors(X)[1]].all()
    if hasattr(model, "radius_neighbors"):
        assert kept[np.concatenate(weighted.radius_neighbors(X, 1)[1])].all()
    if hasattr(model, "predict_proba"):
        assert kept[explain(weighted, X).row].all()


def test_bagging_by_weights_does_as_well_as_bagging_by_rows():
    X, y = load_digits(return_X_y=True)
    bagged = BaggingClassifier(KNeighborsClassifier(1), max_samples=0.1, random_state=0)
    assert bagged.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.88


@pytest.mark.parametrize("scale", [1e-320, 1, 1e300])
def test_distance_weights_hold_at_any_scale(scale):
    model = KNeighborsClassifier(2, weights="distance").fit([[scale], [3 * scale]], [0, 1])
    np.testing.assert_allclose(model.predict_proba([[0]]), [[0.75, 0.25]])


@pytest.mark.parametrize("bad", [np.nan, -1.0])
def test_a_weight_function_must_give_usable_weights(bad):
    model = KNeighborsClassifier(2, weights=lambda _: np.array([[1, bad]])).fit([[1], [2]], [0, 1])
    with pytest.raises(ValueError, match=r"for the distance 2\.0"):
        model.predict([[0]])
