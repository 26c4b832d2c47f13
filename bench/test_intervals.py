"""Whether a regression's 90% intervals hold that share of unseen values."""

import numpy as np
import pandas as pd
import pytest

from nearkin import TableRegressor

TABLES = ["airfoil", "ames", "california", "cps1988_wages", "diamonds", "wine_white"]


@pytest.mark.parametrize("name", TABLES)
def test_coverage(pytestconfig, note, name):
    folder = pytestconfig.getoption("--data")
    if folder is None or not (path := folder / "tables" / f"{name}.parquet").exists():
        pytest.skip(f"tables/{name}.parquet needs --data")
    table = pd.read_parquet(path).sample(frac=1, random_state=0)[:7500]
    y, inside, widths = table.pop("target").to_numpy(float), [], []
    # Plain folds, so that a new row may repeat a training row as it would in use.
    for test in np.arange(len(y)) % 3 == np.arange(3)[:, None]:
        model = TableRegressor().fit(table[~test], y[~test])
        low, high = model.interval(model.predict(table[test]))
        inside.extend((low <= y[test]) & (y[test] <= high))
        widths.extend(high - low)
    note(
        f"intervals, {name}",
        coverage=np.mean(inside),
        width_in_deviations=np.mean(widths) / y.std(),
    )
    assert 0.88 <= np.mean(inside) <= 0.93
