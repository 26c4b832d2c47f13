"""Keep BLAS on one thread during a fit.

numpy and SciPy each bring a BLAS whose idle threads spin. A fit that goes back and forth between
them and our own threads, with small matrices, runs several times slower than on one thread.
"""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

from nearkin.core.threads import now_and_after_fork


def _forget_other_threads() -> None:
    global _limiting
    _limiting = threading.Lock()


_limiting: threading.Lock
now_and_after_fork(_forget_other_threads)


@functools.cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """Listing takes a millisecond, so it is repeated only once SciPy's BLAS has been loaded."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS, unless another fit has.

    The setting is the whole process's, and only the thread that changed it can put it back. So the
    limit ends with the first of overlapping fits, and the others leave it alone.
    """
    lock = _limiting
    if not lock.acquire(blocking=False):
        yield
        return
    try:
        with _libraries("scipy.linalg" in sys.modules).limit(limits=1):
            yield
    finally:
        lock.release()
