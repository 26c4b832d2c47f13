"""Write the model files that every later release must open, and what they answer.

    python tests/model/make_saved_models.py

Those of version 1 are in `saved_models`, and each later version has a folder in it. A file that
exists is kept, since it stands for those that users have. Add a case for each new class that a
model file can hold, and run this to write it.
"""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

import nearkin
from nearkin.model.file import VERSION
from nearkin.selection.thinned import Thinned
from nearkin.tables.columns import Layout
from nearkin.tables.row_names import RowNames

FOLDER = Path(__file__).parent / "saved_models"
CURRENT = FOLDER / f"version-{VERSION}"

RANDOM = np.random.default_rng(0)
CLASSES = np.arange(24) % 3
X = (RANDOM.normal(size=(24, 3)) + np.eye(3)[CLASSES]).round(2)
QUERIES = (RANDOM.normal(size=(6, 3)) + 0.3).round(2)
LABELS = np.array(["ash", "elm", "oak"])[CLASSES]


def cases():
    """Yield a name, a fitted model and queries for it."""
    for name in nearkin.__all__:
        if name.endswith("Classifier") and name != "TableClassifier":
            params = {"radius": "auto"} if name.startswith("Radius") else {}
            yield name, getattr(nearkin, name)(**params).fit(X, LABELS), QUERIES
    variants = {
        "hypersurface-degree-7": nearkin.HypersurfaceClassifier(degree=7),
        "ideal-etalon-sum": nearkin.IdealEtalonClassifier(rule="sum"),
        "splitting-etalon-tree": nearkin.SplittingEtalonClassifier(hybrid=False),
        "rejecting-max-error": nearkin.RejectingClassifier(max_error=0.8),
        "knn-chosen": nearkin.KNeighborsClassifier("auto", metric="auto", weights="distance"),
    }
    for name, model in variants.items():
        yield name, model.fit(X, CLASSES), QUERIES

    def wide(rows):
        return np.sin(rows @ np.arange(90).reshape(3, 30)).round(2)

    def bits(rows):
        return (wide(rows)[:, :11] > 0).astype(np.uint8)

    def knn(metric, rows=np.asarray, **params):
        model = nearkin.KNeighborsClassifier(3, weights="distance", metric=metric, p=None)
        model.set_params(metric_params=params).fit(rows(X), LABELS)
        return model, rows(QUERIES)

    yield "metric-minkowski", *knn("minkowski", p=3, w=[1, 2, 3])
    for metric in ("manhattan", "chebyshev", "cosine", "correlation", "seuclidean", "canberra"):
        yield f"metric-{metric}", *knn(metric)
    for metric in ("mahalanobis", "principal", "dissipative", "nan_euclidean", "learned"):
        yield f"metric-{metric}", *knn(metric)
    yield "metric-mahalanobis-wide", *knn("mahalanobis", wide)
    yield "metric-dissipative-per-class", *knn("dissipative", per_class=True)
    yield "metric-tanimoto", *knn("tanimoto", bits)
    yield "metric-hamming", *knn("hamming", bits)
    yield (
        "metric-precomputed",
        *knn("precomputed", lambda rows: nearkin.pairwise_distances(rows, X)),
    )
    yield "sparse", knn("euclidean", csr_array)[0], QUERIES

    for name in ("KNeighborsRegressor", "RadiusNeighborsRegressor"):
        params = {"radius": "auto"} if name.startswith("Radius") else {}
        yield name, getattr(nearkin, name)(**params).fit(X, X.sum(axis=1)), QUERIES
    local = nearkin.ChargedPotentialRegressor(n_neighbors=8).fit(X, X.sum(axis=1))
    yield "ChargedPotentialRegressor", local, QUERIES
    yield "AutoRegressor", nearkin.AutoRegressor().fit(X, X.sum(axis=1)), QUERIES
    yield "NearestNeighbors", nearkin.NearestNeighbors(n_neighbors=3).fit(X), QUERIES
    yield "KNeighborsTransformer", nearkin.KNeighborsTransformer(n_neighbors=2).fit(X), QUERIES
    yield "Index", nearkin.Index(X), QUERIES
    yield "index-weighted", nearkin.Index(X, "manhattan", w=[1, 0, 3]), QUERIES
    yield "index-sparse", nearkin.Index(csr_array(X), "seuclidean"), QUERIES

    surfaces = nearkin.HypersurfaceClassifier(degree=3, max_pairs=4).fit(wide(X), LABELS)
    yield "hypersurface-kernel", surfaces, wide(QUERIES)
    stretched = nearkin.KNeighborsClassifier(3, weights="distance", metric="mahalanobis")
    yield "metric-mahalanobis-stretch", stretched.fit(wide(X[:12]), LABELS[:12]), wide(QUERIES)
    twinned = nearkin.SplittingEtalonClassifier(hybrid=False)
    yield "splitting-etalon-leaf", twinned.fit(np.r_[X, X[:3]], np.r_[LABELS, LABELS[1:4]]), X[:6]
    annotated = nearkin.PotentialClassifier("power", 0.5, 4).fit(X, LABELS)
    annotated.potential = nearkin.Potential("power", 0.5, 4)
    yield "potential-with-own-attribute", annotated, QUERIES

    tied = nearkin.KNeighborsClassifier(3).fit(X.round(), LABELS, sample_weight=np.arange(24) % 4)
    yield "knn-tied-and-weighted", tied, QUERIES.round()
    outputs = np.c_[CLASSES, CLASSES % 2]
    yield "knn-two-outputs", nearkin.KNeighborsClassifier().fit(X, outputs), QUERIES

    layout = Layout(["id", "a", "bc", "tree"], {"a": 1, "bc": 2}, "tree", ["id"], has_header=True)
    names = RowNames.of(pa.array([f"n\u00ba {row}" for row in range(len(X))]))
    table = pa.table({"a": X[:, 0], "bc": list(X[:, 1:])})
    estimators = {
        "table": Thinned(nearkin.EditedSelector(), nearkin.KNeighborsClassifier()),
        "table-declining": nearkin.RejectingClassifier(max_error=0.8),
        "table-perceptron": nearkin.PerceptronClassifier(),
    }
    gaps = np.where(np.eye(6, 3), np.nan, QUERIES)
    for name, estimator in estimators.items():
        model = nearkin.TableClassifier(estimator, features=["a", "bc"])
        yield name, model.fit(table, LABELS, row_names=names, layout=layout), gaps

    # What version 1 could not hold.
    yield "KernelDensity", nearkin.KernelDensity(bandwidth="scott").fit(X), QUERIES
    yield "LocalOutlierFactor", nearkin.LocalOutlierFactor(5, novelty=True).fit(X), QUERIES
    yield "RadiusNeighborsTransformer", nearkin.RadiusNeighborsTransformer(radius=2).fit(X), QUERIES
    yield "index-inner-product", nearkin.Index(X, "inner_product"), QUERIES
    yield "index-half-cosine", nearkin.Index(X.astype(np.float16), "cosine"), QUERIES
    changed = nearkin.Index(X[:20])
    changed.add(X[20:])
    changed.remove([0, 7, 23])
    yield "index-changed", changed, X[[0, 7, 21, 23]]
    grown = nearkin.KNeighborsClassifier(3).fit(X, LABELS).partial_fit(QUERIES[:2], ["fir"] * 2)
    yield "knn-grown", grown, QUERIES
    yield from mixed_tables()


