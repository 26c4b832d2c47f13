"""Seeded data of the kinds that break distance code, and searches with a strategy forced."""

from types import SimpleNamespace

import numpy as np
from scipy.sparse import csr_array

from nearkin import reference
from nearkin.core.base_distance import BaseDistance, Norm
from nearkin.core.inputs import as_points
from nearkin.metrics.fitted import MappedMetric
from nearkin.search.native import principal, strategies
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.searcher import Request
from nearkin.search.sparse import ListSearcher
from nearkin.search.terms import Ballots, Exclusion, Potential, Voters


def _outliers(rng, shape):
    points = rng.normal(size=shape)
    far = rng.random(shape[0]) < 0.04
    points[far] *= 10.0 ** rng.integers(1, 30, (far.sum(), 1))
    return points


def _clusters(rng, shape):
    centres = rng.normal(size=(rng.integers(2, 9), shape[1])) * 10.0 ** rng.integers(2, 10)
    return rng.choice(centres, shape[0]) + rng.normal(size=shape)


KINDS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "float32": lambda rng, shape: (rng.normal(size=shape) + 1000).astype(np.float32),
    "float16": lambda rng, shape: (rng.normal(size=shape) * 10.0 ** rng.integers(-6, 4)).astype(
        "e"
    ),
    "lengths": lambda rng, shape: rng.normal(size=shape) * rng.lognormal(size=(shape[0], 1)),
    "offset": lambda rng, shape: rng.normal(size=shape) + 1.7e9,
    "mixed scales": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-6, 6, shape[1]),
    "extreme scale": lambda rng, shape: (
        rng.normal(size=shape) * 10.0 ** rng.choice([-310, -200, -160, -30, 30, 153, 200, 303])
    ),
    "outliers": _outliers,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "clusters": _clusters,
    "ties": lambda rng, shape: rng.integers(-1, 2, shape).astype(np.int8),
    "corners": lambda rng, shape: rng.choice([-1.0, 1.0], (shape[0], 1)) + rng.random(shape) / 50,
    "bytes": lambda rng, shape: rng.integers(0, 256, shape).astype(np.uint8),
    "sparse": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.5 / shape[1]),
    "duplicates": lambda rng, shape: rng.choice(rng.normal(size=(5, shape[1])), shape[0]),
    "constant": lambda rng, shape: np.full(shape, 0.1),
    "low rank": lambda rng, shape: rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])),
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
}

BASES = [
    *map(BaseDistance, ["euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev", "unequal"]),
    *(BaseDistance("minkowski", p) for p in (0.7, 1.3, 3, 7.5)),
    BaseDistance("canberra"),
    BaseDistance("inner_product"),
    BaseDistance("hamming"),
    BaseDistance("tanimoto"),
]

SPARSE_NAMES = ["euclidean", "sqeuclidean", "manhattan", "cosine", "inner_product", "tanimoto"]
WEIGHABLE = ("euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev", "minkowski")

# On both sides of every vector, group, run, panel, leaf and block.
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 200]
HEIGHTS = [1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 95, 97, 255, 256, 257, 513, 700]


def draw(rng, kind, base, n_references, n_queries, width):
    """Return references, queries and the base distance, ready for a Searcher."""
    points = KINDS[kind](rng, (n_references + n_queries, width))
    if kind != "sorted":
        points[-1] = points[0]
    if points.dtype == np.float64 and kind != "extreme scale" and n_queries > 2:
        points[-2] *= 10.0 ** rng.integers(0, 8)
    if base.norm == Norm.BITS:
        points = np.packbits(np.tile(points > np.median(points), rng.integers(1, 6)), axis=1)
        base = BaseDistance(base.name, 8 * points.shape[1])
    points = as_points(points, "X")
    if base.name == "inner_product" and np.abs(points).max() > np.float64(1e130):
        points = points / np.abs(points).max() * 1e130
    elif base.name in WEIGHABLE and rng.random() < 0.4:
        weights = 10 ** (rng.uniform(-1, 1, width) * rng.choice([0, 1, 6]) + rng.integers(-3, 4))
        if kind != "extreme scale":
            base = base._replace(weights=weights * (rng.random(width) < 0.9))
        else:  # the reference below would round a subnormal gap twice, or overflow
            base = base._replace(weights=rng.choice([0.0, 1.0], width))
    return points[:n_references], points[n_references:], base


