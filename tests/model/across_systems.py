"""Check that models saved on one system give the same neighbours on another.

python tests/model/across_systems.py save FOLDER    on the one
python tests/model/across_systems.py check FOLDER   on the other
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from make_saved_models import answers, cases
from scipy.sparse import csr_array

import nearkin

ROUNDED_BY_THE_SYSTEM = {"minkowski"}  # its pow comes from the C library


def indexes():
    """Yield a name, an index and enough queries for it to prepare a tree or a screen."""
    random = np.random.default_rng(0)
    for width in (3, 40):
        X, queries = np.split(random.normal(size=(8000, width)), 2)
        for metric in ("euclidean", "manhattan", "chebyshev", "cosine", "mahalanobis"):
            yield f"{metric}-{width}", nearkin.Index(X, metric), queries
        yield f"minkowski-{width}", nearkin.Index(X, "minkowski", p=3), queries
    yield "float32", nearkin.Index(X.astype(np.float32)), queries
    yield "tanimoto", nearkin.Index(X > 0, "tanimoto"), queries > 0
    yield "sparse", nearkin.Index(csr_array(X * (X > 1)), "cosine"), queries * (queries > 1)


def neighbours(index, queries):
    return dict(zip(("distances", "rows"), index.query(queries, 10), strict=True))


def save(folder):
    for kind, models, ask in (("index", indexes(), neighbours), ("model", cases(), answers)):
        (folder / kind).mkdir(parents=True)
        for name, model, queries in models:
            nearkin.save(model, folder / kind / f"{name}.nearkin")
            asked = pickle.dumps((queries, ask(model, queries)))
            (folder / kind / f"{name}.pickle").write_bytes(asked)


def check(folder):
    paths = sorted(folder.glob("*/*.nearkin"))
    assert paths, f"{folder} has no models"
    for path in paths:
        queries, wanted = pickle.loads(path.with_suffix(".pickle").read_bytes())
        is_index = path.parent.name == "index"
        found = (neighbours if is_index else answers)(nearkin.load(path), queries)
        exact = is_index and path.stem.partition("-")[0] not in ROUNDED_BY_THE_SYSTEM
        for name, values in wanted.items():
            if exact or np.asarray(values).dtype.kind != "f":
                np.testing.assert_array_equal(found[name], values, path.stem)
            else:
                np.testing.assert_allclose(found[name], values, 1e-12, 1e-12, err_msg=path.stem)
    print(f"{len(paths)} models give the same answers on {sys.platform}.")


if __name__ == "__main__":
    {"save": save, "check": check}[sys.argv[1]](Path(sys.argv[2]))
