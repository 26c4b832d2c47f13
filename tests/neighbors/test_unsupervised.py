import numpy as np
import pytest
from sklearn import neighbors

from nearkin import Holdout, KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(50, 3)), rng.normal(size=(9, 3))
ours, theirs = NearestNeighbors().fit(X), neighbors.NearestNeighbors(algorithm="brute").fit(X)


def assert_same_graph(found, expected):
    assert type(found) is type(expected)
    assert found.indices.tolist() == expected.indices.tolist()
    np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-7)


@pytest.mark.parametrize("queries", [Q, None])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs_equal_those_of_scikit_learn(queries, mode, method):
    assert_same_graph(*(getattr(model, method)(queries, mode=mode) for model in (ours, theirs)))


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_the_transformer_equals_that_of_scikit_learn(mode):
    expected = neighbors.KNeighborsTransformer(mode=mode).fit_transform(X)
    assert_same_graph(KNeighborsTransformer(mode=mode).fit_transform(X), expected)


@pytest.mark.parametrize("sort_results", [False, True])
def test_spheres_equal_those_of_scikit_learn(sort_results):
    found, expected = (m.radius_neighbors(Q, sort_results=sort_results) for m in (ours, theirs))
    assert [rows.tolist() for rows in found[1]] == [rows.tolist() for rows in expected[1]]
    np.testing.assert_allclose(np.concatenate(found[0]), np.concatenate(expected[0]))


def test_spheres_of_equal_size_still_come_as_separate_arrays():
    rows = ours.radius_neighbors(Q, np.inf, return_distance=False)
    assert (rows.shape, rows.dtype) == ((9,), object)


@pytest.mark.parametrize("algorithm", ["auto", "ball_tree", "kd_tree", "brute"])
def test_a_tie_goes_to_the_first_row_under_every_algorithm(algorithm):
    model = NearestNeighbors(algorithm=algorithm, leaf_size=1).fit([[1], [-1], [5], [-5]])
    assert model.kneighbors([[0]], 3, return_distance=False).tolist() == [[0, 1, 2]]


def test_a_graph_has_no_entry_where_a_group_leaves_too_few_rows():
    model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
    graph = model.kneighbors_graph(Holdout(groups=[0, 0, 1]), mode="distance")
    assert graph.toarray().tolist() == [[0, 0, 5], [0, 0, 4], [5, 4, 0]]


@pytest.mark.parametrize(("queries", "k"), [(Q, 0), (Q, 51), (None, 50)])
def test_k_out_of_range_is_refused(queries, k):
    with pytest.raises(ValueError, match="Expected n_neighbors"):
        ours.kneighbors(queries, k)


@pytest.mark.parametrize("kind", [KNeighborsTransformer, RadiusNeighborsTransformer])
def test_a_graphs_columns_are_named_after_the_references(kind):
    names = kind().fit([[0], [1]]).get_feature_names_out().tolist()
    assert names == [f"{kind.__name__.lower()}{row}" for row in (0, 1)]
