"""What the command says, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
import numpy as np
from sklearn.base import BaseEstimator
from tqdm import tqdm

from nearkin.batch.job import Progress, Summary
from nearkin.classifiers.catalogue import METHODS
from nearkin.estimators.copies import Copies
from nearkin.model.recipes import Recipe, selected_rows
from nearkin.model.table_model import TableModel
from nearkin.tables.columns import Layout, listed
from nearkin.tables.header import folded
from nearkin.tables.training import TrainingTable
from nearkin.trust.rejecting import deciding

# The parameters worth stating. The fitted attribute of each has a trailing underscore.
_STATED = {
    "n_neighbors": "k",
    "radius": "radius",
    "width": "width",
    "degree": "degree",
    "ridge": "ridge",
    "metric": "metric",
    "weights": "weights",
}
_NOTABLE_SHARE = 0.01  # of the rows; fewer cannot move a figure by more than a point


def say(text: str) -> None:
    """Write one line."""
    click.echo(text, err=True)


def describe_training(training: TrainingTable) -> None:
    """Say which columns were used, and whatever in the table deserves a look."""
    layout = training.layout
    classes, counts = np.unique(training.y, return_counts=True)
    say(
        f"Training on {_counted(len(training.y), 'row')} with "
        f'{_counted(len(classes), "label")} in "{layout.label}".'
    )
    say(f"Features ({training.X.shape[1]:,}): {listed(layout.features)}")
    _describe_roles(layout)
    if training.groups is not None:
        say(f"Holding out whole groups, of which there are {training.groups.max() + 1:,}.")
    _describe_copies(Copies.among(training.X))
    if training.title_rows:
        say(f"Skipped {_counted(training.title_rows, 'row')} above the header.")
    if training.n_missing and training.medians is None:
        say(f"Left {_counted(training.n_missing, 'missing value')} for the metric to skip.")
    elif training.n_missing:
        say(f"Filled {_counted(training.n_missing, 'missing value')} with the column's median.")
    if (counts == 1).any():
        say(f"Labels with one row only, perhaps a slip or a total: {listed(classes[counts == 1])}")
    spellings: dict[str, list[object]] = {}
    for label in classes:
        spellings.setdefault(folded(str(label)), []).append(label)
    if alike := [label for labels in spellings.values() if len(labels) > 1 for label in labels]:
        say(f"Labels that differ only in case or spacing, and are kept apart: {listed(alike)}")


def describe_fit(recipe: Recipe, fitted: BaseEstimator, n_rows: int, seconds: float) -> None:
    """Say what was fitted, and which of its settings were chosen from the data."""
    if (rows := selected_rows(fitted)) is not None:
        say(f"Selector {recipe.selector} kept {len(rows):,} of {n_rows:,} rows.")
    stated = _settings(deciding(fitted))
    say(f"Fitted {recipe.method} in {seconds:.2f} s{': ' * bool(stated)}{stated}.")
    if recipe.max_error is not None:
        margins, answered, errors = fitted.rejection_curve_
        (at,) = np.flatnonzero(margins == fitted.margin_)
        say(
            f"A class must lead by {fitted.margin_:.3g}. That was so for {answered[at]:.1%} of "
            f"held-out rows, and {errors[at]:.1%} of those were wrong."
        )


def model_in_words(recipe: Recipe, fitted: BaseEstimator) -> str:
    """Describe a model to a reader who does not know the methods."""
    words = f"{recipe.method} ({METHODS[recipe.method].summary})"
    if stated := _settings(deciding(fitted)):
        words += f", with {stated}"
    if recipe.selector:
        words += f", after the {recipe.selector} selector"
    if recipe.max_error is not None:
        words += f", declining rows to keep its error within {100 * recipe.max_error:g}%"
    return words


def describe_job(summary: Summary, model: TableModel, output: str | None, seconds: float) -> None:
    """Say how many rows were labelled, which were not whole, and the accuracy if it is known."""
    trained = model.layout
    for layout in summary.layouts:
        if not (layout.has_header and trained.has_header):
            say(f"Input features, matched by position: {listed(layout.features)}")
        if (layout.carried, layout.unused) != (trained.carried, trained.unused):
            _describe_roles(layout, "Input columns")
    if summary.title_rows:
        say(f"Skipped {_counted(summary.title_rows, 'row')} above the input's header.")
    say(
        f"Wrote {_counted(summary.rows, 'row')} to {output or 'standard output'} in "
        f"{seconds:.2f} s ({summary.rows / seconds:,.0f} rows/s)."
    )
    if summary.filled_rows and model.medians is not None:
        say(
            f"Filled {_counted(summary.filled_values, 'missing value')} in "
            f"{_counted(summary.filled_rows, 'row')} with the training median."
        )
    if summary.empty_rows:
        say(f"No prediction for {_counted(summary.empty_rows, 'row')} with no values.")
    if summary.out_of_domain:
        say(
            f"Out of domain, so unlike the training rows: {_counted(summary.out_of_domain, 'row')}."
        )
    if summary.unanswered:
        say(f"The model gave no class to {_counted(summary.unanswered, 'row')}.")
    totals = {"Accuracy": summary.labelled}
    if summary.labelled_answers < summary.labelled:
        totals = {
            "Accuracy, if no answer counts as wrong": summary.labelled,
            "Accuracy of the answers given": summary.labelled_answers,
        }
    for name, total in totals.items():
        if total:
            say(f"{name}: {summary.correct / total:.2%} ({summary.correct:,} of {total:,}).")
    if summary.unknown_labels:
        say(f"The model does not know the label of {_counted(summary.unknown_labels, 'row')}.")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show rows per second and the time left, if standard error is a terminal."""
    with tqdm(unit=" rows", unit_scale=True, leave=False, disable=None, delay=0.3) as bar:

        def show(rows: int, share: float) -> None:
            bar.total = max(rows, round(rows / share)) if share else None
            bar.update(rows - bar.n)

        yield show


@contextmanager
def fold_bar(n_fits: int) -> Iterator[Callable[[str], None]]:
    """Show the method being compared and the fits begun, if standard error is a terminal."""
    with tqdm(total=n_fits, unit=" fits", leave=False, disable=None, delay=0.3) as bar:

        def show(method: str) -> None:
            bar.set_description(method, refresh=False)
            bar.update()

        yield show


def _settings(classifier: BaseEstimator) -> str:
    params, stated = classifier.get_params(), []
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


def _describe_roles(layout: Layout, subject: str = "Columns") -> None:
    if layout.carried:
        say(f"{subject} carried to the output, not features: {listed(layout.carried)}")
    if layout.unused:
        say(f"{subject} not used: {listed(layout.unused)}")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
