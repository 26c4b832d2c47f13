"""A real cluster of two worker processes on the loopback interface."""

import io
import os
from pathlib import Path

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

import nearkin
from nearkin.batch.job import Target, run_job
from nearkin.batch.judge import Judge
from nearkin.batch.queries import Settings
from nearkin.classifiers.catalogue import METHODS
from nearkin.cli import main
from nearkin.model.table_model import TableModel
from nearkin.tables import block
from nearkin.tables.sources import Source

pytest.importorskip("distributed")

import dask.array as da
import dask.dataframe as dd
import pandas as pd
from dask.core import get_dependencies
from distributed import Client, LocalCluster

from nearkin import distributed

RANDOM = np.random.default_rng(0)
# Few distinct values, so that neighbours tie across shards; and sorted, so that a metric fitted
# on one shard would differ from that of another.
X = np.sort(RANDOM.integers(0, 4, (300, 3)) * [1.0, 10, 100], axis=0)
X[:, 1] = RANDOM.permutation(X[:, 1])
Y = RANDOM.choice(["ash", "elm", "oak"], 300)
QUERIES = RANDOM.integers(0, 8, (2000, 3)) * [0.5, 5, 50]
MODEL = nearkin.KNeighborsClassifier(7, metric="seuclidean", weights="distance").fit(X, Y)
LOCAL = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, memory_limit="2GB", **LOCAL) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Give a model and an input of twenty blocks, and return the output of one process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(block, "BLOCK_ROWS", 100)
    nearkin.save(MODEL, "m")
    np.save("in.npy", QUERIES)
    return predict("in.npy").stdout


def predict(*arguments):
    return CliRunner().invoke(
        main, ["predict", "m", "--shares", *arguments], catch_exceptions=False
    )


@pytest.mark.parametrize("shards", [[], ["--shards", "3"]])
def test_the_command_writes_the_bytes_of_one_process(client, job, shards):
    assert len(job.splitlines()) == 2001
    assert predict("in.npy", "--scheduler", client.scheduler.address, *shards).stdout == job
    left = client.run(
        lambda dask_worker: [name for name in dask_worker.plugins if "nearkin" in name]
    )
    assert not any(left.values())


def test_shards_decline_and_explain_as_one_process_does(client, job):
    nearkin.save(nearkin.RejectingClassifier(MODEL).fit(X, Y), "m")
    alone = predict("in.npy", "--explain", "2").stdout
    assert all(word in alone for word in ("low margin", "out of domain", "neighbor_2_share"))
    cluster = ["--scheduler", client.scheduler.address, "--shards", "3"]
    assert predict("in.npy", "--explain", "2", *cluster).stdout == alone


@pytest.mark.parametrize(
    ("metric", "params", "shards"),
    [
        ("euclidean", None, 1),
        ("mahalanobis", None, 4),
        ("dissipative", {"per_class": True}, 3),
        ("braycurtis", None, 2),
        ("manhattan", None, 50),  # each smaller than k
    ],
)
def test_an_array_gets_the_labels_of_one_process(client, metric, params, shards):
    model = nearkin.KNeighborsClassifier(7, metric=metric, metric_params=params)
    model.fit(X, Y, sample_weight=np.arange(300) % 3)
    labels = distributed.predict(model, da.from_array(QUERIES, (700, 2)), shards=shards)
    assert labels.compute().tolist() == model.predict(QUERIES).tolist()


@pytest.mark.parametrize("shards", [1, 2])
def test_a_data_frame_is_matched_by_name_and_keeps_its_index(client, shards):
    model = nearkin.KNeighborsClassifier().fit(pd.DataFrame(X, columns=list("abc")), Y)
    frame = pd.DataFrame(QUERIES, range(5, 2005), list("abc"))
    shuffled = dd.from_pandas(frame.assign(row=frame.index)[["c", "row", "a", "b"]], npartitions=4)
    kept = shuffled[shuffled.row > 600]  # which empties a partition
    labels = distributed.predict(model, kept, shards=shards).compute()
    assert labels.index.tolist() == list(range(601, 2005))
    assert labels.tolist() == model.predict(frame.loc[601:]).tolist()


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_each_row_of_a_frame_from_files_gets_its_own_label(client, tmp_path, form, shards):
    model = nearkin.KNeighborsClassifier().fit(pd.DataFrame(X, columns=list("abc")), Y)
    frame = pd.DataFrame(QUERIES, columns=list("abc"))
    frame["own"] = model.predict(frame)
    for part in range(4):  # each is indexed from 0 when it is read
        getattr(frame[part::4], f"to_{form}")(tmp_path / f"{part}.{form}", index=False)
    rows = getattr(dd, f"read_{form}")(f"{tmp_path}/*.{form}")
    labelled = rows.assign(found=distributed.predict(model, rows, shards=shards))
    result = labelled[["own", "found"]].compute()
    assert result.own.tolist() == [label for part in range(4) for label in frame.own[part::4]]
    assert result.found.tolist() == result.own.tolist()
    assert labelled.head(9).found.tolist() == frame.own[:36:4].tolist()


