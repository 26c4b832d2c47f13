import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import rankdata, zscore
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin.estimators.encoding.encoder import TableEncoder
from nearkin.estimators.encoding.leaks import leaking_columns
from nearkin.estimators.encoding.raw_table import RawTable


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": range(90),
            "age": np.where(random.random(90) < 0.2, np.nan, random.integers(18, 80, 90)),
            "colour": random.choice(["red", "green", "None", None], 90),
            "pay": random.lognormal(10, 2, 90),
            "smokes": random.random(90) < 0.3,
        }
    )


def encoded(encoder, **columns):
    return encoder.encode(encoder.read(pa.table(columns)))


@parametrize_with_checks([TableEncoder()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(4))
def test_a_number_follows_its_rank_and_asinh(seed):
    random = np.random.default_rng(seed)
    tails = random.lognormal(0, 2, 500)
    X = np.column_stack(
        [random.normal(size=500), tails, random.poisson(2, 500), tails * (random.random(500) < 0.2)]
    )
    expected = zscore(zscore(rankdata(X, axis=0)) + np.arcsinh(zscore(X)))
    np.testing.assert_allclose(TableEncoder().fit_transform(X), expected, atol=0.1)


@pytest.mark.parametrize(("scale", "offset"), [(1e-300, 0), (1e300, 0), (1, 1e12)])
def test_a_unit_changes_no_feature(scale, offset):
    X = np.random.default_rng(0).poisson(3, (100, 2))
    features = TableEncoder().fit_transform(X * scale + offset)
    np.testing.assert_allclose(features, TableEncoder().fit_transform(X), atol=1e-3)


def test_rounding_noise_is_constant():
    assert not TableEncoder().fit_transform([[0.3], [0.1 + 0.2]]).any()


def test_every_kind_of_frame_gives_the_same_features(frame):
    text = pd.read_csv(io.StringIO(frame.to_csv(index=False)), dtype=str, na_filter=False)
    forms = [text, frame.convert_dtypes(), frame.astype(object), pa.table(frame)]
    forms += [frame.astype({"colour": "category"}), frame.to_dict("records")]
    encoder = TableEncoder().fit(frame)
    expected = encoder.transform(frame)
    for form in forms:
        assert np.array_equal(TableEncoder().fit_transform(form), expected)
        assert np.array_equal(encoder.transform(form), expected)


def test_polars_gives_the_same_features(frame):
    polars = pytest.importorskip("polars")
    other = polars.from_pandas(frame)
    for form in (other, other.cast({"colour": polars.Categorical})):
        assert np.array_equal(
            TableEncoder().fit_transform(form), TableEncoder().fit_transform(frame)
        )


def test_a_row_has_the_same_bits_in_any_batch(frame):
    encoder = TableEncoder().fit(frame)
    alone = [encoder.transform(frame[row : row + 1]) for row in range(len(frame))]
    assert np.array_equal(
        np.vstack([encoder.transform(frame[:0]), *alone]), encoder.transform(frame)
    )


def test_columns_are_matched_by_name(frame):
    encoder = TableEncoder().fit(frame)
    other = frame[["smokes", "pay", "colour", "age"]].rename(columns=str.upper).assign(more=1)
    assert np.array_equal(encoder.transform(other), encoder.transform(frame))
    with pytest.raises(ValueError, match='X lacks "pay"'):
        encoder.transform(frame.drop(columns="pay"))


def test_each_feature_knows_its_name_and_column():
    table = pa.table({"eye": ["b", None, "b", None, "b"], "age": [1, 5, None, 6, 9]})
    encoder = TableEncoder().fit(table)
    assert encoder.get_feature_names_out().tolist() == [
        "age",
        "age missing",
        "eye=b",
        "eye missing",
    ]
    assert encoder.sources_.tolist() == [1, 1, 0, 0]
    assert encoder.gaps_ == {"eye": 2, "age": 1}
    assert encoder.transform(table)[1:3, 1:].tolist() == [[0, 0, 1], [1, 1, 0]]


def test_rows_are_told_unfamiliar_and_their_gaps_counted():
    encoder = TableEncoder().fit(pa.table({"eye": ["b", "b", "g", "g"], "age": [1, 2, 3, 4]}))
    rows = encoded(encoder, eye=["B ", "pink", "g", None, "?"], age=[2, 2, 14, 13, None])
    assert rows.features[:, 1:].tolist() == [[1, 0], [0, 0], [0, 1], [0, 0], [0, 0]]
    assert rows.unfamiliar.tolist() == [False, True, True, False, False]
    assert rows.n_missing.tolist() == [0, 0, 0, 1, 2]
    assert rows.has_value.tolist() == [True, True, True, True, False]


def test_a_rare_level_has_no_feature_but_is_familiar():
    cells = [f"s{level}" for level in range(50) for _ in range(60 - level)]
    rows = encoded(TableEncoder().fit(pa.table({"state": cells})), state=["s39", "s40", "s50"])
    assert rows.features.shape == (3, 40)
    assert rows.features.sum(axis=1).tolist() == [1, 0, 0]
    assert rows.unfamiliar.tolist() == [False, False, True]


def test_a_column_of_ever_new_texts_is_not_remembered():
    encoder = TableEncoder(categorical="t").fit(pa.table({"t": [f"t{n}" for n in range(20_000)]}))
    assert len(encoder.schema_.levels["t"].texts) == 40
    assert not encoded(encoder, t=["new"]).unfamiliar.any()


def test_codes_match_however_they_are_stored():
    encoder = TableEncoder(categorical="zip").fit(pa.table({"zip": ["01234", "01234", "7.0"]}))
    assert encoded(encoder, zip=[7.0, 1234.0]).features.tolist() == [[0, 1], [1, 0]]


def test_letter_case_parts_levels_that_training_has_both_of():
    table = pa.table({"genes": ["Aa", "Aa", "aa", "aa"]})
    assert TableEncoder().fit_transform(table).tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]


