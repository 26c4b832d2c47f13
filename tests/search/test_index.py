import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from nearkin import Holdout, Index, Potential, pairwise_distances, reference
from nearkin.core import limits
from nearkin.search import Ballots, references

X = np.random.default_rng(0).normal(size=(20, 3))
LABELS = np.arange(20) % 2
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def spoilt(value, row, column, rows=X):
    rows = rows.copy()
    rows[row, column] = value
    return rows


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Index(X[:0]), "X has no rows"),
        (lambda _: Index(spoilt(np.nan, 4, 2)), "X contains NaN at row 4, column 2"),
        (lambda _: Index(X, n_jobs=0), "n_jobs"),
        (lambda _: pairwise_distances(X, spoilt(np.inf, 1, 0)), "Y contains infinity at row 1"),
        (lambda _: pairwise_distances(X[:, :2], X), "X has 2 features, but the references have 3"),
        (
            lambda index: index.query(spoilt(-np.inf, 7, 1)),
            "Q contains infinity at row 7, column 1",
        ),
        (lambda index: index.query(FRAME.mask(X[3, 1] == FRAME)), r"row 3, column 1 \('b'\)"),
        (lambda index: index.query(np.ma.masked_equal(X, X[2, 0])), "NaN at row 2, column 0"),
        (lambda index: index.query([[1, "n.d.", 2]]), "'n.d.' at row 0, column 1"),
        (lambda index: index.query(X[:, :2]), "Q has 2 features, but the references have 3"),
        (lambda index: index.query(X[0]), "Q must be 2-D"),
        (lambda index: index.query(X, 0), "k must be from 1 to 20"),
        (lambda index: index.query(X, 21), "k must be from 1 to 20"),
        (lambda index: index.query(None, 20), "from 1 to 19, the number of references other"),
        (lambda index: index.query(Holdout([20])), "rows contains 20"),
        (lambda index: index.query(Holdout([-1])), "rows contains -1"),
        (lambda index: index.query(Holdout(LABELS > 0)), "row numbers, not bool"),
        (lambda index: index.query(Holdout(groups=[0, 1])), "groups must have one value for each"),
        (lambda index: index.query_radius(X, -1), "r must be 0 or more, not -1"),
        (lambda index: index.query_radius(X, np.nan), "r must be 0 or more, not nan"),
        (lambda index: index.query_radius(X, [1, 2]), "r has 2 radii, but there are 20 queries"),
        (lambda index: index.sphere_votes(X, [2, 1], LABELS), "ascending"),
        (lambda index: index.sphere_votes(X, [], LABELS), "one or more"),
        (lambda index: index.sphere_votes(X, [1], LABELS[1:]), "labels must have one value"),
        (lambda index: index.sphere_votes(X, [1], -LABELS), "counted from 0"),
        (lambda index: index.sphere_votes(X, [1], LABELS / 2), "counted from 0"),
        (lambda index: index.sphere_votes(X, [1], LABELS * 10**9), "classes, but nearkin takes"),
        (lambda index: index.sphere_votes(X, [1], LABELS, spoilt(np.inf, 5, 0)[:, 0]), "row 5"),
        (lambda index: index.potential_sums(X, [], LABELS), "at least one"),
        (lambda index: index.potential_sums(X, [Potential("cubic")], LABELS), "kernel must be"),
        (lambda index: index.potential_sums(X, [Potential("power", 0)], LABELS), "positive"),
        (lambda index: index.condense(LABELS, LABELS), "each row from 0 to 19 once"),
    ],
)
def test_bad_input_is_refused_with_its_place(call, message):
    with pytest.raises(ValueError, match=message):
        call(Index(X))


@pytest.mark.parametrize("k", [1.5, "3", True, None])
def test_k_must_be_a_whole_number(k):
    with pytest.raises(TypeError, match="k must be a whole number"):
        Index(X).query(X, k)


