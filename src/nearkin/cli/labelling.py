"""From the options and a model to labelled tables."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack

import click

from nearkin.batch.folder import unfinished_targets
from nearkin.batch.job import Target, run_job
from nearkin.batch.judge import Judge
from nearkin.batch.queries import Settings
from nearkin.cli import messages
from nearkin.cli.given import Given, reading
from nearkin.model.table_model import TableModel
from nearkin.tables.atomic import check_output
from nearkin.tables.columns import Choice
from nearkin.tables.output import format_of
from nearkin.tables.sources import STANDARD_INPUT, list_sources


def check_job(inputs: Sequence[str], learnt_from: str, given: Given) -> None:
    """Refuse, before any work, a job that could not end well."""
    if [*inputs, learnt_from].count(STANDARD_INPUT) > 1:
        raise click.UsageError("Standard input can be only one of the tables.")
    if given["shards"] and not given["scheduler"]:
        raise click.UsageError("--shards needs --scheduler.")
    if given["scheduler"]:
        import nearkin.distributed  # noqa: F401  (says so if the extra is missing)
    if (output := given["output"]) is not None:
        check_output(output, [*inputs, learnt_from])
        format_of(output)
    if given.get("report"):
        check_output(given["report"], inputs)


def predict(model: TableModel, inputs: Sequence[str], named: Choice, given: Given) -> None:
    """Label the inputs, and say how it went."""
    refuses = given["missing"] == "error"
    settings = Settings(named, reading(given), refuses, given["shares"], given["explain"])
    sources, output, form = list_sources(inputs), given["output"], given["form"]
    judge = Judge.of(model, settings.n_explained)
    with ExitStack() as stack:
        if output is not None and (output.endswith(os.sep) or os.path.isdir(output)):
            form = form or ("parquet" if sources[0].path.lower().endswith(".parquet") else "csv")
            folder = unfinished_targets(output, sources, form, model, settings)
            targets = stack.enter_context(folder)
            if n_done := len(sources) - len(targets):
                messages.say(f"{n_done:,} of {len(sources):,} files were done by an earlier run.")
            if not targets:
                return
        else:
            targets = [Target(output, form or format_of(output or ""), sources)]
        search = None
        if given["scheduler"]:
            from nearkin.distributed import cluster_search

            messages.say(f"Waiting for the workers of {given['scheduler']}.")
            cluster = cluster_search(judge, given["scheduler"], given["shards"])
            search = stack.enter_context(cluster)
        started = time.perf_counter()
        with messages.progress_bar() as progress:
            summary = run_job(model, judge, targets, settings, search, progress)
        seconds = time.perf_counter() - started
    messages.describe_job(summary, model, output, seconds)
