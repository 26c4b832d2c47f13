"""An index that is added to, removed from, filtered, saved and loaded."""

import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import nearkin
from nearkin import Holdout, Index, Potential, reference
from nearkin.core import costs
from nearkin.search import Ballots, segments


def gaussian(width, dtype=np.float64):
    return lambda rng, n_rows: rng.normal(size=(n_rows, width)).astype(dtype)


def grid(width, top=3):
    return lambda rng, n_rows: rng.integers(top, size=(n_rows, width))


def mixed_dtypes(rng, n_rows):
    low, dtype = [(0, np.uint8), (-2, np.int8), (0.5, np.float32), (0.1, float)][rng.integers(4)]
    return (rng.integers(3, size=(n_rows, 9)) + low).astype(dtype)


def gappy(rng, n_rows):
    return np.where(rng.random((n_rows, 4)) < [0, 0.3, 0.3, 0.3], np.nan, grid(4)(rng, n_rows))


CASES = {
    "tree": ("euclidean", grid(3), {}),
    "screen": ("manhattan", grid(12), {}),
    "dtypes": ("euclidean", mixed_dtypes, {}),
    "cosine": ("cosine", gaussian(40, np.float32), {}),
    "half": ("cosine", gaussian(20, np.float16), {}),
    "product": ("inner_product", gaussian(20, np.float32), {}),
    "weights": ("seuclidean", gaussian(9), {}),
    "mapped": ("mahalanobis", gaussian(5), {}),
    "bits": ("jaccard", grid(30, 2), {}),
    "scipy": ("canberra", grid(5), {"w": np.arange(5)}),
    "sets": ("dice", grid(12, 2), {}),
    "globe": ("haversine", lambda rng, n_rows: rng.random((n_rows, 2)), {}),
    "gaps": ("nan_euclidean", gappy, {}),
    "sparse": ("cosine", grid(20, 2), {"layout": csr_array}),
}


def assert_like_fresh(index, X, live, layout, Q, rng):
    """Compare every reduction with a new index of the live rows, under the same fitted metric."""
    numbers = np.flatnonzero(live)
    assert (len(index), index.next_row) == (len(numbers), len(X))
    assert_array_equal(index.rows, numbers)
    fresh = Index(layout(X[live]), index.fitted_metric)
    where = rng.random(len(X)) < rng.choice([0.02, 0.3, 0.9]) if rng.random() < 0.6 else None
    own_where, own_Q = None if where is None else where[live], Q
    if rng.random() < 0.3:
        places, groups = rng.choice(len(numbers), 9), rng.integers(9, size=len(X))
        Q, own_Q = Holdout(numbers[places]), Holdout(places)
        if rng.random() < 0.5:
            Q, own_Q = Holdout(numbers[places], groups), Holdout(places, groups[live])
    k, labels = min(len(numbers) - 1, rng.choice([1, 5, 40])), np.arange(len(X)) % 3
    found = index.query_ties(Q, k, Ballots(labels[:, None], None, 3), where=where)
    wanted = fresh.query_ties(own_Q, k, Ballots(labels[live, None], None, 3), where=own_where)
    renumbered = wanted._replace(rows=np.where(wanted.rows < 0, -1, numbers[wanted.rows]))
    for ours, theirs in zip(found, renumbered, strict=True):
        assert_array_equal(ours, theirs)

    if index._references.metric_name == "inner_product":  # which has no radius or potential
        return
    radius = np.nan_to_num(wanted.distances[0, -1], posinf=1)
    distances, rows, offsets = fresh.query_radius(own_Q, radius, where=own_where)
    pairs = index.query_radius(Q, radius, where=where)
    for ours, theirs in zip(pairs, (distances, numbers[rows], offsets), strict=True):
        assert_array_equal(ours, theirs)
    matrix = index.distances(Q, where=where)
    assert_allclose(matrix[:, live], fresh.distances(own_Q, where=own_where), atol=1e-12)
    assert (matrix[:, ~live] == np.inf).all()
    if labels[live].max() == 2:
        votes = fresh.sphere_votes(own_Q, [radius], labels[live], where=own_where)
        assert_array_equal(index.sphere_votes(Q, [radius], labels, where=where), votes)
        sums, scales = index.potential_sums(Q, [Potential("power")], labels, where=where)
        own = fresh.potential_sums(own_Q, [Potential("power")], labels[live], where=own_where)
        assert_allclose(sums * np.exp(scales)[..., None], own[0] * np.exp(own[1])[..., None])


