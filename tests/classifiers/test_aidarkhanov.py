import numpy as np
import pytest
from sklearn.datasets import make_moons

from nearkin import AidarkhanovClassifier
from nearkin.classifiers.aidarkhanov import solve_coefficients


def two_classes(leads):
    """Return measures under which class 0 leads by `leads`, rows x algorithms, and the labels."""
    leads = np.array(leads, float)
    return np.stack([1 + leads, 1 - leads], axis=1) / 2, np.zeros(len(leads), int)


def test_algorithms_that_never_err_share_equally():
    assert solve_coefficients(*two_classes([[1, 0.5, 0.3, 0.9]])).tolist() == [0.25] * 4


def test_the_one_right_algorithm_gets_just_enough():
    # a - (1 - a) >= 0.25 needs a >= 0.625, and the largest coefficient is kept small.
    assert solve_coefficients(*two_classes([[-1, -1, 1, -1]]))[2] == pytest.approx(0.625)


def test_no_other_coefficients_fall_less_short():
    random = np.random.default_rng(0)
    measures, labels = random.random((60, 3, 4)), random.integers(3, size=60)
    measures[np.arange(60), labels] += [0, 0.1, 0.3, 0.3]

    def cost(coefficients):
        closeness = measures @ coefficients
        rivals = np.where(np.equal.outer(labels, range(3)), -np.inf, closeness).max(axis=1)
        shortfalls = np.maximum(0.25 - closeness[np.arange(60), labels] + rivals, 0)
        return shortfalls.sum() + 1e-3 * coefficients.max()

    rest = min(map(cost, random.dirichlet(np.ones(4), 3000)))
    assert cost(solve_coefficients(measures, labels)) <= rest


@pytest.mark.parametrize("n_regions", [1, 3])
def test_closeness_is_the_weighted_sum_of_the_four_algorithms(n_regions):
    X, y = make_moons(200, noise=0.35, random_state=0)
    model = AidarkhanovClassifier(n_regions=n_regions).fit(X, y)
    queries = X[:40] + 0.1
    angles = 0.5 + np.arctan(2 * model.hypersurface_.class_scores(queries)) / np.pi
    measures = [*(voter.predict_proba(queries) for voter in model.voters_), angles]
    gaps = (queries[:, None] - model.region_centres_) / X.std(axis=0)
    coefficients = model.region_coefficients_[np.square(gaps).sum(axis=2).argmin(axis=1)]
    expected = np.einsum("aqc,qa->qc", measures, coefficients)
    np.testing.assert_allclose(model.closeness(queries), expected)
    assert model.predict(queries).tolist() == expected.argmax(axis=1).tolist()
    assert len(np.unique(model.region_coefficients_, axis=0)) == n_regions
    np.testing.assert_allclose(model.region_coefficients_.sum(axis=1), 1)


def test_shares_are_near_chance_on_random_labels():
    random = np.random.default_rng(0)
    model = AidarkhanovClassifier().fit(random.normal(size=(200, 20)), np.arange(200) % 2)
    assert model.predict_proba(random.normal(size=(100, 20))).max(axis=1).mean() < 0.62


def test_precomputed_distances_are_refused():
    with pytest.raises(ValueError, match="need features"):
        AidarkhanovClassifier("precomputed").fit([[0, 1], [1, 0]], [0, 1])
