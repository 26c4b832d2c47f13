"""From the options to a fitted model, a comparison and a report."""

import json
import shlex
import subprocess
import sys
import time
import warnings
from collections.abc import Sequence

import click

from nearkin.classifiers.catalogue import SELECTORS, methods_for
from nearkin.cli import messages
from nearkin.cli.given import Given, choice, reading
from nearkin.core.progress import watched
from nearkin.estimators.copies import Copies
from nearkin.estimators.encoding.leaks import leaking_columns
from nearkin.evaluation.comparison import Comparison, compare
from nearkin.model.recipes import Recipe
from nearkin.model.table_model import TableModel
from nearkin.tables.atomic import check_output, whole_file
from nearkin.tables.labels import Task, find_class
from nearkin.tables.training import TrainingTable
from nearkin.trust.explanation import can_explain

_SHORTCUTS = {"n_neighbors": "-k", "metric": "--metric"}
_DECLINES_ALL = ".*every query will be declined"  # the warning of RejectingClassifier
_FOR_CLASSES = ("select", "max_error", "positive", "shares")
_FOR_KNN = ("k", "metric", "select", "params", "shards")  # without --method, these name k-NN
_REPEATED = (
    *("task", "ids", "ignore", "features", "categorical", "select", "max_error", "group"),
    *("skip_unlabelled", "na", "decimal", "sheet", "missing", "encoding"),
)


class Study:
    """A training table, and what the options ask to be learnt from it."""

    def __init__(self, path: str, given: Given, *, allow_absent: bool = False) -> None:
        if given["report"]:
            import nearkin.evaluation.report  # noqa: F401  (says so if the extra is missing)

            check_output(given["report"], [path])
        self.path, self.given = path, given
        self.training = training = TrainingTable(
            path,
            choice(given),
            reading(given),
            given["task"],
            skip_unlabelled=given["skip_unlabelled"],
            allow_absent=allow_absent,
        )
        if training.task == "regress" and (name := next(filter(given.get, _FOR_CLASSES), None)):
            raise click.UsageError(
                f"{_flag(name)} is for classes, and this is a regression. If the labels are "
                "classes, pass --task classify."
            )
        sought = given["positive"]
        self.positive = None if sought is None else find_class(sought, training.y)
        self.comparison: Comparison | None = None

    def fit(self) -> TableModel:
        """Return the model that the options name, or the best of all methods."""
        given, task = self.given, self.training.task
        if given["method"] == "auto":
            messages.say(f"{self._compare([])}\n")
        elif given["method"] or any(map(given.get, _FOR_KNN)):
            (recipe,) = _recipes([given["method"] or "knn"], task, given).values()
            self._survey(recipe)
        else:
            self._survey(Recipe(None, {}, max_error=given["max_error"], task=task))
        return self._fitted()

    def compare_methods(self) -> None:
        """Print how each method does, and the command that fits the best."""
        comparison = self._compare(self.given["methods"])
        click.echo(f"{comparison}\n\nThe best is {comparison.best}:")
        click.echo(f"{comparison.entries[comparison.best].evaluation}\n\nTo fit it:")
        quoted = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        click.echo(quoted(["nearkin", "fit", self.path, *_fit_options(self.recipe, self.given)]))
        if self.given["report"]:
            self.report(self._fitted())

    def report(self, model: TableModel) -> None:
        """Write any report. It comes after the other work, so its failure loses nothing else."""
        if not (output := self.given["report"]):
            return
        from nearkin.evaluation.report import html_report

        training, source = self.training, click.format_filename(self.path, True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _DECLINES_ALL)  # by a smaller fold
            page = html_report(
                model,
                training.X,
                training.y,
                training.groups,
                comparison=self.comparison,
                ids=training.row_names(self.roles).as_array(),
                title=f'Predicting "{training.layout.label}" in {source}',
                method=messages.model_in_words(self.recipe, model),
                positive=self.positive,
            )
        with whole_file(output) as file:
            file.write(page.encode())
        messages.say(f"Wrote the report to {output}.")

    def _survey(self, recipe: Recipe) -> None:
        """Take up a recipe, and say before a long fit how its model will see the table."""
        training, encoder = self.training, recipe.model(self.training).new_encoder()
        values, ordered = encoder.fit_values(training.X), training.task == "regress"
        leaks = leaking_columns(encoder.schema_, values, training.y, ordered=ordered)
        copies = Copies.among(encoder.encode(values).features)
        messages.describe_training(training, encoder, leaks, copies)
        self.recipe, self.roles = recipe, encoder.roles_

    def _compare(self, methods: Sequence[str]) -> Comparison:
        """Test the methods, and take up the recipe of the best."""
        table, recipes = self.training, _recipes(methods, self.training.task, self.given)
        self._survey(next(iter(recipes.values())))
        models = {key: each._replace(max_error=None).model(table) for key, each in recipes.items()}
        with watched(messages.stage_bar):
            found = compare(table.X, table.y, table.groups, methods=models, positive=self.positive)
        self.comparison, self.recipe = found, recipes[found.best]
        return found

    def _fitted(self) -> TableModel:
        started = time.perf_counter()
        try:
            with warnings.catch_warnings(), watched(messages.stage_bar):
                warnings.filterwarnings("error", _DECLINES_ALL)
                model = self.recipe.fit(self.training, self.roles)
        except TypeError as error:  # a parameter that the metric does not take
            raise click.UsageError(str(error)) from error
        except UserWarning as warning:
            raise ValueError(str(warning)) from None
        messages.describe_fit(self.recipe, model, time.perf_counter() - started)
        return model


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
    own = {method: {key: params[key] for key in params if key in taken[method]} for method in taken}
    shared = selector, selector_params, given["max_error"], task
    return {method: Recipe(method, own[method], *shared) for method in taken}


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
