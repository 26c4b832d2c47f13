"""Tables and whole numbers as users pass them, through every door."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import coo_array

from nearkin import (
    IdealEtalonClassifier,
    Index,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    pairwise_distances,
)

T = 1_700_000_000_000_000_000
DOORS = {
    "index": Index,
    "query": lambda X: Index([[0, 0]]).query(X),
    "matrix": pairwise_distances,
    "fit": lambda X: KNeighborsClassifier(1).fit(X, [0, 1]),
    "predict": lambda X: KNeighborsClassifier(1).fit([[0, 0]], [0]).predict(X),
    "geometric": lambda X: IdealEtalonClassifier().fit(X, [0, 1]),
}
TIMES = {
    "int64": np.array([[0, T], [0, T + 100]]),
    "negative": np.array([[0, T], [0, -T - 100]]),
    "uint64": np.array([[0, 2**63], [0, 2**64 - 1]], np.uint64),
    "first to round": np.array([[0, 2**53], [0, 2**53 + 1]]),
    "list": [[0.5, T], [0.5, T + 100]],
    "listed times": [[0.5, np.datetime64(T, "ns")], [0.5, np.datetime64(T + 100, "ns")]],
    "digits": np.array([["0", str(T)], ["0", str(T + 100)]], object),
    "huge": [[0, 2**70], [0, 2**70 + 1]],
    "objects": np.array([[0.5, T], [0.5, T + 100]], object),
    "pandas": pd.DataFrame({0: [0.5, 0.5], 1: [T + 256, T + 100]}),
    "nullable": pd.DataFrame({0: [0.5, 0.5], 1: pd.array([T + 256, T + 100], "Int64")}),
    "arrow": pa.table({"a": [0.5, 0.5], "t": [T + 256, T + 100]}),
}


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("kind", TIMES)
def test_whole_numbers_that_float64_would_round_are_refused(kind, door):
    with pytest.raises(ValueError, match=r"row 1, column 1.*2\*\*53"):
        DOORS[door](TIMES[kind])


@pytest.mark.parametrize("door", ["index", "query", "fit"])
def test_sparse_whole_numbers_that_would_round_are_refused(door):
    with pytest.raises(ValueError, match=r"row 1, column 1.*2\*\*53"):
        DOORS[door](coo_array(TIMES["int64"]))


@pytest.mark.parametrize("door", DOORS)
def test_dates_are_refused(door):
    with pytest.raises(ValueError, match="datetime64"):
        DOORS[door](TIMES["int64"].view("M8[ns]"))


def test_large_whole_numbers_that_float64_holds_are_exact():
    assert pairwise_distances(np.array([[T], [T + 10**9]]))[0, 1] == 1e9
    assert pairwise_distances([[2**53, 0.5], [2**53 - 1, 0.5]])[0, 1] == 1


def numbered(*names):
    return lambda **columns: pd.DataFrame(
        {names["ab".index(name)]: values for name, values in columns.items()}
    )


@pytest.mark.parametrize(
    "table", [lambda **columns: pa.table(columns), numbered(0, 1), numbered(7, 3), numbered(0.5, 2)]
)
def test_swapped_columns_are_matched_by_name_or_refused(table):
    X, Q = table(a=[0, 9], b=[9, 0]), table(b=[9], a=[0])
    assert Index(X).query(Q)[1].tolist() == [[0]]
    assert pairwise_distances(Q, X, "manhattan").tolist() == [[0, 18]]
    for model in (KNeighborsClassifier(1), KNeighborsRegressor(1), IdealEtalonClassifier()):
        if hasattr(model.fit(X, [0, 1]), "feature_names_in_"):
            with pytest.raises(ValueError, match="same order"):
                model.predict(Q)
        else:
            assert model.predict(Q).tolist() == [0]


def test_other_numbers_as_names_are_refused_unless_they_are_only_positions():
    model = NearestNeighbors(n_neighbors=1).fit(pd.DataFrame([[0, 9], [9, 0]], columns=[4, 5]))
    assert model.kneighbors(pd.DataFrame([[9, 0]]))[1].tolist() == [[1]]
    with pytest.raises(ValueError, match=r"lacks \['4'\] and also has \['6'\]"):
        model.kneighbors(pd.DataFrame([[9, 0]], columns=[5, 6]))


@pytest.mark.parametrize(
    "layout",
    [list, np.array, pd.DataFrame, lambda rows: pd.DataFrame(rows, dtype="Float64")],
)
def test_pandas_na_is_a_gap(layout):
    X = layout([[1, pd.NA], [4, 2]])
    assert Index(X, "nan_euclidean", squared=True).distances(X).tolist() == [[0, 18], [18, 0]]
    model = KNeighborsClassifier(1, metric="nan_euclidean").fit(X, ["a", "b"])
    assert model.predict(X).tolist() == ["a", "b"]
    for door in ("index", "fit"):
        with pytest.raises(ValueError, match="NaN at row 0, column 1"):
            DOORS[door](X)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", pd.NA, "b"],
        ["a", np.nan, "b"],
        [1, None, 2],
        pd.Series(["a", pd.NA, "b"], dtype="string"),
        pd.Series([1, pd.NA, 2], dtype="Int64"),
        pd.Series([True, pd.NA, False], dtype="boolean"),
        pd.Series(["a", None, "b"], dtype="category"),
        pa.array(["a", None, "b"]),
    ],
)
def test_a_missing_label_is_refused_by_its_row(labels):
    X = [[0], [1], [2]]
    for model in (KNeighborsClassifier(1), KNeighborsRegressor(1), IdealEtalonClassifier()):
        with pytest.raises(ValueError, match=r"y contains .* at row 1"):
            model.fit(X, labels)
    with pytest.raises(ValueError, match=r"labels contains .* at row 1"):
        Index(X, "dissipative", labels=labels)
    with pytest.raises(ValueError, match=r"groups contains .* at row 1"):
        KNeighborsClassifier("auto").fit(X, [0, 1, 0], groups=labels)
