from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController

from nearkin.core.blas import one_blas_thread


def thread_counts():
    libraries = ThreadpoolController().select(user_api="blas").info()
    return {library["num_threads"] for library in libraries}


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_fits_that_overlap_on_two_threads_limit_blas_until_the_last_ends(first_to_end):
    before = thread_counts()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        fits = [(one, one_blas_thread()), (other, one_blas_thread())]
        for thread, fit in fits:
            thread.submit(fit.__enter__).result()
        for thread, fit in (fits[first_to_end], fits[1 - first_to_end]):
            during = thread_counts()
            thread.submit(fit.__exit__, None, None, None).result()
        assert (during, thread_counts()) == ({1}, before)
