import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from nearkin.estimators.encoding.encoder import TableEncoder

N = 200
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=N)
SPREAD = RANDOM.choice(10**6, N, replace=False)


def cycle(*cells):
    return [cells[row % len(cells)] for row in range(N)]


def role_of(name, cells, **params):
    return TableEncoder(**params).fit(pa.table({name: cells, "x": NOISE})).roles_[name]


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("colour", cycle("red", "green", None), "category"),
        ("children", cycle("0", "1", "2", "3+"), "category"),
        ("balance", cycle("<0", "<100", ">500"), "category"),
        ("smokes", cycle(True, False), "number"),
        ("name", [f"person {row}" for row in range(N)], "text"),
        ("split", cycle("train"), "text"),
        ("ticket", [f"PC {n}" if n % 4 == 0 else str(n) for n in SPREAD], "text"),
        ("day", np.datetime64("2020-01-01") + (np.arange(N) % 5).astype("m8[D]"), "date"),
        ("day", cycle("1/2/2020 10:30", "3 Feb 2020"), "date"),
        ("PatientID", SPREAD, "id"),
        ("store_id", cycle(4, 7, 9), "id"),
        ("patient id", cycle("P1", "P2"), "id"),
        ("customer number", SPREAD, "id"),
        ("Case #", SPREAD, "id"),
        ("n", np.arange(1, N + 1), "id"),
        ("n", RANDOM.permutation(N + 60)[:N], "id"),
        ("price", np.sort(SPREAD), "number"),
        ("has_id", cycle(0, 1), "number"),
        ("pipe ID", NOISE, "number"),
        ("atomic number", cycle(1, 6, 8), "number"),
        ("acid", cycle(1, 6, 8), "number"),
        ("pay", [f"${n:,}" for n in SPREAD], "number"),
        ("notes", pa.nulls(N), "empty"),
    ],
)
def test_a_column_has_one_role_typed_or_as_text(name, cells, role, as_text):
    column = cells if isinstance(cells, pa.Array) else pa.array(cells)
    assert role_of(name, column.cast(pa.string()) if as_text else column) == role


def test_a_dictionary_of_numbers_is_a_category():
    assert role_of("grade", pa.array(cycle(1, 2, 3)).dictionary_encode()) == "category"


def test_a_stored_index_is_an_id():
    frame = pd.DataFrame({"x": NOISE}, pd.Index(NOISE * 2, name="moment"))
    assert TableEncoder().fit(pa.Table.from_pandas(frame)).roles_ == {
        "x": "number",
        "moment": "id",
    }


def test_a_vector_is_the_features_unless_others_are_named():
    table = pa.table({"doc_id": SPREAD, "created_at": SPREAD + 1, "v": cycle([1.0, 2.0], [3, 9])})
    assert list(TableEncoder().fit(table).roles_.values()) == ["id", "unused", "vector"]
    features = TableEncoder(["v", "created_at"]).fit_transform(table)
    assert features[:2, 1:].tolist() == [[1, 2], [3, 9]]
    assert features[:, 0].std() == pytest.approx(1, abs=0.01)


def test_the_user_overrules_the_guess():
    assert role_of("id", SPREAD, features=["ID"]) == "number"
    assert role_of("zip", cycle(10, 20), categorical=[0]) == "category"
    assert role_of("zip", cycle(10, 20), features="x") == "unused"


def test_a_counter_is_a_feature_if_nothing_else_is():
    assert TableEncoder().fit(pa.table({"step": range(N)})).roles_ == {"step": "number"}


def test_a_table_with_no_feature_is_refused():
    with pytest.raises(ValueError, match=r'No column is a feature: "id".*features=\["NAME"\]'):
        TableEncoder().fit(pa.table({"id": range(N)}))


@pytest.mark.parametrize("word", ["n.d.", "Infinity", "float division by zero"])
@pytest.mark.parametrize("count", [1, 60])
def test_a_stray_word_among_numbers_is_an_error_that_offers_na(word, count):
    cells = [*map(str, NOISE[count:]), *[word] * count]
    with pytest.raises(ValueError, match=rf'row {N - count}, column "logP".*na=\["{word}"\]'):
        role_of("logP", cells)
    assert role_of("logP", cells, na=[word]) == "number"


@pytest.mark.parametrize("cells", [("$5", "€6"), ("12%", "12")])
def test_mixed_units_are_refused(cells):
    with pytest.raises(ValueError, match=r"row 1, .* is not in the unit"):
        role_of("pay", cycle(*cells))


@pytest.mark.parametrize("cell", [b"\xff", [1.5], {"a": 1}])
def test_what_has_no_text_is_no_category(cell):
    with pytest.raises(ValueError, match=r'Column "c" holds .*, and not categories'):
        role_of("c", cycle(cell), categorical="c")


@pytest.mark.parametrize("kind", [int, str])
def test_whole_numbers_that_rounding_would_merge_are_refused(kind):
    start = 1_700_000_000_000_000_001
    assert role_of("t", cycle(kind(start), kind(start + 10**6))) == "number"
    with pytest.raises(ValueError, match=r"row 1, .* cannot be told from 1700000000000000001"):
        role_of("t", cycle(kind(start), kind(start + 100)))