def test_input_past_a_limit_is_refused_before_anything_is_allocated():
    many = np.broadcast_to(0.5, (limits.MAX_REFERENCES + 1, 3))
    with pytest.raises(ValueError, match="rows in X, but nearkin takes at most"):
        Index(many)
    with pytest.raises(MemoryError, match="smaller batches"):
        Index(X).query(np.broadcast_to(0.5, (2**40, 3)), 5)
    with pytest.raises(MemoryError, match="smaller batches"):
        pairwise_distances(np.zeros((2**22, 1), np.uint8))


def test_columns_of_a_data_frame_are_matched_by_name():
    index = pickle.loads(pickle.dumps(Index(FRAME)))
    assert_array_equal(index.query(FRAME[["c", "a", "b"]], 2), reference.query(X, X, 2))
    assert_array_equal(index.query(X, 2), reference.query(X, X, 2))
    with pytest.raises(ValueError, match=r"lacks \['b'\] and also has \['z'\]"):
        index.query(FRAME.rename(columns={"b": "z"}))


def test_no_queries_give_empty_results():
    index = Index(X)
    assert index.query([], 3)[0].shape == (0, 3)
    assert index.sphere_votes(X[:0], [1], LABELS).shape == (0, 1, 2)
    assert index.potential_sums(X[:0], [Potential("power")], LABELS)[0].shape == (0, 1, 2)


def test_a_row_is_left_out_by_its_number_and_its_twins_stay():
    assert Index([[2, 2]] * 3 + [[9, 9]]).query(k=2)[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("metric", "params"),
    [("euclidean", {}), ("jaccard", {"packed": True}), ("yule", {}), ("precomputed", {})],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_an_index_owns_its_data(metric, params, dtype):
    rows = np.arange(9, dtype=dtype).reshape(3, 3)
    index = Index(rows, metric, **params)
    before = index.distances()
    rows[:] = 7
    assert_array_equal(index.distances(), before)
    assert (len(index), index.n_features) == (3, 3)


def test_an_error_in_a_later_piece_names_the_row_of_the_whole_input(monkeypatch):
    monkeypatch.setattr(references, "_PIECE_VALUES", 12)
    with pytest.raises(ValueError, match="Q contains NaN at row 17, column 2"):
        Index(X, "cosine").query(spoilt(np.nan, 17, 2))


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_many_queries_are_mapped_in_pieces():
    rng = np.random.default_rng(0)
    index = Index(rng.random((8, 256)), "seuclidean")
    queries = rng.integers(0, 9, (40_000, 256), np.uint8)
    assert peak_bytes(lambda: index.query(queries)) < queries.size * 8 / 3


def test_a_matrix_or_a_holdout_does_not_copy_the_references():
    rows = np.random.default_rng(0).random((40, 2**16))
    index = Index(rows, n_jobs=1)
    assert peak_bytes(lambda: pairwise_distances(rows[:1], rows, n_jobs=1)) < rows.nbytes / 2
    assert peak_bytes(lambda: index.query(None)) < rows.nbytes / 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"references": X[:, :2]}, "damaged"),
        ({"references": X[:0]}, "has no rows"),
        ({"references": spoilt(np.nan, 0, 0)}, "contains NaN"),
    ],
)
def test_a_damaged_state_is_refused(damage, message):
    state = Index(X, "seuclidean").__getstate__() | damage
    with pytest.raises(ValueError, match=message):
        Index.__new__(Index).__setstate__(state)


def test_counts_grow_with_each_search():
    index = Index(X)
    index.query(X, 3)
    first = index.counts.scored
    index.query(X, 3)
    assert index.counts.scored > first >= 3 * len(X)


def test_one_row_takes_few_python_calls():
    rows = np.random.default_rng(0).normal(size=(1500, 30))
    index, ballots, calls = Index(rows), Ballots(np.zeros((1500, 1), np.intp), None, 1), []
    index.query(rows, 5)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        index.query_ties(rows[:1], 5, ballots)
    finally:
        sys.setprofile(None)
    assert len(calls) <= 12, calls
