"""Keep BLAS on one thread during a fit.

numpy and SciPy each bring a BLAS whose idle threads spin. A fit that goes back and forth between
them and our own threads, with small matrices, runs several times slower than on one thread.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

_libraries = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_n_fits = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS, whose setting is the whole process's, until the last concurrent fit ends."""
    global _n_fits
    with _lock:
        if not _n_fits:
            _limit.enter_context(_libraries().select(user_api="blas").limit(limits=1))
        _n_fits += 1
    try:
        yield
    finally:
        with _lock:
            _n_fits -= 1
            if not _n_fits:
                _limit.close()
