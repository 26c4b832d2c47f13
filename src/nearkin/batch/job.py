"""Answer tables of any size: reading, search and writing overlap, a few blocks at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from sklearn.base import is_regressor

from nearkin.batch.answers import output_rows
from nearkin.batch.judge import Judge, Outcome
from nearkin.batch.queries import InputRows, QueryReader, Settings
from nearkin.batch.totals import ClassScores, Totals, ValueScores
from nearkin.core.arrays import Table
from nearkin.estimators.encoding.raw_table import listed
from nearkin.model.table_model import TableModel
from nearkin.tables.output import write_tables
from nearkin.tables.sources import Source

# A result for each block, in order.
type Search[Found] = Callable[[Iterator[Table]], Iterator[Found]]
Progress = Callable[[int, float], None]  # rows done, and their share of the job (0 if unknown)


@dataclass(frozen=True)
class Target:
    """One output, and the inputs that go into it."""

    path: str | None  # None is standard output
    form: str
    sources: Sequence[Source]


def run_job(
    model: TableModel,
    judge: Judge,
    targets: Sequence[Target],
    settings: Settings,
    search: Search[Outcome] | None = None,
    progress: Progress = lambda rows, share: None,
) -> Totals:
    """Write each target's predictions. Without `search`, this process makes them."""
    totals = Totals(ValueScores(model) if is_regressor(model) else ClassScores(model.classes_))

    def answer(queries: InputRows, outcome: Outcome) -> Iterator[pa.Table]:
        # Some rows only the encoder can tell from the training rows.
        found, encoded = outcome.assessment, queries.encoded
        outside = found.out_of_domain | encoded.unfamiliar[encoded.has_value]
        outcome = outcome._replace(assessment=found._replace(out_of_domain=outside))
        totals.add(queries, outcome)
        yield output_rows(queries, outcome, model, shares=settings.shares)

    n_answers = len(getattr(model, "classes_", ())) + 4 * settings.n_explained
    # A category is one value in a file, but many features. Small blocks would be slow to encode.
    categories = model.encoder_.schema_.levels
    n_indicators = sum(levels.n_features for levels in categories.values())
    read = QueryReader(
        model.layout, categories, model.encode, settings, n_answers + n_indicators // 4
    )
    stream(targets, read, search or partial(map, judge), answer, progress)
    return totals


def stream[Found](
    targets: Sequence[Target],
    read: QueryReader,
    search: Search[Found],
    answer: Callable[[InputRows, Found], Iterable[pa.Table]],
    progress: Progress,
) -> None:
    """Write each target whole, in order."""
    sources = [source for target in targets for source in target.sources]
    total_bytes, done_bytes, done_rows = max(1, sum(source.size for source in sources)), 0, 0
    blocks = (block for source in sources for block in read(source))
    waiting: deque[InputRows] = deque()

    def matrices(ready: Iterator[InputRows]) -> Iterator[Table]:
        for queries in ready:
            waiting.append(queries)
            yield queries.encoded.features

    def tables(results: Iterator[Found], source: Source) -> Iterator[pa.Table]:
        """Yield the output of the source whose results come next."""
        nonlocal done_bytes, done_rows
        for found in results:
            queries = waiting.popleft()
            yield from answer(queries, found)
            done_rows += len(queries.origin)
            read_bytes = done_bytes + queries.origin.share_read * source.size
            progress(done_rows, read_bytes / total_bytes)
            if queries.is_last:
                break
        done_bytes += source.size

    with closing(blocks), closing(_read_ahead(blocks)) as ready:
        results = search(matrices(ready))
        for target in targets:
            parts = ((source, tables(results, source)) for source in target.sources)
            write_tables(_in_one_order(parts), target.path, target.form)


def _in_one_order(parts: Iterable[tuple[Source, Iterable[pa.Table]]]) -> Iterator[pa.Table]:
    """Give all tables the columns of the first."""
    first = None
    for source, tables in parts:
        for table in tables:
            first_source, names = first = first or (source, table.column_names)
            if odd := set(names).symmetric_difference(table.column_names):
                raise ValueError(
                    f"{source} and {first_source} differ in {listed(sorted(odd))}, so they cannot "
                    "share one output. Write to a folder."
                )
            yield table.select(names)


def _read_ahead(blocks: Iterator[InputRows]) -> Generator[InputRows]:
    """Yield each block while another thread prepares the next."""
    block = next(blocks, None)  # here, so that Ctrl-C ends a wait for a silent terminal
    with ThreadPoolExecutor(1) as thread:
        while block is not None:
            coming = thread.submit(next, blocks, None)
            yield block
            block = coming.result()
