import numpy as np
import pytest
from scipy import integrate, special, stats
from scipy.spatial.distance import cdist
from sklearn import neighbors

from nearkin import Index, KernelDensity, Potential, reference

KERNELS = ["gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine"]
rng = np.random.default_rng(0)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [1.5, "scott", "silverman"])
def test_agrees_with_scikit_learn(kernel, bandwidth):
    X, Q, weights = rng.normal(size=(200, 3)), rng.normal(size=(50, 3)), rng.random(200)
    ours, theirs = (
        kind(kernel=kernel, bandwidth=bandwidth).fit(X, sample_weight=weights).score_samples(Q)
        for kind in (KernelDensity, neighbors.KernelDensity)
    )
    np.testing.assert_allclose(np.exp(ours), np.exp(theirs), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n", [1, 2, 4, 12])
def test_the_density_integrates_to_one(kernel, n):
    model = KernelDensity(kernel=kernel, bandwidth=0.5).fit(np.zeros((1, n)))
    surface = 2 * np.pi ** (n / 2) / special.gamma(n / 2)

    def shell(r):
        return surface * r ** (n - 1) * np.exp(model.score_samples(np.eye(1, n) * r)[0])

    assert integrate.quad(shell, 0, 40, points=[0.5])[0] == pytest.approx(1)


def test_a_narrow_kernel_in_many_features_keeps_its_digits():
    X, Q = rng.normal(size=(2000, 50)), rng.normal(size=(9, 50))
    terms = stats.norm(scale=0.5).logpdf(Q[:, None] - X).sum(axis=2)
    expected = special.logsumexp(terms, axis=1) - np.log(len(X))
    np.testing.assert_allclose(KernelDensity(bandwidth=0.5).fit(X).score_samples(Q), expected)


def test_a_far_query_keeps_its_logarithm():
    score = KernelDensity().fit([[0.0]]).score_samples([[100.0]])
    assert score == pytest.approx(stats.norm.logpdf(100))


@pytest.mark.parametrize("kernel", ["cap", "cosine", "tophat"])
@pytest.mark.parametrize("width", [1, 2, 90])  # the first two leave few enough pairs to list
@pytest.mark.parametrize("n_copies", [1, 4])  # of each column; a tree takes only the narrow rows
def test_compact_potentials_end_at_their_width(kernel, width, n_copies):
    X, labels = np.tile(rng.integers(60, size=(9000, 2)), n_copies), rng.integers(2, size=9000)
    width *= n_copies**0.5
    potential, mask = Potential(kernel, width, 1.5), rng.random(9000) < 0.8
    sums, log_scales = Index(X).potential_sums(X[:40], [potential], labels, where=mask)
    terms = np.exp(reference.log_potential(cdist(X[:40], X), *potential))
    expected = reference.class_sums(terms, labels, 2, mask)
    np.testing.assert_allclose(sums[:, 0] * np.exp(log_scales), expected, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine", "canberra"])
def test_compact_sums_in_a_tree_follow_weights_groups_and_changes_in_any_batch(metric):
    X, labels = rng.normal(size=(3000, 3)).round(1) + 0.01, rng.integers(3, size=3000)
    weights, potential = rng.integers(3, size=3000) / 2, Potential("cap", 0.333, 2)
    terms = np.exp(reference.log_potential(cdist(X, X, metric), *potential))
    np.fill_diagonal(terms, 0)
    index = Index(X, metric)
    sums = index.potential_sums(None, [potential], labels, weights)[0][:, 0]
    np.testing.assert_allclose(sums, reference.class_sums(terms, labels, 3, weights), atol=1e-9)
    alone = Index(X, metric).potential_sums(X[7:8], [potential], labels, weights)[0]
    assert (alone == index.potential_sums(X[:50], [potential], labels, weights)[0][7]).all()
    index.remove(np.arange(100))
    kept = np.where(np.arange(3000) < 100, 0, weights)
    sums = index.potential_sums(X[:100], [potential], labels, weights)[0][:, 0]
    np.testing.assert_allclose(sums, reference.class_sums(terms[:100], labels, 3, kept), atol=1e-9)


@pytest.mark.parametrize(("kernel", "mean_square"), [("gaussian", 3 * 4), ("tophat", 3 / 5 * 4)])
def test_samples_have_the_spread_of_the_kernel(kernel, mean_square):
    model = KernelDensity(kernel=kernel, bandwidth=2).fit([[0, 0, 0], [99, 0, 0]], None, [1, 0])
    drawn = model.sample(20_000, random_state=0)
    assert np.square(drawn).sum(axis=1).mean() == pytest.approx(mean_square, rel=0.02)
