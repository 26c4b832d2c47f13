"""One pool of threads for all native work. Unlike OpenMP's, it survives a fork."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from numbers import Integral
from threading import Thread

import joblib
import threadpoolctl

_SHORTEST_CHUNK = 1e-4  # seconds; waking a thread costs about a third of this
_USUAL_CHUNK = 5e-3
_LONGEST_INLINE_CHUNK = 0.03  # the calling thread is deaf to Ctrl-C while it runs a chunk
_MAX_THREADS = 1024


def now_and_after_fork(reset: Callable[[], None]) -> None:
    """Call `reset` now, and in every forked child, where the other threads are gone."""
    reset()
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=reset)


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="nearkin")


_pool: ThreadPoolExecutor
now_and_after_fork(_new_pool)


class _Controller(threadpoolctl.LibController):
    """Lets `threadpoolctl.threadpool_limits` set the default number of threads."""

    user_api = internal_api = "nearkin"
    filename_prefixes = ("_core.",)
    check_symbols = ("nearkin_kernels",)
    limit = _MAX_THREADS

    def get_num_threads(self) -> int:
        return thread_count(None)

    def set_num_threads(self, num_threads: int) -> None:
        _Controller.limit = num_threads if num_threads != _usable_cores() else _MAX_THREADS

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


_allowed_cores = cache(joblib.cpu_count)  # which reads a container's quota from files


def _usable_cores() -> int:
    cores = _allowed_cores()
    if sys.platform == "linux":
        cores = min(cores, len(os.sched_getaffinity(0)))
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]  # joblib sets it in workers
    return min(cores, int(asked) or cores) if asked.isdecimal() else cores


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` stands for: None is every core that we may use."""
    if type(n_jobs) is int and 0 < n_jobs <= _MAX_THREADS:  # a count passed on, so be quick
        return n_jobs
    if n_jobs is None:
        return max(1, min(_usable_cores(), _Controller.limit))
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    n_threads = int(n_jobs) if n_jobs > 0 else thread_count(None) + 1 + int(n_jobs)
    return max(1, min(n_threads, _MAX_THREADS))


def run_tasks[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int, *, long: bool = False
) -> list[Result]:
    """Return `work(task)` for each task, in order, computed on up to `n_threads` threads.

    The caller takes tasks too, unless they are `long`; then it waits, and so hears Ctrl-C.
    """
    n_threads = min(n_threads, len(tasks))
    if n_threads <= 1 and not long:
        return [work(task) for task in tasks]
    results: dict[int, Result] = {}
    # Only this list holds the work, so a cancelled worker in the pool's queue keeps no array alive.
    waiting = [(place, partial(work, task)) for place, task in enumerate(tasks)][::-1]

    def drain() -> None:
        try:
            while True:
                try:
                    place, run = waiting.pop()
                except IndexError:
                    return
                results[place] = run()
        finally:
            waiting.clear()

    try:
        workers = [_start(drain) for _ in range(n_threads - (not long))]
        if not long:
            drain()
        for worker in workers:
            if long or not worker.cancel():
                _wait_for(worker)
    finally:
        waiting.clear()
    return [results.pop(place) for place in range(len(tasks))]


def _wait_for(worker: Future[None]) -> None:
    while not worker.done():
        with suppress(TimeoutError):  # on Windows, Ctrl-C does not end a wait
            worker.exception(timeout=0.1)
    worker.result()


def _start(job: Callable[[], None]) -> Future[None]:
    """Run a job in the pool or, as Python closes that when the main thread ends, beside it."""
    try:
        return _pool.submit(job)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    future: Future[None] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                job()
                future.set_result(None)
            except BaseException as error:
                future.set_exception(error)

    try:
        Thread(target=run).start()
    except RuntimeError:  # a finalizer at exit may start no threads
        run()
    return future


def run_chunks[Result](
    work: Callable[[slice], Result],
    n_items: int,
    seconds_per_item: float,
    n_threads: int,
    *,
    at_least: int = 1,
) -> list[Result]:
    """Call `work` on consecutive slices of `range(n_items)` that last a few milliseconds each.

    A slice has `at_least` items, unless that would leave a thread idle.
    """
    total = n_items * seconds_per_item
    if total < 2 * _SHORTEST_CHUNK:
        return [work(slice(0, n_items))]
    usual = max(at_least, int(_USUAL_CHUNK / seconds_per_item))
    n_threads = min(n_threads, int(total / _SHORTEST_CHUNK))
    rounds = -(-n_items // (usual * n_threads))
    size = -(-n_items // (rounds * n_threads))
    chunks = [slice(start, min(start + size, n_items)) for start in range(0, n_items, size)]
    return run_tasks(work, chunks, n_threads, long=size * seconds_per_item > _LONGEST_INLINE_CHUNK)
