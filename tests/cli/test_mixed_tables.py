"""Tables as people keep them, with nothing but --label."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.neighbors import KNeighborsClassifier

import nearkin


def parts(frame):
    frame[::2].to_csv("known.csv", index=False)
    frame[1::2].to_csv("new.csv", index=False)
    return frame[::2], frame[1::2]


def answers(result):
    return pyarrow.csv.read_csv(io.BytesIO(result.stdout_bytes)).to_pandas()


@pytest.fixture
def mixed():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "PatientID": np.arange(200) + 1,
            "colour": random.choice(["red", "green", "blue"], 200),
            "size": random.normal(50, 9, 200).round(1),
            "seen": pd.date_range("2020-01-01", periods=200).astype(str),
        }
    )
    frame.loc[::7, "size"] = np.nan
    return frame.assign(kind=np.where(frame.colour == "red", "ripe", "raw"))


@pytest.fixture
def houses(mixed):
    noise = np.random.default_rng(1).normal(size=200)
    price = 1e6 + 3 * mixed["size"].fillna(50) + 40 * (mixed.colour == "red") + noise
    return mixed.drop(columns="kind").assign(price=price.round(2))


def test_a_colour_in_words_decides_and_ids_and_dates_are_carried(run, mixed):
    _, new = parts(mixed)
    result = run("classify known.csv new.csv --label kind")
    assert result.labels == new.kind.tolist()
    assert list(result.rows[0])[:3] == ["PatientID", "seen", "prediction"]
    assert 'as categories (1): "colour"' in result.stderr
    assert '15 in "size"' in result.stderr


def test_an_id_in_a_sorted_table_teaches_nothing(run, mixed):
    parts(mixed.assign(kind=np.repeat(["a", "b"], 100)))
    result = answers(run("classify known.csv new.csv --label kind"))
    assert 0.35 < (result.prediction == np.repeat(["a", "b"], 50)).mean() < 0.65
    named = answers(run("classify known.csv new.csv --label kind --features PatientID"))
    assert (named.prediction == np.repeat(["a", "b"], 50)).mean() > 0.95


@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx", "jsonl", "feather"])
def test_every_format_gives_the_answers_of_the_estimator(run, mixed, form):
    mixed["kind"] = np.random.default_rng(2).choice(["a", "b", "c"], 200)
    known, new = mixed[::2].reset_index(drop=True), mixed[1::2].reset_index(drop=True)
    for name, frame in {f"known.{form}": known, f"new.{form}": new}.items():
        if form == "jsonl":
            frame.to_json(name, orient="records", lines=True)
        elif form == "feather":
            frame.to_feather(name)
        else:
            getattr(frame, "to_excel" if form == "xlsx" else f"to_{form}")(name, index=False)
    result = answers(run(f"classify known.{form} new.{form} --label kind"))
    model = nearkin.TableClassifier().fit(known.drop(columns="kind"), known.kind)
    assert result.prediction.tolist() == model.predict(new).tolist()
    assert result.confidence.tolist() == model.predict_proba(new).max(axis=1).tolist()


@pytest.mark.parametrize("name", ["sample", "__null_dask_index__"])
def test_a_stored_index_is_an_id(run, iris, name):
    for path, frame in zip(("known.parquet", "new.parquet"), iris, strict=True):
        frame.set_axis(pd.Index(frame.index * 1.5, name=name)).to_parquet(path)
    result = run("classify known.parquet new.parquet --label kind")
    assert result.labels == run("classify iris.csv held.csv --label kind").labels
    assert float(result.rows[0][name]) == 1.5


def test_an_unseen_category_is_answered_but_out_of_domain(run, mixed):
    parts(mixed)
    Path("new.csv").write_text("size,colour\n50,red\n50,mauve\n")
    rows = run("classify known.csv new.csv --label kind").rows
    assert [row["out_of_domain"] for row in rows] == ["false", "true"]
    assert all(row["prediction"] for row in rows)
    rows = run("classify known.csv new.csv --label kind --max-error 20%").rows
    assert (rows[1]["prediction"], rows[1]["reason"]) == ("", "out of domain")


def test_a_column_that_is_the_label_in_other_words_is_named(run, mixed):
    parts(mixed.assign(flag=(mixed.kind == "ripe") * 1))
    assert 'look perfect: "flag"' in run("fit known.csv --label kind -o m").stderr
    assert 'other words: "flag"' in run("info m").stdout


def test_rows_with_no_label_are_refused_or_skipped(run, mixed):
    mixed.loc[4, "kind"] = None
    parts(mixed)
    error = run("fit known.csv --label kind -o m", fails=True).stderr
    assert 'line 4, column "kind" has no label. Fill it in, or pass --skip-unlabelled' in error
    assert "Training on 99 rows" in run("fit known.csv --label kind -o m --skip-unlabelled").stderr


@pytest.mark.parametrize("word", ["n.d.", "Infinity"])
def test_a_word_among_numbers_offers_na_which_the_model_remembers(run, mixed, word):
    parts(mixed.assign(size=mixed["size"].astype(object).where(mixed.index > 1, word)))
    assert f'--na "{word}"' in run("fit known.csv --label kind -o m", fails=True).stderr
    run(f"fit known.csv --label kind -o m --na {word}")
    assert run("predict m new.csv").rows[0]["missing_values"] == "1"


def test_the_accuracy_stands_beside_that_of_the_commonest_label(run):
    Path("new.csv").write_text("a,b,kind\n" + "0,0,low\n" * 23 + "9,9,low\n0,0,high\n")
    said = run("classify train.csv new.csv --label kind -k 1").stderr
    assert "Accuracy: 92.00%" in said
    assert '"low", the commonest label, would give 96.00%' in said
    assert '"high" 0.0% of 1, "low" 95.8% of 24' in said


def test_decimals_are_a_regression_whose_errors_are_stated(run, houses, monkeypatch):
    monkeypatch.setattr("nearkin.tables.block.BLOCK_ROWS", 30)
    known, new = parts(houses)
    result = run("classify known.csv new.csv --label price")
    found, truth = answers(result), new.price.to_numpy()
    model = nearkin.TableRegressor().fit(known.drop(columns="price"), known.price)
    np.testing.assert_array_equal(found.prediction, model.predict(new))
    rmse = metrics.root_mean_squared_error(truth, found.prediction)
    mae, r2 = (f(truth, found.prediction) for f in (metrics.mean_absolute_error, metrics.r2_score))
    assert r2 > 0.9
    assert f"RMSE {rmse:.6g}, MAE {mae:.6g}, R-squared {r2:.3f}" in result.stderr


def test_a_regression_has_intervals_voters_and_a_comparison(run, houses):
    known, new = parts(houses)
    result = run("classify known.csv new.csv --label price -k 2 --explain 1")
    found, truth = answers(result), new.price.to_numpy()
    held = ((found.lower <= truth) & (truth <= found.upper)).mean()
    assert held > 0.75
    assert f"intervals held {held:.1%}" in result.stderr
    prices = known.set_index("PatientID").price
    assert found.neighbor_1_label.tolist() == prices[found.neighbor_1_id].tolist()
    command = run("compare known.csv --label price --task regress --na x").stdout.splitlines()[-1]
    assert command.endswith("--task regress --na x -o model.nearkin")


def test_options_for_classes_are_refused_in_a_regression(run, houses):
    parts(houses)
    for option in ("--max-error 5%", "--select edited", "--method perceptron", "--shares"):
        error = run(f"classify known.csv new.csv --label price {option}", fails=True).stderr
        assert option.split()[0] in error
        assert "--task classify" in error


def test_info_describes_a_model(run, mixed):
    parts(mixed)
    run("fit known.csv --label kind -k 3 --metric manhattan -o m")
    assert run("info m").stdout.splitlines() == [
        "Model file of format 2.",
        "Method: knn (KNeighborsClassifier), with k 3, metric manhattan, weights distance.",
        "Trained on 100 rows.",
        'Labels in "kind" (2): "raw", "ripe"',
        'Features, as numbers (1): "size"',
        'Features, as categories (1): "colour"',
        'Columns carried to the output, not features: "PatientID", "seen"',
    ]


def test_info_takes_every_saved_model(run):
    for path in (Path(__file__).parents[1] / "model" / "saved_models").rglob("*.nearkin"):
        assert len(run("info", str(path)).stdout.splitlines()) >= 2


def test_svmlight_inputs_may_be_narrower_or_wider_than_the_training_file(run):
    X, y = load_iris(return_X_y=True)
    X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)
    dump_svmlight_file(X[::2], y[::2], "known", zero_based=False)
    narrow = X[1::2] * [1, 1, 1, 0]
    peer = KNeighborsClassifier(1).fit(X[::2], y[::2])
    for written, meant in ((narrow, narrow), (np.c_[X, X][1::2], X[1::2])):
        dump_svmlight_file(written, y[1::2], "new", zero_based=False)
        result = answers(run("classify known new --label 1 -k 1 --metric euclidean"))
        assert result.prediction.tolist() == peer.predict(meant).tolist()


def test_text_in_a_workbook_stays_text(run):
    notes = ["=1+1", "http://example.org", "<r><t>x</t></r>", "007"]
    table = pa.table({"note": notes, "id": [2**60, 1, 2, 3], "a": [0, 0, 9, 9], "b": [0, 0, 9, 9]})
    table.to_pandas().to_parquet("new.parquet")
    run("classify train.csv new.parquet --label kind -k 1 -o out.xlsx")
    header, *rows = openpyxl.load_workbook("out.xlsx").active.iter_rows()
    assert [cell.value for cell in header][:4] == ["note", "id", "prediction", "confidence"]
    assert [(row[0].value, row[0].data_type) for row in rows] == [(note, "s") for note in notes]
    assert [cell.value for cell in rows[0]][1:4] == [str(2**60), "low", 1]


def test_more_than_a_sheet_holds_is_refused(run):
    Path("new.csv").write_text(f"note,a,b\n{'x' * 40_000},0,0\n")
    error = run("classify train.csv new.csv --label kind -o out.xlsx", fails=True).stderr
    assert 'more text in "note" than a cell holds' in error
    assert not Path("out.xlsx").exists()


def test_files_that_spell_the_labels_differently_give_one_class_each(run):
    Path("set").mkdir()
    Path("set/1.csv").write_text("a,kind\n0.5,0\n9.5,1\n0.7,0\n9.7,1\n")
    Path("set/2.csv").write_text("a,kind\n1.5,0.0\n8.5,1.0\n")
    result = run("classify set set/2.csv --label kind -k 1")
    assert result.labels == ["0", "1"]
    assert '"0.0" as "0", "1.0" as "1"' in result.stderr
    assert "Accuracy: 100.00%" in result.stderr


def test_a_row_counter_needs_no_header_to_be_carried(run, iris):
    frame = iris[0].set_axis(range(1, 76))
    frame.to_csv("known.data", header=False)
    result = run("classify known.data known.data --label 6 -k 1")
    assert [row["column 1"] for row in result.rows] == [str(row) for row in frame.index]
    assert 'Features, as numbers (4): "column 2"' in result.stderr


def test_prices_shares_and_error_cells_are_read_from_a_file(run):
    Path("known.csv").write_text('id,pay,rate\nA,"$32,000",12%\nB,"$32,004",#DIV/0!\nC,$1,14%\n')
    first = run("neighbors known.csv -k 1 --metric manhattan").rows[0]
    assert (first["neighbor"], float(first["distance"])) == ("B", pytest.approx(4.01))
