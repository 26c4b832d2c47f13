"""From the options and a model to written tables: predictions, or pairs of neighbours."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import click

from nearkin.batch.folder import unfinished_targets
from nearkin.batch.job import Target, run_job
from nearkin.batch.judge import Judge
from nearkin.batch.pairs import Finder
from nearkin.batch.queries import Settings
from nearkin.cli import messages
from nearkin.cli.given import Given, choice, reading
from nearkin.model.table_model import TableModel, TableRegressor
from nearkin.tables.atomic import check_output
from nearkin.tables.columns import Choice
from nearkin.tables.output import format_of, write_tables
from nearkin.tables.sources import STANDARD_INPUT, list_sources
from nearkin.tables.training import TrainingTable

_USUAL_K = 5


def check_job(inputs: Sequence[str], learnt_from: str, given: Given) -> None:
    """Refuse, before any work, a job that could not end well."""
    if [*inputs, learnt_from].count(STANDARD_INPUT) > 1:
        raise click.UsageError("Standard input can be only one of the tables.")
    if given.get("shards") and not given["scheduler"]:
        raise click.UsageError("--shards needs --scheduler.")
    if given.get("scheduler"):
        import nearkin.distributed  # noqa: F401  (says so if the extra is missing)
    if (output := given["output"]) is not None:
        check_output(output, [*inputs, learnt_from])
        format_of(output)
    if given.get("report"):
        check_output(given["report"], inputs)


def predict(model: TableModel, inputs: Sequence[str], named: Choice, given: Given) -> None:
    """Label the inputs, and say how it went."""
    if given["shares"] and isinstance(model, TableRegressor):
        raise click.UsageError("--shares is for classes, and this model predicts numbers.")
    settings = Settings(named, reading(given), given["shares"], given["explain"])
    judge, search = Judge.of(model, settings.n_explained), None
    with _targets(inputs, model, settings, given) as targets, ExitStack() as stack:
        if not targets:
            return
        if given["scheduler"]:
            from nearkin.distributed import cluster_search

            messages.say(f"Waiting for the workers of {given['scheduler']}.")
            cluster = cluster_search(judge, given["scheduler"], given["shards"])
            search = stack.enter_context(cluster)
        started = time.perf_counter()
        with messages.progress_bar() as progress:
            totals = run_job(model, judge, targets, settings, search, progress)
        seconds = time.perf_counter() - started
    messages.describe_inputs(totals, model.layout)
    messages.describe_output("", totals.rows, given["output"], seconds)
    messages.describe_job(totals, model)


def list_neighbors(path: str, inputs: Sequence[str], given: Given) -> None:
    """Write the neighbours in a table of each input row, or else of each of its own rows."""
    radius, least, output = given["radius"], given["min_similarity"], given["output"]
    if radius is not None and least is not None:
        raise click.UsageError("Pass --radius or --min-similarity, and not both.")
    if not inputs and _is_folder(output):
        raise click.UsageError("With no INPUT there is one output, so -o must be a file.")
    k = given["k"] or (_USUAL_K if radius is None and least is None else None)
    table = TrainingTable(path, choice(given), reading(given), "none", allow_absent=bool(inputs))
    finder = Finder(table, given["metric"], k, radius, least)
    n_rows = len(table.X)
    messages.say(f"Searching {messages.counted(n_rows, 'row')} by the metric {finder.metric}.")
    messages.describe_table(table, finder.encoder)
    started = time.perf_counter()
    with messages.progress_bar() as progress:
        if inputs:
            settings = Settings(table.absent, reading(given))
            with _targets(inputs, finder.identity, settings, given) as targets:
                totals = finder.run(targets, settings, progress)
            messages.describe_inputs(totals, finder.layout)
            n_rows = totals.rows - totals.empty_rows
        else:
            form = given["form"] or format_of(output or "")
            write_tables(finder.pairs(None, finder.names.as_array(), progress), output, form)
    messages.describe_output("the neighbours of ", n_rows, output, time.perf_counter() - started)


@contextmanager
def _targets(
    inputs: Sequence[str], model: object, settings: Settings, given: Given
) -> Iterator[list[Target]]:
    """Give the one output, or those of a folder that are still to be written."""
    sources, output, form = list_sources(inputs), given["output"], given["form"]
    if output is None or not _is_folder(output):
        yield [Target(output, form or format_of(output or ""), sources)]
        return
    form = form or ("parquet" if sources[0].path.lower().endswith(".parquet") else "csv")
    with unfinished_targets(output, sources, form, model, settings) as targets:
        if n_done := len(sources) - len(targets):
            messages.say(f"{n_done:,} of {len(sources):,} files were done by an earlier run.")
        yield targets


def _is_folder(output: str | None) -> bool:
    return output is not None and (output.endswith(("/", os.sep)) or os.path.isdir(output))
