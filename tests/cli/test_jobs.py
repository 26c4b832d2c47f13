"""Whatever goes wrong, an output is whole or absent, and a folder holds one job."""

import ctypes
import os
import signal
import subprocess
import sys
import time
import tracemalloc
import uuid
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from filelock import FileLock
from systems import WINDOWS, not_on_windows, only_on_windows

from nearkin.batch.job import Target, run_job
from nearkin.batch.judge import Judge
from nearkin.batch.queries import Settings
from nearkin.model.file import load
from nearkin.tables import block
from nearkin.tables.sources import Source, list_sources

MANY_ROWS = "a,b\n" + "0.25,1.5\n9.25,9.5\n" * 300_000  # more than one block of text


@pytest.fixture(autouse=True)
def model(run):
    run("fit train.csv --label kind -k 1 -o m")


@pytest.fixture
def parts(run):
    Path("parts").mkdir()
    for part in range(3):
        Path(f"parts/p{part}.csv").write_text(f"id,a,b\nq{part},{part * 5},{part * 5}\n")


def files(folder="."):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "nearkin", *arguments], **options)


@pytest.mark.parametrize("name", ["in.csv", "in.parquet", "in.npy"])
def test_rows_keep_their_order_across_blocks(run, name):
    high = np.random.default_rng(0).random(2 * block.BLOCK_ROWS + 5) < 0.5
    frame = pd.DataFrame({"a": high * 9, "b": high * 9, "id": np.where(high, "=h,", "l")})
    frame["kind"] = np.where(high, "high", "low")
    frame.to_csv("in.csv", index=False) if name == "in.csv" else frame.to_parquet("in.parquet")
    np.save("in.npy", frame[["a", "b"]])
    result = run(f"predict m {name}")
    assert result.labels == frame.kind.tolist()
    if name != "in.npy":
        assert [row["id"] for row in result.rows] == np.where(high, "'=h,", "l").tolist()
        assert f"Accuracy: 100.00% ({len(high):,} of" in result.stderr


def test_memory_does_not_grow_with_the_input(run, monkeypatch):
    monkeypatch.setattr(block, "BLOCK_ROWS", 2000)
    peaks = []
    for n_rows in (40_000, 400_000):
        frame = pd.DataFrame(np.random.default_rng(0).random((n_rows, 2)), columns=["a", "b"])
        frame.to_parquet("in.parquet", use_dictionary=False, data_page_size=2**14)
        held, before = [], pa.total_allocated_bytes()

        def measure(rows, share, held=held, before=before):
            held.append(tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - before)

        tracemalloc.start()
        target = Target("out.csv", "csv", [Source("in.parquet")])
        run_job(load("m"), Judge.of(load("m")), [target], Settings(), progress=measure)
        tracemalloc.stop()
        peaks.append(max(held))
    assert peaks[1] < peaks[0] + 2**20


@pytest.mark.parametrize("output", ["-o out.csv", "-o out.parquet", "-o new.csv", ""])
def test_a_late_error_leaves_everything_as_it_was(run, output):
    Path("in.csv").write_text(MANY_ROWS + "1,oops\n")
    for name in ("out.csv", "out.parquet"):
        Path(name).write_text("earlier")
    before = files()
    result = run(f"predict m in.csv {output}", fails=True)
    assert 'line 600002, column "b": "oops"' in result.stderr
    assert (files(), result.stdout) == (before, "")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@not_on_windows("limit on the size of files")
