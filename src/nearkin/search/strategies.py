"""The ways to search, and the choice among them. All give the same answers, to the bit.

Costs are rough seconds on one core. They steer choices and size chunks, and never change a result.
"""

import math
import os
from dataclasses import dataclass

import numpy as np

from nearkin import _core
from nearkin.arrays import Points
from nearkin.base_distance import BaseDistance, Norm
from nearkin.search import principal
from nearkin.search.layout import RowNumbers, distinct_rows, put_in_kd_order, sample_rows
from nearkin.threads import run_chunks

_KEY_SAMPLE = 128
_SECONDS_PER_CODE = 8e-12


@dataclass(frozen=True)
class Strategy:
    name: str
    structure: _core.Structure
    seconds_per_query: float
    query_cell: float = math.inf  # queries go in k-d order, down to runs of this many
    projection: principal.Projection | None = None

    def batch(self, seconds_per_query: float) -> int:
        """How many queries should go together, to share each block's trip from memory."""
        if not isinstance(self.structure, _core.Screen):
            return 1
        return max(24, min(384, int(0.2 / seconds_per_query)))


class Planner:
    """Moves to a better strategy once the queries so far would have paid for preparing it."""

    def __init__(self, space: _core.Space, base: BaseDistance) -> None:
        self._space, self._base = space, base
        self.strategy = scan(space, base)
        self._n_queries = 0
        self._plain_due = queries_to_repay(space.references, base)
        self._survey_due = queries_to_repay_survey(space.references, base)

    def settle(self, strategy: Strategy) -> None:
        """Use this strategy from now on."""
        self.strategy, self._plain_due, self._survey_due = strategy, math.inf, math.inf

    def plan(self, n_queries: int, n_threads: int) -> Strategy:
        self._n_queries += n_queries
        if self._n_queries >= self._survey_due:
            better = build_principal(self._space, self._base, n_threads)
            self._survey_due = math.inf
            if better is not None:
                self.settle(better)
        if self._n_queries >= self._plain_due:
            self.strategy = build_plain(self._space, self._base, n_threads)
            self._plain_due = math.inf
        return self.strategy


def seconds_per_pair(references: Points, base: BaseDistance) -> float:
    """The cost of one exact distance."""
    per_feature = 1e-9 if base.name == "minkowski" else 1.5e-10
    return 4e-9 + references.shape[1] * per_feature


def possible(references: Points, base: BaseDistance) -> list[str]:
    """The strategies that can search these references."""
    width, names = references.shape[1], ["scan"]
    if base.name in ("unequal", "given"):
        return names
    if base.norm != Norm.BITS and width <= _core.TREE_MAX_FEATURES:
        names.append("tree")
    if width <= _core.SCREEN_MAX_FEATURES:
        names.append("screen")
    if base.norm == Norm.L2 and width >= principal.WIDTHS[0]:
        names.append("principal")
    return names


def scan(space: _core.Space, base: BaseDistance) -> Strategy:
    cost = len(space.references) * seconds_per_pair(space.references, base)
    return Strategy("scan", _core.Structure(space), 2e-7 + cost)


def queries_to_repay(references: Points, base: BaseDistance) -> float:
    """How many scans take as long as preparing a better strategy."""
    n_rows, width = references.shape
    if n_rows < 48 or possible(references, base) == ["scan"]:
        return math.inf
    preparation = 1e-4 + n_rows * (6e-8 + width * 7e-10)
    return preparation / (n_rows * seconds_per_pair(references, base))


def queries_to_repay_survey(references: Points, base: BaseDistance) -> float:
    """How many screened queries take long enough to be worth a look at the principal axes."""
    n_rows, width = references.shape
    if "principal" not in possible(references, base) or width < 48 or n_rows < 2048:
        return math.inf
    preparation = 2e-3 + width * 4e-5 + n_rows * width * min(width / 2, 128) * 3e-11
    return 3 * preparation / (n_rows * width * _SECONDS_PER_CODE)


def build_plain(space: _core.Space, base: BaseDistance, n_threads: int) -> Strategy:
    """The tree or the screen, on the features as they are."""
    names = possible(space.references, base)
    if "tree" in names:
        return tree(space, n_threads)
    return screen(space, base, n_threads) if "screen" in names else scan(space, base)


