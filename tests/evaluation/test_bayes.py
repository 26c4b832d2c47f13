import numpy as np
import pytest
from scipy.stats import norm

from nearkin import bayes_error_bounds


@pytest.mark.parametrize("gap", [0.5, 1, 2, 3])
def test_bounds_contain_the_bayes_error_of_two_gaussians(gap):
    y = np.arange(20_000) % 2
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + np.outer(y, [gap, 0])
    low, high = bayes_error_bounds(X * [1, 1000], y)
    assert low <= norm.cdf(-gap / 2) <= high < 2.1 * low


def test_ties_do_not_favour_the_first_class_of_a_sorted_table():
    y = np.repeat([0, 1, 0, 1], [100, 900, 900, 100])  # each of two values errs a tenth at best
    assert bayes_error_bounds(np.repeat([[3.0], [7.0]], 1000, axis=0), y)[1] < 0.35


def test_copies_and_replicates_in_a_group_do_not_hide_the_error():
    X, y = np.random.default_rng(0).normal(size=(500, 2)).repeat(2, 0), np.arange(1000) // 2 % 2
    assert bayes_error_bounds(X, y)[1] > 0.43
    X[::2] += 1e-9
    assert bayes_error_bounds(X, y) == (0, 0)
    assert bayes_error_bounds(X, y, np.arange(1000) // 2)[1] > 0.43


def test_a_metric_that_sees_the_labels_is_refused():
    with pytest.raises(ValueError, match="learns from the labels"):
        bayes_error_bounds([[0], [1]], [0, 1], metric="dissipative")
