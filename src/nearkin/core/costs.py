"""Rough costs, in seconds on one core. They steer choices and size chunks, and change no result.

Each is a fixed part and a part for each feature, as timed on x86 cores with rows in cache. Being
off by a few times costs little. `bench/test_costs.py` times them again, and prints the ratios.
"""

from nearkin.core import _core
from nearkin.core.base_distance import BaseDistance, Norm

_WIDE_VECTORS = _core.PANEL_ROWS >= 64

CODE = 4e-12 if _WIDE_VECTORS else 1e-11  # one feature of one pair, in the screen's tile
NEIGHBOUR = 6e-8  # keeping, sorting and writing one neighbour
TERM = 1.5e-9  # one potential of one pair
SUM = 1e-8  # starting and writing one sum of potentials
CHECKED_VALUE = 1e-9  # copying one value of the input, and checking it
MAPPED_VALUE = 1.5e-9  # reading one value as float64, and writing its image
PRODUCT = 6e-11  # one multiplication and addition of a map, in float64
ROUGH_PRODUCT = 2.5e-11  # the same in float32
FETCHED_BYTE = 3.5e-11  # one byte from main memory
MASK_VALUE = 1e-10  # comparing or listing one value of a mask

LISTED_ROW = 2e-6  # a row's guess and list in a graph, less the exact distances that they spare
SHARED_SCREENING = 0.65  # screening each pair once for both its rows, against twice

BRIEF = 2e-4  # a job shorter than this is not worth waking a thread for
PART = 1.5e-4  # the least of one query's search that is worth a thread
SCAN_QUERIES = 192  # that share one pass of a scan over the references


def exact_pair(width: int, base: BaseDistance) -> float:
    """Scoring one pair alone."""
    return 4e-9 + width * (1.5e-9 if base.name == "minkowski" else 1.5e-10)


def dense_pair(width: int, base: BaseDistance) -> float:
    """One entry of a matrix of distances."""
    if base.name in ("minkowski", "hamming", "tanimoto", "given"):  # which have no tile
        return exact_pair(width, base)
    return 1e-9 + width * 5e-11


def fetched_pair(row_bytes: int) -> float:
    """Scoring one pair whose reference has to come from memory."""
    return 2e-8 + row_bytes * FETCHED_BYTE


def sketched_pair(width: int) -> float:
    """Noting a pair that the screen let through, and judging it by its sketches."""
    return 1.5e-8 + width * 2.5e-11


def scan_query(n_rows: int, width: int, base: BaseDistance, n_queries: int) -> float:
    """One of a batch of queries, by a scan."""
    tiled = base.norm != Norm.BITS and base.name not in ("unequal", "given", "minkowski")
    if not tiled or n_queries <= 2:
        return 2e-7 + n_rows * exact_pair(width, base)
    if base.norm == Norm.L2 and width >= 16 and n_rows * width >= 2**14:
        coding = sketched_row(width) / 2 / min(n_queries, SCAN_QUERIES)
        return 2e-6 + n_rows * (2e-10 + width * 1.4 * CODE + coding)
    packing = 3e-10 / min(n_queries, SCAN_QUERIES)
    return 2e-7 + n_rows * (3e-10 + width * (2 * CODE + 2e-11 + packing))


def tree_query(width: int) -> float:
    """One query of a tree. Each feature nearly doubles the boxes that it must open."""
    return 1e-7 * 1.8**width


def screen_query(n_rows: int, width: int, base: BaseDistance) -> float:
    """One query of a screen on `width` coordinates, if no box rules out a block."""
    screening = 2e-6 + n_rows * (width + 12) * CODE
    if base.name == "minkowski":  # another norm stands in for it, and may rule out little
        return screening + n_rows * exact_pair(width, base) / 2
    return screening


def sparse_query(n_rows: int, n_products: float) -> float:
    """One query of sparse references, which shares so many values with them in all."""
    return 2e-6 + n_rows * 1.5e-10 + n_products * 4e-10


def preparation(n_rows: int, width: int) -> float:
    """Building a tree or a screen."""
    return 2e-4 + (n_rows + 200) * (6e-8 + width * 1.5e-9)


def encoded_row(width: int) -> float:
    """Coding one row for a screen."""
    return 4e-8 + width * 2e-9


def sketched_row(width: int) -> float:
    """Drawing one row's sketch."""
    return 2e-8 + width * 2e-10


def shortened_row(width: int, n_components: int) -> float:
    """Finding one row's principal components."""
    return 1e-7 + width * (n_components + 24) * ROUGH_PRODUCT


def survey(n_sampled: int, width: int, n_components: int) -> float:
    """Finding and judging the principal axes of a sample, which takes about four passes."""
    return 1e-3 + 4 * n_sampled * shortened_row(width, n_components)
