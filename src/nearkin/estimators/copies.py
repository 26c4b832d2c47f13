"""Tell the rows that were copied from the rows that repeat by nature.

A copy that stays among the references gives away the label of the row that is held out. But four
yes/no columns have only 16 different rows, and new queries will repeat them too. So identical rows
are held out together only where chance would rarely have repeated them.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin.core import _core
from nearkin.core.arrays import Array, Floats, Mask, Rows, Table
from nearkin.estimators.inputs import encode_groups

# How many repeats of a row chance would give.
_NEGLIGIBLE, _RARE, _COMMON = 1e-3, 0.5, 2.0
_MOST_HALVINGS = 5
_PIVOTS = 4
_TEXT_PARTS = 8
_FEWEST_VALUES_TO_SHOW_A_GRID = 30


class Copies(NamedTuple):
    """The copies in a table."""

    originals: Rows  # for each row, the first row that it is a copy of, or else itself
    n_doubtful: int  # further repeats, which may as well be copies as natural

    @classmethod
    def among(cls, X: object) -> Self:
        """Find them in an array, sparse matrix, data frame, list of texts or distance matrix."""
        table = _as_table(X)
        rows = np.arange(table.shape[0])
        pairwise = _holds_distances(table)
        if pairwise:  # the first at distance 0, give or take a matrix product's rounding
            firsts = _roots((table <= 1e-6 * np.median(table[0])).argmax(axis=1))
        else:
            firsts = first_identical(table)
        distinct = np.flatnonzero(firsts == rows)
        if len(distinct) == len(rows):
            return cls(rows, 0)
        # Each distinct row counts once, so that copies do not make their own values look common.
        table = table[distinct]
        if pairwise:  # the distances to a few rows stand in for the features
            table = table[:, distinct[:: -(-len(distinct) // _PIVOTS)]].astype(np.float32)
        expected = len(rows) * _chances(table, _NEGLIGIBLE / len(rows))
        repeats = np.bincount(firsts)[distinct] - 1
        copied = np.zeros(len(rows), bool)
        copied[distinct] = _beyond_chance(repeats, expected)
        n_doubtful = repeats[~copied[distinct] & (expected < _COMMON)].sum()
        return cls(np.where(copied[firsts], firsts, rows), int(n_doubtful))

    @property
    def n_copies(self) -> int:
        """The number of rows that are copies of an earlier one."""
        return int(np.count_nonzero(self.originals != np.arange(len(self.originals))))

    def counted_rows(self, y: Array | None, weights: Floats | None) -> Rows:
        """Return the rows that are evidence: one of each set of copies, and none of weight 0.

        A copy that has another label is evidence too.
        """
        rows = np.arange(len(self.originals)) if weights is None else np.flatnonzero(weights)
        if not self.n_copies:
            return rows
        labels = 0 if y is None else np.unique(y[rows], return_inverse=True)[1]
        kinds = self.originals[rows] + len(self.originals) * labels
        return rows[np.sort(np.unique(kinds, return_index=True)[1])]

    def joined(self, groups: ArrayLike | None) -> Rows | None:
        """Return groups, counted from 0, that keep both these copies and `groups` together."""
        codes = encode_groups(groups, len(self.originals))
        if not self.n_copies:
            return codes
        if codes is None:
            return encode_groups(self.originals, len(self.originals))
        links = np.ones(len(codes), bool), (codes, codes[self.originals])
        n_joined, joined = connected_components(
            sparse.coo_array(links, shape=(codes.max() + 1,) * 2), directed=False
        )
        # Rows that turn up in every group will turn up in a new one too.
        return joined[codes].astype(np.intp) if n_joined > 1 else codes


def held_out_groups(X: object, groups: ArrayLike | None = None) -> Rows | None:
    """Return the rows to hold out together, as groups counted from 0. None if all stand alone."""
    return Copies.among(X).joined(groups)


def _beyond_chance(repeats: Rows, expected: Floats) -> Mask:
    """Mark the least likely rows, as far as they repeat well over twice as often as expected."""
    levels, level_of = np.unique(expected, return_inverse=True)
    seen, due = (np.bincount(level_of, counts).cumsum() for counts in (repeats, expected))
    beyond = seen > 2 * due + 2 * np.sqrt(due)
    # Among many repeats that chance explains, a few look rare only as the estimate is rough.
    beyond &= seen > repeats[expected < _COMMON].sum() / 10
    return expected <= levels[beyond & (levels < _RARE)].max(initial=-1)


def _chances(distinct: Table, enough: float) -> Floats:
    """Estimate how likely a new row is to equal each of these. Below `enough`, only roughly."""
    if not isinstance(distinct, np.ndarray):
        varying = np.unique(distinct.indices)
    else:
        varying = np.flatnonzero((distinct != distinct[0]).any(axis=0))
    if len(varying) < distinct.shape[1]:
        distinct = distinct[:, varying]
    n_rows, n_columns = distinct.shape
    if n_columns == 1 and n_rows >= _FEWEST_VALUES_TO_SHOW_A_GRID and not sparse.issparse(distinct):
        # A lone column has only its spacing to show how many values could have been drawn.
        gaps = np.diff(np.unique(distinct[np.isfinite(distinct)]).astype(np.float64))
        return np.full(n_rows, gaps.min() / np.median(gaps) / n_rows)
    return _shares(distinct, enough, _MOST_HALVINGS) if n_columns else np.ones(n_rows)


def _shares(table: Table, enough: float, halvings: int) -> Floats:
    """Return the share of rows that equal each, or if none does, the product of its halves'.

    A product over single columns would make every row look rare where columns go together, as
    the indicators of one category do.
    """
    firsts, (n_rows, n_columns) = first_identical(table), table.shape
    counts = np.bincount(firsts)[firsts]
    if n_columns == 1 or not halvings or counts.min() > 1 or enough * n_rows > 1:
        return counts / n_rows
    left = _shares(table[:, : n_columns // 2], enough, halvings - 1)
    right = _shares(table[:, n_columns // 2 :], enough / left.max(), halvings - 1)
    return np.where(counts > 1, counts / n_rows, left * right)


def first_identical(table: Table) -> Rows:
    """Return for each row the first that has the same bits."""
    values = _row_hashes(table)[:, None] if sparse.issparse(table) else table
    if not values.size:
        return np.zeros(len(values), np.intp)
    following = _core.link_twins(np.ascontiguousarray(values).view(np.uint8))
    firsts, linked = np.arange(len(values)), np.flatnonzero(following >= 0)
    firsts[following[linked]] = linked
    return _roots(firsts)


def _roots(parents: Rows) -> Rows:
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return parents


def _row_hashes(table: sparse.csr_array) -> NDArray[np.uint64]:
    """Add up a hash of each entry, so that their order and stored zeros make no difference."""
    hashes = table.data.astype(np.float64).view(np.uint64)
    for salt in (0, table.indices.astype(np.uint64), 0):
        hashes = (hashes ^ hashes >> 31 ^ salt) * np.uint64(0x9E3779B97F4A7C15)
    hashes = np.where(table.data != 0, hashes ^ hashes >> 29, 0)
    return np.diff(np.append(np.uint64(0), hashes.cumsum())[table.indptr])


def _holds_distances(table: Table) -> bool:
    if sparse.issparse(table) or not table.shape[0] == table.shape[1] > _PIVOTS:
        return False
    return not table.diagonal().any() and table.min() == 0 < np.median(table[0])


def _as_table(X: object) -> Table:
    """Return numbers that are equal where the cells of `X` are, which a pipeline may yet encode."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    cells = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if cells.ndim == 1 and cells.dtype.kind in "OU":  # documents, whose words act as columns
        words = [str(text).split() for text in cells]
        parts = [[" ".join(row[i::_TEXT_PARTS]) for i in range(_TEXT_PARTS)] for row in words]
        cells = np.array(parts, object)
    cells = cells.reshape(len(cells), cells.size // max(1, len(cells)))
    if cells.dtype.kind in "biufc":
        return cells
    return np.column_stack([_as_numbers(column) for column in cells.T])


def _as_numbers(column: Array) -> Floats:
    try:
        return column.astype(np.float64)
    except TypeError, ValueError:
        codes: dict[str, int] = {}
        return np.array([codes.setdefault(str(cell), len(codes)) for cell in column], np.float64)
