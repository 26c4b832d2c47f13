"""Euclidean k-NN against every installed peer."""

import ctypes
import functools
import gc
import os
import sys
import threading
import time

import numpy as np
import peers
import psutil
import pytest
import workloads

import nearkin
from nearkin import reference
from nearkin.core import _core

everyone = pytest.mark.parametrize("contender", peers.installed(*peers.CONTENDERS))
BYTE_DOT_PRODUCTS = _core.ISA in ("avx512", "avxvnni", "neon")
LONGEST_SECONDS = 0.6  # a slower contender runs on a slice of the queries, and is scaled up
N_CHECKED = 50


def peak_megabytes(work):
    """Run `work`, and return how far the resident memory rose."""
    if sys.platform == "linux":  # or memory that an earlier test freed would be used unseen
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.001):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    work()
    done.set()
    watcher.join()
    return round((max(*sizes, process.memory_info().rss) - sizes[0]) / 1e6)


def best_seconds(work, rounds=3):
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def share_right(X, Q, rows):
    """The share of neighbours that are no further than the true k-th."""
    true = reference.minkowski(Q, X)
    furthest = np.partition(true, rows.shape[1] - 1, axis=1)[:, [rows.shape[1] - 1]]
    return float(np.mean(np.take_along_axis(true, rows.astype(int), 1) <= furthest * (1 + 1e-12)))


