"""Read a training table whole."""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nearkin.core.arrays import Array
from nearkin.estimators.encoding.raw_table import MatrixColumns, RawTable, listed
from nearkin.estimators.encoding.roles import CARRIED_ROLES
from nearkin.estimators.encoding.spelling import decoded, is_numeric, is_text, parse_numbers
from nearkin.tables.block import Block, Reading, as_names, as_text
from nearkin.tables.columns import (
    Choice,
    Layout,
    ends_with_separator,
    find_column,
    index_columns,
)
from nearkin.tables.labels import (
    Task,
    guess_task,
    read_amounts,
    read_classes,
    read_groups,
    unlabelled_rows,
)
from nearkin.tables.row_names import RowNames
from nearkin.tables.sources import list_sources, read_table

_SMALL_TEXT = 2**30  # bytes, which 32-bit offsets hold


class TrainingTable:
    """A file or folder of labelled rows, read whole and ready to fit."""

    def __init__(
        self,
        path: str,
        choice: Choice,
        reading: Reading,
        task: Task | None = None,
        *,
        skip_unlabelled: bool = False,
        allow_absent: bool = False,
    ) -> None:
        sought = [name for name in [choice.label] if name and not name.isdecimal()]
        blocks = _read_blocks(path, reading, sought)
        self.whole, self.places = _joined(blocks, reading.na)  # and each row's place in its file
        head = replace(blocks[0], columns=self.whole.columns)
        del blocks
        self.absent = Choice()  # the columns that were named, but left for the input to have
        if allow_absent:
            aside = Choice(None, choice.ids, choice.ignore)
            self.absent = aside.where(lambda name: not find_column(name, head))
            choice = choice.where(lambda name: bool(find_column(name, head)))
        named = choice.among(head)
        self.y: Array = np.empty(0)  # if no label was named
        self.respelt: dict[str, str] = {}  # the labels that were taken for another spelling
        self.task, self.n_unlabelled, self.title_rows = task or "none", 0, head.title_rows
        if (label := named.label) is not None and task != "none":
            self._read_labels(label, task, label in named.categorical, skip_unlabelled)
        columns = list(head.columns)[: -1 if ends_with_separator(head) else None]
        unused = {label, named.group, *named.ids, *named.ignore}
        if clash := unused.intersection({*named.features, *named.categorical} - {label}):
            raise ValueError(
                f"{listed(sorted(map(str, clash)))} cannot be a feature and also set aside."
            )
        X = self.whole.select({name: name for name in columns if name not in unused})
        self.X = replace(X, refuses_gaps=reading.refuses_gaps, stored_index=index_columns(head))
        if not X.columns:
            raise ValueError(f"{path} has no column to use as a feature.")
        if _ends_with_totals(self.X, self.y):
            last_row = self.whole.place(len(X) - 1, label or "")
            raise ValueError(f"{last_row} is in a row that sums those above. Remove that row.")
        self.groups = None if named.group is None else read_groups(self.whole, named.group)
        ids = {*named.ids, named.group}.difference(named.ignore)
        carried = [name for name in columns if name in ids]
        self.layout = Layout(columns, {}, label, carried, head.has_header)  # with no features yet
        self.named = replace(named, categorical=tuple(n for n in named.categorical if n != label))

    def name_column(self, roles: Mapping[str, str]) -> str | None:
        """Return the column that best serves as the rows' ids, given the roles of those in `X`."""
        found = [name for role in CARRIED_ROLES for name in roles if roles[name] == role]
        usable = (
            name
            for name in [*self.named.ids, *found]
            if name != self.named.label and not pa.types.is_nested(self.whole.columns[name].type)
        )
        return next(usable, None)

    def row_names(self, roles: Mapping[str, str]) -> RowNames:
        """Name the rows by their ids, or else by their places."""
        name = self.name_column(roles)
        return RowNames.of(self.places if name is None else as_names(self.whole.columns[name]))

    def _read_labels(self, label: str, task: Task | None, as_typed: bool, skips: bool) -> None:
        self.task = task or ("classify" if as_typed else guess_task(self.whole, label))
        if (unlabelled := unlabelled_rows(self.whole, label, self.task)).any():
            if unlabelled.all() or not skips:
                remedy = "." if unlabelled.all() else ", or pass --skip-unlabelled."
                place = self.whole.place(int(unlabelled.argmax()), label)
                raise ValueError(f"{place} has no label. Fill it in{remedy}")
            self.whole = self.whole[np.flatnonzero(~unlabelled)]
            self.places, self.n_unlabelled = self.places.filter(~unlabelled), int(unlabelled.sum())
        if self.task == "regress":
            self.y = read_amounts(self.whole, label)
        else:
            self.y, self.respelt = read_classes(self.whole, label, as_typed=as_typed)


