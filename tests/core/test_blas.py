from threadpoolctl import ThreadpoolController

from nearkin.core.blas import one_blas_thread


def test_the_limit_lasts_until_the_last_of_overlapping_fits_ends():
    blas = ThreadpoolController().select(user_api="blas")
    first, second = one_blas_thread(), one_blas_thread()
    with blas.limit(limits=2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert {library["num_threads"] for library in blas.info()} == {1}
        second.__exit__(None, None, None)
        assert {library["num_threads"] for library in blas.info()} == {2}
