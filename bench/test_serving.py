"""An index in a service: changes, filters and single queries, on 300,000 embeddings."""

import functools
import time

import numpy as np
import pytest
import workloads

from nearkin import Index

N_ROWS, N_CHANGES, CHANGED_ROWS, K = 300_000, 1000, 100, 10
DECAYS = {"embeddings": 1.0, "unstructured": 0.0}


def seconds(run):
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


@functools.lru_cache(maxsize=1)
def served(kind):
    X, Q = workloads.embeddings(DECAYS[kind], N_ROWS, N_CHANGES * CHANGED_ROWS // 2 + 1000)
    return X, Q[:1000], Q[1000:], Index(X, "cosine").prepare()


@functools.lru_cache(maxsize=1)
def flat(kind):
    index = pytest.importorskip("faiss").IndexFlatIP(384)
    index.add(served(kind)[0])
    return index


@pytest.fixture(scope="module", params=DECAYS)
def kind(request):
    return request.param


def test_changes(note, kind):
    X, Q, new, prepared = served(kind)
    index, rng = prepared.snapshot(), np.random.default_rng(0)
    doomed = rng.permutation(len(X))[: len(new)].reshape(-1, CHANGED_ROWS)
    times = []
    for rows, gone in zip(np.split(new, len(doomed)), doomed, strict=True):
        times += [seconds(functools.partial(index.add, rows))]
        times += [seconds(functools.partial(index.remove, gone))]
    fresh, live = [], np.vstack([X, new])[index.rows]
    rebuild = seconds(lambda: fresh.append(Index(live, "cosine").prepare()))
    slowdowns = {}
    for name, queries, rounds in ("batch", Q[:500], 5), ("one_query", Q[:1], 100):
        searches = [functools.partial(own.query, queries, K) for own in (index, *fresh)]
        changed, ideal = np.min([list(map(seconds, searches)) for _ in range(rounds)], axis=0)
        slowdowns[f"{name}_over_fresh"] = float(changed / ideal)
    note(
        f"{N_CHANGES} changes of {CHANGED_ROWS} rows, {kind}",
        rebuild_seconds=rebuild,
        mean_change_over_rebuild=float(np.mean(times) / rebuild),
        median_seconds=float(np.median(times)),
        longest_seconds=max(times),
        **slowdowns,
    )


@pytest.mark.parametrize("contender", ["nearkin", "faiss"])
@pytest.mark.parametrize("n_queries", [1, 100])
@pytest.mark.parametrize("share", [0.5, 0.05, 0.001])
def test_filter(race, kind, contender, share, n_queries):
    """Each request has a new filter, so nothing that was built for the last one helps."""
    _, Q, _, index = served(kind)
    masks = list(np.random.default_rng(0).random((4, N_ROWS)) < share)
    if contender == "nearkin":
        search = lambda mask: index.query(Q[:n_queries], K, where=mask)  # noqa: E731
    else:
        peer, faiss = flat(kind), pytest.importorskip("faiss")
        masks = [np.packbits(mask, bitorder="little") for mask in masks]

        def search(bits):
            selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
            return peer.search(Q[:n_queries], K, params=faiss.SearchParameters(sel=selector))

    title = f"4 filters that keep {share:.1%}, {n_queries} queries each, {kind}"
    race(title, contender, lambda: list(map(search, masks)), target=3)


@pytest.mark.parametrize("contender", ["nearkin", "faiss"])
def test_first_requests(race, kind, contender):
    X, Q, _, _ = served(kind)
    search = Index(X, "cosine").prepare().query if contender == "nearkin" else flat(kind).search
    first = [seconds(functools.partial(search, query[None], K)) for query in Q[:20]]
    race.figures.update(first_ms=first[0] * 1e3, slowest_of_20_ms=max(first) * 1e3)
    title = f"20 single queries after prepare, {kind}"
    race(title, contender, lambda: [search(query[None], K) for query in Q[20:40]], target=8)
