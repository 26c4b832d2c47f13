import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs, make_circles
from sklearn.kernel_ridge import KernelRidge

from nearkin import HypersurfaceClassifier
from nearkin.classifiers.hypersurface import polynomials
from nearkin.classifiers.hypersurface.boundary import best_threshold
from nearkin.core import limits
from nearkin.estimators import base


def evaluated(equation, X):
    return eval(equation, {f"x{column}": values for column, values in enumerate(X.T)})


def test_a_line_by_hand():
    # The pairs are (1, 3), (0, 3) and (1, 4). Regressing -1, -1, 0, 0, 0, 1, 1 on
    # 0, 1, 1.5, 2, 2.5, 3, 4 gives the slope 6 / 10.5 through (2, 0).
    model = HypersurfaceClassifier(1, ridge=1e-6).fit([[0], [1], [3], [4]], list("aabb"))
    assert model.boundary_pairs_[0].tolist() == [1, 2]
    assert sorted(model.boundary_pairs_.tolist()) == [[0, 2], [1, 2], [1, 3]]
    assert model.equation(digits=4) == "0.5714*(x0 - 2)"
    assert model.equation("a", "b", digits=4) == "-0.5714*(x0 - 2)"
    np.testing.assert_allclose(model.class_scores([[9]]), [[-4, 4]], 1e-4)
    np.testing.assert_allclose(model.compactness_, [2, 2])


def test_the_surface_is_the_kernel_ridge_regression_on_ends_and_midpoints():
    X, y = make_blobs(60, n_features=3, centers=2, cluster_std=5, random_state=0)
    model = HypersurfaceClassifier(3, ridge=0.01).fit(X, y)
    Z, (starts, ends) = (X - X.mean(axis=0)) / X.std(axis=0), model.boundary_pairs_.T
    parts = [Z[np.unique(starts)], Z[np.unique(ends)], (Z[starts] + Z[ends]) / 2]
    targets = np.repeat([1, -1, 0], [len(part) for part in parts])
    peer = KernelRidge(0.01 * len(targets), kernel="poly", degree=3, gamma=1 / 3, coef0=1)
    differences = model.class_scores(X)[:, 0] - peer.fit(np.vstack(parts), targets).predict(Z)
    assert np.ptp(differences) < 1e-7  # only the threshold parts them


@pytest.mark.parametrize("few_monomials", [0, 2500])
@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_the_equations_give_the_scores_in_the_units_of_x(degree, few_monomials, monkeypatch):
    monkeypatch.setattr(polynomials, "_FEW_MONOMIALS", few_monomials)
    X, y = make_blobs(80, n_features=3, centers=4, cluster_std=3, random_state=0)
    X = X * [1, 1e-3, 1e4] + [1.7e9, 0, -5]
    model = HypersurfaceClassifier(degree, ridge=0.01).fit(X, y)
    expected = [
        np.min([evaluated(model.equation(c, e, digits=12), X) for e in {0, 1, 2, 3} - {c}], axis=0)
        for c in range(4)
    ]
    np.testing.assert_allclose(model.class_scores(X), np.transpose(expected), atol=1e-8)


def test_a_ring_gets_a_curved_surface_in_the_names_of_the_columns():
    X, y = make_circles(120, factor=0.4, noise=0.03, random_state=0)
    model = HypersurfaceClassifier().fit(pd.DataFrame(X, columns=["logP", "mol wt"]), y)
    assert model.degree_ == 2
    shortened = model.equation(max_terms=3)
    assert shortened.count("**2") == 2
    assert "logP" in shortened
    assert "`mol wt`" in shortened
    assert shortened.endswith(" + ...")


def test_compactness_follows_its_definition(monkeypatch):
    monkeypatch.setattr(base, "BLOCK_VALUES", 200)
    X, y = make_blobs(200, n_features=6, centers=4, random_state=0)
    Z = X / X.std(axis=0)
    expected = [cdist(Z[y == c], Z[y != c]).min() / pdist(Z[y == c]).max() for c in range(4)]
    np.testing.assert_allclose(HypersurfaceClassifier(1).fit(X, y).compactness_, expected)


def test_a_class_at_one_point_is_compact_unless_it_shares_the_point():
    model = HypersurfaceClassifier().fit([[0], [5], [5], [7]], list("abcc"))
    assert model.compactness_.tolist() == [np.inf, 0, 0]


def test_pairs_are_thinned_to_the_limit():
    X, y = make_blobs(100, centers=2, random_state=0)
    assert HypersurfaceClassifier(max_pairs=7).fit(X, y).boundary_pairs_.shape == (7, 2)


def test_an_outlier_does_not_break_the_solver():
    X, y = make_blobs(300, centers=[[0, 0], [6, 6]], random_state=0)
    X[0] = 1e4
    assert np.isfinite(HypersurfaceClassifier(7, ridge=1e-9).fit(X, y).class_scores(X)).all()


@pytest.mark.parametrize(
    ("own", "other", "expected"),
    [([1, 2], [-1], 0), ([3, 4], [1, 2], 2.5), ([-5, 3], [-7, -3, 1], 2), ([1], [1], 0)],
)
def test_the_threshold_has_the_fewest_errors_and_is_nearest_to_zero(own, other, expected):
    assert best_threshold(np.array(own, float), np.array(other, float)) == expected


def test_an_equation_needs_two_known_classes_and_all_names():
    model = HypersurfaceClassifier().fit([[0], [1], [2]], list("abc"))
    for labels in [(), ("a", "a"), ("a", "z")]:
        with pytest.raises(ValueError, match="Name two of the classes"):
            model.equation(*labels)
    with pytest.raises(ValueError, match="2 names for 1 features"):
        model.equation("a", "b", feature_names=["u", "v"])


def test_too_many_classes_are_refused_at_once():
    with pytest.raises(ValueError, match="1,001 classes"):
        HypersurfaceClassifier().fit(np.arange(1001)[:, None], np.arange(1001))


def test_surfaces_that_cannot_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10**7)
    X, y = make_blobs(600, n_features=40, centers=60, random_state=0)
    with pytest.raises(MemoryError, match="The surfaces"):
        HypersurfaceClassifier(3).fit(X, y)
