import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from nearkin import Index, KNeighborsClassifier, PerceptronClassifier, PotentialClassifier
from nearkin.trust.domain import ApplicabilityDomain

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(2, 2000, 3))
y = X[:, 0] > 0


def outside(model, rows, labels, queries):
    model.fit(rows, labels)
    return ApplicabilityDomain.fit(model, rows).outside(model, queries)


@pytest.mark.parametrize(
    "model",
    [KNeighborsClassifier(), PotentialClassifier(), PerceptronClassifier(), LogisticRegression()],
    ids=repr,
)
def test_about_one_new_row_in_a_hundred_is_outside_and_so_is_a_far_one(model):
    found = outside(model, X, y, np.vstack([Q, [0, 8, 0]]))
    assert 0.002 < found.mean() < 0.025
    assert found[-1]


def test_the_gap_between_clusters_is_outside():
    assert outside(KNeighborsClassifier(), X + 50 * y[:, None], y, [[25, 25, 25]]).all()


def test_a_feature_that_the_metric_hardly_sees_can_put_a_query_outside():
    units = [1, 1, 1e-9]
    found = outside(
        KNeighborsClassifier(), X * units, y, np.array([[0, 0, 2], [0, 0, 1000]]) * units
    )
    assert found.tolist() == [False, True]


def test_neither_copies_nor_one_stray_row_distort_the_domain():
    rows = np.vstack([X.repeat(3, axis=0), [1e6, 0, 0]])
    found = outside(KNeighborsClassifier(), rows, rows[:, 0] > 0, np.vstack([Q, [20, 0, 0]]))
    assert found.mean() < 0.03
    assert found[-1]


def test_length_is_no_ground_under_the_cosine_metric():
    assert not outside(KNeighborsClassifier(metric="cosine"), X, y, X[:50] * 1000).any()


def test_sparse_rows_have_a_domain():
    queries = csr_array([[0, 0, 0], [0, 99, 0]])
    assert outside(LogisticRegression(), csr_array(X), y, queries).tolist() == [False, True]


def test_the_distances_of_a_verdict_save_a_second_search(monkeypatch):
    model = KNeighborsClassifier().fit(X, y)
    domain, verdict = ApplicabilityDomain.fit(model, X), model.classify(Q)
    searched = domain.outside(model, Q)
    monkeypatch.delattr(Index, "query")
    assert domain.outside(model, Q, verdict).tolist() == searched.tolist()


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(metric="seuclidean"), LogisticRegression()], ids=repr
)
def test_a_constant_feature_has_limits_too(model, form):
    rows = np.column_stack([X, np.full(2000, 7), np.zeros(2000)])
    queries = np.array([[0, 0, 0, *end] for end in [(7, 0), (8, 1), (1e9, 0), (7, -1e9)]])
    assert outside(model, form(rows), y, form(queries)).tolist() == [False, False, True, True]


@pytest.mark.parametrize("metric", ["tanimoto", "euclidean", "auto"])
def test_a_new_bit_in_a_fingerprint_is_not_outside(metric):
    bits = np.pad(np.random.default_rng(0).random((200, 99)) < 0.3, ((0, 0), (0, 1)))
    query = np.append(bits[0, :-1], True)[None]
    assert not outside(KNeighborsClassifier(metric=metric), bits, y[:200], query).any()


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (KNeighborsClassifier(metric="cosine"), csr_array),
        (KNeighborsClassifier(metric="cosine"), np.asarray),
        (KNeighborsClassifier(metric="tanimoto"), np.asarray),
        (KNeighborsClassifier(), csr_array),
        (LogisticRegression(), csr_array),
    ],
)
def test_a_query_with_nothing_in_common_is_outside_even_if_many_references_are_so(model, form):
    words = np.eye(101)  # each reference has a word of its own
    queries = form(np.vstack([words[0], words[100], np.zeros(101)]))
    assert outside(model, form(words[:100]), y[:100], queries).tolist() == [False, True, True]


def test_a_query_of_gaps_alone_is_outside():
    model = KNeighborsClassifier(metric="nan_euclidean")
    assert outside(model, X, y, [[0, np.nan, 0], [np.nan] * 3]).tolist() == [False, True]
