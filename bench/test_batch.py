"""`nearkin predict` from Parquet to Parquet: its rate, its memory, and the cost of a huge job.

NEARKIN_BENCH_ROWS sets the rows of the large input, 20 million by default (2.6 GB of temporary
disk). The small input has a tenth of them.
"""

import os
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearkin

ROWS = int(os.environ.get("NEARKIN_BENCH_ROWS", 20_000_000))
PEER_ROWS = min(ROWS, 100_000)
NAMES = [f"x{feature}" for feature in range(16)]
K, N_CLASSES, ROW_GROUP = 10, 10, 2**20
TITLE = f"Parquet to Parquet, {ROWS:,} rows against 100,000 x 16"

# The command, which then prints its peak memory. A parent's getrusage would count its own too.
COMMAND = """
import sys
from nearkin.cli import main
main(sys.argv[1:], standalone_mode=False)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def references(n_rows):
    X = np.random.default_rng(0).standard_normal((n_rows, len(NAMES)))
    return X, X[:, :N_CLASSES].argmax(axis=1)


def write_input(path, n_rows):
    random = np.random.default_rng(1)
    schema = pa.schema([("id", pa.int64()), *((name, pa.float64()) for name in NAMES)])
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, n_rows, ROW_GROUP):
            ids = np.arange(start, min(start + ROW_GROUP, n_rows))
            features = random.standard_normal((ROW_GROUP, len(NAMES)))[: len(ids)]
            writer.write_table(pa.table([ids, *features.T], schema=schema))
    return path


def matrix(rows):
    return np.column_stack([rows[name].to_numpy() for name in NAMES])


def run_command(model, source, output, *options):
    """Return the seconds of the whole process, start-up included, and its peak in MB."""
    arguments = [sys.executable, "-c", COMMAND, "predict", model, source, "-o", output, *options]
    started = time.perf_counter()
    peak = subprocess.run(arguments, stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - started, int(peak) * 1024 / 1e6


def saved_model(folder, n_references):
    model = nearkin.KNeighborsClassifier(K).fit(*references(n_references))
    nearkin.save(model, folder / f"{n_references}.nearkin")
    return model, folder / f"{n_references}.nearkin"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    yield folder
    for path in folder.iterdir():
        path.unlink()


def test_command(race, note, folder):
    model, saved = saved_model(folder, 100_000)
    small = write_input(folder / "small.parquet", ROWS // 10)
    large = write_input(folder / "large.parquet", ROWS)
    output = folder / "out.parquet"
    small_peak = run_command(saved, small, output)[1]
    runs = []
    race(TITLE, "nearkin", lambda: runs.append(run_command(saved, large, output)), target=4)
    seconds, large_peak = min(runs)

    queries = matrix(pq.read_table(small))
    model.predict(queries[:100_000])  # the index prepares itself on first use
    started = time.perf_counter()
    labels = model.predict(queries)
    memory_rate = len(queries) / (time.perf_counter() - started)
    written = pq.read_table(output, columns=["prediction"])["prediction"]
    assert len(written) == ROWS
    assert np.array_equal(written[: len(labels)], labels)
    note(
        f"{TITLE} (targets: under 600 MB, equal peaks, 0.8 of the rate in memory)",
        rows_per_second=round(ROWS / seconds),
        share_of_rate_in_memory=ROWS / seconds / memory_rate,
        peak_mb=round(large_peak),
        peak_mb_at_a_tenth=round(small_peak),
    )


def peer_neighbours(name, X):
    """Return a function that gives the rows of the K nearest, by the peer's quickest way."""
    if name == "faiss":
        index = pytest.importorskip("faiss").IndexFlatL2(X.shape[1])
        index.add(X.astype(np.float32))
        return lambda queries: index.search(queries.astype(np.float32), K)[1]
    module = {"scikit-learn": "sklearn", "scikit-learn-intelex": "sklearnex"}[name]
    peer = pytest.importorskip(f"{module}.neighbors").NearestNeighbors
    search = peer(n_neighbors=K, algorithm="brute", n_jobs=-1).fit(X.astype(np.float32))
    return lambda queries: search.kneighbors(queries.astype(np.float32), return_distance=False)


@pytest.mark.parametrize("peer", ["faiss", "scikit-learn", "scikit-learn-intelex"])
def test_pyarrow_loop_around_a_peer(race, folder, peer):
    X, y = references(100_000)
    neighbours = peer_neighbours(peer, X)
    source = write_input(folder / "slice.parquet", PEER_ROWS)
    schema = pa.schema(
        [("id", pa.int64()), ("prediction", pa.int64()), ("confidence", pa.float64())]
    )

    def loop():
        with pq.ParquetWriter(folder / "peer.parquet", schema) as writer:
            for rows in pq.ParquetFile(source).iter_batches():
                cells = y[neighbours(matrix(rows))] + N_CLASSES * np.arange(len(rows))[:, None]
                votes = np.bincount(cells.ravel(), minlength=len(rows) * N_CLASSES)
                votes = votes.reshape(-1, N_CLASSES)
                columns = [rows["id"], votes.argmax(axis=1), votes.max(axis=1) / K]
                writer.write_table(pa.table(columns, schema=schema))

    race(TITLE, peer, loop, target=4, scale=ROWS / PEER_ROWS)


def test_slice_of_a_huge_job(note, folder):
    """One process and a Dask cluster on a slice of 100 million rows against 1 million."""
    distributed = pytest.importorskip("distributed")
    n_rows = ROWS // 20
    saved = saved_model(folder, 1_000_000)[1]
    source = write_input(folder / "huge.parquet", n_rows)
    alone = folder / "alone.parquet"

    def report(title, seconds):
        note(
            f"{n_rows:,} rows against 1,000,000 x 16, {title}",
            seconds=seconds,
            rows_per_second=round(n_rows / seconds),
            extrapolated_hours_for_100_million=seconds * 1e8 / n_rows / 3600,
        )

    report("one process", run_command(saved, source, alone)[0])
    n_workers = len(os.sched_getaffinity(0))
    with distributed.LocalCluster(
        n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        for shards in sorted({1, n_workers}):
            options = ["--scheduler", cluster.scheduler_address, "--shards", str(shards)]
            seconds = run_command(saved, source, folder / "dask.parquet", *options)[0]
            assert pq.read_table(folder / "dask.parquet").equals(pq.read_table(alone))
            report(f"{n_workers} Dask workers, {shards} shards", seconds)
