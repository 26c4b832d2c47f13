import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator
from systems import imblearn

from nearkin import ClusterSelector, CondensedSelector, EditedSelector, KNeighborsClassifier

X, y = make_moons(300, noise=0.3, random_state=0)


@pytest.fixture(
    params=[
        CondensedSelector(),
        EditedSelector(),
        ClusterSelector(),
        ClusterSelector(real_rows=True),
    ],
    ids=repr,
)
def selector(request):
    return clone(request.param)


def test_passes_the_checks_of_scikit_learn(selector):
    check_estimator(selector, on_skip=None)


@pytest.mark.parametrize("metric", ["euclidean", "dissipative"])
def test_works_in_a_pipeline_of_imbalanced_learn(selector, metric):
    make_pipeline = imblearn("pipeline").make_pipeline
    pipeline = make_pipeline(selector.set_params(metric=metric), KNeighborsClassifier(1))
    assert cross_val_score(pipeline, X, y, cv=3, error_score="raise").mean() > 0.8
    assert pipeline.fit(X, y)[-1].n_samples_fit_ == len(selector.sample_indices_) < len(X)


def test_tables_stay_tables(selector):
    table, labels = pd.DataFrame(X, columns=["u", "v"]), pd.Series(y, name="kind")
    table.index = labels.index = table.index[::-1]
    kept, kept_labels = selector.fit_resample(table, labels)
    assert (kept.columns.tolist(), kept_labels.name) == (["u", "v"], "kind")
    assert kept.index.equals(kept_labels.index)
    assert kept_labels.tolist() == y[selector.sample_indices_].tolist()
    np.testing.assert_array_equal(kept, clone(selector).fit_resample(X, y)[0])


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        (np.vstack([X, [[0, 0]]]), [*y, 2]),
        (np.column_stack([X, np.ones(len(X))]), y),
        (np.vstack([X, X]), [*y, *(1 - y)]),
        (np.ones((30, 2)), np.arange(30) % 3),
        (np.random.default_rng(0).normal(size=(6, 50)), [0, 1] * 3),
        ([[1.0]], [0]),
    ],
    ids=["lone row", "constant", "contradictory", "identical", "wide", "one row"],
)
def test_every_class_survives_odd_data(selector, points, labels):
    kept, kept_labels = selector.fit_resample(points, labels)
    assert set(kept_labels) == set(labels)
    assert np.isfinite(kept).all()
    assert (np.diff(selector.sample_indices_) > 0).all()


@pytest.mark.parametrize("kind", [CondensedSelector, EditedSelector])
def test_sparse_rows_give_the_same_choice(kind):
    np.testing.assert_array_equal(
        kind().fit_resample(coo_array(X), y)[0].toarray(), kind().fit_resample(X, y)[0]
    )


def test_condensing_by_hand():
    # Each row's neighbours are foreign, so none can go. Of the far three, one is enough.
    points, labels = [[0], [1], [2], [3], [50], [51], [52]], list("ababccc")
    assert CondensedSelector().fit_resample(points, labels)[1] == list("ababc")


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_the_condensed_subset_classifies_every_noisy_row(metric):
    points, labels = make_moons(3000, noise=0.4, random_state=0)
    kept, kept_labels = CondensedSelector(metric=metric).fit_resample(points, labels)
    assert len(kept) < len(points) / 2
    assert (kept_labels[cdist(points, kept, metric).argmin(axis=1)] == labels).all()


@pytest.mark.parametrize("k", [1, 3, 7])
def test_editing_agrees_with_imbalanced_learn(k):
    editor = imblearn("under_sampling").EditedNearestNeighbours
    peer = editor(sampling_strategy="all", n_neighbors=k, kind_sel="mode")
    peer.fit_resample(X, y)
    assert EditedSelector(k).fit(X, y).sample_indices_.tolist() == sorted(peer.sample_indices_)


def test_a_tied_vote_contradicts_no_row():
    # With k = 2 the rows at 0, 1 and 3 each hear one "a" and one "b"; the row at 2 hears two "a".
    selector = EditedSelector(2).fit([[0], [1], [2], [3], [9], [10], [11]], list("aababbb"))
    assert selector.sample_indices_.tolist() == [0, 1, 3, 4, 5, 6]


def test_cluster_centres_by_hand():
    points, labels = [[0], [1], [5], [30], [31], [35], [10], [11], [15]], list("aaaaaabbb")
    centres, centre_labels = ClusterSelector(3).fit_resample(points, labels)
    np.testing.assert_allclose(centres, [[2], [32], [12]])
    assert centre_labels == list("aab")
    assert ClusterSelector(3, real_rows=True).fit_resample(points, labels)[0] == [[1], [31], [11]]


@pytest.mark.parametrize(
    ("budget", "expected"),
    [(3, [1, 1, 1]), (11, [7, 3, 1]), (0.5, [35, 15, 1]), (0.001, [1, 1, 1]), (999, [70, 30, 2])],
)
def test_the_budget_is_shared_by_class_size(budget, expected):
    points, labels = make_blobs([70, 30, 2], random_state=0)
    assert np.bincount(ClusterSelector(budget).fit_resample(points, labels)[1]).tolist() == expected


def test_clustering_refuses_a_budget_or_a_metric_that_cannot_work():
    with pytest.raises(ValueError, match="each of the 2 classes"):
        ClusterSelector(1).fit(X, y)
    with pytest.raises(ValueError, match="Euclidean after a map"):
        ClusterSelector(metric="manhattan").fit(X, y)
