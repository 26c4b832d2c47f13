"""Read delimited text as columns of strings, knowing the line on which each row starts."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.csv

from nearkin.core.limits import MAX_COLUMNS, MAX_LINE, check_count
from nearkin.estimators.encoding.raw_table import folded
from nearkin.estimators.encoding.spelling import decimal_mark, is_ambiguous, is_number
from nearkin.tables.block import (
    BLOCK_VALUES,
    Block,
    Request,
    rows_per_block,
    without_blank_end,
)
from nearkin.tables.formats.header import (
    HEAD_CHARACTERS,
    HEAD_ROWS,
    Cells,
    find_start,
    is_orange,
    usual_rows,
)
from nearkin.tables.formats.lines import BLOCK_CHARACTERS, Lines

if TYPE_CHECKING:
    from _csv import Reader

_ALIGNED = " "  # any run of spaces and tabs
_DELIMITERS = ("\t", ";", ",", "|", _ALIGNED)  # the earlier wins a tie
_FEWEST_HEAD_ROWS = 20

Parsed = tuple[list[pa.Array], Sequence[int], int]  # columns, their lines, lines consumed


def read_delimited(text: Lines, request: Request) -> Iterator[Block]:
    """Yield the table in blocks."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    return without_blank_end(_blocks(text, request))


def _blocks(text: Lines, request: Request) -> Iterator[Block]:
    source, reading, known_names, share_read = request
    head = [*islice(text, _FEWEST_HEAD_ROWS), *io.StringIO(text.read(HEAD_CHARACTERS))]
    delimiter, rows, line_ends = _split_head(head[:HEAD_ROWS], source, known_names)
    if is_orange(rows):
        raise ValueError(
            f"{source} is in Orange's format, with types and roles on lines 2 and 3. "
            "Delete those lines, or save it from Orange as CSV without type annotations."
        )
    first_row, names, has_header, title_rows = find_start(rows, known_names, source)
    decimal = reading.decimal or decimal_mark(list(chain.from_iterable(rows[first_row:])))
    if delimiter == ";" and decimal is None:  # where semicolons are used, 1.234 is often 1234
        for row, lines_above in list(zip(rows, line_ends, strict=False))[first_row:]:
            if cell := next(filter(is_ambiguous, row), None):
                raise ValueError(
                    f'{source}, line {lines_above + 1}: "{cell}" can be read in two ways. '
                    "Pass --decimal with the decimal mark, . or ,"
                )
    lines_read = line_ends[first_row]
    expected = f"the header on line {lines_read} has" if has_header else "the others have"
    chunk = "".join(head[lines_read:])
    n_characters = BLOCK_CHARACTERS * max(
        1, rows_per_block(len(names)) * len(names) // BLOCK_VALUES
    )
    while True:
        chunk += text.read(n_characters)
        parsed = _parse_plain(chunk, delimiter, len(names), lines_read)
        if parsed is None:
            parsed = _parse_any(chunk, text, delimiter, len(names), lines_read, source, expected)
        columns, lines, n_lines = parsed
        lines_read += n_lines
        cells = dict(zip(names, columns, strict=True))
        yield Block(source, cells, lines, share_read(), has_header, "line", decimal, title_rows)
        if not (chunk := text.read()):
            return


def _reader(lines: Iterable[str], delimiter: str, *, strict: bool) -> Reader:
    if delimiter == _ALIGNED:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _split_head(
    lines: list[str], source: str, known_names: Collection[str]
) -> tuple[str, list[Cells], list[int]]:
    """Return the delimiter, the rows that it gives, and the number of lines before each row.

    The right one reveals the names that are sought, and then the most numbers.
    """
    known = set(map(folded, known_names))
    splits = []
    for delimiter in _DELIMITERS:
        reader = _reader(lines, delimiter, strict=False)
        rows: list[Cells] = []
        line_ends = [0]
        with suppress(csv.Error):
            for row in reader:
                check_count(len(row), MAX_COLUMNS, f"fields in {source}, line {reader.line_num}")
                rows.append(row)
                line_ends.append(reader.line_num)
        usual = usual_rows(rows)
        width = len(usual[0]) if usual else 0
        numbers = sum(is_number(cell) for row in usual for cell in row)
        # A space also parts the words of one cell, so it yields to a delimiter that fits all rows.
        fits = width > 1 and delimiter != _ALIGNED and len(usual) == sum(map(any, rows))
        n_known = len(known.intersection(map(folded, set(chain.from_iterable(rows)))))
        rank = (n_known, fits and delimiter != "," and numbers > 0, numbers, width > 1, fits)
        splits.append((rank, (delimiter, rows, line_ends)))
    return max(splits, key=lambda split: split[0])[1]


def _parse_plain(chunk: str, delimiter: str, width: int, lines_read: int) -> Parsed | None:
    """Parse with Arrow, which is fast but knows no line numbers, if each line is one full row."""
    if delimiter == _ALIGNED or ' "' in chunk:
        return None
    data = (chunk.removesuffix("\n") + "\n").encode()
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    n_lines = data.count(b"\n")
    if len(table) != n_lines or "\n" in (table[-1][-1].as_py() or ""):  # an open quote
        return None
    columns = [column.combine_chunks() for column in table.columns]
    return columns, range(lines_read + 1, lines_read + 1 + n_lines), n_lines


def _parse_any(
    chunk: str,
    rest: Iterable[str],
    delimiter: str,
    width: int,
    lines_read: int,
    source: str,
    expected: str,
) -> Parsed:
    """Parse row by row, reading on into `rest` if the chunk ends inside quotes."""
    chunk_lines = io.StringIO(chunk).readlines()
    reader = _reader(chain(chunk_lines, rest), delimiter, strict=True)
    rows, lines = [], []
    while reader.line_num < len(chunk_lines):
        line = lines_read + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error as error:
            raise ValueError(
                f"{source}, line {line}: a quote is not closed where its cell ends ({error})."
            ) from None
        if len(row) != width:
            if "".join(row).strip():
                raise ValueError(
                    f"{source}, line {line} has {len(row)} field{'s' * (len(row) > 1)}, "
                    f"but {expected} {width}."
                )
            if len(row) <= 1 < width:
                continue
            row = [""] * width
        rows.append(row)
        lines.append(line)
    cells = zip(*rows, strict=True) if rows else [()] * width
    return [pa.array(column, pa.string()) for column in cells], lines, reader.line_num