@pytest.mark.parametrize("shards", [1, 2])
def test_a_regression_on_a_mixed_table_gives_the_values_of_one_process(client, job, shards):
    frame = pd.DataFrame({"size": QUERIES[:, 0], "tree": RANDOM.choice(Y, 2000)})
    values = QUERIES[:300, 1] + RANDOM.random(300)
    model = nearkin.TableRegressor(nearkin.KNeighborsRegressor(7)).fit(frame[:300], values)
    found = distributed.predict(model, dd.from_pandas(frame, npartitions=3), shards=shards)
    np.testing.assert_allclose(found.compute(), model.predict(frame), rtol=1e-14)
    nearkin.save(model, "m")
    frame.to_csv("in.csv", index=False)
    alone, spread = (
        CliRunner().invoke(main, ["predict", "m", "in.csv", "--explain", "2", *options]).stdout
        for options in ([], ["--scheduler", client.scheduler.address, "--shards", str(shards)])
    )
    alone, spread = pd.read_csv(io.StringIO(alone)), pd.read_csv(io.StringIO(spread))
    assert len(alone) == 2000
    pd.testing.assert_frame_equal(spread, alone, rtol=1e-12)


def test_no_task_on_a_frame_needs_two_shards():
    rows = dd.from_pandas(pd.DataFrame(QUERIES), npartitions=2)
    labelled = rows.assign(found=distributed.predict(MODEL, rows, shards=3)).optimize()
    graph = dict(labelled.__dask_graph__())
    needs = [[key for key in get_dependencies(graph, task) if "Shard" in key[0]] for task in graph]
    assert sorted(map(len, filter(None, needs))) == [1] * 6


def test_a_cluster_with_no_workers_is_asked_for_them(job):
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOCAL) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="50ms")
        cluster_options = ["--scheduler", cluster.scheduler_address, "--shards", "2"]
        assert predict("in.npy", *cluster_options).stdout == job


@pytest.mark.parametrize("method", [name for name in METHODS if name != "knn"])
def test_other_methods_run_whole_and_refuse_shards(client, method):
    model = METHODS[method].make().fit(X, Y)
    queries = da.from_array(QUERIES, 500)
    assert distributed.predict(model, queries).compute().tolist() == model.predict(QUERIES).tolist()
    with pytest.raises(ValueError, match="Only k-NN"):
        distributed.predict(model, queries, shards=2)


def test_the_model_reaches_each_worker_once(client, tmp_path):
    log = str(tmp_path / "arrivals")

    class Logged(nearkin.KNeighborsClassifier):
        def __setstate__(self, state):
            vars(self).update(state)
            with open(log, "a") as file:
                print(os.getpid(), file=file)

    judge = Judge.of(TableModel.of(Logged().fit(X, Y)))
    with distributed.cluster_search(judge, client.scheduler.address, None) as search:
        assert len(list(search(iter(np.split(QUERIES, 20))))) == 20
    arrivals = Path(log).read_text().split()
    assert [arrivals.count(str(pid)) for pid in client.run(os.getpid).values()] == [1, 1]


def test_references_too_large_for_a_worker_are_sharded_unasked(client, monkeypatch):
    assert distributed._shards_needed(MODEL, client) == 1
    monkeypatch.setattr(distributed, "_SHARE_OF_WORKER", X.nbytes / 2.5 / 2e9)
    assert distributed._shards_needed(MODEL, client) == 3


def test_the_files_before_a_faulty_one_are_finished(client, job):
    Path("bad.csv").write_text("1,2,3\n1,2,oops\n4,5,6\n")
    result = predict("in.npy", "bad.csv", "-o", "out/", "--scheduler", client.scheduler.address)
    assert "oops" in result.stderr
    assert Path("out/in.csv").read_text() == job


@pytest.mark.parametrize("shards", [1, 2])
def test_a_worker_killed_in_mid_job_costs_no_row(client, job, shards):
    client.wait_for_workers(2)
    victims = list(client.run(os.getpid).values())[:1]

    def kill(rows, share):
        if rows >= 500 and victims:
            psutil.Process(victims.pop()).kill()

    target = Target("out.csv", "csv", [Source("in.npy")])
    model = TableModel.of(MODEL)
    with distributed.cluster_search(Judge.of(model), client.scheduler.address, shards) as search:
        run_job(model, Judge.of(model), [target], Settings(shares=True), search, kill)
    assert not victims
    assert Path("out.csv").read_text() == job


@pytest.mark.parametrize("method", ["knn", "charged", "radius", "perceptron"])
def test_queries_may_arrive_at_any_byte_offset(method):
    rows = np.random.default_rng(0).random((60, 3))
    shifted = np.frombuffer(b"\0" + rows.tobytes(), offset=1).reshape(rows.shape)
    judge = Judge.of(TableModel.of(METHODS[method].make().fit(rows, rows.argmax(axis=1))))
    found, wanted = (judge(each).assessment.verdict.shares for each in (shifted, rows))
    assert not shifted.flags.aligned
    assert np.array_equal(found, wanted)
