import gzip
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier as TheirClassifier

import nearkin
from nearkin.classifiers.catalogue import METHODS, SELECTORS

CLASSIFY = "classify train.csv in.csv --label kind -k 1 --metric euclidean"


def given(text, name="in.csv"):
    Path(name).write_text(text, encoding="utf-8")


def test_predictions_and_shares_are_scikit_learns(run):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(400, 3)), columns=list("abc"))
    labels = random.choice(["x", "y", "z"], 300)
    frame[:300].assign(kind=labels).to_csv("train.csv", index=False)
    frame[300:].to_parquet("in.parquet")
    run("classify train.csv in.parquet --label kind -k 7 --metric manhattan --shares -o o.parquet")
    theirs = TheirClassifier(7, weights="distance", p=1).fit(frame[:300], labels)
    shares, ours = theirs.predict_proba(frame[300:]), pd.read_parquet("o.parquet")
    assert ours.prediction.tolist() == theirs.predict(frame[300:]).tolist()
    np.testing.assert_allclose(ours[["share_x", "share_y", "share_z"]], shares)
    np.testing.assert_allclose(ours.confidence, shares.max(axis=1))


def test_the_output_is_plain_csv_and_the_messages_are_apart(run):
    given("B ,name,ID,weight,A,kind\n0,ann,007,5,1,low\n9,bob,008,6,9,low\n9,cy,9,7,9,other\n")
    result = run(CLASSIFY)
    assert result.stdout == (
        "name,ID,prediction,confidence,out_of_domain,missing_values\n"
        "ann,007,low,1,false,0\nbob,008,high,1,false,0\ncy,9,high,1,false,0\n"
    )
    assert 'Features, as numbers (2): "a", "b"' in result.stderr
    assert 'not used: "weight"' in result.stderr
    assert "Accuracy: 33.33% (1 of 3)" in result.stderr
    assert "does not know the label of 1 row" in result.stderr


def test_the_defaults_are_chosen_and_stated(run, iris):
    stated = run("fit iris.csv --label kind -o m").stderr
    assert isinstance(nearkin.load("m").classifier, nearkin.ChargedPotentialClassifier)
    assert "Fitted charged (chosen)" in stated
    assert " k " not in stated  # no vote has a size there
    stated = run("fit iris.csv --label kind -o m -k auto").stderr
    model = nearkin.load("m").classifier
    assert (model.weights, model.tie_break) == ("distance", "nearest")
    assert f"k {model.n_neighbors_} (chosen), metric {model.metric_} (chosen)" in stated


@pytest.mark.parametrize(
    "options",
    [f"--method {name}" for name in METHODS] + [f"--select {name}" for name in SELECTORS],
)
def test_every_method_learns_and_its_file_answers_the_same(run, iris, options):
    at_once = run(f"classify iris.csv held.csv --label kind --shares {options}")
    run(f"fit iris.csv --label kind -o m {options}")
    assert run("predict m held.csv --shares").stdout == at_once.stdout
    assert np.mean(at_once.labels == iris[1].kind) > 0.8
    assert nearkin.load("m").predict(iris[1].iloc[:, ::-1]).tolist() == at_once.labels


def test_set_reaches_the_estimator_and_the_selector(run, iris):
    options = "--select cluster --set select.budget=6 --set class_weight=balanced"
    assert "kept 6 of 75" in run(f"fit iris.csv --label kind -o m {options}").stderr
    model = nearkin.load("m").classifier
    assert (model.n_samples_fit_, model.class_weight) == (6, "balanced")


