"""From the options to a fitted model, a comparison and a report."""

import json
import shlex
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
from sklearn.base import BaseEstimator

from nearkin.classifiers.catalogue import METHODS
from nearkin.cli import messages
from nearkin.cli.given import Given, choice, reading
from nearkin.estimators.folds import N_FOLDS
from nearkin.evaluation.comparison import Comparison, compare
from nearkin.metrics import record_of
from nearkin.model.recipes import Recipe, table_model
from nearkin.model.table_model import TableModel
from nearkin.selection.catalogue import SELECTORS
from nearkin.tables.atomic import check_output, whole_file
from nearkin.tables.columns import Choice
from nearkin.tables.training import TrainingTable, read_training
from nearkin.trust.explanation import can_explain

_SHORTCUTS = {"n_neighbors": "-k", "metric": "--metric"}
_DECLINES_ALL = ".*every query will be declined"  # the warning of RejectingClassifier


@contextmanager
def fit(
    path: str, given: Given, *, allow_absent: bool = False
) -> Iterator[tuple[TableModel, Choice]]:
    """Give the model of a training table, and the named columns that the table lacks.

    The report comes after the caller's work, so that its failure loses nothing else.
    """
    chooses = given["method"] == "auto"
    recipes = _recipes(METHODS if chooses else [given["method"]], given)
    training = _read(path, given, allow_absent=allow_absent)
    comparison = None
    if chooses:
        comparison = _compared(recipes, training)
        messages.say(f"{comparison}\n")
    recipe = recipes[comparison.best if comparison else given["method"]]
    training = recipe.suited(training)
    fitted = _fitted(recipe, training)
    yield table_model(fitted, training), training.absent
    if given["report"]:
        _report(path, fitted, recipe, training, comparison, given)


def compare_methods(path: str, given: Given) -> None:
    """Print how each method does on a training table, and the command that fits the best."""
    recipes = _recipes(given["methods"] or METHODS, given)
    training = _read(path, given)
    comparison = _compared(recipes, training)
    best = recipes[comparison.best]
    click.echo(f"{comparison}\n\nThe best is {best.method}:")
    click.echo(f"{comparison.entries[best.method].evaluation}\n\nTo fit it:")
    click.echo(shlex.join(["nearkin", "fit", path, *_fit_options(best, given)]))
    if given["report"]:
        training = best.suited(training)
        _report(path, _fitted(best, training), best, training, comparison, given)


def _read(path: str, given: Given, *, allow_absent: bool = False) -> TrainingTable:
    if given["report"]:
        import nearkin.evaluation.report  # noqa: F401  (says so if the extra is missing)

        check_output(given["report"], [path])
    packed = "metric_params" in dict(given["params"])  # the one parameter that Tanimoto has
    training = read_training(
        path,
        choice(given),
        reading(given),
        group=given["group"],
        refuse_missing=given["missing"] == "error",
        only_bits=given["metric"] in ("jaccard", "tanimoto") and not packed,
        allow_absent=allow_absent,
    )
    if not record_of(given["metric"] or dict(given["params"]).get("metric")).takes_nan:
        training = training.filled()
    messages.describe_training(training)
    return training


def _compared(recipes: dict[str, Recipe], training: TrainingTable) -> Comparison:
    estimators = {name: recipe.estimator_for(training) for name, recipe in recipes.items()}
    with messages.fold_bar(N_FOLDS * len(recipes)) as progress:
        return compare(
            training.X, training.y, training.groups, methods=estimators, progress=progress
        )


def _fitted(recipe: Recipe, training: TrainingTable) -> BaseEstimator:
    started = time.perf_counter()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", _DECLINES_ALL)
            fitted = recipe.fit(training)
    except TypeError as error:  # a parameter that the metric does not take
        raise click.UsageError(str(error)) from error
    except UserWarning as warning:
        raise ValueError(str(warning)) from None
    messages.describe_fit(recipe, fitted, len(training.y), time.perf_counter() - started)
    return fitted


def _report(
    path: str,
    fitted: BaseEstimator,
    recipe: Recipe,
    training: TrainingTable,
    comparison: Comparison | None,
    given: Given,
) -> None:
    from nearkin.evaluation.report import html_report

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _DECLINES_ALL)  # by a smaller fold
        page = html_report(
            fitted,
            training.X,
            training.y,
            training.groups,
            comparison=comparison,
            feature_names=training.layout.value_names,
            ids=training.row_names.as_array().to_numpy(zero_copy_only=False),
            title=f'Predicting "{training.layout.label}" in {click.format_filename(path, True)}',
            method=messages.model_in_words(recipe, fitted),
        )
    with whole_file(given["report"]) as file:
        file.write(page.encode())
    messages.say(f"Wrote the report to {given['report']}.")


def _recipes(methods: Iterable[str], given: Given) -> dict[str, Recipe]:
    """Give each method the parameters that it takes, and refuse one that none takes."""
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
    estimators = {name: METHODS[name].make() for name in methods}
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
    pairs = [("--label", given["label"]), ("--method", recipe.method)]
    for name, value in recipe.params.items():
        pairs.append((_SHORTCUTS[name], value) if name in _SHORTCUTS else _set(name, value))
    pairs += [_set(f"select.{name}", value) for name, value in recipe.selector_params.items()]
    pairs += [("--id", name) for name in given["ids"]]
    pairs += [("--ignore", name) for name in given["ignore"]]
    defaults = {"missing": "median", "encoding": "utf-8"}
    for name in ("select", "max_error", "group", "decimal", "sheet", "missing", "encoding"):
        if given[name] != defaults.get(name):
            pairs.append((f"--{name.replace('_', '-')}", given[name]))
    return [str(word) for pair in [*pairs, ("-o", "model.nearkin")] for word in pair]


def _set(name: str, value: object) -> tuple[str, str]:
    return "--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}"
