import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.metrics import DistanceMetric

from nearkin import Index
from nearkin.core.inputs import Checked
from nearkin.metrics import METRIC_NAMES, fit_metric, needs_labels, record_of
from nearkin.search import build_index

rng = np.random.default_rng(0)
X, LABELS = rng.random((30, 2)), np.arange(30) % 3


def rows_for(name):
    if record_of(name).pairwise:
        return Index(X).distances()
    return (X > 0.5) * 1.0 if name == "jaccard" else X


@pytest.mark.parametrize("name", METRIC_NAMES)
def test_a_fitted_metric_gives_what_its_name_gives(name):
    rows, params = rows_for(name), {"labels": LABELS} if needs_labels(name) else {}
    fitted = fit_metric(name, rows, params)
    assert record_of(fitted).name == name
    assert not needs_labels(fitted)
    expected = Index(rows, name, **params).query(rows, 3)
    assert np.array_equal(build_index(Checked(rows), fitted, {}, LABELS).query(rows, 3), expected)


@pytest.mark.parametrize("name", METRIC_NAMES)
def test_a_record_tells_what_its_metric_takes(name):
    record, gappy = record_of(name), rows_for(name).copy()
    gappy[3, 1] = np.nan
    for rows, taken, error in [
        (gappy, record.takes_nan, "NaN at row 3, column 1"),
        (csr_array(rows_for(name)), record.takes_sparse, "needs dense references"),
    ]:
        if taken:
            assert len(build_index(rows, name, labels=LABELS)) == len(X)
        else:
            with pytest.raises((ValueError, TypeError), match=error):
                build_index(rows, name, labels=LABELS)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("seuclidean", {}),
        ("principal", {"n_components": 1}),
        ("mahalanobis", {"pooled": True}),
        ("dissipative", {"per_class": True}),
    ],
)
def test_rows_that_are_left_out_teach_a_metric_nothing(name, params):
    where = LABELS != 1
    index = build_index(X, name, params, LABELS, where=where)
    alone = build_index(X[where], name, params, LABELS[where])
    assert np.array_equal(index.query(X, 4, where=where)[0], alone.query(X, 4)[0])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("manhattan", {}),
        ("minkowski", {"p": 3, "w": [1, 2]}),
        ("seuclidean", {"V": [1, 4]}),
        ("mahalanobis", {"VI": np.eye(2) + 1}),
        ("pyfunc", {"func": lambda a, b: abs(a - b).max()}),
    ],
)
def test_a_metric_object_of_scikit_learn_is_taken(name, params, dtype):
    if name == "pyfunc" and dtype is np.float32:
        pytest.skip("scikit-learn hands the function float32 memory as if it were float64")
    metric, rows = DistanceMetric.get_metric(name, dtype, **params), X.astype(dtype)
    expected = np.sort(metric.pairwise(rows), axis=1)[:, :4]
    assert_allclose(Index(rows, metric).query(rows, 4)[0], expected, rtol=1e-5)
