"""Inputs on which matrix-product searches go wrong, with answers worked by hand."""

import tracemalloc

import numpy as np
import pytest

from nearkin import Index, reference


@pytest.fixture(params=[1, 3000], ids=["one query", "a batch"])
def repeats(request):
    """A batch makes the index prepare a tree or a screen."""
    return request.param


def padded(references, far):
    """Add distant rows, as a handful of references is always scanned."""
    return np.r_[references, far * np.arange(1, 100)[:, None]]


def test_large_offset_does_not_change_neighbours(repeats):
    index = Index(padded([[1.7e9 + 3], [1.7e9 + 1]], 1e10))
    distances, rows = index.query([[1.7e9]] * repeats, k=2)
    assert (rows[-1].tolist(), distances[-1].tolist()) == ([1, 0], [1.0, 3.0])


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_extreme_scales_give_true_distances(scale, repeats):
    distances, rows = Index(padded([[3 * scale], [scale]], 9 * scale)).query([[0]] * repeats, 2)
    assert (rows[-1].tolist(), distances[-1].tolist()) == ([1, 0], [scale, 3 * scale])


def test_tie_goes_to_the_lower_row(repeats):
    assert not Index(padded([[1], [-1], [5], [-5]], 9)).query([[0]] * repeats, 1)[1].any()


def test_float32_with_an_offset_is_ranked_by_float64_differences():
    X = (np.random.default_rng(0).normal(size=(1200, 32)) + 1000).astype(np.float32)
    np.testing.assert_array_equal(Index(X).query(None, 5)[1], reference.query(X, None, 5)[1])


def test_a_copy_is_at_exactly_zero():
    X = 50 + np.random.default_rng(0).normal(size=(500, 20))
    assert not Index(X).query(X.copy(), 1)[0].any()
    assert Index(X).query_radius(X.copy(), 0)[1].tolist() == list(range(500))


def test_row_is_left_out_by_its_number_and_its_twins_stay():
    distances, rows = Index([[2, 2], [2, 2], [2, 2], [9, 9]]).query(None, 2)
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert not distances[:3].any()


def test_bytes_do_not_wrap():
    assert Index(np.uint8([[30]])).query(np.uint8([[10]]), 1)[0].item() == 20


def test_radius_includes_its_boundary():
    assert Index([[3, 4]]).query_radius([[0, 0]], 5)[1].tolist() == [0]


@pytest.mark.parametrize("width", [2, 30])
def test_copies_of_a_point_are_scored_once(width):
    index = Index(np.tile([[0.5], [7.5]], (20_000, width)))
    assert index.query(None, 3)[1][-2:].tolist() == [[0, 2, 4], [1, 3, 5]]
    assert index.counts.scored <= 2 * len(index)


def test_mixed_dtypes_need_no_matrix_of_distances():
    rng = np.random.default_rng(0)
    index, Q = Index(rng.random((20_000, 16), np.float32)), rng.random((2000, 16))
    tracemalloc.start()
    index.query(Q, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(index) * len(Q) / 10


def test_one_fraction_among_whole_numbers_is_kept():
    X = np.zeros((70_000, 2))
    X[-1] = 0.5
    assert Index(X).query([[0.5, 0.5]], 1)[1].item() == len(X) - 1
