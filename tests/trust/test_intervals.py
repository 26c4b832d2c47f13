import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import nearkin
from nearkin import KNeighborsRegressor, TableRegressor
from nearkin.trust.intervals import Intervals


def skewed(n_rows, seed):
    """The noise grows with the value, and has a long upper tail."""
    random = np.random.default_rng(seed)
    X = random.uniform(1, 10, (n_rows, 2))
    return X, X[:, 0] * (2 + random.exponential(size=n_rows))


X, y = skewed(2000, 0)
Q, truth = skewed(10_000, 1)


def inside(model, intervals):
    low, high = intervals.around(model.predict(Q))
    return (low <= truth) & (truth <= high)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
@pytest.mark.parametrize(
    "model",
    [KNeighborsRegressor(1), KNeighborsRegressor("auto", metric="dissipative"), LinearRegression()],
    ids=repr,
)
def test_new_values_lie_in_their_intervals_as_often_as_asked(model, coverage):
    intervals = Intervals.fit(model.fit(X, y), X, y, coverage=coverage)
    assert inside(model, intervals).mean() == pytest.approx(coverage, abs=0.035)


def test_intervals_follow_the_size_and_the_skew_of_the_errors():
    model = LinearRegression().fit(X, y)
    intervals = Intervals.fit(model, X, y)
    for part in Q[:, 0] < 4, Q[:, 0] > 7:
        assert inside(model, intervals)[part].mean() == pytest.approx(0.9, abs=0.04)
    assert intervals.above > 1.5 * intervals.below


def test_copies_and_replicates_do_not_narrow_the_intervals():
    rows = np.arange(600).repeat(3)
    for X_fit, groups in (X[rows], None), (X[rows] + 1e-9 * Q[:1800], rows):
        model = KNeighborsRegressor(2).fit(X_fit, y[rows])
        assert inside(model, Intervals.fit(model, X_fit, y[rows], groups)).mean() > 0.86


def test_it_takes_nineteen_rows():
    def interval(n_rows):
        return TableRegressor(KNeighborsRegressor(1)).fit(X[:n_rows], y[:n_rows]).interval([5])

    assert [interval(n_rows) is None for n_rows in (1, 18, 19)] == [True, True, False]


def test_a_constant_value_has_an_interval_of_no_width():
    model = TableRegressor(KNeighborsRegressor()).fit(X[:50], np.full(50, 7))
    assert np.ravel(model.interval(model.predict(Q[:1]))).tolist() == [7, 7]


def test_intervals_are_saved(tmp_path):
    model = TableRegressor(KNeighborsRegressor()).fit(X, y)
    nearkin.save(model, tmp_path / "model")
    np.testing.assert_array_equal(nearkin.load(tmp_path / "model").interval(y), model.interval(y))
