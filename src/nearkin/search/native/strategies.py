"""The ways to search, and how each is built. All give the same answers, to the bit."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from nearkin.core import _core, costs
from nearkin.core.arrays import Array, Floats, Points, sample_rows
from nearkin.core.base_distance import BaseDistance, Norm
from nearkin.core.threads import run_chunks, run_tasks
from nearkin.search.native.layout import Coordinates, RowNumbers, distinct_rows, put_in_kd_order
from nearkin.search.native.principal import WIDTHS, Shortener

_KEY_SAMPLE = 128
_OTHER_BYTES_PER_ROW = 28  # its number, bias and scale, and its sketch's three terms
_SMALL_SCREEN_BYTES = 32 << 20
_FEWEST_BYTES_TO_SKETCH = 512  # a shorter row is scored about as quickly as its sketch is judged
_ROWS_TO_WAIT_FOR = 2**18  # a larger tree is built on another thread, so that Ctrl-C is heard
_ROWS_IN_CACHE = 20_000  # of a tree; with fewer, the order of the queries does not matter


@dataclass(frozen=True)
class Strategy:
    name: str
    structure: _core.Structure
    seconds_per_query: float
    query_cell: int = 0  # if not 0, queries go in k-d order, down to runs of this many
    shortener: Shortener | None = None
    seconds_per_batch: float = 0.0  # to fetch the structure from memory, for any number of queries

    def seconds(self, n_queries: int, kept_share: float = 1.0) -> float:
        """The time of a search. A mask makes a tree look further, and saves the others little."""
        slowdown = 1 / kept_share if self.name == "tree" else 1
        return self.seconds_per_batch + n_queries * self.seconds_per_query * slowdown

    def batch(self, seconds_per_query: float) -> int:
        """How many queries should go together, to share each block's trip from memory."""
        if self.name == "tree":
            return 1
        if self.name in ("scan", "lists"):
            return max(1, min(costs.SCAN_QUERIES, int(0.15 / seconds_per_query)))
        return max(24, min(384, int(0.15 / seconds_per_query)))


def possible(references: Points, base: BaseDistance) -> list[str]:
    """The strategies that can search these references."""
    width, names = references.shape[1], ["scan"]
    if base.name in ("unequal", "given"):
        return names
    if base.norm != Norm.BITS and base.name != "inner_product" and width <= _core.TREE_MAX_FEATURES:
        names.append("tree")
    if base.norm != Norm.SHARES and width <= _core.SCREEN_MAX_FEATURES:
        names.append("screen")
    if base.norm == Norm.L2 and width >= WIDTHS[0]:
        names.append("principal")
    return names


def scan(space: _core.Space, n_queries: int = 1, chosen: RowNumbers | None = None) -> Strategy:
    """Look at every reference, or those `chosen`, for a batch of so many queries."""
    (n_rows, width), structure = space.references.shape, _core.Structure(space)
    if chosen is not None:
        structure.choose(chosen)
        n_rows = len(chosen)
    return Strategy("scan", structure, costs.scan_query(n_rows, width, space.base, n_queries))


def tree(space: _core.Space, n_threads: int, chosen: RowNumbers | None = None) -> Strategy:
    """Descend a tree of boxes."""
    rows, next_twin = distinct_rows(space.references, chosen)
    put_in_kd_order(space.coordinates, space.factors, rows, _core.TREE_LEAF_ROWS, n_threads)
    cost = costs.tree_query(space.references.shape[1])
    build = partial(_core.Tree, space, next_twin)
    (structure,) = run_tasks(build, [rows], 1, long=len(rows) > _ROWS_TO_WAIT_FOR)
    return Strategy("tree", structure, cost, 256 if len(rows) > _ROWS_IN_CACHE else 0)


