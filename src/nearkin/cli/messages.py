"""What the command says, on standard error."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import click
import numpy as np
from sklearn.base import BaseEstimator
from tqdm import tqdm

from nearkin.batch.job import Progress
from nearkin.batch.totals import ClassScores, Totals, ValueScores
from nearkin.classifiers.catalogue import method_name, methods_for
from nearkin.classifiers.charged.estimators import ChargedEstimator
from nearkin.core.arrays import Array
from nearkin.estimators.copies import Copies
from nearkin.estimators.encoding.encoder import TableEncoder
from nearkin.estimators.encoding.raw_table import folded, listed, shortened
from nearkin.model.recipes import Recipe
from nearkin.model.table_model import TableModel
from nearkin.tables.columns import Layout, completed_layout
from nearkin.tables.training import TrainingTable
from nearkin.trust.rejecting import deciding

# The parameters worth stating. The fitted attribute of each has a trailing underscore.
_STATED = {
    "n_neighbors": "k",
    "radius": "radius",
    "width": "width",
    "noise": "noise",
    "degree": "degree",
    "ridge": "ridge",
    "metric": "metric",
    "weights": "weights",
}
_KINDS = {"number": "numbers", "category": "categories", "vector": "vectors"}
_NOTABLE_SHARE = 0.01  # of the rows; fewer cannot move a figure by more than a point


def say(*lines: str) -> None:
    """Write some lines."""
    for line in lines:
        click.echo(line, err=True)


def describe_training(
    training: TrainingTable, encoder: TableEncoder, leaks: list[str], copies: Copies
) -> None:
    """Say which columns were used, and whatever in the table deserves a look."""
    y, label = training.y, training.layout.label
    classes, counts = np.unique(y, return_counts=True)
    if training.task == "regress":
        wanted = f'to predict the number in "{label}", from {y.min():g} to {y.max():g}'
    else:
        wanted = f'with {counted(len(classes), "label")} in "{label}"'
    say(f"Training on {counted(len(y), 'row')} {wanted}.")
    describe_table(training, encoder)
    if training.n_unlabelled:
        say(f"Skipped {counted(training.n_unlabelled, 'row')} with no label.")
    if training.groups is not None:
        say(f"Holding out whole groups, of which there are {training.groups.max() + 1:,}.")
    _describe_copies(copies)
    if leaks:
        say(
            f"The label in other words, which makes any model look perfect: "
            f"{listed(leaks)}. Pass --ignore if new rows will not have it."
        )
    if training.task == "classify":
        _describe_labels(classes, counts, training.respelt)


def describe_table(table: TrainingTable, encoder: TableEncoder) -> None:
    """Say what role each column has, and what became of its gaps."""
    say(*roles_in_words(completed_layout(encoder.schema_, table.layout), encoder.roles_))
    if table.title_rows:
        say(f"Skipped {counted(table.title_rows, 'row')} above the header.")
    levels = {name: n for name, n in encoder.gaps_.items() if name in encoder.schema_.levels}
    numbers = {name: n for name, n in encoder.gaps_.items() if name not in levels}
    if encoder.numbers == "unchanged":
        _describe_gaps("Left {} for the metric to skip", numbers)
    else:
        _describe_gaps("Filled {} with the column's median", numbers)
    _describe_gaps("Took {} as a level of the category", levels)


def describe_fit(recipe: Recipe, model: TableModel, seconds: float) -> None:
    """Say what was fitted, and which of its settings were chosen from the data."""
    if (rows := model.selected_rows_) is not None:
        say(f"Selector {recipe.selector} kept {len(rows):,} of {model.n_rows_:,} rows.")
    fitted = model.estimator_
    stated = settings_in_words(deciding(fitted))
    method = method_name(deciding(fitted)) + " (chosen)" * (recipe.method is None)
    say(f"Fitted {method} in {seconds:.2f} s{': ' * bool(stated)}{stated}.")
    if recipe.max_error is not None:
        margins, answered, errors = fitted.rejection_curve_
        (at,) = np.flatnonzero(margins == fitted.margin_)
        say(
            f"A class must lead by {fitted.margin_:.3g}. That was so for {answered[at]:.1%} of "
            f"held-out rows, and {errors[at]:.1%} of those were wrong."
        )
    if recipe.task == "regress" and model.interval(np.zeros(1)) is None:
        say("There are too few rows to measure intervals, so those are left empty.")


def model_in_words(recipe: Recipe, model: TableModel) -> str:
    """Describe a model to a reader who does not know the methods."""
    method = method_name(deciding(model.estimator_))
    words = f"{method} ({methods_for(recipe.task)[method].summary})"
    if stated := settings_in_words(deciding(model.estimator_)):
        words += f", with {stated}"
    if recipe.selector:
        words += f", after the {recipe.selector} selector"
    if recipe.max_error is not None:
        words += f", declining rows to keep its error within {100 * recipe.max_error:g}%"
    return words


def describe_inputs(totals: Totals, trained: Layout) -> None:
    """Say how the inputs were read, where that differs from the training table."""
    for layout in totals.layouts:
        if not (layout.has_header and trained.has_header):
            say(f"Input features, matched by position: {listed(layout.features)}")
        if (layout.carried, layout.unused) != (trained.carried, trained.unused):
            say(*_other_columns(layout, "Input columns"))
    if totals.title_rows:
        say(f"Skipped {counted(totals.title_rows, 'row')} above the input's header.")
    if totals.empty_rows:
        say(f"No answer for {counted(totals.empty_rows, 'row')} with no values.")


def describe_output(what: str, n_rows: int, output: str | None, seconds: float) -> None:
    """Say how many rows were answered, and how quickly."""
    say(
        f"Wrote {what}{counted(n_rows, 'row')} to {output or 'standard output'} in {seconds:.2f} s "
        f"({n_rows / seconds:,.0f} rows/s)."
    )


def describe_job(totals: Totals, model: TableModel) -> None:
    """Say which rows were not whole or got no answer, and the errors if they are known."""
    if totals.filled_rows and model.medians is not None:
        level = ", or as a level of its category" * bool(model.encoder_.schema_.levels)
        say(
            f"Filled {counted(totals.filled_values, 'missing value')} in "
            f"{counted(totals.filled_rows, 'row')} with the training median{level}."
        )
    if totals.out_of_domain:
        say(f"Out of domain, so unlike the training rows: {counted(totals.out_of_domain, 'row')}.")
    if totals.unanswered:
        noun = "class" if isinstance(totals.scores, ClassScores) else "value"
        say(f"The model gave no {noun} to {counted(totals.unanswered, 'row')}.")
    if isinstance(totals.scores, ClassScores) and totals.scores.labelled:
        _describe_accuracy(totals.scores)
    if isinstance(totals.scores, ValueScores) and totals.scores.rows:
        _describe_errors(totals.scores)


def roles_in_words(layout: Layout, roles: Mapping[str, str]) -> Iterator[str]:
    """Yield a line for each role that any column has."""
    for role, noun in _KINDS.items():
        if names := [name for name in layout.features if roles[name] == role]:
            yield f"Features, as {noun} ({len(names):,}): {listed(names)}"
    yield from _other_columns(layout, "Columns")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show rows per second and the time left, if standard error is a terminal."""
    with tqdm(unit=" rows", unit_scale=True, leave=False, disable=None, delay=0.3) as bar:

        def show(rows: int, share: float) -> None:
            bar.total = max(rows, round(rows / share)) if share else None
            bar.update(rows - bar.n)

        yield show