def mixed_tables():
    rows = [
        {"id": row, "girth": None if row % 7 == 0 else a, "price": f"${b:,.2f}", "bark": bark}
        for row, (a, b, bark) in enumerate(
            zip(X[:, 0], 900 * abs(X[:, 1]), np.roll(LABELS, 1).tolist(), strict=True)
        )
    ]
    queries = [*rows[:3], {"girth": "n.d.", "price": "1,234", "bark": "new"}]
    yield "TableEncoder", nearkin.TableEncoder(na="n.d.").fit(rows), queries
    yield "TableClassifier", nearkin.TableClassifier(na="n.d.").fit(rows, LABELS), queries
    yield "TableRegressor", nearkin.TableRegressor(na="n.d.").fit(rows, X[:, 2]), queries
    for selector in (nearkin.CondensedSelector(), nearkin.ClusterSelector(random_state=0)):
        model = nearkin.TableClassifier(Thinned(selector, nearkin.KNeighborsClassifier(1)))
        yield f"table-{type(selector).__name__}", model.fit(rows, LABELS), rows[:3]


def recorded(saved):
    """Return the queries that go with a file, and the answers that it gave."""
    expected = json.loads(saved.with_suffix(".json").read_text(encoding="utf-8"))
    queries = expected.pop("queries")
    return queries if isinstance(queries[0], dict) else np.array(queries), expected


def answers(model, queries):
    """Return what a model of any kind says of the queries, as plain lists."""
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(queries)
        shares = np.hstack(shares) if isinstance(shares, list) else shares
        return {"labels": model.predict(queries).tolist(), "shares": shares.tolist()}
    if hasattr(model, "score_samples"):
        return {"scores": model.score_samples(queries).tolist()}
    if hasattr(model, "interval"):
        values = model.predict(queries)
        return {"values": values.tolist(), "ends": np.array(model.interval(values)).tolist()}
    if isinstance(model, nearkin.TableEncoder):
        return {"features": model.transform(queries).tolist()}
    if hasattr(model, "predict"):
        return {"values": model.predict(queries).tolist()}
    if hasattr(model, "transform"):
        return {"graph": model.transform(queries).toarray().tolist()}
    find = model.query if isinstance(model, nearkin.Index) else model.kneighbors
    distances, rows = find(queries, 3)
    return {"distances": distances.tolist(), "rows": rows.tolist()}


if __name__ == "__main__":
    CURRENT.mkdir(exist_ok=True)
    for name, model, queries in cases():
        if not (path := CURRENT / f"{name}.nearkin").exists():
            nearkin.save(model, path)
            expected = {"queries": np.asarray(queries).tolist(), **answers(model, queries)}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
