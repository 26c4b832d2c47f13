import numpy as np

from nearkin.estimators.base import Verdict
from nearkin.trust.margins import leads, safe_margin


def test_a_lead_is_over_the_best_rival():
    shares = np.array([[0.6, 0.4, 0], [0.25, 0.25, 0.5], [0.5, 0.5, 0], [0, 0, 0]])
    assert leads(Verdict(np.array([0, 2, 1, -1]), shares)).tolist() == [0.2, 0.25, 0, -np.inf]


def test_faultless_predictions_prove_nothing_until_there_are_enough():
    # 0.95 ** 58 > 0.05 > 0.95 ** 59
    margins = [safe_margin(np.ones(n), np.zeros(n, bool), 0.05, 0.95)[0] for n in (58, 59)]
    assert margins == [np.inf, 1]


def test_the_limit_is_broken_no_more_often_than_the_confidence_allows():
    # Every margin errs slightly too much, so each one that is accepted is a failure.
    rng = np.random.default_rng(0)
    margins = [
        safe_margin(rng.random(1000), rng.random(1000) < 0.101, 0.1, 0.9)[0] for _ in range(400)
    ]
    assert np.isfinite(margins).mean() <= 0.1


def test_the_margin_is_close_to_the_lowest_that_meets_the_limit():
    # A lead t is wrong with chance (1 - t) / 2, so those above t err by (1 - t) / 4.
    rng = np.random.default_rng(0)
    held = rng.random(20_000)
    margin, curve = safe_margin(held, rng.random(20_000) < (1 - held) / 2, 0.1, 0.95)
    assert 0.6 < margin < 0.68
    np.testing.assert_allclose(curve.answered, 1 - curve.margins, atol=0.01)
    np.testing.assert_allclose(curve.errors, (1 - curve.margins) / 4, atol=0.01)


def test_a_group_is_one_trial():
    def margin(n_groups):
        groups = np.arange(n_groups).repeat(10)
        return safe_margin(np.ones(len(groups)), groups < 0, 0.05, 0.95, groups)[0]

    assert [margin(58), margin(59)] == [np.inf, 1]
