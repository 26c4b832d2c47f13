import numpy as np
import pytest
from sklearn import neighbors

from nearkin import LocalOutlierFactor

rng = np.random.default_rng(0)
X, Q = rng.standard_t(3, size=(300, 4)), rng.standard_t(3, size=(60, 4))


@pytest.mark.parametrize("params", [{}, {"contamination": 0.1, "p": 1}, {"metric": "cosine"}])
def test_agrees_with_scikit_learn(params):
    kinds = LocalOutlierFactor, neighbors.LocalOutlierFactor
    ours, theirs = (kind(novelty=True, **params).fit(X) for kind in kinds)
    np.testing.assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    np.testing.assert_allclose(ours.decision_function(Q), theirs.decision_function(Q))
    np.testing.assert_array_equal(ours.predict(Q), theirs.predict(Q))
    np.testing.assert_array_equal(*(kind(**params).fit_predict(X) for kind in kinds))
    np.testing.assert_array_equal(ours.predict(), kinds[1](**params).fit_predict(X))


def test_more_copies_than_neighbours_are_reported():
    with pytest.warns(UserWarning, match="more copies than n_neighbors"):
        LocalOutlierFactor(2).fit([[0], [0], [0], [1]])