def stage_bar(steps: range, stage: str) -> Iterable[int]:
    """Show how far a long stage of a fit has come, if standard error is a terminal."""
    return tqdm(steps, stage, unit=" steps", leave=False, disable=None, delay=0.3)


def settings_in_words(classifier: BaseEstimator) -> str:
    """State a fitted estimator's main parameters, and which of them it chose."""
    params, stated = classifier.get_params(), []
    if isinstance(classifier, ChargedEstimator):  # what it leaves open is of no use to a reader
        params = {name: value for name, value in params.items() if value != "auto"}
    for name, shown in _STATED.items():
        if name in params:
            value = getattr(classifier, f"{name}_", params[name])
            text = f"{shown} {value:.3g}" if isinstance(value, float) else f"{shown} {value}"
            chosen = params[name] == "auto" or name in getattr(classifier, "chosen_", ())
            stated.append(text + " (chosen)" * chosen)
    return ", ".join(stated)


def _describe_copies(copies: Copies) -> None:
    if copies.n_copies:
        found = "1 copy" if copies.n_copies == 1 else f"{copies.n_copies:,} copies"
        say(f"Found {found} of other rows. A row and its copies are held out together.")
    if copies.n_doubtful >= _NOTABLE_SHARE * len(copies.originals):
        say(
            f"Repeated rows that may be copies or chance, as the table cannot tell: "
            f"{copies.n_doubtful:,}. They count as separate rows. If they are copies, name a "
            "column that they share with --group."
        )


