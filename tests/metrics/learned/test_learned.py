"""The learned metric: its gradient against differences, its map, and what it learns."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from nearkin import Holdout, Index, KNeighborsClassifier, KNeighborsRegressor
from nearkin.core import _core
from nearkin.metrics.curves import Curves
from nearkin.metrics.learned.loss import LEAST_NOISE, Blocks, loss_slopes
from nearkin.metrics.learned.shape import Shape


def needle(n_rows, n_features=8, seed=0):
    """Only the first feature tells the class, and the others have far larger units."""
    X = np.random.default_rng(seed).normal(size=(n_rows, n_features))
    X[:, 1:] *= 1000
    return X, (np.abs(X[:, 0]) > 0.7).astype(int)


def loss_by_refitting(points, targets, weights, groups, noise, sharpness, priors):
    system = np.exp(-cdist(points, points)) + np.diag(noise / weights + LEAST_NOISE)
    scores = np.empty(targets.shape)
    for group in set(groups):
        held, rest = groups == group, groups != group
        charges = np.linalg.solve(system[rest][:, rest], targets[rest])
        scores[held] = system[held][:, rest] @ charges
    if priors is None:
        return weights.sum() / 2 * np.log(weights @ np.square(scores - targets).sum(axis=1))
    return -weights @ (log_softmax((scores + priors) * sharpness, 1) * (targets + priors)).sum(1)


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_the_gradient_is_that_of_leaving_rows_out_and_refitting(classes, grouped):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(12, 2)), rng.uniform(0.5, 2, 12)
    priors = np.array([0.5, 0.3, 0.2]) if classes else None
    targets = np.eye(3)[rng.integers(3, size=12)] - priors if classes else rng.normal(size=(12, 2))
    groups = np.arange(12) // (3 if grouped else 1)
    singles = (each[None].astype(np.float32) for each in (points, targets, weights))
    blocks = Blocks(*singles, groups[None] if grouped else None)
    slopes = loss_slopes(blocks, 0.2, 3.0, priors.astype(np.float32) if classes else None)

    def slope(move=0, noise=0, sharpness=0):
        ahead, behind = (
            loss_by_refitting(
                points + step * move,
                *(targets, weights, groups),
                *(0.2 * np.exp(step * noise), 3 * np.exp(step * sharpness), priors),
            )
            for step in (1e-5, -1e-5)
        )
        return (ahead - behind) / 2e-5

    expected = [slope(move) for move in np.eye(24).reshape(24, 12, 2)]
    np.testing.assert_allclose(slopes.points.ravel(), expected, atol=1e-3)
    assert slopes.noise == pytest.approx(slope(noise=1), abs=1e-3)
    assert slopes.sharpness == pytest.approx(slope(sharpness=1), abs=1e-3)


@pytest.mark.parametrize("n_features", [5, 70])
def test_the_exact_map_and_the_chain_rule_agree_with_the_learners_map(n_features):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(90, n_features))
    X[:, 1], X[:, 2], X[:, 3] = X[:, 1] > 1, 7, X[:, 3].round()
    shape = Shape(X, np.arange(n_features) // 2, rng)
    before = shape.gradient(shape.map(slice(None)), np.zeros(X.shape, np.float32))
    assert not any(slope.any() for slope in before.values())
    for term in shape.terms.values():
        term += rng.normal(0, 0.1, term.shape)

    def exact():
        curves, mixing = shape.row_maps()
        return mixing.apply(curves.apply(X))

    mapped, pulls = shape.map(slice(None)), rng.normal(size=X.shape).astype(np.float32)
    np.testing.assert_allclose(exact(), mapped.points, atol=1e-5)
    gradient, priors = shape.gradient(mapped, pulls), shape.gradient(mapped, 0 * pulls)
    for name, term in shape.terms.items():
        start = np.vdot(exact(), pulls)
        term.flat[0] += 1e-6
        expected = (np.vdot(exact(), pulls) - start) / 1e-6
        assert (gradient[name] - priors[name]).flat[0] == pytest.approx(expected, 1e-3, 1e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_curves_interpolate_as_numpy_does(dtype):
    rng = np.random.default_rng(0)
    knots, heights = np.sort(rng.uniform(20, 200, (2, 3, 64)))
    X = rng.uniform(0, 255, (37, 3)).astype(dtype)
    expected = np.transpose([np.interp(*own) for own in zip(X.T, knots, heights, strict=True)])
    np.testing.assert_allclose(Curves(knots, heights).apply(X), expected, rtol=1e-13)


@pytest.mark.parametrize("n_rows", [300, 3200])
def test_it_finds_the_feature_that_matters(n_rows):
    (X, y), (Q, truth) = needle(n_rows), needle(500, seed=1)
    model = KNeighborsClassifier(metric="learned").fit(X, y)
    assert model.index_.fitted_metric.weights[0] > 0.4
    assert model.score(Q, truth) > 0.93
    assert KNeighborsClassifier(metric="seuclidean").fit(X, y).score(Q, truth) < 0.88


def test_a_regressor_teaches_it_values_and_sources_share_a_weight():
    X = needle(300)[0]
    sources = {"sources": list("abbbcccc")}
    model = KNeighborsRegressor(metric="learned", metric_params=sources).fit(X, np.sin(2 * X[:, 0]))
    weights = model.index_.fitted_metric.weights
    assert weights.shape == (3,)
    assert weights[0] > 0.9
    assert weights.sum() == pytest.approx(1)


def test_a_row_has_the_same_bits_in_any_batch_and_training_order():
    X, y = needle(200)
    order = np.random.default_rng(0).permutation(200)
    index, shuffled = Index(X, "learned", labels=y), Index(X[order], "learned", labels=y[order])
    np.testing.assert_array_equal(shuffled.points, index.points[order])
    alone = [index.fitted_metric.apply(row[None])[0] for row in X[:20]]
    np.testing.assert_array_equal(alone, index.points[:20])
    assert not index.query(X)[0].any()


def test_copies_do_not_teach_that_labels_are_free_of_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 3)).repeat(3, axis=0), rng.normal(size=100).repeat(3)
    fooled = Index(X, "learned", values=y).fitted_metric.noise
    assert KNeighborsRegressor(metric="learned").fit(X, y).index_.fitted_metric.noise > 20 * fooled


def test_rows_of_weight_zero_teach_nothing():
    X, y = needle(200)
    some = Index(X, "learned", labels=y, weights=np.arange(200) < 120)
    np.testing.assert_array_equal(
        some.points[:120], Index(X[:120], "learned", labels=y[:120]).points
    )


@pytest.mark.parametrize(("factor", "offset"), [(1e-300, 0), (1e300, 0), (1, 1e9)])
def test_units_and_offsets_change_little(factor, offset):
    X, y = needle(150, 3)
    plain, moved = (Index(rows, "learned", labels=y) for rows in (X, X * factor + offset))
    assert np.mean(plain.query(Holdout())[1] == moved.query(Holdout())[1]) > 0.9


@pytest.mark.parametrize("X", [np.ones((1, 2)), np.ones((5, 2)), np.eye(5)], ids=["1", "5", "eye"])
def test_tables_with_nothing_to_learn_give_finite_distances(X):
    for targets in ({"labels": np.zeros(len(X))}, {"values": np.ones(len(X))}):
        assert np.isfinite(Index(X, "learned", **targets).distances(X + 1e300)).all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, "needs the labels or the values"),
        ({"values": [1, np.nan, 2]}, "values must be finite"),
        ({"labels": [0, 1, 1], "weights": [1, -1, 1]}, "none negative"),
        ({"labels": [0, 1, 1], "groups": [0, 1]}, "groups must have one value for each"),
        ({"labels": [0, 1, 1], "sources": [0]}, "there are 3 features"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Index(np.eye(3), "learned", **params)


@pytest.mark.parametrize("size", [1, 7, 16, 17, 32, 33, 64, 100])
def test_the_native_inverse_is_numpys(size):
    rng = np.random.default_rng(size)
    points = rng.normal(size=(size, 2)).round(1)
    systems = [np.exp(-cdist(points, points)) + np.diag(10 ** rng.uniform(-3, 9, size))] * 2
    found = np.array([systems[0], -np.ones((size, size)), systems[1]], np.float32)
    _core.invert(found)
    expected = np.linalg.inv(systems[0])
    units = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    np.testing.assert_allclose(found[::2] / units, [expected / units] * 2, atol=1e-3)
    np.testing.assert_array_equal(found[1], np.eye(size))
