"""The k-NN graph: each reference's neighbours among the others. Building the index counts."""

import numpy as np
import peers
import pytest
import workloads

from nearkin import Index

K = 15


@pytest.mark.parametrize("contender", peers.installed("nearkin", "faiss"))
@pytest.mark.parametrize("name", ["CLINC150's embeddings", "30,000 x 100 Gaussian rows"])
def test_graph(race, dataset, contender, name):
    if name.startswith("CLINC150"):
        X, metric, target = dataset("text/clinc150").X.astype("f"), "cosine", 9
    else:
        X, metric, target = workloads.gaussian(100, "float32", 0, 30_000)[0], "euclidean", 7

    def with_faiss():
        import faiss

        kind = faiss.METRIC_INNER_PRODUCT if metric == "cosine" else faiss.METRIC_L2
        return faiss.knn(X, X, K + 1, kind)[1][:, 1:]  # the embeddings are of length 1

    def ours():
        return Index(X, metric).query(None, K)[1]

    run = ours if contender == "nearkin" else with_faiss
    assert np.shape(race(f"k-NN graph of {name}", contender, run, target=target)) == (len(X), K)