def build_principal(space: _core.Space, base: BaseDistance, n_threads: int) -> Strategy | None:
    """The screen on principal components, if a survey says that it beats the plain one."""
    references = space.references
    width = references.shape[1]
    survey = principal.Survey(references, min(principal.WIDTHS[-1], width // 2))
    # Neighbours among all the rows are nearer than those in the sample, so fewer rows survive.
    thinning = min(1.0, (10 * principal.SAMPLE_ROWS / 3 / len(references)) ** 0.6)
    rescoring = 2e-8 + references[0].nbytes * 4e-11
    costs = {
        short: short * _SECONDS_PER_CODE + share * thinning * rescoring
        for short, share in survey.survivors.items()
    }
    if os.environ.get("NKDEBUG"):
        print(survey.survivors, costs, width * _SECONDS_PER_CODE)
    best = min(costs, key=costs.__getitem__, default=None)
    if os.environ.get("NKW"):
        best = int(os.environ["NKW"])
    elif best is None or costs[best] > 0.8 * width * _SECONDS_PER_CODE:
        return None
    return screen(space, base, n_threads, survey.projection(best))


def tree(space: _core.Space, n_threads: int) -> Strategy:
    rows, next_twin = distinct_rows(space.references)
    put_in_kd_order(space.references, rows, _core.TREE_LEAF_ROWS, n_threads)
    cost = 2e-7 * 1.6 ** space.references.shape[1]
    return Strategy(
        "tree", _core.Tree(space, next_twin, rows), cost, 64 if len(rows) > 20000 else math.inf
    )


def screen(
    space: _core.Space,
    base: BaseDistance,
    n_threads: int,
    projection: principal.Projection | None = None,
) -> Strategy:
    rows, next_twin = distinct_rows(space.references)
    coordinates, slacks = space.references, None
    if projection is not None:
        coordinates, slacks = projection.apply(coordinates, n_threads)
    width = coordinates.shape[1]
    if base.norm == Norm.BITS:
        keys, block_rows = np.empty(0, np.int32), 2048
    else:
        keys, block_rows = _keys_and_block_rows(coordinates, len(rows))
    structure = _core.Screen(space, next_twin, width, keys, block_rows, projection is not None)
    cost = 2e-6 + len(rows) * (width + 8) * _SECONDS_PER_CODE

    def encode(blocks: slice) -> None:
        part = rows[blocks.start * block_rows : blocks.stop * block_rows]
        structure.encode(coordinates, slacks, part, first_block + blocks.start)

    while len(rows):  # the outliers that one round of blocks refuses go into the next
        if base.norm == Norm.BITS:
            rows = rows[np.bitwise_count(coordinates).sum(axis=1, dtype=np.int32)[rows].argsort()]
        else:
            put_in_kd_order(coordinates, rows, block_rows, n_threads)
        first_block = structure.reserve(len(rows))
        n_blocks = -(-len(rows) // block_rows)
        run_chunks(encode, n_blocks, block_rows * (3e-8 + width * 7e-10), n_threads)
        rows = rows[rows >= 0]
    name = "screen" if projection is None else "principal"
    return Strategy(name, structure, cost, 96 if base.norm != Norm.BITS else math.inf, projection)


def _keys_and_block_rows(coordinates: Points, n_rows: int) -> tuple[RowNumbers, int]:
    """Choose the features on which blocks keep a box, and small blocks if boxes will prune."""
    sample = coordinates[sample_rows(len(coordinates), _KEY_SAMPLE)].astype(np.float64)
    with np.errstate(all="ignore"):
        gaps = np.abs(sample - np.roll(sample, 1, axis=0))
        spreads = np.minimum(gaps, np.roll(gaps, 1, axis=0)).mean(axis=0)
        variances = (spreads / spreads.max()) ** 2
        dimension = variances.sum() ** 2 / (variances**2).sum()
    keys = np.argsort(-spreads, kind="stable")[: _core.SCREEN_MAX_KEYS].astype(np.int32)
    wanted = math.sqrt(n_rows) * (dimension / 4 if dimension > 6 else 1.5)
    if os.environ.get("NKDEBUG"):
        print("dimension", dimension, wanted)
    if os.environ.get("NKB"):
        return keys, int(os.environ["NKB"])
    return keys, 1 << min(11, max(8, round(math.log2(wanted))))
