import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from scipy.spatial.distance import cdist

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(60, 3)) * [1, 10, 100], RANDOM.normal(size=(25, 3)) * [1, 10, 100]


def pairs(result):
    return pyarrow.csv.read_csv(io.BytesIO(result.stdout_bytes)).to_pandas()


@pytest.fixture(autouse=True)
def tables(run, monkeypatch):
    monkeypatch.setattr("nearkin.tables.block.BLOCK_ROWS", 10)
    monkeypatch.setattr("nearkin.batch.pairs._PAIRS_AT_ONCE", 20)
    for name, rows in {"known.csv": X, "new.csv": QUERIES}.items():
        pd.DataFrame(rows, columns=list("abc")).to_csv(name, index_label="id")


def test_by_default_five_are_listed_with_the_columns_on_one_scale(run):
    found = pairs(run("neighbors known.csv new.csv"))
    distances = cdist(QUERIES, X, "seuclidean", V=X.var(axis=0, ddof=1))
    assert list(found) == ["query", "rank", "neighbor", "distance"]
    assert found["query"].tolist() == np.repeat(range(25), 5).tolist()
    assert found["rank"].tolist() == [1, 2, 3, 4, 5] * 25
    assert found.neighbor.tolist() == distances.argsort()[:, :5].ravel().tolist()


@pytest.mark.parametrize(("limit", "k"), [("--radius 30", 99), ("--radius 30 -k 2", 2)])
def test_with_no_input_each_row_gets_the_others(run, limit, k):
    found = pairs(run(f"neighbors known.csv --metric euclidean {limit}"))
    distances = cdist(X, X) + np.diag([np.inf] * 60)
    wanted = [
        (query, row)
        for query, own in enumerate(distances)
        for row in own.argsort()[:k]
        if own[row] <= 30
    ]
    assert list(zip(found["query"], found.neighbor, strict=True)) == wanted
    np.testing.assert_allclose(found.distance, distances[found["query"], found.neighbor])


@pytest.mark.parametrize("as_strings", [True, False])
@pytest.mark.parametrize("shared", [9, 8, 7, 3])
def test_a_similarity_threshold_includes_its_boundary(run, as_strings, shared):
    bits = np.arange(40) < np.array([[10], [shared], [shared - 1]])
    table = pd.DataFrame(bits * 1).add_prefix("bit")
    if as_strings:
        table = table.astype(str).sum(axis=1).to_frame("fingerprint")
    table.insert(0, "name", ["asked", "near", "far"])
    table[1:].assign(active=[1, 0]).to_csv("known.csv", index=False)
    table[:1].to_csv("new.csv", index=False)
    (row,) = run(f"neighbors known.csv new.csv --min-similarity 0.{shared} --label active").rows
    assert (row["query"], row["neighbor"], row["neighbor_label"]) == ("asked", "near", "1")
    assert row["similarity"] == f"0.{shared}"


def test_rows_with_no_id_are_named_by_their_line(run):
    Path("known.csv").write_text("a\n0\n\n1\n9\n")
    found = pairs(run("neighbors known.csv -k 1"))
    assert (found["query"] + ", " + found.neighbor).tolist() == [
        "line 2, line 4",
        "line 4, line 2",
        "line 5, line 4",
    ]


def test_a_folder_job_resumes_and_refuses_another_search(run):
    run("neighbors known.csv new.csv -o out/")
    assert Path("out/new.csv").read_text() == run("neighbors known.csv new.csv").stdout
    assert "1 of 1 files" in run("neighbors known.csv new.csv -o out/").stderr
    assert "another model" in run("neighbors known.csv new.csv -k 2 -o out/", fails=True).stderr


def test_a_metric_with_no_similarity_refuses_that_threshold(run):
    assert "no similarity" in run("neighbors known.csv --min-similarity 0.9", fails=True).stderr


@pytest.mark.parametrize("metric", ["learned", "dissipative"])
def test_a_metric_that_learns_from_labels_is_refused(run, metric):
    assert "--explain" in run(f"neighbors known.csv --metric {metric}", fails=True).stderr
