"""Label tables of any size: reading, search and writing overlap, a few blocks at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.batch.answers import output_rows
from nearkin.batch.judge import Judge, Outcome
from nearkin.batch.queries import InputRows, Settings, read_queries
from nearkin.estimators.base import NO_CLASS
from nearkin.model.table_model import TableModel
from nearkin.tables.block import Numbers
from nearkin.tables.columns import Layout, listed
from nearkin.tables.labels import NO_LABEL, UNKNOWN_LABEL
from nearkin.tables.output import write_tables
from nearkin.tables.sources import Source

Search = Callable[[Iterator[Numbers]], Iterator[Outcome]]  # one for each block, in order
Progress = Callable[[int, float], None]  # rows done, and their share of the job (0 if unknown)


@dataclass(frozen=True)
class Target:
    """One output, and the inputs that go into it."""

    path: str | None  # None is standard output
    form: str
    sources: Sequence[Source]


@dataclass
class Summary:
    """The counts of a job."""

    rows: int = 0
    empty_rows: int = 0
    filled_rows: int = 0
    filled_values: int = 0
    unanswered: int = 0  # rows with values to which the model gave no class
    out_of_domain: int = 0
    labelled: int = 0
    labelled_answers: int = 0
    correct: int = 0
    unknown_labels: int = 0
    title_rows: int = 0
    layouts: list[Layout] = field(default_factory=list)  # the distinct ones of the inputs

    def add(self, queries: InputRows, outcome: Outcome) -> None:
        """Count one block."""
        filled = queries.n_missing[queries.has_value]
        self.rows += len(queries.has_value)
        self.empty_rows += len(queries.has_value) - len(filled)
        self.filled_rows += _count(filled)
        self.filled_values += int(filled.sum())
        self.unanswered += _count(outcome.positions == NO_CLASS)
        self.out_of_domain += _count(outcome.assessment.out_of_domain)
        if queries.truth is not None:
            truth = queries.truth[queries.has_value]
            self.labelled += _count(queries.truth != NO_LABEL)
            self.labelled_answers += _count((truth != NO_LABEL) & (outcome.positions != NO_CLASS))
            self.correct += _count(truth == outcome.positions)
            self.unknown_labels += _count(queries.truth == UNKNOWN_LABEL)
        if queries.is_last:
            self.title_rows += queries.origin.title_rows
            if queries.layout not in self.layouts:
                self.layouts.append(queries.layout)


def run_job(
    model: TableModel,
    judge: Judge,
    targets: Sequence[Target],
    settings: Settings,
    search: Search | None = None,
    progress: Progress = lambda rows, share: None,
) -> Summary:
    """Write each target whole, in order. Without `search`, this process classifies."""
    sources = [source for target in targets for source in target.sources]
    total_bytes, done_bytes = max(1, sum(source.size for source in sources)), 0
    blocks = (block for source in sources for block in read_queries(source, model, settings))
    waiting: deque[InputRows] = deque()
    summary = Summary()

    def matrices(ready: Iterator[InputRows]) -> Iterator[Numbers]:
        for queries in ready:
            waiting.append(queries)
            yield queries.matrix

    def tables(outcomes: Iterator[Outcome], target: Target) -> Iterator[pa.Table]:
        """Yield the output of the target's sources, which are the next in `outcomes`."""
        nonlocal done_bytes
        names: list[str] = []
        for source in target.sources:
            for outcome in outcomes:
                queries = waiting.popleft()
                rows = output_rows(queries, outcome, model, judge, shares=settings.shares)
                names = names or rows.column_names
                if odd := set(names).symmetric_difference(rows.column_names):
                    raise ValueError(
                        f"{source} and {target.sources[0]} differ in {listed(sorted(odd))}, so "
                        "they cannot share one output. Write to a folder."
                    )
                yield rows.select(names)
                summary.add(queries, outcome)
                read_bytes = done_bytes + queries.origin.share_read * source.size
                progress(summary.rows, read_bytes / total_bytes)
                if queries.is_last:
                    break
            done_bytes += source.size

    with closing(blocks), closing(_read_ahead(blocks)) as ready:
        outcomes = (search or partial(map, judge))(matrices(ready))
        for target in targets:
            write_tables(tables(outcomes, target), target.path, target.form)
    return summary


def _read_ahead(blocks: Iterator[InputRows]) -> Generator[InputRows, None, None]:
    """Yield each block while another thread prepares the next."""
    block = next(blocks, None)  # here, so that Ctrl-C ends a wait for a silent terminal
    with ThreadPoolExecutor(1) as thread:
        while block is not None:
            coming = thread.submit(next, blocks, None)
            yield block
            block = coming.result()


def _count(marks: NDArray[np.bool_ | np.integer]) -> int:
    return int(np.count_nonzero(marks))
