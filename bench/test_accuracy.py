"""The default against a forest, boosting and CatBoost, all as they come and on the same folds.

A table's figure is its error, or RMSE, over the geometric mean of the forest's and boosting's.
The tables are `tables/NAME.parquet` under `--data`, with the label in `target`.
"""

import functools
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean
from sklearn import ensemble
from sklearn.model_selection import KFold

import nearkin

CLASSES = [
    *("adult", "bank_marketing", "blood_transfusion", "coil2000", "credit_approval", "credit_g"),
    *("eucalyptus", "heart_cleveland", "ilpd", "lending_club", "ozone_8hr", "pc4", "penguins"),
    *("sick", "steel_plates", "titanic", "vote", "wdbc", "wilt", "yeast"),
]
NUMBERS = ["airfoil", "ames", "california", "cps1988_wages", "diamonds", "wine_white"]
WHOLE = ["adult", "bank_marketing", "california", "covertype_50k", "diamonds", "letter", "magic"]
TIMED = ["airfoil", "credit_approval", "heart_cleveland", "pc4", "wdbc", "wilt", "wine_white"]
LEAST_SHARE = 1e-3  # in the log loss, since a forest may give the true class none


@pytest.fixture(scope="module")
def folds(pytestconfig, dataset):
    """Three folds of at most 2,400 rows, or the whole table less a fifth (6,000 at most)."""

    @functools.cache
    def split(name, whole):
        folder = pytestconfig.getoption("--data")
        if folder and (folder / "tables" / f"{name}.parquet").exists():
            table = pd.read_parquet(folder / "tables" / f"{name}.parquet")
            y = table.pop("target").to_numpy()
        else:
            table, y = pd.DataFrame(dataset(name).X).add_prefix("x"), dataset(name).y
        y = y.astype(float) if name in NUMBERS else np.unique(y, return_inverse=True)[1]
        order, n_held = np.random.default_rng(0).permutation(len(y)), min(6000, len(y) // 5)
        if whole:
            return table, y, [(order[n_held:], order[:n_held])]
        return table, y, [(order[a], order[b]) for a, b in KFold(3).split(order[:2400])]

    return split


def prepared(contender, table, regress):
    """Return an estimator, and the table in the form that it takes."""
    kind = "Regressor" if regress else "Classifier"
    if contender == "nearkin":
        return getattr(nearkin, f"Table{kind}")(), table
    if contender == "catboost":
        words = list(table.select_dtypes(exclude=["number", "bool"]))
        make = getattr(pytest.importorskip("catboost"), f"CatBoost{kind}")
        model = make(cat_features=words, verbose=False, allow_writing_files=False)
        return model, table.astype(dict.fromkeys(words, object)).fillna(dict.fromkeys(words, ""))
    coded = pd.get_dummies(table, dummy_na=True).dropna(axis=1, how="all").astype(np.float32)
    if contender == "forest":
        return getattr(ensemble, f"RandomForest{kind}")(n_jobs=-1, random_state=0), coded
    return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0), coded


@pytest.fixture(scope="module")
def measure(folds):
    """The error or RMSE, the log loss, and the seconds of one fit."""

    @functools.cache
    def run(contender, name, whole):
        table, y, splits = folds(name, whole)
        errors, shares, seconds = [], [], 0
        for train, test in splits:
            model, X = prepared(contender, table, name in NUMBERS)
            started = time.perf_counter()
            model.fit(X.iloc[train], y[train])
            seconds += (time.perf_counter() - started) / len(splits)
            if name in NUMBERS:
                errors.extend((model.predict(X.iloc[test]) - y[test]) ** 2)
                continue
            found = model.predict_proba(X.iloc[test])
            errors.extend(model.classes_[found.argmax(axis=1)] != y[test])
            shares.extend((found * (model.classes_ == y[test, None])).sum(axis=1))
        if name in NUMBERS:
            return np.sqrt(np.mean(errors)), np.nan, seconds
        return np.mean(errors), -np.log(np.maximum(shares, LEAST_SHARE)).mean(), seconds

    return run