def screen(
    space: _core.Space,
    n_threads: int,
    chosen: RowNumbers | None = None,
    shortener: Shortener | None = None,
) -> Strategy:
    """Rule pairs out by 8-bit codes of the features, or of their principal components."""
    rows, next_twin = distinct_rows(space.references, chosen)
    coordinates, slacks, factors = space.coordinates, None, space.factors
    if shortener is not None:
        coordinates, slacks = shortener.apply(coordinates, n_threads)
        factors = None  # the shortener has applied them
    width, sizes = coordinates.shape[1], _sizes_to_order_by(space)
    if sizes is not None:
        keys, block_rows = np.empty(0, np.int32), 2048
    else:
        keys, block_rows = _keys_and_block_rows(coordinates, factors, len(rows))
    structure = _core.Screen(space, next_twin, width, keys, block_rows, shortener is not None)
    cost = costs.screen_query(len(rows), width, space.base)
    fetching = len(rows) * width * costs.FETCHED_BYTE

    def encode(blocks: slice) -> None:
        part = rows[blocks.start * block_rows : blocks.stop * block_rows]
        structure.encode(coordinates, slacks, part, first_block + blocks.start)

    query_cell = 0 if sizes is not None or len(rows) <= 2 * block_rows else 96
    while len(rows):  # the outliers that one round of blocks refuses go into the next
        if sizes is not None:
            rows = rows[sizes[rows].argsort()]
        else:
            put_in_kd_order(coordinates, factors, rows, block_rows, n_threads)
        first_block = structure.reserve(len(rows))
        n_blocks = -(-len(rows) // block_rows)
        run_chunks(encode, n_blocks, block_rows * costs.encoded_row(width), n_threads)
        rows = rows[rows >= 0]
    if shortener is not None and has_room_for_sketches(space.references, width):
        coordinates = space.coordinates  # frees the short ones, to make room
        structure.reserve_sketches(shortener.centre, 1 / shortener.floor)
        n_rows, n_features = space.references.shape
        run_chunks(
            lambda part: structure.sketch(part.start, part.stop),
            n_rows,
            costs.sketched_row(n_features),
            n_threads,
        )
    name = "screen" if shortener is None else "principal"
    return Strategy(name, structure, cost, query_cell, shortener, fetching)


def has_room_for_sketches(references: Points, n_components: int) -> bool:
    """Say whether sketches are shorter than the rows, and keep a screen to a third of them."""
    n_rows, width = references.shape
    n_bytes = n_rows * (-(-width // 64) * 64 + n_components + _OTHER_BYTES_PER_ROW)
    shorter = references.itemsize > 1 and width <= _core.SCREEN_MAX_FEATURES
    costly = width * references.itemsize >= _FEWEST_BYTES_TO_SKETCH
    return shorter and costly and n_bytes <= max(references.nbytes / 3, _SMALL_SCREEN_BYTES)


def _sizes_to_order_by(space: _core.Space) -> Array | None:
    """Where no box bounds the distance, the rows' sizes let whole blocks be skipped."""
    if space.base.norm == Norm.BITS:
        return np.bitwise_count(space.references).sum(axis=1, dtype=np.int32)
    return space.scales  # the inner product's, so that the longest rows come first


def _keys_and_block_rows(
    coordinates: Coordinates, factors: Floats | None, n_rows: int
) -> tuple[RowNumbers, int]:
    """Choose the features on which blocks keep a box, and small blocks if boxes will prune."""
    sample = np.asarray(coordinates[sample_rows(len(coordinates), _KEY_SAMPLE)], np.float64)
    with np.errstate(all="ignore"):
        gaps = np.abs(sample[1:] - sample[:-1]) * (1 if factors is None else factors)
        spreads = np.minimum(gaps[1:], gaps[:-1]).sum(axis=0)
        variances = np.fmin(spreads / spreads.max(), 1) ** 2
    keys = np.argsort(-variances, kind="stable")[: _core.SCREEN_MAX_KEYS].astype(np.int32)
    keys = keys[variances[keys] > 1e-4]
    dimension = variances.sum() ** 2 / (variances**2).sum()
    wanted = math.sqrt(n_rows) * max(2.5, dimension / 4)
    fewest = max(512, 16 * _core.PANEL_ROWS)  # to repay coding the query for the block
    return keys, min(2048, max(fewest, 1 << round(math.log2(wanted))))
