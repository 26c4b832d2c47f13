"""Read JSON Lines: an object on each line, whose keys are the columns.

Single values become text, as in a CSV file. Arrow's reader would rewrite dates, refuse a word among
numbers without its line, and type a column differently in each block.
"""

import json
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from nearkin.core.limits import MAX_COLUMNS, check_count
from nearkin.estimators.encoding.raw_table import column_names
from nearkin.tables.block import Block, Request
from nearkin.tables.formats.lines import Lines

_MOST_CELLS = 2**24  # in a block, which only objects that each have keys of their own can reach
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def read_json_lines(text: Lines, request: Request) -> Iterator[Block]:
    """Yield the table in blocks. Each has all the keys that were seen so far."""
    keys: dict[str, object] = {}
    for run in text.numbered_runs():
        rows = [_row(line, f"{request.source}, line {number}") for number, line in run.items()]
        for row in rows:
            keys |= row
        most_keys = min(MAX_COLUMNS, _MOST_CELLS // len(rows))
        check_count(len(keys), most_keys, f"different keys in {request.source}")
        columns = (_column([row.get(key) for row in rows]) for key in keys)
        named = dict(zip(column_names(list(keys), request.source), columns, strict=True))
        share = request.share_read()
        yield Block(request.source, named, list(run), share, unit="line", decimal=".")


def _row(line: str, place: str) -> dict[str, object]:
    try:
        if isinstance(row := _decode(line), dict):
            return row
        reason = "it holds another kind of value"
    except (json.JSONDecodeError, RecursionError) as error:
        reason = getattr(error, "msg", "it is nested too deeply")
    raise ValueError(f"{place} is not one whole JSON object, as JSON Lines needs: {reason}.")


def _column(cells: list[object]) -> pa.Array:
    with suppress(pa.ArrowException):
        if all(cell is None or isinstance(cell, str) for cell in cells):
            return pa.array(cells, pa.string())
        if all(cell is None or isinstance(cell, list) for cell in cells):
            return pa.array(cells).cast(pa.list_(pa.float64()))
    texts = (cell if isinstance(cell, str | None) else json.dumps(cell) for cell in cells)
    return pa.array(texts, pa.string())
