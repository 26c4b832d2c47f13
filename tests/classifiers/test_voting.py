import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.classifiers.voting import running_losses, vote


def test_a_query_with_no_votes_has_no_class():
    weights = np.array([[0.0, 0.0], [0.0, 2.0]])
    verdict = vote(np.ones((2, 2)), np.array([[0, 1], [0, 1]]), 2, reference_weights=weights)
    assert verdict.positions.tolist() == [-1, 1]
    assert verdict.shares.tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize("scale", [1e-320, 1, 1e300])
def test_distance_weights_hold_at_any_scale(scale):
    verdict = vote(np.array([[1.0, 3.0]]) * scale, np.array([[0, 1]]), 2, weights="distance")
    np.testing.assert_allclose(verdict.shares, [[0.75, 0.25]])


def test_an_exact_match_of_no_weight_does_not_silence_the_others():
    distances, labels = np.array([[0.0, 1.0, 3.0]]), np.array([[0, 1, 2]])
    weights = np.array([[0.0, 1.0, 1.0]])
    verdict = vote(distances, labels, 3, weights="distance", reference_weights=weights)
    np.testing.assert_allclose(verdict.shares, [[0, 0.75, 0.25]])


@pytest.mark.parametrize("bad", [np.nan, -1.0])
def test_a_weight_function_must_give_usable_weights(bad):
    with pytest.raises(ValueError, match=r"for the distance 2\.0"):
        vote(np.array([[1.0, 2.0]]), np.array([[0, 1]]), 2, weights=lambda d: np.array([[1, bad]]))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from(["first", "nearest"]))
def test_running_losses_equal_a_count_of_each_prefix(seed, n_classes, tie_break):
    rng = np.random.default_rng(seed)
    labels, truth = rng.integers(n_classes, size=(6, 9)), rng.integers(n_classes, size=6)
    strengths = rng.integers(0, 3, labels.shape).astype(float)
    wrong, brier = running_losses(strengths, labels, truth, n_classes, tie_break)
    for query, last in np.ndindex(labels.shape):
        voters, weights = labels[query, : last + 1], strengths[query, : last + 1]
        totals = np.bincount(voters, weights, n_classes)
        tied = [label for label in voters[weights > 0] if totals[label] == totals.max()]
        winner = (min(tied) if tie_break == "first" else tied[0]) if tied else None
        shares = totals / (totals.sum() or 1)
        assert wrong[query, last] == (winner != truth[query])
        assert brier[query, last] == pytest.approx(
            np.square(shares - np.eye(n_classes)[truth[query]]).sum()
        )
