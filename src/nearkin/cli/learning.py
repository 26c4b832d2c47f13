"""From the options to a fitted model, a comparison and a report."""

import json
import shlex
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import click

from nearkin.cli import messages
from nearkin.cli.given import Given, choice, reading
from nearkin.core.progress import watched
from nearkin.evaluation.comparison import Comparison, compare
from nearkin.model.recipes import Recipe, methods_for
from nearkin.model.survey import Findings
from nearkin.model.table_model import TableModel
from nearkin.selection.catalogue import SELECTORS
from nearkin.tables.atomic import check_output, whole_file
from nearkin.tables.columns import Choice
from nearkin.tables.labels import Task, find_class
from nearkin.tables.training import TrainingTable, read_training
from nearkin.trust.explanation import can_explain

_SHORTCUTS = {"n_neighbors": "-k", "metric": "--metric"}
_DECLINES_ALL = ".*every query will be declined"  # the warning of RejectingClassifier
_FOR_CLASSES = ("select", "max_error", "positive", "shares")
_FOR_KNN = ("k", "metric", "select", "params", "shards")  # without --method, these name k-NN
_REPEATED = (
    *("task", "ids", "ignore", "features", "categorical", "select", "max_error", "group"),
    *("skip_unlabelled", "na", "decimal", "sheet", "missing", "encoding"),
)


@contextmanager
def fit(
    path: str, given: Given, *, allow_absent: bool = False
) -> Iterator[tuple[TableModel, Choice]]:
    """Give the model of a training table, and the named columns that the table lacks.

    The report comes after the caller's work, so that its failure loses nothing else.
    """
    chooses = given["method"] == "auto"
    training = _read(path, given, allow_absent=allow_absent)
    if given["method"] or any(map(given.get, _FOR_KNN)):
        recipes = _recipes([] if chooses else [given["method"] or "knn"], training.task, given)
    else:
        recipes = {"default": Recipe(None, {}, max_error=given["max_error"], task=training.task)}
    findings = _survey(recipes, training)
    comparison = None
    if chooses:
        comparison = _compared(recipes, training, given)
        messages.say(f"{comparison}\n")
    recipe = recipes[comparison.best] if comparison else next(iter(recipes.values()))
    model = _fitted(recipe, training, findings)
    yield model, training.absent
    if given["report"]:
        _report(path, model, recipe, training, findings, comparison, given)


def compare_methods(path: str, given: Given) -> None:
    """Print how each method does on a training table, and the command that fits the best."""
    training = _read(path, given)
    recipes = _recipes(given["methods"], training.task, given)
    findings = _survey(recipes, training)
    comparison = _compared(recipes, training, given)
    best = recipes[comparison.best]
    click.echo(f"{comparison}\n\nThe best is {best.method}:")
    click.echo(f"{comparison.entries[comparison.best].evaluation}\n\nTo fit it:")
    quoted = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    click.echo(quoted(["nearkin", "fit", path, *_fit_options(best, given)]))
    if given["report"]:
        model = _fitted(best, training, findings)
        _report(path, model, best, training, findings, comparison, given)


def _read(path: str, given: Given, *, allow_absent: bool = False) -> TrainingTable:
    if given["report"]:
        import nearkin.evaluation.report  # noqa: F401  (says so if the extra is missing)

        check_output(given["report"], [path])
    training = read_training(
        path,
        choice(given),
        reading(given),
        given["task"],
        skip_unlabelled=given["skip_unlabelled"],
        allow_absent=allow_absent,
    )
    if training.task == "regress" and (name := next(filter(given.get, _FOR_CLASSES), None)):
        raise click.UsageError(
            f"{_flag(name)} is for classes, and this is a regression. If the labels are classes, "
            "pass --task classify."
        )
    _positive(training, given)
    return training


def _positive(training: TrainingTable, given: Given) -> object:
    return None if given["positive"] is None else find_class(given["positive"], training.y)


def _survey(recipes: Mapping[str, Recipe], training: TrainingTable) -> Findings:
    encoder = next(iter(recipes.values())).model(training).new_encoder()
    findings = Findings.of(encoder, training)
    messages.describe_training(training, findings)
    return findings


def _compared(recipes: Mapping[str, Recipe], training: TrainingTable, given: Given) -> Comparison:
    models = {name: each._replace(max_error=None).model(training) for name, each in recipes.items()}
    with watched(messages.stage_bar):
        return compare(
            training.X,
            training.y,
            training.groups,
            methods=models,
            positive=_positive(training, given),
        )


