import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from nearkin import Index, KNeighborsClassifier, PerceptronClassifier, PotentialClassifier
from nearkin.classifiers.domain import ApplicabilityDomain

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