def unit_rows(rows, weights=None):
    rows = rows.astype(float) * (1 if weights is None else weights > 0)
    rows = np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])
    rows *= 1 if weights is None else np.sqrt(weights)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def assert_close(found, truth, queries, references, base, context):
    """Rounding is relative to the rows' lengths in a product, and in a gap between unit rows."""
    slack = 1e-320
    if base.name == "inner_product":
        origin = np.zeros((1, queries.shape[1]))
        slack += (
            1e-13 * reference.minkowski(queries, origin) * reference.minkowski(origin, references)
        )
    if base.name == "cosine":
        slack = 4e-15 * np.sqrt(truth) + 1e-29
    with np.errstate(invalid="ignore"):
        close = (found == truth) | (np.abs(found - truth) <= 1e-12 * np.abs(truth) + slack)
    assert close.all(), context


def true_distances(queries, references, base):
    """The base distances, by numpy alone."""
    if base.norm == Norm.BITS:
        differ = np.bitwise_count(queries[:, None] ^ references).sum(axis=2)
        either = np.bitwise_count(queries[:, None] | references).sum(axis=2)
        return differ / (base.parameter if base.name == "hamming" else np.maximum(either, 1))
    if base.name == "canberra":
        a, b = queries.astype(float)[:, None], references.astype(float)
        unit = np.where(np.maximum(abs(a), abs(b)) > 1e300, 0.25, 1)
        sizes = abs(a * unit) + abs(b * unit)
        return (abs(a * unit - b * unit) / np.where(sizes > 0, sizes, 1)).sum(axis=2)
    if base.name == "unequal":
        return (queries[:, None] != references).mean(axis=2)
    if base.name == "inner_product":
        return -(queries.astype(float) @ references.T.astype(float))
    if base.name == "cosine":
        queries, references = (unit_rows(rows, base.weights) for rows in (queries, references))
        halves = reference.minkowski(queries, references) ** 2 / 2
        return np.where(np.outer(queries.any(1), references.any(1)), halves, 1)
    power = {"manhattan": 1, "chebyshev": np.inf, "minkowski": base.parameter}.get(base.name, 2)
    with np.errstate(over="ignore"):
        if base.weights is None:
            distances = reference.minkowski(queries, references, power)
        else:
            factors = base.weights ** (0.5 if "euclidean" in base.name else 1)
            gaps = (queries.astype(float)[:, None] - references) * factors
            origin = np.zeros((1, len(factors)))
            distances = np.vstack([reference.minkowski(origin, each, power) for each in gaps])
        return distances**2 if base.name == "sqeuclidean" else distances


def settle(searcher, strategy):
    """Make a searcher use this strategy from now on."""
    searcher._planner = SimpleNamespace(strategy=strategy, plan=lambda *_, **__: strategy)


def forced(references, base, name):
    """A searcher that uses this strategy, or None if the data rule it out."""
    searcher = NativeSearcher(references, base)
    space = searcher._space
    if name == "scan":
        strategy = strategies.scan(space)
    elif name == "tree":
        strategy = strategies.tree(space, 1)
    elif name == "screen":
        strategy = strategies.screen(space, 1)
    else:
        survey = principal.Survey(space, 16)
        if not survey.survivors:
            return None
        strategy = strategies.screen(space, 1, None, survey.shortener(16))
    settle(searcher, strategy)
    return searcher


