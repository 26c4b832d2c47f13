"""Sentence embeddings, the inner product, and a new index for a few queries, against faiss."""

import numpy as np
import pytest
import workloads

import nearkin

faiss = pytest.importorskip("faiss")
both = pytest.mark.parametrize("contender", ["nearkin", "faiss"])


def fitted(contender, X, metric):
    """Return a search. The rows that come with `cosine` have length 1 already."""
    if contender == "nearkin":
        index = nearkin.Index(X, metric)
        return index, lambda Q: index.query(Q, 10)[1]
    index = faiss.IndexFlatIP(X.shape[1])
    index.add(X)
    return index, lambda Q: index.search(Q, 10)[1]


def prepared(contender, X, metric):
    index, search = fitted(contender, X, metric)
    if contender == "nearkin":
        index.prepare()
    return search


@both
def test_sentences(race, dataset, contender):
    data = dataset("text/clinc150")
    search, Q = prepared(contender, data.X.astype("f"), "cosine"), data.X_test.astype("f")
    race("cosine search, CLINC150's embeddings", contender, lambda: search(Q), target=7)


@both
def test_sentences_with_the_fit(race, dataset, contender):
    data = dataset("text/clinc150")
    X, Q = data.X.astype("f"), data.X_test.astype("f")
    title = "cosine fit and search, CLINC150's embeddings"
    race(title, contender, lambda: fitted(contender, X, "cosine")[1](Q), target=4)


@both
@pytest.mark.parametrize("lengths", ["unit", "log-normal"])
def test_inner_product(race, contender, lengths):
    """The rows have no leading directions, which is the screen's hardest case."""
    X, Q = workloads.gaussian(384, "float32", 768, 300_000)
    spread = 0.5 if lengths == "log-normal" else 0
    scales = np.random.default_rng(0).lognormal(0, spread, len(X)) / np.sqrt(np.vecdot(X, X))
    search = prepared(contender, X * scales.astype("f")[:, None], "inner_product")
    title = f"inner product, 300,000 x 384, {lengths} lengths"
    race(title, contender, lambda: search(Q), target=4)


@both
@pytest.mark.parametrize("n_queries", [30, 100])
@pytest.mark.parametrize(("n_references", "width"), [(100_000, 32), (100_000, 128), (20_000, 384)])
def test_new_index(race, contender, n_references, width, n_queries):
    X, Q = workloads.gaussian(width, "float32", n_queries, n_references)
    run = {
        "nearkin": lambda: nearkin.Index(X, copy=False).query(Q, 10),
        "faiss": lambda: faiss.knn(Q, X, 10),
    }
    title = f"a new index for {n_queries} queries, {n_references:,} x {width}"
    race(title, contender, run[contender], target=1.5)