def _read_blocks(path: str, reading: Reading, known_names: Collection[str]) -> list[Block]:
    """Return the blocks that have rows, from files that all have the same columns."""
    blocks: list[Block] = []
    for source in list_sources([path]):
        own = list(filter(len, read_table(source, reading, known_names)))
        # A file's last block has all its columns. A sparse one names only those that it needs.
        ends = [*blocks[-1:], *own[-1:]]
        odd = set(ends[0].columns) ^ set(ends[1].columns) if len(ends) == 2 else ()
        if odd and not all(map(_is_sparse, ends)):
            raise ValueError(f"{source} and {ends[0].source} differ in {listed(sorted(odd))}.")
        blocks += own
    if all(block.blank_rows().all() for block in blocks):
        raise ValueError(f"{path} has no rows to learn from.")
    return blocks


def _is_sparse(block: Block) -> bool:
    return isinstance(block.columns, MatrixColumns) and sparse.issparse(block.columns.matrix)


def _joined(blocks: Sequence[Block], na: tuple[str, ...]) -> tuple[RawTable, pa.Array]:
    """Return the rows that are not blank as one table, and the place of each."""
    origins = [replace(block, columns={}) for block in blocks]
    starts = [0, *accumulate(map(len, blocks))]

    def place(row: int, name: str) -> str:
        at = bisect_right(starts, row) - 1
        return origins[at].place(row - starts[at], name)

    marks = {block.decimal for block in blocks} - {None}
    mark = marks.pop() if len(marks) == 1 else None
    columns: Mapping[str, pa.Array]
    matrices = [block.columns for block in blocks if isinstance(block.columns, MatrixColumns)]
    if len(matrices) == len(blocks):
        columns = _stacked(matrices)
    else:
        names = dict.fromkeys(name for block in blocks for name in block.columns)
        columns = {name: _column(blocks, name, mark) for name in names}
    table = RawTable(columns, blocks[0].has_header, decimal=mark, na=na, file_place=place)
    several = blocks[0].source != blocks[-1].source
    places = pa.concat_arrays([block.places(named=several) for block in blocks])
    filled = ~np.concatenate([block.blank_rows() for block in blocks])
    if filled.all():
        return table, places
    return table[np.flatnonzero(filled)], places.filter(filled)


def _stacked(parts: Sequence[MatrixColumns]) -> MatrixColumns:
    if not sparse.issparse(parts[0].matrix):
        return MatrixColumns(np.concatenate([part.matrix for part in parts]), parts[0].names)
    every = dict.fromkeys(name for part in reversed(parts) for name in part.names)
    positions = {name: position for position, name in enumerate(every)}
    widened = []
    for part in parts:
        rows, moved = sparse.csr_array(part.matrix), np.array([positions[n] for n in part.names])
        cells = rows.data, moved[rows.indices], rows.indptr
        widened.append(sparse.csr_array(cells, (rows.shape[0], len(every))))
    return MatrixColumns(sparse.vstack(widened, "csr").sorted_indices(), list(every))


def _column(blocks: Sequence[Block], name: str, mark: str | None) -> pa.Array:
    """Join a column, though its files may differ in its type and their decimal mark."""
    pieces = []
    for block in blocks:
        piece = block.columns.get(name, pa.nulls(len(block)))
        if block.decimal not in (None, mark) and is_text(piece.type):
            values = parse_numbers(piece, block.decimal)
            if block.decimal == "," and not np.isinf(values).any():
                piece = as_text(pa.array(values, from_pandas=True))
        pieces.append(piece if piece.null_count < len(piece) else pa.nulls(len(piece)))
    kinds = {piece.type for piece in pieces} - {pa.null()} or {pa.string()}
    if len(kinds) > 1:
        pieces = list(map(decoded, pieces))
        try:
            schemas = [pa.schema({name: piece.type}) for piece in pieces]
            kinds = {pa.unify_schemas(schemas, promote_options="permissive")[0].type}
        except pa.ArrowException:  # numbers in one file, and text in another
            pieces, kinds = [_spelt(piece, mark) for piece in pieces], {pa.string()}
    kind = kinds.pop()
    if is_text(kind) and sum(piece.nbytes for piece in pieces) > _SMALL_TEXT:
        kind = pa.large_string()
    return pa.chunked_array([piece.cast(kind, safe=False) for piece in pieces]).combine_chunks()


def _spelt(piece: pa.Array, mark: str | None) -> pa.Array:
    text = as_text(piece)
    return pc.replace_substring(text, ".", mark or ".") if is_numeric(piece.type) else text


def _ends_with_totals(X: RawTable, y: Array) -> bool:
    """Say whether the last row, where it has numbers, is a spreadsheet's sum of the others."""
    # Among very few rows, that may be chance.
    if len(y) < 5 or np.count_nonzero(y == y[-1]) > 1 or X.matrix is not None:
        return False
    several = False
    for name, column in [*X.columns.items(), *[("", pa.array(y))] * (y.dtype.kind == "f")]:
        (last,) = parse_numbers(column[-1:], X.decimal, X.na)
        if last and np.isfinite(last) and name not in X.stored_index:
            above = np.nan_to_num(parse_numbers(column[:-1], X.decimal, X.na), posinf=0, neginf=0)
            with np.errstate(all="ignore"):
                if not np.isclose(last, above.sum(dtype=np.float64), rtol=1e-3, atol=0):
                    return False
            several |= bool(np.count_nonzero(above) > 2)
    return several
