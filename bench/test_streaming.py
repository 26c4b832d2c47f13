"""What the command spends around the search: on a long mixed table, and on a very wide one.

NEARKIN_BENCH_ROWS sets the rows of the long one, 5 million by default (0.5 GB of temporary disk).
"""

import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin
from nearkin.batch.job import Target, run_job
from nearkin.batch.judge import Judge, Outcome
from nearkin.batch.queries import Settings
from nearkin.estimators.base import Verdict
from nearkin.tables.block import Reading
from nearkin.tables.sources import list_sources, read_table
from nearkin.trust.assessment import Assessment

ROWS = int(os.environ.get("NEARKIN_BENCH_ROWS", 5_000_000))
PEER_ROWS = min(ROWS, 500_000)
TITLE = f"adult, {ROWS:,} rows, CSV to CSV with no search"


@pytest.fixture(scope="module")
def adult(pytestconfig):
    folder = pytestconfig.getoption("--data")
    if folder is None or not (path := folder / "tables" / "adult.parquet").exists():
        pytest.skip("tables/adult.parquet needs --data")
    table = pd.read_parquet(path)
    return table.drop(columns="target"), table.target.to_numpy()


def repeated(path, table, n_rows):
    header, *lines = table.to_csv(index=False).encode().splitlines(keepends=True)
    whole = b"".join(lines)
    with open(path, "wb") as file:
        file.writelines([header, *[whole] * (n_rows // len(lines)), *lines[: n_rows % len(lines)]])
    return str(path)


def first_class(matrices):
    """Stand in for the search."""
    for matrix in matrices:
        no_row = np.zeros(len(matrix), bool)
        verdict = Verdict(no_row.astype(np.intp), np.full((len(matrix), 2), 0.625), None)
        yield Outcome(Assessment(verdict, no_row, no_row), None, False, None, 0)


def test_encoding(race, adult, tmp_path):
    model = nearkin.TableClassifier(nearkin.KNeighborsClassifier()).fit(*adult)
    source, output = repeated(tmp_path / "in.csv", adult[0], ROWS), str(tmp_path / "out.csv")
    target = Target(output, "csv", list_sources([source]))
    totals = race(
        TITLE,
        "nearkin",
        lambda: run_job(model, Judge.of(model), [target], Settings(), first_class),
        target=2,
    )
    assert totals.rows == ROWS
    os.remove(source)


@pytest.mark.parametrize("engine", ["c", "pyarrow"])
def test_pandas_with_a_column_transformer(race, adult, tmp_path, engine):
    """Arrow's engine takes no chunks, so it holds the whole file."""
    X, y = adult
    numbers = X.select_dtypes("number").columns
    words = X.columns.difference(numbers)
    source = repeated(tmp_path / "in.csv", X, PEER_ROWS)
    options = {"engine": engine, "dtype": dict.fromkeys(words, "category")}
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32), words),
    ).fit(pd.read_csv(source, nrows=len(X)))

    def loop():
        chunks = (
            pd.read_csv(source, chunksize=2**16, **options)
            if engine == "c"
            else [pd.read_csv(source, **options)]
        )
        for position, chunk in enumerate(chunks):
            n_rows = len(encoder.transform(chunk))
            answers = {"prediction": y[0], "confidence": 0.625, "out_of_domain": False}
            pd.DataFrame(answers | {"missing_values": 0}, range(n_rows)).to_csv(
                tmp_path / "out.csv",
                index=False,
                header=not position,
                mode="a" if position else "w",
            )

    race(TITLE, f"pandas ({engine}) and ColumnTransformer", loop, target=2, scale=ROWS / PEER_ROWS)


def peak_mb(*arguments):
    with psutil.Popen([sys.executable, "-m", "nearkin", *arguments], stderr=subprocess.PIPE) as job:
        peak = 0
        while job.poll() is None:
            peak = max(peak, job.memory_info().rss)
            time.sleep(0.01)
        assert not job.returncode, job.stderr.read()
    return round(peak / 1e6)


def test_memory(note, adult, tmp_path):
    """The whole command, with a text in each row that no other row has."""
    X, y = adult
    model = nearkin.TableClassifier(nearkin.KNeighborsClassifier()).fit(X[:500], y[:500])
    nearkin.save(model, saved := tmp_path / "model")
    peaks = {}
    for name, n_rows in {"peak_mb_at_a_tenth": ROWS // 10, "peak_mb": ROWS}.items():
        table = pa.table(X).take(np.arange(n_rows) % len(X))
        texts = pa.array(np.arange(n_rows)).cast(pa.string())
        pyarrow.csv.write_csv(
            table.append_column("note", pc.binary_join_element_wise("row", texts, " ")),
            source := tmp_path / "in.csv",
        )
        peaks[name] = peak_mb("predict", saved, source, "-o", tmp_path / "out.csv")
        source.unlink()
    note(f"adult, {ROWS:,} rows, nearkin predict (target: equal peaks)", **peaks)


@pytest.mark.parametrize("form", ["csv", "parquet", "npy"])
def test_wide(note, tmp_path, form):
    X = np.random.default_rng(0).normal(size=(1000, 20_000)).round(3)
    names, path = [f"x{column}" for column in range(X.shape[1])], str(tmp_path / f"in.{form}")
    known = X[:500] if form == "npy" else pd.DataFrame(X[:500], columns=names)
    method = nearkin.KNeighborsClassifier(5, metric="euclidean")
    model = nearkin.TableClassifier(method).fit(known, np.arange(500) % 2)
    if form == "npy":
        np.save(path, X[500:])
    else:
        write = pyarrow.csv.write_csv if form == "csv" else pq.write_table
        write(pa.table(list(X[500:].T), names), path)
    (source,), output = list_sources([path]), str(tmp_path / "out.csv")

    def best(run):
        times = []
        for _ in range(2):
            started = time.perf_counter()
            run()
            times.append(time.perf_counter() - started)
        return min(times)

    python = best(lambda: model.estimator_.predict(X[500:]))
    reading = best(lambda: sum(map(len, read_table(source, Reading(), names))))
    job = best(
        lambda: run_job(model, Judge.of(model), [Target(output, "csv", [source])], Settings())
    )
    note(
        f"500 x 20,000, {form} (target: within 3x of Python, reading aside)",
        python_seconds=python,
        reading_seconds=reading,
        job_seconds=job,
        ratio_reading_aside=(job - reading) / python,
    )