@pytest.mark.parametrize("case", CASES)
def test_any_history_equals_a_fresh_index(case, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "_SMALLEST_SEGMENT", 8)
    (metric, make, options), rng = CASES[case], np.random.default_rng(list(case.encode()))
    layout = options.get("layout", np.asarray)
    X = make(rng, 600)
    index, live = Index(layout(X), metric, n_jobs=2), np.ones(600, bool)
    for step in rng.choice(["add"] * 5 + ["remove"] * 4 + ["prepare", "prepare", "save"], 30):
        if step == "add":
            new = make(rng, rng.choice([1, 9, 60, 150]))
            rows = index.add(layout(new) if rng.random() < 0.5 else new)
            assert_array_equal(rows, np.arange(len(new)) + len(X))
            X, live = np.vstack([X, new]), np.append(live, [True] * len(new))
        elif step == "remove":
            among = np.flatnonzero(live)[rng.choice([0, -60]) :]
            gone = rng.choice(among, rng.choice([1, len(among) // 4]), replace=False)
            index.remove(gone)
            live[gone] = False
        elif step == "prepare":
            index.prepare()
        else:
            nearkin.save(index, tmp_path / "index.nkm")
            index = nearkin.load(tmp_path / "index.nkm")
        Q = make(rng, rng.choice([1, 12]))
        assert_like_fresh(index, X, live, layout, Q, rng)
        if metric == "euclidean":
            truth = reference.nearest(np.where(live, reference.minkowski(Q, X), np.nan), 7)
            assert_allclose(index.query(Q, 7)[0], truth[0], rtol=1e-12)
            assert case == "dtypes" or np.array_equal(index.query(Q, 7)[1], truth[1])
    if metric == "inner_product":
        return
    order, labels = rng.permutation(index.rows), np.arange(len(X)) % 2
    fresh = Index(layout(X[live]), index.fitted_metric)
    kept = fresh.condense(labels[live], index.rows.searchsorted(order))
    assert_array_equal(index.condense(labels, order), index.rows[kept])


@pytest.mark.parametrize("width", [3, 24])
@pytest.mark.parametrize("share", [0, 0.002, 0.05, 0.4])
def test_narrow_masks_give_the_same_answers_from_less_work(width, share):
    rng = np.random.default_rng(0)
    X, Q = grid(width, 9)(rng, 20_000), grid(width, 9)(rng, 60)
    index, mask = Index(X).prepare(), np.empty(20_000, bool)
    ballots = Ballots(rng.integers(3, size=(20_000, 1)), None, 3)
    for n_queries in (1, 60, 60):
        mask[:] = rng.random(20_000) < share  # in place, which a remembered mask must notice
        distances = np.full((n_queries, 20_000), np.nan)
        distances[:, mask] = reference.minkowski(Q[:n_queries], X[mask])
        listed, rows = reference.nearest(distances, 5)
        for _ in range(30):  # until they repay a structure of their own
            before = index.counts.screened
            found = index.query_ties(Q[:n_queries], 5, ballots, where=mask)
            assert_array_equal(found.rows, np.where(np.isnan(listed), -1, rows))
        assert_array_equal(found.tally, reference.ties(distances, 5, *ballots)[1])
    assert index.counts.screened - before <= len(Q) * len(X) * (share + 0.03)


def test_a_prepared_index_stays_prepared_and_lends_its_axes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(13_000, 8)) @ rng.normal(size=(8, 256))
    index = Index(X[:10_000]).prepare()
    assert index.strategy == "principal"
    index.add(X[10_000:])
    first, second = (part._planner.strategy for part in index._references.searcher._parts)
    assert second.shortener is first.shortener
    assert_array_equal(index.query(X[-9:], 3), Index(X).query(X[-9:], 3))


def test_many_changes_leave_few_segments_and_few_removed_rows():
    rng = np.random.default_rng(0)
    index = Index(rng.random((2000, 2)))
    for _ in range(300):
        index.add(rng.random((50, 2)))
        index.remove(rng.choice(index.rows, 30, replace=False))
    parts = index._references.searcher._parts
    assert len(parts) <= 5
    assert sum(len(part.references) for part in parts) < 1.15 * len(index)


@pytest.mark.parametrize("metric", ["euclidean", "braycurtis"])
def test_saving_drops_the_values_of_removed_rows(metric, tmp_path):
    X = np.random.default_rng(0).random((100, 3))
    index = Index(X, metric)
    index.remove([7, 99])
    nearkin.save(index, tmp_path / "index.nkm")
    for saved in (tmp_path / "index.nkm").read_bytes(), pickle.dumps(index):
        assert X[8].tobytes() in saved
        assert X[7].tobytes() not in saved
    assert nearkin.load(tmp_path / "index.nkm").add(X[:1]).tolist() == [100]


@pytest.mark.parametrize("metric", ["euclidean", "braycurtis"])
def test_an_index_can_be_emptied_and_filled_again(metric):
    index = Index([[1.0], [2.0]], metric)
    index.remove([0, 1])
    index = pickle.loads(pickle.dumps(index))
    assert index.query_radius([[1]], 9)[2].tolist() == [0, 0]
    assert index.distances([[1]]).tolist() == [[np.inf, np.inf]]
    assert not index.potential_sums([[1]], [Potential("power")], [0, 1])[0].any()
    with pytest.raises(ValueError, match="k must be from 1 to 0"):
        index.query([[1]])
    index.add([[5.0]])
    assert index.query([[1]])[1].tolist() == [[2]]


def test_rows_can_be_removed_under_a_metric_for_each_class():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(40, 3)), np.arange(40) % 3
    index = Index(X, "dissipative", labels=labels, per_class=True)
    wanted = index.query(X, 3, where=np.arange(40) >= 5)
    index.remove(range(5))
    assert_array_equal(pickle.loads(pickle.dumps(index)).query(X, 3), wanted)
    with pytest.raises(ValueError, match="per_class"):
        index.add(X)


def test_hamming_on_bits_still_takes_other_queries_after_a_change():
    index = Index([[0, 0], [1, 1], [1, 0]], "hamming")
    index.remove(0)
    assert [part.tolist() for part in index.query([[2, 0]])] == [[[0.5]], [[2]]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.add([[1, 2, 3]]), "X has 3 features"),
        (lambda index: index.add([[1, 2], [3, np.nan]]), "X contains NaN at row 1, column 1"),
        (lambda index: index.remove([2, 3]), "rows contains 3, but"),
        (lambda index: index.remove([2, 0]), "0, which has been removed"),
        (lambda index: index.remove([False, True, True]), "row numbers"),
        (lambda index: index.query(Holdout([0])), "0, which has been removed"),
        (lambda index: index.query([[0, 0]], where=[True] * 2), "each of the 3"),
        (lambda _: Index(np.zeros((2, 2)), "precomputed").remove([0]), "cannot change"),
    ],
)
def test_a_refused_change_changes_nothing(change, message):
    index = Index([[0, 0], [1, 1], [2, 2]])
    index.remove([0])
    with pytest.raises(ValueError, match=message):
        change(index)
    assert (index.rows.tolist(), index.next_row) == ([1, 2], 3)


