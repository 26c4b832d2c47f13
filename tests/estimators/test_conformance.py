"""scikit-learn's own checks, and its tools, on the estimators built on an index."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from nearkin import (
    AutoClassifier,
    AutoRegressor,
    ChargedPotentialClassifier,
    ChargedPotentialRegressor,
    KernelDensity,
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    LocalOutlierFactor,
    NearestNeighbors,
    PotentialClassifier,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
    RejectingClassifier,
    pairwise_distances,
)

ESTIMATORS = [
    AutoClassifier(),
    AutoRegressor(),
    ChargedPotentialClassifier(),
    ChargedPotentialRegressor(),
    KNeighborsClassifier(),
    KNeighborsClassifier("auto", weights="distance", metric="auto", tie_break="nearest"),
    KNeighborsRegressor(),
    KNeighborsRegressor("auto", metric="auto"),
    KNeighborsTransformer(),
    KernelDensity(),
    LocalOutlierFactor(),
    LocalOutlierFactor(novelty=True),
    NearestNeighbors(),
    RadiusNeighborsTransformer(),
    PotentialClassifier(),
    RadiusNeighborsClassifier(),
    RadiusNeighborsClassifier("auto"),
    RadiusNeighborsRegressor(),
    RadiusNeighborsRegressor("auto", weights="distance"),
    RejectingClassifier(),
]
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "A weight multiplies one vote."
    for kind in ("dense", "sparse")
}
X, y = load_iris(return_X_y=True)

pytestmark = pytest.mark.filterwarnings("ignore:No neighbors found")


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_passes_the_checks_of_scikit_learn(estimator):
    excused = dict(EXCUSED)
    if isinstance(estimator, RejectingClassifier):
        excused["check_classifiers_classes"] = "Its class -1 clashes with the reject label."
    results = check_estimator(estimator, expected_failed_checks=excused, on_skip=None, on_fail=None)
    failed = [result for result in results if result["status"] == "failed"]
    assert {result["check_name"]: repr(result["exception"])[:300] for result in failed} == {}
    name = type(estimator).__name__
    check_dataframe_column_names_consistency(name, estimator)


def test_grid_search_over_a_pipeline_in_joblib_workers():
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    grid = {"kneighborsclassifier__n_neighbors": [7, 100]}
    search = GridSearchCV(pipeline, grid, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"kneighborsclassifier__n_neighbors": 7}


def test_cross_validation_cuts_a_precomputed_matrix_both_ways():
    precomputed = KNeighborsClassifier(metric="precomputed")
    scores = cross_val_score(precomputed, pairwise_distances(X), y)
    assert scores.tolist() == cross_val_score(KNeighborsClassifier(), X, y).tolist()


def test_a_graph_of_neighbours_feeds_a_precomputed_classifier():
    piped = make_pipeline(KNeighborsTransformer(), KNeighborsClassifier(metric="precomputed"))
    direct = KNeighborsClassifier().fit(X[::2], y[::2]).predict_proba(X[1::2])
    np.testing.assert_array_equal(piped.fit(X[::2], y[::2]).predict_proba(X[1::2]), direct)


def test_a_pickled_model_owns_its_data():
    rows, labels = X.copy(), y.copy()
    model = KNeighborsClassifier("auto", metric="auto").fit(rows, labels)
    before = model.predict_proba(X)
    rows[:], labels[:] = 0, 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), before)
