"""Run a strategy's search of a request on the threads."""

from collections.abc import Callable

import numpy as np

from nearkin.core import _core, costs
from nearkin.core.arrays import Floats
from nearkin.core.threads import run_chunks, run_tasks
from nearkin.search.merge import merge_ties
from nearkin.search.native.layout import RowNumbers, put_in_kd_order
from nearkin.search.native.strategies import Strategy
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Neighbors

_FEW_QUERIES = 6  # for each thread; with fewer, the threads share out the references instead
_FEW_SCANNED_QUERIES = 96  # a scan needs more, to repay packing the references


def start(
    space: _core.Space, strategy: Strategy, request: Request, n_threads: int
) -> tuple[_core.Job, RowNumbers]:
    """Return a job, and an order of its queries that keeps near ones together."""
    job = _core.Job(space, request.points, request.exclusion)
    points, factors = job.queries, space.factors
    if strategy.shortener:
        (points, slacks), factors = strategy.shortener.apply(points, n_threads), None
        job.use_coordinates(points, slacks)
    order = np.arange(len(points), dtype=np.int32)
    if 0 < strategy.query_cell < len(points):
        put_in_kd_order(points, factors, order, strategy.query_cell, n_threads)
    return job, order


def run(
    strategy: Strategy,
    job: _core.Job,
    order: RowNumbers,
    n_neighbours: float,
    n_threads: int,
    on_share: Callable[[_core.Share], None] | None = None,
) -> list[_core.Share]:
    """Share out a job's queries among the threads."""

    def search(chunk: slice) -> _core.Share:
        share = strategy.structure.search(job, order[chunk])
        if on_share:
            on_share(share)
        return share

    cost = strategy.seconds_per_query + n_neighbours * costs.NEIGHBOUR
    return run_chunks(search, len(order), cost, n_threads, at_least=strategy.batch(cost))


def nearest(
    space: _core.Space,
    strategy: Strategy,
    request: Request,
    k: int,
    ballots: Ballots | None = None,
    so_far: Neighbors | None = None,
    limits: Floats | None = None,
) -> Neighbors:
    """Return the k nearest, within each query's limit if there are `limits`."""
    n_threads = request.n_threads
    together = max(1, request.n_queries) if strategy.name == "scan" else 1  # they share one pass
    n_parts = min(n_threads, int(strategy.seconds(together) / costs.PART))
    few = _FEW_SCANNED_QUERIES if strategy.name == "scan" else _FEW_QUERIES
    if n_parts <= 1 or not 0 < request.n_queries < few * n_threads:
        job, order = start(space, strategy, request, n_threads)
        found = job.collect_nearest(k, ballots, so_far, limits)
        run(strategy, job, order, k, n_threads)
        return Neighbors(*found)

    if so_far is not None:  # only the first part takes it over, but it limits all
        limits = so_far.distances[:, -1].copy()

    def search(part: int) -> Neighbors:
        job, order = start(space, strategy, request, 1)
        found = job.collect_nearest(k, ballots, None if part else so_far, limits)
        strategy.structure.search(job, order, part, n_parts)
        return Neighbors(*found)

    long = strategy.seconds_per_query * request.n_queries > 0.05 * n_parts
    return merge_ties(run_tasks(search, range(n_parts), n_parts, long=long), k, ballots)
