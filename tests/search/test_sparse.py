import awkward
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import Index, reference
from nearkin.core import _core, costs
from nearkin.core.base_distance import BaseDistance
from nearkin.search import Ballots

METRICS = ["euclidean", "manhattan", "cosine", "jaccard"]


def documents(n_rows, n_words=3000, length=8):
    """Counts of words that are as unevenly used as real ones."""
    rng = np.random.default_rng(0)
    words = (n_words ** rng.random(n_rows * length)).astype(int)
    owners = np.arange(n_rows).repeat(length)
    return sparse.csr_array((np.ones(len(words)), (owners, words)), shape=(n_rows, n_words))


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_every_distance_on_awkward_data(kind):
    for seed, name in enumerate(3 * awkward.SPARSE_NAMES):
        awkward.check_sparse_case([seed, *kind.encode()], kind=kind, name=name)


@pytest.mark.parametrize("name", awkward.SPARSE_NAMES)
def test_many_spans(name):
    for seed in range(5):
        awkward.check_sparse_case([seed, *name.encode()], name=name, heights=[2048, 2049, 4700])


@pytest.mark.parametrize("metric", METRICS)
def test_threads_batches_and_other_rows_change_nothing(metric, monkeypatch):
    rows = documents(5200).sign() if metric == "jaccard" else documents(5200).log1p()
    X, Q, ballots = rows[:5000], rows[5000:], Ballots(np.arange(5000)[:, None] % 3, None, 3)
    whole = Index(X, metric, n_jobs=1).query_ties(Q, 5, ballots)
    monkeypatch.setattr(costs, "PART", 1e-9)
    monkeypatch.setattr(costs, "BRIEF", 0)
    index = Index(X, metric, n_jobs=3)
    for piece in (slice(0, 1), slice(1, 4), slice(0, 200)):
        for found, wanted in zip(index.query_ties(Q[piece], 5, ballots), whole, strict=True):
            assert_array_equal(found, wanted[piece])
    alone = Index(X[whole.rows[0]], metric)  # in which other columns are common
    assert_array_equal(alone.query(Q[:1], 5)[0], whole.distances[:1])


@pytest.mark.parametrize("metric", METRICS)
def test_queries_with_unknown_words_among_others(metric):
    X = sparse.hstack([documents(300, 90, 3).sign(), sparse.csr_array((300, 10))], "csr")
    Q = np.r_[np.eye(3, 100, 95), X[:2].toarray(), np.zeros((2, 100)), np.eye(2, 100, 88)]
    ballots = Ballots(np.arange(300)[:, None] % 3, None, 3)
    index = Index(X, metric)
    distances = index.distances(Q)
    truth = cdist(Q, X.toarray(), metric.replace("manhattan", "cityblock"))
    assert_allclose(distances, np.nan_to_num(truth, nan=1), atol=1e-15)
    wanted = [*reference.nearest(distances, 4), *reference.ties(distances, 4, *ballots)]
    for found, expected in zip(index.query_ties(Q, 4, ballots), wanted, strict=True):
        assert_allclose(found, expected, atol=1e-15)


def test_a_query_with_rare_words_looks_only_at_the_rows_that_have_them():
    X = documents(5000)
    uses = np.bincount(X.indices, minlength=3000)
    index = Index(X, "cosine")
    index.query([np.isin(np.arange(3000), np.flatnonzero(uses == 5)[:4])], 3)
    assert index.counts.screened == 20


def test_only_the_likely_neighbours_are_scored_from_their_differences():
    rows = documents(5100).log1p()
    rows.data *= np.random.default_rng(0).uniform(1, 2, rows.nnz)
    index = Index(rows[100:])
    index.query(rows[:100], 5)
    assert index.counts.scored < 100 * 50


def test_equal_gaps_give_equal_distances_under_weights():
    X = sparse.csr_array([[1e9 + 3, 0, 7], [1e9 - 1, 0, 7], [1e9 + 1, 0, 9]])
    distances, _ = Index(X, w=[0.1, 5, 0.1]).query([[1e9 + 1, 0, 7]], 3)
    assert distances.tolist() == [[0.4**0.5] * 3]


def test_stored_zeros_change_nothing():
    rows = documents(60, 20).log1p()
    rows.data[::3] = 0
    bare = sparse.csr_array(rows.toarray())
    for metric in METRICS[:3]:
        assert_array_equal(Index(rows, metric).query(rows, 9), Index(bare, metric).query(bare, 9))


@pytest.mark.parametrize(
    ("columns", "offsets"),
    [([1, 0], [0, 2]), ([0, 3], [0, 2]), ([-1, 0], [0, 2]), ([0, 1], [0, 3])],
)
def test_the_door_refuses_rows_that_would_lead_the_kernels_astray(columns, offsets):
    arrays = np.ones(2), np.array(columns, np.int32), np.array(offsets, np.int64)
    with pytest.raises(ValueError, match="out of order or range"):
        _core.SparseRows(arrays, 3, BaseDistance("euclidean"))
