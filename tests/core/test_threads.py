import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import joblib
import numpy as np
import pytest
import threadpoolctl
from systems import not_on_windows

from nearkin import Index
from nearkin.core import threads
from nearkin.core.threads import run_chunks, run_tasks, thread_count


def script(code):
    return [sys.executable, "-W", "ignore", "-c", textwrap.dedent(code)]


@pytest.mark.parametrize("long", [False, True])
def test_results_keep_their_order_and_errors_arrive(long):
    assert run_tasks(lambda x: x * x, range(50), 3, long=long) == [x * x for x in range(50)]
    with pytest.raises(ZeroDivisionError):
        run_tasks(lambda x: 1 / (x - 30), range(50), 3, long=long)


@pytest.mark.parametrize("n_items", [0, 1, 7, 1000])
@pytest.mark.parametrize("seconds", [1e-9, 1e-4, 1.0])
def test_chunks_cover_every_item_once(n_items, seconds):
    chunks = run_chunks(lambda chunk: range(n_items)[chunk], n_items, seconds, 3, at_least=5)
    assert [item for chunk in chunks for item in chunk] == list(range(n_items))


def test_limits_set_the_default_but_not_a_stated_count(monkeypatch):
    usual = thread_count(None)
    with threadpoolctl.threadpool_limits(1):
        assert (thread_count(None), thread_count(-1), thread_count(3)) == (1, 1, 3)
    assert thread_count(None) == usual
    assert "nearkin" in [pool["user_api"] for pool in threadpoolctl.threadpool_info()]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count(None) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
def test_a_containers_quota_sets_the_threads_and_is_read_once(monkeypatch):
    quota, exists = mock.mock_open(read_data="200000 100000\n"), os.path.exists
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    monkeypatch.setattr(os.path, "exists", lambda path: "cpu.max" in str(path) or exists(path))
    threads._allowed_cores.cache_clear()
    with mock.patch("builtins.open", quota):
        counts = [thread_count(None), thread_count(-1)]
    threads._allowed_cores.cache_clear()
    assert (counts, quota.call_count) == ([2, 2], 1)


def test_a_search_works_after_the_main_thread_has_ended():
    code = """
        import atexit, threading, numpy as np, nearkin
        X = np.random.default_rng(0).normal(size=(3000, 32))
        def search():
            print((nearkin.Index(X, n_jobs=2).query(X, 1)[1].ravel() == np.arange(3000)).all())
        threading.Thread(target=lambda: (threading.main_thread().join(), search())).start()
        atexit.register(search)
    """
    assert subprocess.check_output(script(code), text=True, timeout=60).split() == ["True"] * 2


def test_joblib_workers_take_their_share_of_the_cores():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(thread_count)(None) for _ in range(2)) == [1, 1]


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_bad_n_jobs_is_named(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        Index([[1.0]], n_jobs=n_jobs)


def test_many_threads_share_one_index_while_it_prepares():
    X = np.random.default_rng(0).normal(size=(20_000, 20))
    batches = [slice(start, start + 1 + start % 97) for start in range(0, 1900, 25)]
    wanted, shared = np.stack(Index(X).query(X[:2000], 4)), Index(X)
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(lambda batch: shared.query(X[batch], 4), batches))
    for batch, answer in zip(batches, found, strict=True):
        np.testing.assert_array_equal(answer, wanted[:, batch])


@not_on_windows("fork")
def test_child_can_search_after_a_fork_during_a_search():
    code = """
        import os, threading, numpy as np, nearkin
        X = np.random.default_rng(0).normal(size=(30_000, 32))
        index = nearkin.Index(X, n_jobs=2)
        wanted = index.query(X[:600], 3)[1]
        busy = threading.Thread(target=index.query)
        busy.start()
        for _ in range(3):
            if (child := os.fork()) == 0:
                os._exit(int((index.query(X[:600], 3)[1] != wanted).any()))
            assert os.waitpid(child, 0)[1] == 0
        busy.join()
    """
    subprocess.run(script(code), check=True, timeout=120)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_abandons_a_long_search(n_jobs):
    code = f"""
        import signal, threading, numpy as np, nearkin
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).standard_normal((50_000, 64), np.float32)
        index = nearkin.Index(X, n_jobs={n_jobs})
        index.query(X[:100], 1)
        queries = np.tile(X, (4, 1))
        try:
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            index.query(queries, 1)
        except KeyboardInterrupt:
            print(index.counts.screened < len(X) * len(queries) / 2)
    """
    assert subprocess.check_output(script(code), text=True, timeout=60) == "True\n"


def test_ctrl_c_is_heard_during_a_long_task_though_it_wakes_no_wait():
    def work(task):
        time.sleep(0.05)
        signal.raise_signal(signal.SIGINT)  # in this thread, as Windows delivers it
        waited.append(heard.wait(5))

    heard, waited = threading.Event(), []
    usual = signal.signal(signal.SIGINT, lambda *_: heard.set())
    try:
        run_tasks(work, [0], 1, long=True)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert waited == [True]
