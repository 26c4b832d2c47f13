"""Read Weka's ARFF. A nominal attribute is a category, even if its levels are numbers."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import arff
import pyarrow as pa

from nearkin.estimators.encoding.raw_table import column_names
from nearkin.tables.block import Block, Request, rows_per_block
from nearkin.tables.formats.lines import Lines

# The library lacks dates, and cuts the fractions off integers, which Weka does not.
_RETYPED = re.compile(
    r"""^\s*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(?:(date)\b.*|(?:integer|real|numeric)\b.*)""",
    re.I,
)
_KEYWORD = re.compile(r"^\s*(@\w+)\s+(?=\S)")  # the library wants one space after it


def read_arff(text: Lines, request: Request) -> Iterator[Block]:
    """Yield the table in blocks."""
    line_number = 0

    def lines() -> Iterator[str]:
        nonlocal line_number
        for line in text:
            line_number += 1
            if found := _RETYPED.match(line):
                line = f"@attribute {found[1]} {'string' if found[2] else 'numeric'}"
            yield _KEYWORD.sub(r"\1 ", line)

    def numbered_rows() -> Iterator[Sequence[object]]:
        """Yield the attributes, and then each row with its line's number last."""
        try:
            table = arff.load(lines(), return_type=arff.DENSE_GEN)
            yield table["attributes"]
            yield from ([*row, line_number] for row in table["data"])
        except (arff.ArffException, ValueError, LookupError, TypeError) as error:
            if type(error) is ValueError and request.source in str(error):  # a line past the limit
                raise
            if isinstance(error, UnicodeError):
                raise
            cause = re.sub(r"(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
            cause = cause if isinstance(error, arff.ArffException) else "bad layout"
            place = f"{request.source}, line {line_number}"
            raise ValueError(f"{place} is not valid ARFF: {cause}.") from error

    rows = numbered_rows()
    headers, kinds = _transposed(next(rows), 2)
    names = column_names(headers, request.source)
    step = rows_per_block(len(names))
    while True:
        *cells, positions = _transposed(list(islice(rows, step)), len(names) + 1)
        columns = dict(zip(names, map(_column, cells, kinds, strict=True), strict=True))
        yield Block(request.source, columns, positions, request.share_read(), unit="line")
        if len(positions) < step:
            return


def _transposed(rows: Sequence, width: int) -> list[Sequence]:
    return list(zip(*rows, strict=True)) if rows else [()] * width


def _column(cells: Sequence[object], kind: str | list[str]) -> pa.Array:
    column = pa.array(cells, pa.float64() if kind == "NUMERIC" else pa.string())
    return column if isinstance(kind, str) else column.dictionary_encode()
