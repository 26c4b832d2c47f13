"""The estimates of nearkin.core.costs against the clock, on one core. A ratio of 1 is right."""

import timeit

import numpy as np
import pytest

from nearkin import Potential
from nearkin.core import costs, maps
from nearkin.core.arrays import to_points
from nearkin.core.base_distance import BaseDistance
from nearkin.search.native import principal, strategies
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.searcher import Request
from nearkin.search.terms import Voters

N_ROWS, N_QUERIES = 20_000, 96


def seconds(run):
    return min(timeit.repeat(run, number=1, repeat=3))


@pytest.mark.parametrize("width", [4, 32, 256])
def test_costs(note, width):
    X, Q = np.split(np.random.default_rng(0).normal(size=(N_ROWS + N_QUERIES, width)), [N_ROWS])
    base, n_pairs = BaseDistance("euclidean"), N_ROWS * N_QUERIES
    searcher, voters = NativeSearcher(X, base), Voters(np.zeros(N_ROWS, np.intp), 1)
    build = strategies.tree if width < 8 else strategies.screen
    jobs = {
        "exact pair": (
            lambda: searcher.matrix(Q[:4], exact=True),
            4 * N_ROWS * costs.exact_pair(width, base),
        ),
        "dense pair": (lambda: searcher.matrix(Q), n_pairs * costs.dense_pair(width, base)),
        "potential": (
            lambda: searcher.potential_sums(Request(Q), [Potential("power")], voters, True),
            n_pairs * (costs.dense_pair(width, base) + costs.TERM),
        ),
        "check": (lambda: to_points(X, copy=True, check=True), X.size * costs.CHECKED_VALUE),
        "map": (lambda: maps.unit_rows(X), X.size * costs.MAPPED_VALUE),
        "preparation": (lambda: build(searcher._space, 1), costs.preparation(N_ROWS, width)),
    }
    if width >= 32:
        shortener = principal.Survey(X, 16).shortener(16)
        jobs["shortening"] = lambda: shortener.apply(X, 1), N_ROWS * costs.shortened_row(width, 16)
    ratios = {name: seconds(run) / estimate for name, (run, estimate) in jobs.items()}
    for strategy in strategies.scan(searcher._space, N_QUERIES), build(searcher._space, 1):
        searcher._planner.plan = lambda *_, chosen=strategy, **__: chosen
        estimate = N_QUERIES * (strategy.seconds_per_query + 10 * costs.NEIGHBOUR)
        ratios[strategy.name] = seconds(lambda: searcher.nearest(Request(Q), 10)) / estimate
    note(f"measured over estimated, {width} features", **ratios)
