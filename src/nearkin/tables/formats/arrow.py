"""Read Parquet, and Arrow's own files and streams (IPC, or Feather 2)."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.estimators.encoding.raw_table import column_names, plain
from nearkin.tables.block import Block, Request, rows_per_block

_SAMPLE_ROWS = 64


def read_parquet(file: BinaryIO, request: Request) -> Iterator[Block]:
    """Yield the table in blocks."""
    table = pq.ParquetFile(
        file,
        buffer_size=2**16,  # so that Arrow reads page by page, and not a whole row group at once
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # nanoseconds span only the years 1677 to 2262
    )
    schema, width = table.schema_arrow, table.metadata.num_columns
    # A sample shows how long the lists are. Asking the metadata aborts Arrow if that is damaged.
    if lists := [
        field.name
        for field in schema
        if pa.types.is_nested(getattr(field.type, "storage_type", field.type))
    ]:
        sample = next(table.iter_batches(_SAMPLE_ROWS, columns=lists, use_threads=False), None)
        width += sample.nbytes // (4 * len(sample)) if sample else 0
    batches = table.iter_batches(rows_per_block(width), use_threads=False)
    return _blocks(schema, batches, request, table.metadata.num_rows)


def read_arrow_file(file: BinaryIO, request: Request) -> Iterator[Block]:
    """Yield the table in blocks. Each batch of the file is read whole."""
    table = pa.ipc.open_file(file)
    return _blocks(table.schema, map(table.get_batch, range(table.num_record_batches)), request)


def read_arrow_stream(file: BinaryIO, request: Request) -> Iterator[Block]:
    """Yield the table in blocks. Each batch of the stream is read whole."""
    table = pa.ipc.open_stream(file)
    return _blocks(table.schema, table, request)


def _blocks(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], request: Request, n_rows: int = 0
) -> Iterator[Block]:
    names, index, done = column_names(schema.names, request.source), [], 0
    with suppress(ValueError, LookupError, TypeError):  # pandas did not write the file
        index = [name for name in names if name in schema.pandas_metadata["index_columns"]]
    filled = filter(len, batches)
    first = next(filled, None) or pa.record_batch(
        [pa.nulls(0, kind) for kind in schema.types], names
    )
    for batch in chain([first], filled):
        batch.validate(full=True)  # Arrow's functions trust the offsets in a file
        columns = dict(zip(names, map(plain, batch.columns), strict=True))
        rows = range(done + 1, done + len(batch) + 1)
        done += len(batch)
        share = done / n_rows if n_rows else request.share_read()
        yield Block(request.source, columns, rows, share, stored_index=index)
