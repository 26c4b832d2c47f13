"""Cosine k-NN on TF-IDF of CLINC150, whose texts `--data` must hold in `text/`."""

import functools

import numpy as np
import peers
import pytest
from sklearn import neighbors
from sklearn.feature_extraction.text import TfidfVectorizer

import nearkin

K = 10
FEATURES = {  # the vectoriser's options, and the target
    "words": ({"ngram_range": (1, 2)}, 4),
    "character n-grams": ({"analyzer": "char_wb", "ngram_range": (3, 5)}, 3),
}


@functools.cache
def tf_idf(folder, features):
    paths = [folder and folder / "text" / f"clinc150_{part}.txt" for part in ("train", "test")]
    if not folder or not all(path.exists() for path in paths):
        pytest.skip("This needs the texts of CLINC150.")
    train, test = (path.read_text(encoding="utf-8").splitlines() for path in paths)
    vectoriser = TfidfVectorizer(**FEATURES[features][0]).fit(train)
    return vectoriser.transform(train), vectoriser.transform(test)


def ours(X):
    index = nearkin.Index(X, "cosine")
    return lambda Q: index.query(Q, K)[0]


def top_n(X):
    product = pytest.importorskip("sparse_dot_topn").sp_matmul_topn
    by_column = X.T.tocsr()
    return lambda Q: product(Q, by_column, K, sort=True, n_threads=peers.THREADS)


def scikit_learn(X):
    model = neighbors.NearestNeighbors(metric="cosine", n_jobs=peers.THREADS).fit(X)
    return lambda Q: model.kneighbors(Q, K)[0]


CONTENDERS = {"nearkin": ours, "sparse_dot_topn": top_n, "scikit-learn": scikit_learn}


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("work", ["search", "fit and search"])
@pytest.mark.parametrize("features", FEATURES)
def test_tf_idf(race, pytestconfig, features, work, contender):
    X, Q = tf_idf(pytestconfig.getoption("--data"), features)
    truth = 1 - np.sort((Q[:50] @ X.T).toarray())[:, : -K - 1 : -1]
    scale = 10 if contender == "scikit-learn" else 1
    Q = Q[: Q.shape[0] // scale]
    if contender == "sparse_dot_topn":
        X, Q = X.astype(np.float32), Q.astype(np.float32)
    fit = CONTENDERS[contender]
    search = fit(X)
    run = (lambda: search(Q)) if work == "search" else (lambda: fit(X)(Q))
    target = FEATURES[features][1] if work == "search" else None
    found = race(f"TF-IDF of {features}, {work}", contender, run, target=target, scale=scale)
    if contender == "sparse_dot_topn":
        found = 1 - np.sort(found[:50].toarray())[:, : -K - 1 : -1]
    np.testing.assert_allclose(found[:50], truth, atol=1e-5)
