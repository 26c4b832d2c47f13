import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.decomposition import PCA

from nearkin import Index, pairwise_distances


def correlated(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows + 9, n_features)) @ rng.normal(size=(n_features, n_features))
    return rows[9:], rows[:9]


def test_mahalanobis_with_a_given_covariance():
    index = Index([[0, 0], [2, 0], [0, 1], [2, 1]], "mahalanobis", V=np.diag([4, 1]))
    assert_allclose(index.query([[4, 0]], k=2)[0], [[1, 2**0.5]])


@pytest.mark.parametrize("scales", [1, 1e200, 1e-200, np.array([1e-150, 1, 1e9, 1e150])])
def test_mahalanobis_is_learnt_from_the_references_alone_in_any_units(scales):
    X, Q = correlated(80, 4)
    expected = cdist(Q, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
    assert_allclose(pairwise_distances(Q * scales, X * scales, "mahalanobis"), expected)


@pytest.mark.parametrize("name", ["V", "VI"])
def test_a_given_matrix_may_mix_very_unequal_scales(name):
    X, Q = correlated(80, 3)
    scales, V = np.array([1e-12, 1, 1e12]), np.cov(X.T)
    units = np.outer(scales, scales)
    given = V * units if name == "V" else np.linalg.inv(V) / units
    found = pairwise_distances(Q * scales, X * scales, "mahalanobis", **{name: given})
    assert_allclose(found, cdist(Q, X, "mahalanobis", VI=np.linalg.inv(V)))


@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f8", 1e9), ("f4", 0), ("f4", 100)])
def test_a_collinear_column_changes_no_neighbour(dtype, offset):
    for seed in range(25):
        X, Q = (rows + offset for rows in correlated(100, 3, seed))
        mix = np.c_[np.eye(3), np.random.default_rng(seed).normal(size=3)]
        expected = Index(X.astype(dtype), "mahalanobis").query(Q.astype(dtype), 3)[1]
        found = Index((X @ mix).astype(dtype), "mahalanobis").query((Q @ mix).astype(dtype), 3)[1]
        assert np.array_equal(found, expected)


def test_a_singular_given_covariance_ignores_the_collinear_column():
    X, Q = correlated(100, 3)
    mix = np.c_[np.eye(3), [1, -2, 0.5]]
    found = pairwise_distances(Q @ mix, X @ mix, "mahalanobis", V=np.cov((X @ mix).T))
    assert_allclose(found, pairwise_distances(Q, X, "mahalanobis"))


@pytest.mark.parametrize("shape", [(40, 6), (20, 30), (12, 60)])
@pytest.mark.parametrize("shrinkage", [0.3, 1, "ledoit-wolf", "auto"])
@pytest.mark.parametrize("pooled", [False, True])
def test_shrinkage_pulls_the_standardised_covariance_towards_a_sphere(shape, shrinkage, pooled):
    X, Q = correlated(*shape)
    y = np.arange(len(X)) % (3 if pooled else 1)
    X = X + y[:, None]
    Z = X / X.std(axis=0)
    residuals = Z - np.array([Z[y == label].mean(axis=0) for label in y])
    V = residuals.T @ residuals / (len(X) - len(set(y)))
    share = ledoit_wolf_shrinkage(residuals) if isinstance(shrinkage, str) else shrinkage
    V = (1 - share) * V + share * V.diagonal().mean() * np.eye(len(V))
    found = pairwise_distances(Q, X, "mahalanobis", labels=y, pooled=pooled, shrinkage=shrinkage)
    assert_allclose(found, cdist(Q / X.std(axis=0), Z, "mahalanobis", VI=np.linalg.inv(V)))


def test_without_shrinkage_few_rows_form_a_regular_simplex():
    found = pairwise_distances(correlated(6, 40)[0], metric="mahalanobis", shrinkage=0)
    assert_allclose(found, (1 - np.eye(6)) * 10**0.5)


def test_a_feature_that_varies_only_between_classes_still_counts():
    y = np.arange(200) % 2
    X = np.c_[correlated(200, 2)[0], y]
    assert np.array_equal(y[Index(X, "mahalanobis", labels=y).query(k=1)[1][:, 0]], y)


@pytest.mark.parametrize("metric", ["mahalanobis", "principal", "seuclidean"])
@pytest.mark.parametrize("X", [[[1, 2]], [[1, 2]] * 3, [[1, 2], [3, 5]], [[1, 2], [1, 5], [1, 6]]])
def test_degenerate_references_keep_distinct_rows_apart(metric, X):
    found = pairwise_distances(X, metric=metric)
    assert np.isfinite(found).all()
    assert np.array_equal(found > 0, cdist(X, X) > 0)


@pytest.mark.parametrize("shape", [(70, 8), (10, 40)])
@pytest.mark.parametrize("n_components", [1, 3, 0.5, 0.95])
@pytest.mark.parametrize("standardize", [False, True])
def test_principal_is_euclidean_on_the_leading_components(shape, n_components, standardize):
    X, Q = correlated(*shape)
    units = X.std(axis=0) if standardize else 1
    pca = PCA(n_components, svd_solver="full").fit(X / units)
    found = pairwise_distances(
        Q, X, "principal", n_components=n_components, standardize=standardize
    )
    assert_allclose(found, cdist(pca.transform(Q / units), pca.transform(X / units)))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_principal_components_survive_extreme_scales(scale):
    X, _ = correlated(30, 5)
    found = pairwise_distances(X * scale, metric="principal")
    assert_allclose(found, pairwise_distances(X, metric="principal") * scale)


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("mahalanobis", {"VI": [[1, 2], [2, 1]]}, "VI must be positive semi-definite"),
        ("mahalanobis", {"VI": [[1e9, 0], [0, -1e-9]]}, "VI must be positive semi-definite"),
        ("mahalanobis", {"V": -np.eye(2)}, "V must be positive semi-definite"),
        ("mahalanobis", {"V": [[1, 0.5], [0, 1]]}, "symmetric"),
        ("mahalanobis", {"V": np.eye(3)}, "V must be 2 x 2"),
        ("mahalanobis", {"V": [[1, 0], [0, np.nan]]}, "V contains NaN"),
        ("mahalanobis", {"V": np.eye(2), "VI": np.eye(2)}, "only one"),
        ("mahalanobis", {"shrinkage": 2}, "shrinkage must be"),
        ("mahalanobis", {"pooled": True}, "needs labels"),
        ("principal", {"n_components": 3}, "from 1 to 2"),
        ("principal", {"n_components": 0}, "from 1 to 2"),
        ("principal", {"n_components": 1.5}, "share"),
    ],
)
def test_bad_parameters_are_refused(metric, params, message):
    with pytest.raises(ValueError, match=message):
        Index(correlated(9, 2)[0], metric, **params)
