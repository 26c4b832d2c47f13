"""`TableEncoder` against scikit-learn's `ColumnTransformer`, on a long table and on a wide one."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin

# Rows, columns of numbers, and the levels of each category. The first is shaped as the census is.
SHAPES = {"long": (200_000, 5, [9, 16, 7, 15, 6, 5, 2, 42]), "wide": (200, 20_000, [3])}


def peer():
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer(
        (words, make_column_selector(dtype_exclude="number")), remainder=numbers
    )


@pytest.mark.parametrize("contender", ["nearkin", "scikit-learn"])
@pytest.mark.parametrize("shape", SHAPES)
def test_transform(race, shape, contender):
    (n_rows, n_numbers, levels), random = SHAPES[shape], np.random.default_rng(0)
    words = {f"word {n}": random.choice([f"level {i}" for i in range(n)], n_rows) for n in levels}
    frame = pd.DataFrame(random.lognormal(size=(n_rows, n_numbers))).add_prefix("x").assign(**words)
    encoder = (nearkin.TableEncoder() if contender == "nearkin" else peer()).fit(frame[:10_000])
    title = f"encode a frame, {n_rows:,} x {frame.shape[1]:,}"
    race(title, contender, lambda: encoder.transform(frame), target=2)