def test_added_rows_are_copied_and_a_snapshot_stands_still():
    index, new = Index([[0.5]]), np.array([[5.0]])
    snapshot = index.snapshot()
    index.add(new)
    new[:] = 100
    assert index.query([[5]])[0].tolist() == [[0]]
    assert len(snapshot) == 1


def test_searches_see_whole_changes_and_writers_lose_none():
    index = Index(np.random.default_rng(0).random((500, 9))).prepare()

    def write():
        for turn in range(60):
            rows = index.add(np.full((10, 9), 7.0))
            if turn % 2:
                index.remove(rows)

    writers = [threading.Thread(target=write) for _ in range(2)]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert len(index.query_radius(np.full((1, 9), 7.0), 0)[1]) % 10 == 0
    assert (len(index), index.next_row) == (500 + 600, 500 + 1200)


def test_threads_that_share_a_segment_resume_from_the_one_before(monkeypatch):
    monkeypatch.setattr(costs, "PART", 1e-9)
    monkeypatch.setattr(costs, "BRIEF", 0)
    rng = np.random.default_rng(0)
    X, Q = np.split(grid(9, 2)(rng, 1205), [1200])
    index, ballots = Index(X[:1000], n_jobs=3), Ballots(rng.integers(3, size=(1200, 1)), None, 3)
    index.add(X[1000:])
    distances = reference.minkowski(Q, X)
    for k in 4, 50:
        wanted = *reference.nearest(distances, k), *reference.ties(distances, k, *ballots)
        for ours, theirs in zip(index.query_ties(Q, k, ballots), wanted, strict=True):
            assert_array_equal(ours, theirs)