def test_a_write_that_fails_leaves_everything_as_it_was(run, name):
    import resource

    Path("in.csv").write_text(MANY_ROWS[:90_004])
    Path(name).write_text("earlier")
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))  # as on a full disk
    try:
        result = run(f"predict m in.csv -o {name}", fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"{name}: File too large" in result.stderr
    assert files() == before


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_job_leaves_the_earlier_output(run, stop):
    if WINDOWS and stop != "SIGKILL":
        pytest.skip("Windows has no signal for one process")
    Path("out.csv").write_text("earlier")
    with start(
        *["predict", "m", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        preexec_fn=None if WINDOWS else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        job.stdin.write(MANY_ROWS.encode())  # the input stays open, so the job cannot end
        while not any(path.stat().st_size for path in Path().glob(".*.partial")):
            assert job.poll() is None
            time.sleep(0.02)
        job.kill() if stop == "SIGKILL" else job.send_signal(signal.Signals[stop])
    assert job.returncode
    assert Path("out.csv").read_text() == "earlier"
    assert stop == "SIGKILL" or not list(Path().glob(".*.partial"))


def test_an_input_is_never_overwritten(run, parts):
    (os.link if WINDOWS else os.symlink)("train.csv", "link.csv")
    before = files()
    for command in (
        "predict m train.csv -o ./train.csv",
        "predict m train.csv -o link.csv",
        "predict m train.csv -o m",
        "fit train.csv --label kind -o train.csv",
        "classify train.csv parts --label kind -o train.csv",
    ):
        assert "is also an input" in run(command, fails=True).stderr
    assert "in the input folder" in run("predict m parts -o parts/out/", fails=True).stderr
    assert "no job wrote" in run("predict m parts/p0.csv -o parts", fails=True).stderr
    assert files() == before
    assert sorted(os.listdir("parts")) == ["p0.csv", "p1.csv", "p2.csv"]


@not_on_windows("modes of files")
def test_a_replaced_output_keeps_its_permissions(run):
    Path("out.csv").touch(0o600)
    run("predict m train.csv -o out.csv")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


@only_on_windows
def test_a_replaced_output_keeps_its_access_list(run):
    def access(name):
        assert system.GetFileSecurityW(name, 4, found, len(found), ctypes.byref(size))
        return found.raw[: size.value]

    system, private = ctypes.windll.advapi32, ctypes.c_void_p()
    found, size = ctypes.create_string_buffer(999), ctypes.c_uint32()
    Path("out.csv").touch()
    usual = access("out.csv")
    system.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        "D:P(A;;FA;;;BA)(A;;FA;;;BU)", 1, ctypes.byref(private), None
    )
    assert system.SetFileSecurityW("out.csv", 4, private)
    wanted = access("out.csv")
    run("predict m train.csv -o out.csv")
    assert access("out.csv") == wanted != usual


@only_on_windows
def test_an_output_that_is_open_is_refused_before_the_work(run):
    Path("in.csv").write_text("a,b\n1,oops\n")
    with open("out.csv", "wb"):
        assert "Close it" in run("predict m in.csv -o out.csv", fails=True).stderr


def test_the_null_device_takes_an_output(run):
    assert "Wrote 5 rows" in run(f"predict m train.csv -o {os.devnull}").stderr


def test_a_reader_that_leaves_early_ends_the_job_quietly(run):
    Path("in.csv").write_text(MANY_ROWS)
    with start("predict", "m", "in.csv", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        job.stdout.close()
        assert b"rror" not in job.stderr.read()
    assert job.returncode == 1


def test_standard_streams_carry_bytes_and_utf_8_under_any_code_page(run):
    labels = ["жоқ", "a\x1a\r\nb"]  # a stream in text mode would end at \x1a, and change \r\n
    pq.write_table(pa.table({"a": [0, 9], "сынып": labels}), "t.parquet")
    with start(
        *["classify", "t.parquet", "-", "--label", "сынып", "-k", "1", "--format", "parquet"],
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        env={**os.environ, "PYTHONIOENCODING": "cp1252"},
    ) as job:
        output, said = job.communicate(Path("t.parquet").read_bytes())
    assert '"сынып"' in said.decode()
    assert pq.read_table(pa.BufferReader(output))["prediction"].to_pylist() == labels


@pytest.fixture
def output_of_another_group():
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user has one group")
    Path("out.csv").touch()
    os.chown("out.csv", -1, group := groups.pop())
    os.chmod("out.csv", 0o660)
    return group


@not_on_windows("groups of files")
def test_a_replaced_output_keeps_its_group(run, output_of_another_group):
    os.utime("out.csv", (0, 0))
    run("predict m train.csv -o out.csv")
    status = os.stat("out.csv")
    assert (status.st_gid, status.st_mode & 0o777) == (output_of_another_group, 0o660)
    assert status.st_mtime > 0


@not_on_windows("groups of files")
def test_another_group_does_not_inherit_access(run, output_of_another_group, monkeypatch):
    def forbidden(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "chown", forbidden)
    run("predict m train.csv -o out.csv")
    assert os.stat("out.csv").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd"])
@not_on_windows("paths to open streams")
def test_a_link_to_an_open_stream_is_written_and_not_replaced(run, folder):
    with open("log", "a") as log:
        print("before", file=log, flush=True)
        Path("stream").symlink_to(f"{folder}/{log.fileno()}")
        Path("out.csv").symlink_to("stream")
        run("predict m train.csv -o out.csv")
        print("after", file=log)
    assert Path("log").read_text() == f"before\n{run('predict m train.csv').stdout}after\n"


@pytest.mark.parametrize("form", ["csv", "parquet", "npy"])
@pytest.mark.parametrize("changed", [0, 1])
def test_an_input_that_is_rewritten_during_the_job_gives_no_output(monkeypatch, form, changed):
    monkeypatch.setattr(block, "BLOCK_ROWS", 100)
    frame, names = pd.DataFrame(np.ones((1000, 2)), columns=["a", "b"]), [f"0.{form}", f"1.{form}"]
    for name in names:
        np.save(name, frame) if form == "npy" else getattr(frame, f"to_{form}")(name, index=False)
    content, old = Path(names[changed]).read_bytes(), os.stat(names[changed])

    def rewrite(rows, share):
        if rows == 100:
            time.sleep(0.02)  # a tick of the file system's clock
            Path(names[changed]).write_bytes(content)
            if not WINDOWS:  # where only the time of modification tells
                os.utime(names[changed], ns=(old.st_atime_ns, old.st_mtime_ns))

    target = Target("out.csv", "csv", list_sources(names))
    with pytest.raises(ValueError, match=f"{names[changed]} changed during the job"):
        run_job(load("m"), Judge.of(load("m")), [target], Settings(), progress=rewrite)
    assert not Path("out.csv").exists()


def test_far_dates_and_binary_ids_are_carried_as_they_are(run):
    ids = [uuid.UUID(int=2**128 - 1 - row) for row in range(2)]
    dates = [datetime(9999, 12, 31, 23, 59, 59, 999_999), datetime(1, 1, 1)]
    table = pa.table(
        {
            "key": pa.array([each.bytes for each in ids], pa.uuid()),
            "hash": [b"\xff\x00", b"plain"],
            "until": dates,
            "a": [0, 9],
            "kind": ["low", "high"],
        }
    )
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True)
    command = "classify t.parquet t.parquet --label kind -k 1 --id key --id hash --explain 1"
    rows = run(command).rows
    assert [row["key"] for row in rows] == [str(each) for each in ids]
    assert [row["neighbor_1_id"] for row in rows] == [str(each) for each in ids]
    assert [row["hash"] for row in rows] == ["ff00", "plain"]
    assert [datetime.fromisoformat(row["until"]) for row in rows] == dates
    run(f"{command} --group key -o out.parquet")
    assert pq.read_table("out.parquet").select([0, 1, 2]) == table.select([0, 1, 2])


def test_many_inputs_go_to_one_output_in_order(run, parts):
    assert [row["id"] for row in run("predict m parts/p2.csv parts").rows] == [
        "q2",
        "q0",
        "q1",
        "q2",
    ]
    Path("parts/p3.csv").write_text("a,b\n1,1\n")
    assert 'differ in "id"' in run("predict m parts", fails=True).stderr


def test_a_folder_job_resumes_after_the_faulty_file_is_mended(run, parts):
    Path("parts/p1.csv").write_text("id,a,b\nq1,1,oops\n")
    run("predict m parts -o out/", fails=True)
    assert [path.name for path in Path("out").glob("*.csv")] == ["p0.csv"]
    done = Path("out/p0.csv").stat().st_ino
    Path("out/.nearkin-0.partial").write_text("of a killed run")
    Path("parts/p1.csv").write_text("id,a,b\nq1,1,1\n")
    assert "1 of 3 files were done" in run("predict m parts -o out/").stderr
    assert Path("out/p0.csv").stat().st_ino == done
    labels = [pd.read_csv(f"out/p{part}.csv").prediction.item() for part in range(3)]
    assert labels == ["low", "low", "high"]
    assert not list(Path("out").glob(".*.partial"))


@not_on_windows("time of change that Python reads")
def test_a_changed_input_is_done_again_even_with_its_old_size_and_time(run, parts):
    run("predict m parts -o out/")
    old = os.stat("parts/p0.csv")
    Path("parts/p0.csv").write_text("id,a,b\nq0,9,9\n")
    os.utime("parts/p0.csv", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert "2 of 3 files were done" in run("predict m parts -o out/").stderr
    assert pd.read_csv("out/p0.csv").prediction.item() == "high"


def test_classify_resumes_too_on_any_number_of_threads(run, parts):
    run("classify train.csv parts --label kind -o out/ --threads 1")
    assert "3 of 3" in run("classify train.csv parts --label kind -o out/ --threads 2").stderr


def test_a_folder_never_mixes_jobs(run, parts):
    run("predict m parts -o out/")
    run("fit train.csv --label kind -k 2 -o other")
    before = files("out")
    for command, reason in {
        "predict other parts": "another model",
        "predict m parts --shares": "other options",
        "predict m parts --format parquet": "no part of this job",
        "predict m train.csv": "no part of this job",
        "predict m parts parts": "would both be written",
    }.items():
        assert reason in run(f"{command} -o out/", fails=True).stderr
    with FileLock("out/.lock"):
        assert "Another job" in run("predict m parts -o out/", fails=True).stderr
    assert files("out") == before


def test_outputs_that_differ_only_in_case_are_refused(run, parts):
    Path("parts/P0.tsv").write_text("id\ta\tb\nq\t1\t1\n")
    assert "would both be written" in run("predict m parts -o out/", fails=True).stderr


def test_what_windows_and_excel_leave_in_a_folder_is_no_input(run, parts):
    for name in ("desktop.ini", "Thumbs.db", "~$p0.xlsx"):
        Path("parts", name).write_bytes(b"\x05\xff")
    assert len(run("predict m parts").rows) == 3


def test_a_folder_of_parquet_gives_a_parquet_dataset(run):
    for year in (1, 2):
        Path(f"set/year={year}").mkdir(parents=True)
        pd.DataFrame({"a": [0, 9], "b": [0, 9]}).to_parquet(f"set/year={year}/part.parquet")
    run("predict m set -o out/ --id year")
    result = pd.read_parquet("out")
    assert (result.year + result.prediction).tolist() == ["1low", "1high", "2low", "2high"]


@not_on_windows("pseudo-terminals")
def test_a_terminal_shows_the_rate_and_the_time_left(run, monkeypatch):
    import pty
    import termios

    from nearkin.cli.messages import progress_bar

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with open(terminal, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        with progress_bar() as progress:
            time.sleep(0.35)
            progress(5000, 0.25)
        shown = os.read(screen, 999).decode()
    os.close(screen)
    assert all(part in shown for part in ("25%", "/20.0k", "<00:0", "rows/s"))
