"""Declining, the domain, explanations, comparison and the report, through the command."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import nearkin
from nearkin.classifiers.catalogue import METHODS

KNN = "--label kind --metric euclidean -k 2"


def overlapping(name, n_rows, seed, labels=("a", "b")):
    """Two Gaussians, two deviations apart, whose Bayes error is 16%."""
    random = np.random.default_rng(seed)
    classes = random.integers(0, 2, n_rows)
    points = random.normal(size=(n_rows, 2)) + classes[:, None] * [2, 0]
    frame = pd.DataFrame(points, columns=["x", "y"]).assign(kind=np.array(labels)[classes])
    frame.to_parquet(name)
    return frame


@pytest.mark.parametrize("method", METHODS)
def test_a_far_row_is_marked_and_still_answered(run, iris, method):
    held = iris[1][:2].copy()
    held.iloc[1, 0] = 1000
    held.to_csv("in.csv", index=False)
    result = run(f"classify iris.csv in.csv --label kind --method {method}")
    assert [row["out_of_domain"] for row in result.rows] == ["false", "true"]
    assert all(result.labels)
    assert "unlike the training rows: 1 row" in result.stderr


def test_a_model_from_python_has_a_domain_if_it_kept_its_rows(run):
    Path("in.csv").write_text("0.5\n50\n")
    X, y = [[0], [1], [2]], [0, 0, 1]
    nearkin.save(nearkin.KNeighborsClassifier(1).fit(X, y), "knn")
    nearkin.save(nearkin.PerceptronClassifier().fit(X, y), "line")
    assert [row["out_of_domain"] for row in run("predict knn in.csv").rows] == ["false", "true"]
    assert [row["out_of_domain"] for row in run("predict line in.csv").rows] == ["", ""]


@pytest.mark.parametrize("options", ["", "--select edited -k 99", "--method hypersurface"])
@pytest.mark.parametrize("labels", [("a", "b"), (-1, 1)])
def test_max_error_holds_and_a_declined_row_says_why(run, options, labels):
    overlapping("train.parquet", 2000, 0, labels)
    queries = overlapping("in.parquet", 2000, 1, labels)
    queries.loc[0, "y"] = 1000
    queries.to_parquet("in.parquet")
    run(f"fit train.parquet --label kind --max-error 10% -o m {options}")
    stated = run("predict m in.parquet -o out.parquet").stderr
    out = pd.read_parquet("out.parquet")
    answered = out.prediction.notna()
    assert out.reason.isna().equals(answered)
    assert out.confidence.notna().equals(answered)
    assert out.reason[0] == "out of domain"
    assert set(out.reason.dropna()) == {"out of domain", "low margin"}
    n_wrong = (out.prediction != queries.kind)[answered].sum()
    assert 400 < answered.sum() < 1900
    assert n_wrong <= binom.ppf(0.99, answered.sum(), 0.1)
    assert f"answers given: {1 - n_wrong / answered.sum():.2%}" in stated
    assert np.isin(nearkin.load("m").predict(queries), labels).tolist() == answered.tolist()


def test_a_model_that_would_decline_everything_is_not_saved(run):
    result = run("fit train.csv --label kind --max-error 0.01 -o m", fails=True)
    assert "Allow more error" in result.stderr
    assert not Path("m").exists()


def test_explain_lists_the_voters_by_hand(run):
    Path("in.csv").write_text("a,b\n9,11\n,\n0,0\n")
    first, empty, twin = run(f"classify train.csv in.csv {KNN} --explain 3").rows
    assert [first[f"neighbor_{rank}_id"] for rank in (1, 2, 3)] == ["t5", "t4", ""]
    assert first["neighbor_2_label"] == "high"
    assert float(first["neighbor_2_distance"]) == 3
    assert float(first["neighbor_1_share"]) == pytest.approx(3 / (3 + 2**0.5))
    assert empty["neighbor_1_id"] == ""
    assert (twin["neighbor_1_share"], twin["neighbor_2_id"]) == ("1", "")


def test_explain_names_rows_by_their_line_and_follows_a_selector(run):
    Path("train.csv").write_text("a,kind\n0,x\n1,x\n2,y\n\n3,x\n4,x\n20,y\n21,y\n22,y\n23,y\n")
    Path("in.csv").write_text("a\n2.2\n")
    command = "classify train.csv in.csv --label kind -k 1 --explain 1"
    assert run(command).rows[0]["neighbor_1_id"] == "line 4"
    assert run(f"{command} --select edited").rows[0]["neighbor_1_id"] == "line 6"


@pytest.mark.parametrize("method", METHODS)
def test_every_method_explains_or_says_why_not(run, iris, method):
    has_voters = method not in ("hypersurface", "perceptron")
    run(f"fit iris.csv --label kind --method {method} -o m")
    result = run("predict m held.csv --explain 2", fails=not has_voters)
    if has_voters:
        assert len(result.rows) == 75
        assert {row["neighbor_1_label"] for row in result.rows} <= {"", *iris[0].kind}
    else:
        assert "--explain" in result.stderr


def test_compare_ranks_every_method_and_its_command_runs(run, iris):
    iris[0].assign(lot=np.arange(75) // 3).to_csv("my iris.csv", index=False)
    options = ["--label", "kind", "--group", "lot", "--set", "class_weight=balanced", "-k", "3"]
    printed = run("compare", "my iris.csv", *options).stdout
    assert all(f"\n{name} " in printed for name in METHODS)
    assert "5 folds of whole groups" in printed
    assert "Bayes error" in printed
    _, *command = shlex.split(printed.splitlines()[-1])
    assert command[command.index("--group") + 1] == "lot"
    run(*command)
    chosen = run("fit", "my iris.csv", *options, "--method", "auto", "-o", "auto")
    assert f"Fitted {command[command.index('--method') + 1]} " in chosen.stderr
    assert Path("auto").read_bytes() == Path("model.nearkin").read_bytes()


def test_the_fit_command_keeps_a_column_named_like_a_default(run, iris):
    iris[0].assign(median=np.arange(75) // 3).to_csv("iris.csv", index=False)
    printed = run("compare iris.csv --label kind --method knn --group median").stdout
    assert printed.endswith("--method knn --group median -o model.nearkin\n")


def test_groups_keep_replicates_from_vouching_for_each_other(run):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(100, 3)), columns=list("abc"))
    frame = frame.assign(kind=random.integers(0, 2, 100), series=range(100))
    replicates = [frame.assign(a=frame.a + 1e-6 * run) for run in range(4)]
    pd.concat(replicates).to_csv("train.csv", index=False)

    def accuracy(options):
        printed = run(f"compare train.csv --label kind --method knn {options}").stdout
        return float(printed.split("\nknn")[1].split("%")[0])

    assert accuracy("--ignore series") > 90
    assert accuracy("--group series") < 65


def test_copies_are_counted_and_held_out_together(run):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 3)), columns=list("abc"))
    pd.concat([frame.assign(kind=np.arange(150) % 2)] * 3).to_csv("train.csv", index=False)
    result = run("compare train.csv --label kind --method knn")
    assert "Found 300 copies" in result.stderr
    assert 38 < float(result.stdout.split("\nknn")[1].split("%")[0]) < 62
    refusal = run("fit train.csv --label kind --max-error 5% -o m", fails=True).stderr
    assert "The 150 held-out rows show no margin" in refusal


@pytest.mark.parametrize(("n_columns", "doubtful"), [(4, False), (10, True)])
def test_the_command_says_when_it_cannot_tell_copies_from_chance(run, n_columns, doubtful):
    bits = np.random.default_rng(0).integers(2, size=(1000, n_columns))
    pd.DataFrame(bits).add_prefix("q").assign(kind=bits[:, 0]).to_csv("train.csv", index=False)
    said = run("fit train.csv --label kind -k 3 --metric euclidean -o m").stderr
    assert "Found" not in said
    assert ("cannot tell" in said and "--group" in said) == doubtful


def test_the_model_is_saved_even_if_the_report_fails(run, monkeypatch):
    def fail(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr("nearkin.evaluation.report.html_report", fail)
    assert "memory" in run("fit train.csv --label kind -o m --report r.html", fails=True).stderr
    assert run("predict m train.csv").labels == ["low"] * 3 + ["high"] * 2


@pytest.mark.parametrize("command", ["compare --method knn", "fit -o m --select condensed"])
def test_the_report_names_rows_and_keeps_text_as_text(run, command):
    pytest.importorskip("matplotlib")
    frame = overlapping("train.parquet", 200, 0, ["<b>a", "b"])
    frame.assign(id=[f"<i>{row}" for row in range(200)]).to_parquet("train.parquet")
    run(f"{command} train.parquet --label kind --report r.html")
    page = Path("r.html").read_text()
    assert "<td>&lt;b&gt;a</td>" in page
    assert "<td>&lt;i&gt;" in page
    assert "<i>1" not in page


def test_fingerprints_take_no_half_bit_and_refuse_a_count(run):
    Path("train.csv").write_text("a,b,kind\n0,1,x\n0,1,x\n1,0,y\n1,1,y\n?,1,x\n")
    Path("in.csv").write_text("a,b\n?,1\n")
    run("fit train.csv --label kind --metric tanimoto -k 1 -o m")
    assert run("predict m in.csv").labels == ["x"]
    Path("in.csv").write_text("a,b\n0,1\n1,2\n")
    assert 'in.csv, line 3, column "b" is 2' in run("predict m in.csv", fails=True).stderr
    refusal = run("fit in.csv --label a --metric tanimoto -o other", fails=True)
    assert 'in.csv, line 3, column "b" is 2' in refusal.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--max-error 5", "not a share"),
        ("--max-error nan", "not a share"),
        ("--report train.csv", "does not end with .html"),
        ("--report no/r.html", "there is no folder"),
        ("--report r.html -o r.html", "written as .csv"),
        ("--group lot", 'no column "lot"'),
        ("--method perceptron --explain 1", "no voters"),
    ],
)
def test_a_mistake_gets_a_message(run, options, message):
    assert message in run(f"classify train.csv train.csv --label kind {options}", fails=True).stderr