@pytest.mark.parametrize("tables", ["classes", "numbers", "whole"])
@pytest.mark.parametrize("contender", ["nearkin", "forest", "boosting", "catboost"])
def test_accuracy(measure, note, contender, tables):
    names, whole = (
        {"classes": CLASSES, "numbers": NUMBERS, "whole": WHOLE}[tables],
        tables == "whole",
    )
    own, forest, boosting = (
        np.array([measure(each, name, whole) for name in names])
        for each in (contender, "forest", "boosting")
    )
    ratios = own[:, 0] / np.sqrt(forest[:, 0] * boosting[:, 0])
    for name, (error, _, seconds), ratio in zip(names, own, ratios, strict=True):
        note(f"{tables}, {name}, {contender}", error=error, ratio=ratio, seconds=seconds)
    losses = (own / forest)[[name not in NUMBERS for name in names], 1]
    figures = {"log loss over the forest's": gmean(losses)} if len(losses) else {}
    note(f"{tables}, {contender}", ratio=gmean(ratios), worst=ratios.max(), **figures)


@pytest.mark.parametrize(
    ("name", "whole", "contender"),
    [(name, False, each) for name in TIMED for each in ("nearkin", "catboost")]
    + [(name, True, each) for name in WHOLE for each in ("nearkin", "forest")],
)
def test_fit_time(race, folds, name, whole, contender):
    table, y, [(train, _), *_] = folds(name, whole)
    X = prepared(contender, table, name in NUMBERS)[1].iloc[train]
    race(
        f"default fit, {name}, {len(train):,} rows",
        contender,
        lambda: prepared(contender, table[:1], name in NUMBERS)[0].fit(X, y[train]),
        target=1 if whole else 4,
    )


@pytest.mark.parametrize("name", ["airfoil", "steel_plates", "letter", "magic", "california"])
@pytest.mark.parametrize("contender", ["nearkin", "k-NN in the same metric"])
def test_charges_predict(race, folds, name, contender):
    table, y, [(train, test), *_] = folds(name, name in WHOLE)
    X, kind = (
        nearkin.TableEncoder().fit_transform(table),
        "Regressor" if name in NUMBERS else "Classifier",
    )
    model = getattr(nearkin, f"ChargedPotential{kind}")()
    if contender != "nearkin":
        model = getattr(nearkin, f"KNeighbors{kind}")("auto", weights="distance", metric="learned")
    model.fit(X[train], y[train])
    queries = X[np.resize(test, 10_000)]
    race(f"charges predict, {name}", contender, lambda: model.predict(queries), target=1 / 3)


def test_a_million_rows(note):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 50))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.3 * rng.standard_normal(len(X)) > 0
    tracemalloc.start()
    started = time.perf_counter()
    model = nearkin.AutoClassifier().fit(X[2000:], y[2000:])
    seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1] + X.nbytes
    tracemalloc.stop()
    error = 1 - model.score(X[:2000], y[:2000])
    note("default fit, 1,000,000 x 50", seconds=seconds, gigabytes=peak / 1e9, error=error)


@pytest.mark.parametrize("name", ["text/clinc150", "bbbp_morgan"])
@pytest.mark.parametrize("contender", ["nearkin", "the winning metric alone"])
def test_choosing_a_metric(race, dataset, name, contender):
    X, y = dataset(name)[:2]
    X = X.astype(np.float32) if X.dtype == np.float16 else X
    model = nearkin.KNeighborsClassifier("auto", weights="distance", metric="auto").fit(X, y)
    if contender != "nearkin":
        model.set_params(
            metric=model.effective_metric_, metric_params=model.effective_metric_params_
        )
    race(f'metric="auto", {name}', contender, lambda: model.fit(X, y), target=1 / 3)