def check_potentials(rng, searcher, queries, distances, voters, exclusion, context):
    usable = distances[(distances > 1e-290) & (distances < 1e290)]
    kernel = rng.choice(["exponential", "power", "inverse", "linear"])
    power = rng.choice([1, 2, 5, 0.5, 1.5])
    if not len(usable) or not 1e-290 < np.nanmax(distances) < min(1e290, 100 * usable.max()):
        return
    potential = Potential(kernel, usable.max() / rng.choice([1, 10]), power)
    weights = rng.integers(3, size=len(voters.labels)) / 2
    sums, log_scales = searcher.potential_sums(
        Request(queries, exclusion), [potential], voters._replace(weights=weights), False
    )
    terms = np.exp(
        reference.log_potential(distances, *potential) - log_scales,
        where=weights > 0,
        out=np.zeros_like(distances),
    )
    wanted = reference.class_sums(terms, *voters[:2], weights)
    np.testing.assert_allclose(sums[:, 0], wanted, rtol=1e-6, atol=1e-200, err_msg=context)


def check_case(seed, *, kind=None, base=None, heights=HEIGHTS, widths=WIDTHS):
    """Compare every strategy and reduction with the reference on one random case."""
    rng = np.random.default_rng(seed)
    kind, base = kind or rng.choice(list(KINDS)), base or BASES[rng.integers(len(BASES))]
    height, n_queries = int(rng.choice(heights)), int(rng.integers(1, 15))
    X, Q, base = draw(rng, kind, base, height, n_queries, int(rng.choice(widths)))
    context = f"seed {seed}: {kind}, {base}, {X.shape}"
    truth = true_distances(Q, X, base)
    assert_close(NativeSearcher(X, base).matrix(Q), truth, Q, X, base, context)
    if (rough := NativeSearcher(X, base).rough_matrix(Q, 1)) is not None:
        with np.errstate(over="ignore"):
            wanted, slack = truth.astype(np.float32), 1e-20 if base.name == "cosine" else 2e-45
        np.testing.assert_allclose(rough, wanted, rtol=2e-5, atol=slack, err_msg=context)

    # Near ties may fall either way in numpy, so the order is judged on the scan's own distances.
    distances, rows = forced(X, base, "scan").nearest(Request(Q), height)[:2]
    exact = np.full_like(truth, np.nan)
    np.put_along_axis(exact, rows, distances, axis=1)
    assert_close(exact, truth, Q, X, base, context)

    searchers = {name: forced(X, base, name) for name in strategies.possible(X, base)}
    return check_reductions(rng, exact, Q, base, searchers, context)


