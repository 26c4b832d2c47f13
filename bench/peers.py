"""Each library's exact k-NN search at its best settings, on the cores that nearkin uses.

A contender takes the references and returns a function from (queries, k) to neighbour rows.
"""

import importlib
import importlib.util

import numpy as np
import threadpoolctl

import nearkin
from nearkin import reference
from nearkin.core.threads import thread_count

THREADS = thread_count(None)
TREE_FEATURES = 64  # with more, trees are many times slower than the brute-force peers


def ours(X, metric="euclidean"):
    index = nearkin.Index(X, metric)
    search = lambda Q, k: index.query(Q, k)[1]  # noqa: E731
    search.index = index
    return search


def prepared(search, n_queries):
    """Make nearkin prepare what it would for a job of this size, which is part of its fit."""
    if hasattr(search, "index"):
        search.index._references.searcher._planner.plan(n_queries, THREADS)


def numpy_reference(X):
    return lambda Q, k: reference.query(X, Q, k)[1]


def _estimator(module, algorithm):
    def fit(X):
        neighbours = importlib.import_module(module).NearestNeighbors
        # The brute-force search has its own threads, and joblib's would only slow it.
        model = neighbours(algorithm=algorithm, n_jobs=None if algorithm == "brute" else THREADS)
        model.fit(X)
        return lambda Q, k: model.kneighbors(Q, k, return_distance=False)

    return fit


def faiss_search(index, X):
    X = np.ascontiguousarray(X, np.float32)
    index.train(X[:: len(X) // 20_000 + 1])
    index.add(X)
    return lambda Q, k: index.search(np.ascontiguousarray(Q, np.float32), k)[1]


def faiss_flat(X):
    import faiss

    return faiss_search(faiss.IndexFlatL2(X.shape[1]), X)


def faiss_panorama(X):
    import faiss

    width = X.shape[1]
    levels = 16 if width > 400 else 8
    return faiss_search(faiss.index_factory(width, f"PCA{width},FlatL2Panorama{levels}_512"), X)


def ckdtree(X):
    from scipy.spatial import cKDTree

    tree = cKDTree(X, balanced_tree=False)
    return lambda Q, k: tree.query(Q, k, workers=THREADS)[1].reshape(-1, k)


def pykdtree(X):
    from pykdtree.kdtree import KDTree

    tree = KDTree(X)
    return lambda Q, k: tree.query(Q, k)[1].reshape(-1, k)


def nanoflann(X):
    from napf import KDT

    tree = KDT(X, metric=2, nthread=THREADS)
    return lambda Q, k: tree.knn_search(Q, k, THREADS)[1]


# name: (module that it needs, contender)
CONTENDERS = {
    "nearkin": ("nearkin", ours),
    "numpy reference": ("numpy", numpy_reference),
    "scikit-learn": ("sklearn", _estimator("sklearn.neighbors", "brute")),
    "scikit-learn-intelex": ("sklearnex", _estimator("sklearnex.neighbors", "brute")),
    "faiss": ("faiss", faiss_flat),
    "faiss Panorama": ("faiss", faiss_panorama),
    "cKDTree": ("scipy", ckdtree),
    "pykdtree": ("pykdtree", pykdtree),
    "nanoflann": ("napf", nanoflann),
}


def installed(*names):
    return [name for name in names if importlib.util.find_spec(CONTENDERS[name][0])]


def suits(name, X):
    """Whether this contender has a chance on such references."""
    if name in ("cKDTree", "pykdtree", "nanoflann"):
        return X.shape[1] <= TREE_FEATURES
    return name != "faiss Panorama" or X.shape[1] > TREE_FEATURES


def native_input(name, X):
    """The array in the dtype that this contender is fastest on, converted off the clock."""
    if name == "nearkin" or (X.dtype.kind == "f" and not name.startswith("faiss")):
        return X
    return X.astype(np.float32)


def blas_kernels():
    """Say which kernel each loaded BLAS runs, since a wrong guess of the CPU would slow a peer."""
    return [
        f"{pool['filepath'].split('/')[-2]}: {pool['internal_api']} {pool['version']}, "
        f"{pool.get('architecture', 'its own')} kernel, {pool['num_threads']} threads"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    ]
