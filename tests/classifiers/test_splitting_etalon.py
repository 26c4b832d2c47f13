import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import make_moons

from nearkin import SplittingEtalonClassifier

# The spheres are 3 +- 3 and 8 +- 3, so the rows at 5 and 6 lie in both.
X, y = [[0], [3], [6], [5], [8], [11]], list("aaabbb")


def test_two_levels_by_hand():
    model = SplittingEtalonClassifier(hybrid=False).fit(X, y)
    assert (model.n_spheres_, model.n_cuts_, len(model.stored_rows_)) == (4, 0, 0)
    queries = [[-9], [4.9], [5.1], [5.9], [6.1], [30]]
    assert model.predict(queries).tolist() == list("aababb")


def test_the_hybrid_stores_only_the_overlap():
    model = SplittingEtalonClassifier(max_levels=1).fit(X, y)
    assert model.stored_rows_.tolist() == [2, 3]
    # 4.9 is nearest to a row of "b", but lies in the sphere of "a" alone.
    assert model.predict([[4.9], [5.1], [5.9]]).tolist() == list("aba")


def test_outside_all_spheres_the_nearest_surface_wins_and_not_the_nearest_centre():
    model = SplittingEtalonClassifier().fit([[-10], [10], [14], [16]], list("aabb"))
    assert model.predict([[11.9], [12.1]]).tolist() == ["a", "b"]


def test_spheres_with_one_centre_are_cut():
    corners, labels = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
    model = SplittingEtalonClassifier(hybrid=False).fit(corners, labels)
    assert model.n_cuts_ == 1
    assert model.predict(corners).tolist() == labels


def test_identical_rows_give_their_frequencies():
    model = SplittingEtalonClassifier().fit([[1]] * 4, list("abbb"))
    assert model.predict_proba([[1]]).tolist() == [[0.25, 0.75]]


def test_condensing_shrinks_the_store():
    moons = make_moons(300, noise=0.2, random_state=0)
    whole, thinned = (SplittingEtalonClassifier(condense=c).fit(*moons) for c in (False, True))
    assert set(thinned.stored_rows_) < set(whole.stored_rows_)


@pytest.mark.parametrize("params", [{}, {"hybrid": False}, {"condense": True}])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(points=arrays(np.int8, (40, 3), elements=st.integers(-2, 2), fill=st.nothing()))
def test_distinct_training_rows_are_all_right_despite_ties(params, points):
    points = np.unique(points, axis=0)
    labels = np.random.default_rng(0).integers(3, size=len(points))
    assert SplittingEtalonClassifier(**params).fit(points, labels).score(points, labels) == 1
