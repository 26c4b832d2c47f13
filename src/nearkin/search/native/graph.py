"""The nearest neighbours of all references among themselves, with each pair screened once."""

from collections.abc import Iterator
from itertools import pairwise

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
_SPAN_ROWS = 4096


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

    n_spans = 2 * n_threads * max(1, round(n_rows / _SPAN_ROWS / (2 * n_threads)))
    edges = np.linspace(0, screen.n_blocks, n_spans + 1).round().astype(int).tolist()
    spans = [range(*ends) for ends in pairwise(edges)]
    long = strategy.seconds_per_query * n_rows / n_spans**2 > 0.03
    for meetings in _rounds(n_spans):
        tasks = [(spans[a], spans[b]) for a, b in meetings if spans[a] and spans[b]]
        run_tasks(lambda task: graph.link(*task), tasks, n_threads, long=long)
    return found


def _rounds(n_spans: int) -> Iterator[list[tuple[int, int]]]:
    """Let an even number of spans all meet, as in a tournament. Last, each meets itself."""
    last = n_spans - 1
    for turn in range(last):
        circling = [((turn + i) % last, (turn - i) % last) for i in range(1, n_spans // 2)]
        yield [(turn, last), *((min(pair), max(pair)) for pair in circling)]
    yield [(span, span) for span in range(n_spans)]
