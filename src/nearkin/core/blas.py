"""Keep BLAS on one thread during a fit.

numpy and SciPy each bring a BLAS whose idle threads spin. A fit that goes back and forth between
them and our own threads, with small matrices, runs several times slower than on one thread.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import OpenBLASController, ThreadpoolController

from nearkin.core.threads import now_and_after_fork

_limit = ExitStack()


def _forget_other_threads() -> None:
    global _lock, _n_fits
    _lock, _n_fits = threading.Lock(), 0
    _limit.close()


_lock: threading.Lock
_n_fits: int
now_and_after_fork(_forget_other_threads)


@functools.cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """Listing takes a millisecond, so it is repeated only once SciPy's BLAS has been loaded."""
    return ThreadpoolController().select(user_api="blas")


def _in_control[Result](change: Callable[[], Result]) -> Result:
    """threadpoolctl heeds only the first thread to set a limit, but fits start and end on any."""
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        return change()
    finally:
        OpenBLASController.clear_controlling_thread()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS, whose setting is the whole process's, until the last concurrent fit ends."""
    global _n_fits
    with _lock:
        if not _n_fits:
            libraries = _libraries("scipy.linalg" in sys.modules)
            limiter = _in_control(lambda: libraries.limit(limits=1))
            _limit.callback(_in_control, limiter.restore_original_limits)
        _n_fits += 1
    try:
        yield
    finally:
        with _lock:
            _n_fits = max(0, _n_fits - 1)
            if not _n_fits:
                _limit.close()