def run(race, title, contender, X, Q, *, k=10, target, fit=None):
    """Race the search. Our fit includes what the first query prepares."""
    if not peers.suits(contender, X):
        pytest.skip("far slower than the other peers here")
    fit = fit or peers.CONTENDERS[contender][1]
    own_X, own_Q = peers.native_input(contender, X), peers.native_input(contender, Q)
    n_queries = len(Q)
    if contender != "nearkin":
        search = fit(own_X)
        for trial in (2, 64):  # a peer's rate on 64 queries is within a few times of its best
            seconds = best_seconds(functools.partial(search, own_Q[:trial], k), 1) / trial
            if seconds > LONGEST_SECONDS / 64:
                break
        brute = contender in ("scikit-learn", "scikit-learn-intelex", "faiss")
        n_queries = min(len(Q), max(len(Q) if brute else 2, int(LONGEST_SECONDS / seconds)))
        del search
    own_Q, scale = own_Q[:n_queries], len(Q) / n_queries
    race.figures["peak MB"] = peak_megabytes(lambda: fit(own_X)(own_Q, k))
    search = fit(own_X)
    rows = search(own_Q, k)
    if contender == "nearkin":
        screened, scored = search.index.counts
        race.figures[search.index.strategy] = f"{screened / len(X) / len(Q):.1%} of pairs"
        race.figures["scored per query"] = round(scored / len(Q))
    n_checked = max(2, min(N_CHECKED, 2 * 10**8 // X.size, n_queries))
    race.figures["right"] = f"{share_right(X, Q[:n_checked], rows[:n_checked]):.1%}"
    race.figures["fit ms"] = 1e3 * best_seconds(lambda: peers.prepared(fit(own_X), len(Q)))
    race(title, contender, lambda: search(own_Q, k), target=target, scale=scale)


@everyone
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [16, 32, 128, 768])
def test_gaussian(race, contender, width, dtype):
    X, Q = workloads.gaussian(width, dtype, 2000)
    title = f"search, Gaussian, {width} features, {dtype}"
    run(race, title, contender, X, Q, target=4 if BYTE_DOT_PRODUCTS else 2)


@everyone
@pytest.mark.parametrize("form", ["uint8", "float32", "float32 from 0 to 1"])
def test_fashion(race, dataset, contender, form):
    data = dataset("fashion_mnist")
    X, Q = (part.astype(form.split()[0]) for part in (data.X, data.X_test))
    X, Q = (X / np.float32(255), Q / np.float32(255)) if form.endswith("1") else (X, Q)
    target = 20 if form.endswith("1") else 10 if contender == "faiss Panorama" else 15
    run(race, f"search, Fashion-MNIST, {form}", contender, X, Q, target=target)


@everyone
@pytest.mark.parametrize("decay", [1.0, 1.5])
def test_embeddings(race, contender, decay):
    """On unit vectors the peers' Euclidean neighbours are the cosine ones."""
    fit = functools.partial(peers.ours, metric="cosine") if contender == "nearkin" else None
    title = f"cosine search, 384 features, variances i^-{decay}"
    run(race, title, contender, *workloads.embeddings(decay), target=5, fit=fit)


@everyone
@pytest.mark.parametrize("width", [2, 3, 5, 7, 10])
def test_few_features(race, contender, width):
    X, Q = workloads.gaussian(width, "float64", 20_000)
    if contender in ("scikit-learn", "faiss"):
        pytest.skip("trees are far faster here")
    run(race, f"search, Gaussian, {width} features", contender, X, Q, target=2)


@pytest.mark.parametrize(
    "contender", peers.installed("nearkin", "cKDTree", "pykdtree", "nanoflann")
)
def test_skin(race, dataset, contender):
    data = dataset("skin").split()
    run(race, "search, skin", contender, data.X, data.X_test, target=2)


@everyone
@pytest.mark.parametrize(
    "kind",
    ["one dominant column", "far outliers", "tight distant clusters", "sorted rows", "heavy tails"],
)
def test_hostile(race, contender, kind):
    run(race, f"search, {kind}", contender, *workloads.hostile(kind), target=2)


@everyone
@pytest.mark.parametrize("k", [1, 100, 1000])
def test_other_k(race, contender, k):
    run(
        race,
        f"search, 32 features, k = {k}",
        contender,
        *workloads.gaussian(32),
        k=k,
        target=4 if k > 1 and BYTE_DOT_PRODUCTS else 2,
    )


@pytest.mark.parametrize("contender", peers.installed("nearkin", "faiss"))
def test_one_query(race, contender):
    X, Q = workloads.gaussian(128, n_references=200_000)
    search = peers.CONTENDERS[contender][1](X)
    for row in Q[:100]:  # a service has answered queries before
        search(row[None], 10)
    race("one query, 200,000 x 128", contender, lambda: search(Q[:1], 10), target=3)


@pytest.mark.parametrize("contender", peers.installed("nearkin", "scikit-learn", "faiss"))
@pytest.mark.parametrize(
    ("n_references", "width", "n_queries"),
    [(300, 20, 100), (200_000, 32, 40), (100_000, 384, 30), (2000, 3000, 500), (40, 10, 200_000)],
)
def test_job_too_small_to_prepare_for(race, contender, n_references, width, n_queries):
    X, Q = workloads.gaussian(width, "float32", n_queries, n_references)
    fit = peers.CONTENDERS[contender][1]
    title = f"fit and search, {n_queries:,} queries, {n_references:,} x {width}"
    race(title, contender, lambda: fit(X)(Q, 10), target=2)


@pytest.mark.parametrize("contender", ["nearkin", "one thread"])
def test_two_threads(race, contender):
    X, Q = workloads.gaussian(128)
    index = nearkin.Index(X, n_jobs=2 if contender == "nearkin" else 1)
    race("two threads against one", contender, lambda: index.query(Q, 10), target=1.8)


def test_growth(note):
    for n_references in (100_000, 1_000_000):
        X, Q = workloads.gaussian(32, n_references=n_references)
        seconds = best_seconds(lambda: peers.ours(X)(Q, 10))  # noqa: B023
        megabytes = peak_megabytes(lambda: peers.ours(X)(Q, 10))  # noqa: B023
        note(f"fit and search, {n_references:,} x 32", ms=1e3 * seconds, peak_MB=megabytes)


def test_memory_of_a_search(note):
    """Beyond its output; the target is 64 MB."""
    for width in (16, 768):
        X, Q = workloads.gaussian(width, n_queries=50_000, n_references=20_000)
        index = nearkin.Index(X)
        index.query(Q, 10)
        peak = peak_megabytes(functools.partial(index.query, Q, 10))
        note(f"search, 50,000 queries of {width} features", peak_MB=peak, of_which_output_MB=8)


def test_share_of_peak(note):
    """A byte dot product does four multiply-adds in the time of a float32 one, at best."""
    X, Q = workloads.gaussian(768, "float32", 2000)
    index = nearkin.Index(X)
    screen = len(Q) * X.size / best_seconds(lambda: index.query(Q, 10))
    blas = len(Q) * X[:8000].size / best_seconds(lambda: Q @ X[:8000].T, 8)
    figures = {"screen": screen / 1e9, "sgemm": blas / 1e9, "share_of_4_sgemm": screen / blas / 4}
    note("billions of multiply-adds a second", **figures)


def test_approximate_index_for_scale(dataset, note):
    faiss = pytest.importorskip("faiss")
    data = dataset("fashion_mnist")
    X, Q = data.X.astype("f"), data.X_test.astype("f")
    true = peers.ours(X)(Q, 10)
    index = faiss.IndexHNSWFlat(X.shape[1], 16)
    build = best_seconds(lambda: index.add(X), 1)
    for index.hnsw.efSearch in (16, 24, 32, 40, 48, 64, 96, 128, 256):
        recall = (index.search(Q, 10)[1][:, :, None] == true[:, None]).any(axis=2).mean()
        if recall >= 0.99:
            break
    search = best_seconds(lambda: index.search(Q, 10))
    note(
        "HNSW (faiss, M = 16), Fashion-MNIST", build_s=build, search_s=search, recall=float(recall)
    )


def test_blas_kernels(note):
    note("nearkin", path=_core.ISA, threads=peers.THREADS)
    for kernel in peers.blas_kernels():
        note(kernel.partition(": ")[0], runs=kernel.partition(": ")[2])
        assert "openblas" not in kernel or os.environ.get("OPENBLAS_CORETYPE", "") in kernel