def test_numbers_can_stay_as_they_are():
    X = np.array([[0.1, 1e9], [np.nan, 1e9 + 1], [0.4, 3]])
    np.testing.assert_equal(TableEncoder(numbers="unchanged").fit_transform(X), X)
    filled = TableEncoder(numbers="filled").fit_transform(X)
    np.testing.assert_equal(filled, np.where(np.isnan(X), 0.25, X))


def test_fingerprints_stay_bits():
    bits = np.random.default_rng(0).random((30, 64)) < 0.2
    strings = pa.table({"fp": ["".join("01"[bit] for bit in row) for row in bits.tolist()]})
    for X in (bits, pd.DataFrame(bits.astype(int)), pd.DataFrame(bits).astype(str), strings):
        assert np.array_equal(TableEncoder().fit_transform(X), bits)


def test_sparse_rows_stay_sparse():
    X = sparse.random_array((20, 500), density=0.02, format="csr", random_state=0)
    features = TableEncoder().fit_transform(X)
    assert sparse.issparse(features)
    assert np.array_equal(features.toarray(), X.toarray())


def test_a_column_keeps_the_decimal_mark_of_its_training():
    encoder = TableEncoder(numbers="filled").fit(pa.table({"cost": ["€ 1.250,50", "€ 3,20"]}))
    assert encoded(encoder, cost=["€ 2.000"]).features.tolist() == [[2000]]


def test_an_error_names_the_place_in_a_file():
    encoder = TableEncoder().fit(pa.table({"logP": [1.0, 2.5]}))
    table = RawTable(
        {"LOGP": pa.array(["1", "n.d."])}, file_place=lambda row, name: f"line {row + 2}, {name}"
    )
    with pytest.raises(ValueError, match=r'line 3, LOGP: "n.d." .* --na "n.d."'):
        encoder.transform(table)


def test_a_vector_of_another_length_is_refused():
    with pytest.raises(ValueError, match='row 2, column "v" holds 1 values, not 2'):
        TableEncoder().fit(pa.table({"v": [[1, 2], None, [3]]}))


def test_single_values_serve_as_vectors_of_one():
    encoder = TableEncoder().fit(pa.table({"v": [[1], [3]]}))
    assert encoded(encoder, v=[5, None]).features.tolist() == [[5], [2]]


def test_the_label_in_other_words_is_found(frame):
    labels = np.arange(90) % 2
    table = frame.assign(
        flag=1 - labels, word=np.array(["no", "yes"])[labels], finer=np.arange(90) % 4
    )
    encoder = TableEncoder()
    values = encoder.fit_values(table)
    assert leaking_columns(encoder.schema_, values, labels, ordered=False) == ["flag", "word"]
    log_pay = np.log(frame["pay"].to_numpy())
    assert leaking_columns(encoder.schema_, values, log_pay, ordered=True) == ["pay"]


CELLS = st.one_of(
    st.none(),
    st.floats(),
    st.integers(),
    st.booleans(),
    st.text("01.,-e%$a? ", max_size=5),
    st.lists(st.floats(), max_size=2),
    st.dates(),
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.lists(st.tuples(CELLS, CELLS)))
def test_any_table_gives_finite_features_or_a_clear_error(training, queries):
    frames = [pd.DataFrame(rows, columns=["a", "b"], dtype=object) for rows in (training, queries)]
    try:
        encoder = TableEncoder().fit(frames[0])
        features = [encoder.transform(frame) for frame in frames]
    except ValueError as error:
        message = str(error)
    else:
        assert all(np.isfinite(each).all() for each in features)
        return
    assert message.startswith(("X, row", "No column is a feature", 'Column "'))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_leak_between_the_largest_numbers_is_found_without_overflow():
    labels, encoder = np.arange(20) % 2, TableEncoder(numbers="filled")
    values = encoder.fit_values(pa.table({"huge": np.where(labels, 1.7e308, -1.7e308)}))
    assert leaking_columns(encoder.schema_, values, labels, ordered=False) == ["huge"]
