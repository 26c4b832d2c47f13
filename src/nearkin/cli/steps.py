"""The steps that the commands are made of. `given` holds the options by name."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import click
from threadpoolctl import threadpool_limits

from nearkin.batch.atomic import check_output
from nearkin.batch.columns import Choice
from nearkin.batch.fitting import SELECTORS, Recipe
from nearkin.batch.folder import unfinished_targets
from nearkin.batch.job import Target, run_job
from nearkin.batch.output import format_of
from nearkin.batch.queries import Settings
from nearkin.batch.table_model import TableModel
from nearkin.batch.tables import STANDARD_INPUT, Reading, list_sources
from nearkin.batch.training import read_training
from nearkin.classifiers.catalogue import METHODS, Method
from nearkin.cli import messages

Given = Mapping[str, Any]


def threads(given: Given) -> AbstractContextManager[Any]:
    """Limit every thread pool to `--threads`."""
    return threadpool_limits(given["threads"])


def choice(given: Given) -> Choice:
    """Return the columns that the options name."""
    return Choice(given["label"], given["ids"], given["ignore"])


def check_job(inputs: Sequence[str], learnt_from: str, given: Given) -> None:
    """Refuse, before any work, a job that could not end well."""
    if [*inputs, learnt_from].count(STANDARD_INPUT) > 1:
        raise click.UsageError("Standard input can be only one of the tables.")
    if given["shards"] and not given["scheduler"]:
        raise click.UsageError("--shards needs --scheduler.")
    if given["scheduler"]:
        import nearkin.distributed  # noqa: F401  (says so if the extra is missing)
    if (output := _output(given)) is not None:
        check_output(output, [*inputs, learnt_from])
        format_of(output)


def fit(path: str, given: Given, *, allow_absent: bool = False) -> tuple[TableModel, Choice]:
    """Return the model of a training table, and the named columns that the table lacks."""
    recipe = _recipe(given)
    training = read_training(
        path,
        choice(given),
        _reading(given),
        refuse_missing=given["missing"] == "error",
        allow_absent=allow_absent,
    )
    messages.describe_training(training)
    started = time.perf_counter()
    try:
        classifier, n_rows = recipe.fit(training.X, training.y)
    except TypeError as error:  # a parameter that the metric does not take
        raise click.UsageError(str(error)) from error
    if recipe.selector:
        messages.say(f"Selector {recipe.selector} kept {n_rows:,} of {len(training.y):,} rows.")
    messages.describe_fit(recipe.method, classifier, time.perf_counter() - started)
    return TableModel(classifier, training.layout, training.medians), training.absent


def predict(model: TableModel, inputs: Sequence[str], named: Choice, given: Given) -> None:
    """Label the inputs, and say how it went."""
    settings = Settings(named, _reading(given), given["missing"] == "error", given["shares"])
    sources, output, form = list_sources(inputs), _output(given), given["form"]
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
            cluster = cluster_search(model.classifier, given["scheduler"], given["shards"])
            search = stack.enter_context(cluster)
        started = time.perf_counter()
        with messages.progress_bar() as progress:
            summary = run_job(model, targets, settings, search, progress)
        seconds = time.perf_counter() - started
    messages.describe_job(summary, model.layout, output, seconds)


def _output(given: Given) -> str | None:
    return None if given["output"] == "-" else given["output"]


def _reading(given: Given) -> Reading:
    return Reading(given["encoding"], given["decimal"], given["sheet"])


def _recipe(given: Given) -> Recipe:
    method, selector = given["method"], given["select"]
    shortcuts = {"n_neighbors": given["k"], "metric": given["metric"]}
    params = {name: value for name, value in shortcuts.items() if value is not None}
    selector_params = {}
    for name, value in given["params"]:
        if name.startswith("select."):
            selector_params[name.removeprefix("select.")] = value
        else:
            params[name] = value
    _check_params(params, METHODS[method], f"--method {method}")
    if selector:
        _check_params(selector_params, SELECTORS[selector], f"--select {selector}")
    elif selector_params:
        raise click.UsageError("--set select.NAME=VALUE needs --select.")
    return Recipe(method, params, selector, selector_params)


def _check_params(params: Given, method: Method, owner: str) -> None:
    known = method.make().get_params()
    for name in params:
        if name not in known:
            shown = {"n_neighbors": "-k", "metric": "--metric"}.get(name, f"parameter {name}")
            raise click.UsageError(f"{owner} takes no {shown}. --set takes {', '.join(known)}.")