def _describe_gaps(sentence: str, counts: Mapping[str, int]) -> None:
    if counts:
        shown = shortened([f'{count:,} in "{name}"' for name, count in counts.items()])
        say(f"{sentence.format(counted(sum(counts.values()), 'missing value'))}: {shown}")


def _describe_labels(classes: Array, counts: Array, respelt: Mapping[str, str]) -> None:
    if respelt:
        pairs = [f'"{text}" as "{kept}"' for text, kept in respelt.items()]
        say(f"Labels that are spelt in two ways, and read as one: {shortened(pairs)}")
    if (counts == 1).any():
        say(f"Labels with one row only, perhaps a slip or a total: {listed(classes[counts == 1])}")
    spellings: dict[str, list[object]] = {}
    for label in classes:
        spellings.setdefault(folded(str(label)), []).append(label)
    if alike := [label for labels in spellings.values() if len(labels) > 1 for label in labels]:
        say(f"Labels that differ only in case or spacing, and are kept apart: {listed(alike)}")


def _describe_accuracy(scores: ClassScores) -> None:
    totals = {"Accuracy": scores.labelled}
    if scores.answered < scores.labelled:
        totals = {
            "Accuracy, if no answer counts as wrong": scores.labelled,
            "Accuracy of the answers given": scores.answered,
        }
    correct = scores.correct.sum()
    for name, total in totals.items():
        if total:
            say(f"{name}: {correct / total:.2%} ({correct:,} of {total:,}).")
    if len(present := np.flatnonzero(scores.rows)) > 1:
        commonest = scores.rows.argmax()
        say(
            f'Always answering "{scores.classes[commonest]}", the commonest label, would give '
            f"{scores.rows[commonest] / scores.labelled:.2%}."
        )
        recalls = scores.correct / np.maximum(scores.rows, 1)
        parts = [
            f'"{scores.classes[at]}" {recalls[at]:.1%} of {scores.rows[at]:,}'
            for at in present[np.argsort(recalls[present], kind="stable")]
        ]
        say(f"Recall, lowest first: {shortened(parts)}")
    if scores.unknown:
        say(f"The model does not know the label of {counted(scores.unknown, 'row')}.")


def _describe_errors(scores: ValueScores) -> None:
    rmse, mae = math.sqrt(scores.squared / scores.rows), scores.absolute / scores.rows
    figures = f"RMSE {rmse:,.6g}, MAE {mae:,.6g}"
    if scores.spread:
        figures += f", R-squared {1 - scores.squared / scores.spread:.3f}"
    say(f"Errors on {counted(scores.rows, 'row')}: {figures}.")
    if scores.covered is not None:
        say(f"The intervals held {scores.covered / scores.rows:.1%} of the true values.")


def _other_columns(layout: Layout, subject: str) -> Iterator[str]:
    if layout.carried:
        yield f"{subject} carried to the output, not features: {listed(layout.carried)}"
    if layout.unused:
        yield f"{subject} not used: {listed(layout.unused)}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