def check_coded_case(seed):
    """The same for rows with enough values that a scan codes them."""
    base = BaseDistance(["euclidean", "sqeuclidean", "cosine", "inner_product"][seed // 50 % 4])
    width = [16, 23, 65, 200][seed // 200 % 4]
    height = 2**15 // width - 1  # under 2,048, from which sums of potentials may be rough
    return check_case(seed, base=base, heights=[height], widths=[width])


def check_sparse_case(seed, *, kind=None, name=None, heights=HEIGHTS):
    """The same for sparse rows, with columns from the rarest to the commonest."""
    rng = np.random.default_rng(seed)
    kind, name = kind or rng.choice(list(KINDS)), name or rng.choice(SPARSE_NAMES)
    height, n_queries = int(rng.choice(heights)), int(rng.integers(1, 15))
    drawn = BaseDistance(name if name in ("sqeuclidean", "euclidean", "manhattan") else "unequal")
    *points, base = draw(rng, kind, drawn, height, n_queries, int(rng.choice([1, 4, 17, 65])))
    points, base = np.vstack(points).astype(float), base._replace(name=name)
    shares = 10 ** (rng.uniform(-3, 0, points.shape[1]) * rng.choice([0, 0.3, 1, 1]))
    points *= rng.random(points.shape) < shares * rng.choice([1, 0.03])
    points[-1] = points[0]
    if name == "tanimoto":
        points = (points > 0) * 1.0
    if name == "inner_product":
        points = points.clip(-1e130, 1e130)
    X, Q = np.split(points, [height])
    context = f"seed {seed}: sparse {kind}, {base}, {X.shape}"
    plain = {"cosine": unit_rows, "tanimoto": lambda rows: np.packbits(rows > 0, axis=1)}
    plain = plain.get(name, np.asarray)
    truth, slack = -Q @ X.T if name == "inner_product" else None, 1e-320
    if name == "inner_product":
        slack += 1e-13 * (abs(Q) @ abs(X).T)
    else:
        truth = true_distances(plain(Q), plain(X), base)
        slack += (name == "cosine") * (4e-15 * np.sqrt(truth.clip(max=2)) + 1e-29)

    searcher, Q = ListSearcher(csr_array(X), MappedMetric(base)), csr_array(Q)
    distances, rows = searcher.nearest(Request(Q), height)[:2]
    exact = np.full_like(truth, np.nan)
    np.put_along_axis(exact, rows, distances, axis=1)
    for found in (exact, searcher.matrix(Q)):
        with np.errstate(invalid="ignore"):
            assert ((found == truth) | (abs(found - truth) <= 1e-12 * abs(truth) + slack)).all(), (
                context
            )
    return check_reductions(rng, exact, Q, base, {"lists": searcher}, context)


def check_reductions(rng, exact, Q, base, searchers, context):
    """Compare each searcher with the reference's reductions of the `exact` distances."""
    n_queries, height = exact.shape
    radii = exact[np.arange(n_queries), rng.integers(height, size=n_queries)]
    exclusion = Exclusion()
    if rng.random() < 0.3:
        exclusion = Exclusion(rng.integers(3, size=n_queries), rng.integers(3, size=height))
        exact = reference.leave_out(exact, *exclusion[:2])
    elif rng.random() < 0.3:
        exclusion = Exclusion(rng.integers(height, size=n_queries))
        exact = reference.leave_out(exact, exclusion.query_groups, np.arange(height))
    if rng.random() < 0.3:
        mask = rng.random(height) < rng.choice([0.02, 0.5, 0.95])
        exclusion = exclusion._replace(mask=mask)
        exact = np.where(mask, exact, np.nan)
    k = min(height, int(rng.choice([1, 2, 10, 32, 33, 100, height])))
    distances, rows = reference.nearest(exact, k)
    nearest = (
        np.where(np.isnan(distances), np.inf, distances),
        np.where(np.isnan(distances), -1, rows),
    )
    voters, steps = Voters(rng.integers(3, size=height), 3), np.sort(radii[:2])
    votes = np.stack([reference.class_sums(exact <= r, *voters[:2]) for r in steps], axis=1)
    cells = rng.integers(4, size=(height, 2))
    ballots = Ballots(
        cells, rng.integers(-8, 9, cells.shape) / 4 if rng.random() < 0.5 else None, 4
    )
    ties = reference.ties(exact, k, *ballots)
    expected = [*nearest, *nearest, *ties, *reference.within(exact, radii), votes]
    if base.name != "inner_product":
        check_potentials(rng, next(iter(searchers.values())), Q, exact, voters, exclusion, context)
    request = Request(Q, exclusion, 1, radii)
    for name, searcher in searchers.items():
        if searcher:
            found = [
                *searcher.nearest(request, k)[:2],
                *searcher.nearest(request, k, ballots),
                *searcher.within(request),
                searcher.sphere_tallies(request, steps, Ballots(voters.labels[:, None], None, 3)),
            ]
            for got, wanted in zip(found, expected, strict=True):
                assert np.array_equal(got, wanted), f"{name} differs on {context}"
    return nearest


if __name__ == "__main__":  # python tests/awkward.py FIRST_SEED LAST_SEED
    import hashlib
    import sys

    digest = hashlib.sha256()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        dense_check = check_case if seed % 50 else check_coded_case
        for array in (check_sparse_case if seed % 5 == 4 else dense_check)(seed):
            digest.update(array.tobytes())
    print(digest.hexdigest())
