import numpy as np
import pandas as pd
import pytest

from nearkin import KNeighborsRegressor, TableRegressor
from nearkin.evaluation import plots
from nearkin.evaluation.learnt import Learnt
from nearkin.evaluation.report import html_report

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": np.arange(300),
        "colour": random.choice(["red", "green", "blue"], 300),
        "noise": random.normal(size=300),
        "dose": random.uniform(1000, 2000, 300),
    }
)
y = np.tanh((FRAME.dose.to_numpy() - 1500) / 50) + 0.3 * (FRAME.colour == "red").to_numpy()


@pytest.mark.parametrize("estimator", [None, KNeighborsRegressor(metric="auto")], ids=repr)
def test_weights_and_curves_are_in_the_columns_and_units_of_the_table(estimator):
    weights, curves = Learnt.of(TableRegressor(estimator, coverage=None).fit(FRAME, y))
    assert list(weights) == ["dose", "colour", "noise"]
    assert sum(weights.values()) == pytest.approx(1)
    assert list(curves) == ["dose", "noise"]
    values, heights = curves["dose"]
    assert values[[0, -1]] == pytest.approx([FRAME.dose.min(), FRAME.dose.max()], rel=1e-3)
    flat, steep, _ = np.diff(np.interp([1100, 1367, 1633, 1900], values, heights))
    assert steep > 1.5 * flat


def test_the_report_shows_them():
    model = KNeighborsRegressor(metric="learned").fit(X := FRAME[["noise", "dose"]][:80], y[:80])
    assert list(Learnt.of(model).weights) == ["dose", "noise"]
    assert "Where a difference matters" in html_report(model, X, y[:80])


def test_another_metric_has_none():
    with pytest.raises(ValueError, match="no learned metric"):
        plots.learned_weights(KNeighborsRegressor().fit(FRAME[["dose"]], y))
