"""The nearest neighbours of all references among themselves, with each pair screened once."""

from collections.abc import Iterator
from itertools import pairwise
from threading import Lock

import numpy as np

from nearkin.core import _core, costs
from nearkin.core.arrays import Floats, sample_rows
from nearkin.core.threads import run_tasks
from nearkin.search.native import jobs
from nearkin.search.native.strategies import Strategy
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Neighbors

_FEWEST_ROWS = 4096
_PROBES = 48
_CANDIDATES_PER_NEIGHBOUR = 8
_LIST_BYTES = 2**28  # of all rows together; shorter lists are settled more often
_MOST_SPANS = 256


def repays(space: _core.Space, strategy: Strategy, request: Request, k: int) -> bool:
    """Say whether the queries are the references, and boxes would leave most pairs to screen."""
    screen, n_rows = strategy.structure, len(space.references)
    if request.points is not space.references or n_rows < _FEWEST_ROWS:
        return False
    if not (isinstance(screen, _core.Screen) and screen.links_pairs):
        return False
    rows, before = sample_rows(n_rows, _PROBES), space.screened
    jobs.nearest(
        space, strategy, Request(request.points[rows], request.exclusion.of_queries(rows)), k
    )
    share = (space.screened - before) / (_PROBES * n_rows)
    return strategy.seconds_per_query * (share - costs.SHARED_SCREENING) > costs.LISTED_ROW


def nearest(
    space: _core.Space,
    strategy: Strategy,
    request: Request,
    k: int,
    ballots: Ballots | None,
    limits: Floats,
) -> Neighbors:
    """Return what `jobs.nearest` does."""
    screen, n_rows, n_threads = strategy.structure, len(limits), request.n_threads
    assert isinstance(screen, _core.Screen)
    found = Neighbors(np.full((n_rows, k), np.inf), np.full((n_rows, k), -1))
    if ballots:
        found = Neighbors(*found[:2], np.zeros(n_rows, np.intp), np.zeros((n_rows, ballots.width)))
    job = _core.Job(space, request.points, request.exclusion)
    job.collect_nearest(k, ballots, found, limits)
    capacity = max(2 * k, min(_CANDIDATES_PER_NEIGHBOUR * (k + 5), _LIST_BYTES // (8 * n_rows)))
    usual = float(np.median(limits)) ** (0.5 if space.base.name == "sqeuclidean" else 1)
    unit = 1 / usual if 1e-300 < usual < 1e300 else 1.0  # in which float32 holds the bounds
    graph = _core.Graph(screen, job, capacity, unit)

    n_spans = min(screen.n_blocks, _MOST_SPANS)
    edges = np.linspace(0, screen.n_blocks, n_spans + 1).round().astype(int).tolist()
    spans, locks = [range(*ends) for ends in pairwise(edges)], [Lock() for _ in range(n_spans)]

    def link(meeting: tuple[int, int]) -> None:
        first, second = meeting
        with locks[first], locks[second]:
            graph.link(spans[first], spans[second])

    long = strategy.seconds_per_query * n_rows / n_spans**2 > 0.03
    run_tasks(link, list(_meetings(n_spans)), n_threads, long=long)
    run_tasks(lambda span: graph.link(span, span), spans, n_threads, long=long)
    return found


def _meetings(n_spans: int) -> Iterator[tuple[int, int]]:
    """Yield each pair in the order of a tournament, so that threads seldom want the same span."""
    for total in range(n_spans):
        for first in range(n_spans):
            if first < (second := (total - first) % n_spans):
                yield first, second