def _fitted(recipe: Recipe, training: TrainingTable, findings: Findings) -> TableModel:
    started = time.perf_counter()
    try:
        with warnings.catch_warnings(), watched(messages.stage_bar):
            warnings.filterwarnings("error", _DECLINES_ALL)
            model = recipe.fit(training, findings.roles)
    except TypeError as error:  # a parameter that the metric does not take
        raise click.UsageError(str(error)) from error
    except UserWarning as warning:
        raise ValueError(str(warning)) from None
    messages.describe_fit(recipe, model, time.perf_counter() - started)
    return model


def _report(
    path: str,
    model: TableModel,
    recipe: Recipe,
    training: TrainingTable,
    findings: Findings,
    comparison: Comparison | None,
    given: Given,
) -> None:
    from nearkin.evaluation.report import html_report

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _DECLINES_ALL)  # by a smaller fold
        page = html_report(
            model,
            training.X,
            training.y,
            training.groups,
            comparison=comparison,
            ids=training.row_names(findings.roles).as_array().to_numpy(zero_copy_only=False),
            title=f'Predicting "{training.layout.label}" in {click.format_filename(path, True)}',
            method=messages.model_in_words(recipe, model),
            positive=_positive(training, given),
        )
    with whole_file(given["report"]) as file:
        file.write(page.encode())
    messages.say(f"Wrote the report to {given['report']}.")


def _recipes(methods: Sequence[str], task: Task, given: Given) -> dict[str, Recipe]:
    """Give each method the parameters that it takes, and refuse one that none takes.

    With no `methods`, these are all that can do the task.
    """
    shortcuts = {"n_neighbors": given["k"], "metric": given["metric"]}
    params = {name: value for name, value in shortcuts.items() if value is not None}
    selector, selector_params = given["select"], {}
    for name, value in given["params"]:
        if name.startswith("select."):
            selector_params[name.removeprefix("select.")] = value
        else:
            params[name] = value
    if selector:
        known = SELECTORS[selector].make().get_params()
        _check_params(selector_params, list(known), f"--select {selector}")
    elif selector_params:
        raise click.UsageError("--set select.NAME=VALUE needs --select.")
    able = methods_for(task)
    if unable := [name for name in methods if name not in able]:
        raise click.UsageError(
            f"--method {unable[0]} is for classes, and this is a regression. Choose from "
            f"{', '.join(able)}, or pass --task classify."
        )
    estimators = {name: able[name].make() for name in methods or able}
    if given.get("explain"):
        asked = next(iter(estimators))
        estimators = {name: each for name, each in estimators.items() if can_explain(each)}
        if not estimators:
            raise click.UsageError(f"--method {asked} has no voters for --explain to list.")
    taken = {name: each.get_params() for name, each in estimators.items()}
    owner = f"--method {', '.join(taken)}"
    _check_params(params, sorted(set().union(*taken.values())), owner)
    return {
        method: Recipe(
            method,
            {name: value for name, value in params.items() if name in known},
            selector,
            selector_params,
            given["max_error"],
            task,
        )
        for method, known in taken.items()
    }


def _check_params(params: Given, known: Sequence[str], owner: str) -> None:
    for name in params:
        if name not in known:
            shown = _SHORTCUTS.get(name, f"parameter {name}")
            raise click.UsageError(f"{owner} takes no {shown}. --set takes {', '.join(known)}.")


def _fit_options(recipe: Recipe, given: Given) -> list[str]:
    """Return the options of `nearkin fit` that repeat a recipe on the same table."""
    words = ["--label", given["label"], "--method", recipe.method]
    for name, value in recipe.params.items():
        words += (_SHORTCUTS[name], value) if name in _SHORTCUTS else _set(name, value)
    for name, value in recipe.selector_params.items():
        words += _set(f"select.{name}", value)
    source = click.get_current_context().get_parameter_source
    for name in _REPEATED:
        if source(name) == click.core.ParameterSource.COMMANDLINE:
            for value in given[name] if isinstance(given[name], tuple) else [given[name]]:
                words += [_flag(name)] if value is True else [_flag(name), value]
    return [*map(str, words), "-o", "model.nearkin"]


def _flag(name: str) -> str:
    options = click.get_current_context().command.params
    return next(option.opts[-1] for option in options if option.name == name)


def _set(name: str, value: object) -> tuple[str, str]:
    return "--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}"
