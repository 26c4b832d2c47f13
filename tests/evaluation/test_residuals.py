import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, neighbors
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict

from nearkin import (
    KNeighborsRegressor,
    RadiusNeighborsRegressor,
    TableRegressor,
    compare,
    evaluate,
    explain,
)
from nearkin.estimators.folds import split_folds
from nearkin.evaluation.report import html_report
from nearkin.evaluation.residuals import RegressionEvaluation

X, y = (part[:150] for part in load_diabetes(return_X_y=True))
FRAME = pd.DataFrame({"id": np.arange(150), "bmi": X[:, 2], "sex": np.where(X[:, 1] > 0, "f", "m")})


@pytest.mark.parametrize(
    ("model", "peer", "cv"),
    [
        (KNeighborsRegressor(), neighbors.KNeighborsRegressor(), LeaveOneOut()),
        (Ridge(), Ridge(), list(split_folds(y, None))),
    ],
    ids=["leave-one-out", "folds"],
)
def test_the_figures_are_those_of_scikit_learn(model, peer, cv):
    expected, found = cross_val_predict(peer, X, y, cv=cv), evaluate(model, X, y)
    np.testing.assert_allclose(found.to_frame().predicted, expected)
    assert found.rmse == pytest.approx(metrics.root_mean_squared_error(y, expected))
    assert found.mae == pytest.approx(metrics.mean_absolute_error(y, expected))
    assert found.r2 == pytest.approx(metrics.r2_score(y, expected))
    assert np.isnan(found.coverage)


@pytest.mark.parametrize("group_size", [1, 10])
def test_the_interval_of_the_rmse_covers_the_truth(group_size):
    random, groups = np.random.default_rng(0), np.arange(100).repeat(group_size)
    zeros, covered = np.zeros(len(groups)), []
    for errors in random.normal(0, 2, (400, 100)):
        low, high = RegressionEvaluation("", errors[groups], *[zeros] * 3, groups).rmse_interval
        covered.append(low < 2 < high)
    assert 0.91 < np.mean(covered) < 0.98


@pytest.mark.filterwarnings("ignore:.*no neighbors")
def test_a_row_with_no_prediction_counts_as_the_mean():
    found = evaluate(RadiusNeighborsRegressor(1.5), [[0], [1], [9]], [1, 2, 6])
    assert found.residuals.tolist() == [-1, 1, 3]
    assert "no prediction, which count as the mean: 1" in str(found)


def test_the_intervals_of_a_table_are_tested_too():
    assert 0.84 < evaluate(TableRegressor(KNeighborsRegressor(9)), FRAME, y).coverage < 0.97


def test_compare_ranks_regressors_by_their_rmse():
    found = compare(X, y, methods={"one": KNeighborsRegressor(1), "nine": KNeighborsRegressor(9)})
    assert (found.best, found.bounds) == ("nine", None)
    assert found.to_frame().rmse.nine == pytest.approx(
        evaluate(KNeighborsRegressor(9), X, y, folds=5).rmse
    )
    assert f"the mean has an RMSE of {y.std():.2f}" in str(found)


def test_decimals_mean_a_regression_and_task_decides_otherwise():
    assert "RMSE" in str(compare(FRAME, y + 0.5, methods="knn"))
    assert "RMSE" in str(compare(FRAME, y, methods="knn", task="regress"))
    assert "Accuracy" in str(compare(FRAME, y // 100, methods="knn"))
    with pytest.raises(ValueError, match="no positive label"):
        compare(X, y + 0.5, methods="knn", positive=1)


@pytest.mark.parametrize(
    "model",
    [KNeighborsRegressor(4, weights="distance"), RadiusNeighborsRegressor(0.2)],
    ids=repr,
)
def test_the_explanation_of_a_value_adds_up_to_it(model):
    model.fit(X[5:], y[5:], np.arange(145) % 3)
    found = explain(model, X[:5], n=145)
    means = np.bincount(found.query, found.label * found.share)
    np.testing.assert_allclose(means, model.predict(X[:5]))


def test_a_table_explains_with_its_own_ids():
    model = TableRegressor(KNeighborsRegressor(1)).fit(FRAME.assign(id=FRAME.id + 500), y)
    assert explain(model, FRAME[7:8], n=1).id.tolist() == ["507"]


def test_the_report_of_a_regression_names_the_worst_row_and_the_columns():
    frame, values = FRAME.assign(bmi=FRAME.bmi.mask(FRAME.id < 3)), np.r_[y[:-1], 9000]
    model = TableRegressor(KNeighborsRegressor(9)).fit(frame, values)
    page = html_report(model, frame, values)
    assert "Observed against predicted" in page
    assert "<tr><td>150</td><td>9,000</td>" in page
    assert "<tr><td>id</td><td>id</td><td>no</td>" in page
    assert "<tr><td>bmi</td><td>number</td><td>yes</td><td>3</td>" in page


def test_a_search_of_regressors_takes_groups():
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 15]}, error_score="raise")
    assert evaluate(search, X, y + 0.5, np.arange(150) // 3).r2 > 0.2