@pytest.mark.parametrize(
    "text", ["q,0,1\nr,9,9\n", "q,0,1,low\nr,9,9,high\n", "0 1\n9 9\n", "0,1,low\n9,9,high\n"]
)
def test_an_input_with_no_header_has_the_training_columns(run, text):
    given(text)
    if text.startswith("0,1,low"):  # as wide as id, a and b, so it must be told
        assert 'line 1, column 3: "low"' in run(CLASSIFY, fails=True).stderr
        run("fit train.csv --label kind -k 1 -o m")
        result = run("predict m in.csv --label 3")
    else:
        result = run(CLASSIFY)
    assert result.labels == ["low", "high"]
    assert ("Accuracy: 100" in result.stderr) == ("low" in text)


def test_a_header_can_follow_training_without_one(run):
    given("0,0,1\n9,9,2\n", "train.csv")
    given("id,name,x,y\n1,ann,8,8\n2,bob,1,1\n")
    result = run("classify train.csv in.csv --label 3 -k 1")
    assert [(row["name"], row["prediction"]) for row in result.rows] == [("ann", "2"), ("bob", "1")]


def test_an_id_may_be_in_the_input_alone_but_must_be_somewhere(run):
    given("lot,a,b\n12,0,0\n")
    assert run(f"{CLASSIFY} --id lot").rows[0]["lot"] == "12"
    assert 'no column "lto"' in run(f"{CLASSIFY} --ignore lto", fails=True).stderr


def test_vectors_meet_arrays_and_standard_input(run):
    pd.DataFrame({"v": [[0.0, 0], [9, 9]], "kind": [4, 7]}).to_parquet("train.parquet")
    run("fit train.parquet --label kind -k 1 -o m")
    np.save(array := io.BytesIO(), np.array([[8, 8], [1, 1]], np.uint8))
    table = pd.DataFrame({"v": [[8, 8], [1, 1]]}).to_parquet()
    for stdin in (array.getvalue(), table, gzip.compress(b"8,8\n1,1\n")):
        assert run("predict m -", stdin=stdin).labels == ["7", "4"]


def test_missing_values_are_filled_marked_and_counted(run):
    given("id,a,b\nq1,?,9\n,,\nq2,NA,\n\nq3,9,9\n,,\n,,\n")
    result = run(CLASSIFY)
    # The median of a is 2, and (2, 9) is nearer to (9, 8) than to (2, 1).
    assert result.stdout.splitlines()[1:] == [
        "q1,high,1,true,1",
        ",,,,2",
        "q2,,,,2",
        "q3,high,1,false,0",
    ]
    assert "Filled 1 missing value in 1 row" in result.stderr
    assert "No answer for 2 rows" in result.stderr
    refusal = run(f"{CLASSIFY} --missing error", fails=True)
    assert 'in.csv, line 2, column "a" has no value' in refusal.stderr


def test_an_input_of_no_rows_gives_a_header(run):
    given("id,a,b\n")
    assert run(CLASSIFY).stdout == "id,prediction,confidence,out_of_domain,missing_values\n"
    run(f"{CLASSIFY} -o out.parquet")
    assert pd.read_parquet("out.parquet").shape == (0, 5)


def test_formulas_are_escaped_in_csv_only(run):
    risky, safe = ["=1+1", "@x", "-1+2", "+A1"], ["-1", "+", "-2.5e3", "+/-", 'a,"b"\nc']
    frame = pd.DataFrame({"=name": risky + safe, "a": range(9), "kind": risky + safe})
    frame.to_csv("train.csv", index=False)
    command = "classify train.csv train.csv --label kind -k 1 --id =name"
    result = run(command)
    expected = [f"'{text}" for text in risky] + safe
    assert [row["'=name"] for row in result.rows] == result.labels == expected
    run(f"{command} -o out.parquet")
    assert pd.read_parquet("out.parquet").prediction.tolist() == risky + safe


def test_a_carried_column_never_hides_one_of_ours(run):
    given("prediction,a,b\nold,0,0\n")
    row = run(CLASSIFY).rows[0]
    assert (row["input_prediction"], row["prediction"]) == ("old", "low")


