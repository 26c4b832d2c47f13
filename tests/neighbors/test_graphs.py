import numpy as np
import pytest
from sklearn import neighbors

import nearkin

X = np.random.default_rng(0).normal(size=(60, 3))


@pytest.mark.parametrize(("name", "size"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 1)])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False, "auto"])
def test_agrees_with_scikit_learn(name, size, mode, include_self):
    ours, theirs = (
        getattr(library, name)(X, size, mode=mode, include_self=include_self, p=1).toarray()
        for library in (nearkin, neighbors)
    )
    np.testing.assert_allclose(ours, theirs)


def test_the_radius_transformer_agrees_too():
    ours, theirs = (
        library.RadiusNeighborsTransformer().fit_transform(X) for library in (nearkin, neighbors)
    )
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data)
