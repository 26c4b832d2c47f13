"""Outlier factors and densities, with the values that scikit-learn gives."""

import numpy as np
import pytest
from sklearn import neighbors

import nearkin

LIBRARIES = {"nearkin": nearkin, "scikit-learn": neighbors}
each_width = pytest.mark.parametrize("n_features", [3, 12, 50])


def rows(n_rows, n_features, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_features))


@pytest.mark.parametrize("contender", LIBRARIES)
@each_width
def test_outlier_factor(race, contender, n_features):
    X = rows(20_000, n_features)
    # At 12 features scikit-learn would take a tree, which is far slower than its brute force.
    algorithm = "kd_tree" if n_features < 8 else "brute"
    model = LIBRARIES[contender].LocalOutlierFactor(algorithm=algorithm, n_jobs=-1)
    race(f"LocalOutlierFactor, {n_features} features", contender, lambda: model.fit(X), target=4)
    race.figures["mean factor"] = -float(model.negative_outlier_factor_.mean())


@pytest.mark.parametrize("contender", LIBRARIES)
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@each_width
def test_density(race, contender, kernel, n_features):
    X, Q = rows(20_000, n_features), rows(1000, n_features, 1)
    widths = {"gaussian": {3: 0.5, 12: 0.7, 50: 2}, "epanechnikov": {3: 0.5, 12: 3, 50: 8}}
    bandwidth = widths[kernel][n_features]
    model = LIBRARIES[contender].KernelDensity(kernel=kernel, bandwidth=bandwidth)
    title = f"KernelDensity, {kernel}, {n_features} features"
    scores = race(title, contender, lambda: model.fit(X).score_samples(Q), target=20)
    race.figures["median"] = float(np.median(scores))