@pytest.mark.parametrize(("name", "separator"), [("o.csv.gz", ","), ("o.tsv", "\t")])
def test_the_name_of_the_output_sets_its_format(run, name, separator):
    given("a,b\n0,0\n")
    run(f"{CLASSIFY} -o {name}")
    assert pd.read_csv(name, sep=separator).prediction.tolist() == ["low"]


@pytest.mark.filterwarnings("error")
def test_a_model_from_python_predicts_by_name_or_position(run):
    frame = pd.DataFrame({"a": [0, 9], "b": [9, 0]})
    nearkin.save(nearkin.KNeighborsClassifier(1).fit(frame, [1, 2]), "named")
    nearkin.save(nearkin.KNeighborsClassifier(1).fit(frame.to_numpy(), [1, 2]), "plain")
    given("id,b,a,truth\n1,9,0,1.0\n")
    by_name = run("predict named in.csv --label truth")
    assert (by_name.labels, "Accuracy: 100" in by_name.stderr) == (["1"], True)
    assert run("predict plain in.csv --ignore truth").labels == ["2"]
    assert "matched by position" in run("predict plain in.csv", fails=True).stderr
    given("a,b\n0,?\n")
    assert "no training medians" in run("predict named in.csv", fails=True).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (CLASSIFY, 'in.csv lacks "b", which the model needs. Its columns are "a", "c"'),
        (f"{CLASSIFY} --method perceptron", "--method perceptron takes no -k"),
        (f"{CLASSIFY} --metric manhatan", "Did you mean 'manhattan'"),
        (f"{CLASSIFY} --set weights=3", "'weights' parameter"),
        (f"{CLASSIFY} -k 0", "not a count from 1"),
        (f"{CLASSIFY} -k 9", "5 training rows"),
        (f"{CLASSIFY} --encoding nonsense", "not an encoding"),
        (f"{CLASSIFY} -o out.ods", "written as .csv"),
        (f"{CLASSIFY} -o no/out.csv", "there is no folder"),
        (f"{CLASSIFY} --shards 2", "needs --scheduler"),
        ("classify - - --label kind", "only one of the tables"),
        ("predict train.csv in.csv", "not a nearkin model"),
        ("predict absent in.csv", "does not exist"),
    ],
)
def test_a_mistake_gets_a_message_and_no_output(run, command, message):
    given("a,c\n0,0\n")
    result = run(command, fails=True)
    assert message in result.stderr
    assert not result.stdout


def test_a_missing_extra_gives_the_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    monkeypatch.delitem(sys.modules, "nearkin.distributed", raising=False)
    given("a,b\n0,0\n")
    result = run(f"{CLASSIFY} --scheduler unused", fails=True)
    assert 'pip install ".[dask]"' in result.stderr


def test_help_lists_the_methods_without_importing_scikit_learn():
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", "classify", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in result.stdout for name in METHODS)
    assert "nearkin.cli" in result.stderr
    assert not re.search(r"sklearn|scipy|pyarrow", result.stderr)


def test_the_demo_prints_its_accuracy_and_time(run):
    printed = run("demo").stdout
    assert float(re.search(r"Accuracy: ([\d.]+)%", printed)[1]) > 97
    assert re.search(r"Time: [\d.]+ s", printed)


def test_nan_euclidean_sees_the_gaps(run):
    # With the median of b, which is 0, in its place, the first query would be nearest to "low".
    Path("gaps.csv").write_text("a,b,kind\n0,0,low\n1,0,low\n4,0,low\n5,90,high\n9,,high\n")
    Path("new.csv").write_text("a,b\n5,\n9,0\n")
    options = "--label kind --metric nan_euclidean"
    result = run(f"classify gaps.csv new.csv -k 1 {options}")
    assert result.labels == ["high", "high"]
    assert "Filled" not in result.stderr
    compared = run(f"compare gaps.csv --method knn --method perceptron {options} --report r.html")
    assert "could not run" not in compared.stdout
