"""The options that several commands share."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any

import click

from nearkin.classifiers.catalogue import METHODS, REGRESSORS, SELECTORS

Value = Any  # of an option, whose type click has checked
Command = Callable[..., object]
Decorator = Callable[[Command], Command]

TABLE = click.Path(exists=True, allow_dash=True)
METHOD_HELP = "\n\n".join(
    f"\b\n{title}:\n" + "\n".join(f"  {name:20}{entry.summary}" for name, entry in table.items())
    for title, table in {
        "Methods": METHODS,
        "Methods for regression": REGRESSORS,
        "Selectors": SELECTORS,
    }.items()
)


def _together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def _value(text: str) -> object:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def _assignment(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"{text!r} is not NAME=VALUE.")
    return name, _value(value)


def _neighbour_count(text: str) -> int | str:
    if text not in ("auto", "sqrt") and not (text.isdecimal() and int(text)):
        raise click.BadParameter(f"{text!r} is not a count from 1, auto or sqrt.")
    return int(text) if text.isdecimal() else text


def _share(text: str) -> float:
    with suppress(ValueError):
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 < share < 1:
            return share
    raise click.BadParameter(f"{text!r} is not a share between 0 and 1, such as 0.05 or 5%.")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise click.BadParameter(f"{text!r} is not a finite number.")
    return number


def _page(path: str) -> str:
    if not path.lower().endswith((".html", ".htm")):
        raise click.BadParameter(f"{path!r} does not end with .html.")
    return path


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding. Try cp1252 or utf-16.") from None
    return name


def label(*, required: bool) -> Decorator:
    """Return the option that names the column of labels."""
    text = "The column of labels or values: a name, or a position from 1."
    return click.option("--label", metavar="COLUMN", required=required, help=text)


tables = _together(
    click.option(
        "--id", "ids", metavar="COLUMN", multiple=True, help="Carry a column to the output."
    ),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out."),
    click.option(
        "--missing",
        type=click.Choice(["median", "error"]),
        default="median",
        help="Fill a missing value with the training median (the default), or refuse it.",
    ),
    click.option(
        "--na", metavar="TEXT", multiple=True, help="One more text that means a missing value."
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        type=_encoding,
        default="utf-8",
        help="Of text files that are not UTF-8.",
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, where a file does not show it.",
    ),
    click.option("--sheet", metavar="NAME", help="In a workbook with several tables."),
    click.option(
        "--threads", metavar="N", type=click.IntRange(1), help="By default, one for each core."
    ),
)

roles = _together(
    click.option(
        "--features",
        metavar="COLUMN",
        multiple=True,
        help="Use these columns and no others. By default, all but ids, dates and free text.",
    ),
    click.option(
        "--categorical",
        metavar="COLUMN",
        multiple=True,
        help="Use a column as categories, whatever it holds.",
    ),
)

one_method = click.option(
    "--method",
    metavar="NAME",
    type=click.Choice([*METHODS, "auto"]),
    help="One of the methods below. By default held-out rows choose between knn and charged, but "
    "-k, --metric, --set or --select means knn. auto compares all and fits the best.",
)

several_methods = click.option(
    "--method",
    "methods",
    metavar="NAME",
    type=click.Choice(list(METHODS)),
    multiple=True,
    help="A method to compare. By default, all of those below.",
)

fitting = _together(
    click.option(
        "--task",
        type=click.Choice(["classify", "regress"]),
        help="Predict classes or numbers. By default, as the labels suggest.",
    ),
    click.option("--skip-unlabelled", is_flag=True, help="Leave out training rows with no label."),
    roles,
    click.option(
        "-k", metavar="N", type=_neighbour_count, help="Neighbours that vote. Chosen by default."
    ),
    click.option(
        "--metric",
        metavar="NAME",
        help="learned, euclidean, seuclidean, manhattan, mahalanobis, cosine, tanimoto... "
        "Chosen by default.",
    ),
    click.option(
        "--set",
        "params",
        metavar="NAME=VALUE",
        type=_assignment,
        multiple=True,
        help="Any parameter of the method's estimator, or select.NAME=VALUE for the selector's.",
    ),
    click.option(
        "--select",
        metavar="NAME",
        type=click.Choice(list(SELECTORS)),
        help="Thin the training rows first, with one of the selectors below.",
    ),
    click.option(
        "--group", metavar="COLUMN", help="Rows with one value here are held out together."
    ),
    click.option(
        "--max-error",
        metavar="SHARE",
        type=_share,
        help="Decline unclear and unfamiliar rows, so that at most this share of the answers is "
        "wrong: 0.05 or 5%.",
    ),
    click.option(
        "--positive",
        metavar="LABEL",
        help="The class to look for, in AUC and the report's plots. Of two, the rarer by default.",
    ),
    click.option(
        "--report",
        metavar="FILE.html",
        type=_page,
        help="Write a page with the model's errors and plots.",
    ),
)

writing = _together(
    click.option(
        "-o",
        "--output",
        metavar="OUT",
        type=lambda path: None if path == "-" else path,
        help="A .csv, .csv.gz, .tsv, .xlsx or .parquet file, or a FOLDER/ for a job that can "
        "resume. By default, CSV on standard output.",
    ),
    click.option(
        "--format",
        "form",
        type=click.Choice(["csv", "csv.gz", "tsv", "xlsx", "parquet"]),
        help="For a folder or standard output.",
    ),
)

predicting = _together(
    writing,
    click.option("--shares", is_flag=True, help="Add each class's share of the vote."),
    click.option(
        "--explain",
        metavar="N",
        type=click.IntRange(0, 100),
        default=0,
        help="Add the id, label, distance and share of the vote of the N nearest voters.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Search on this Dask cluster."),
    click.option(
        "--shards",
        metavar="N",
        type=click.IntRange(1),
        help="Split the references among the workers. By default, as their memory requires.",
    ),
)

searching = _together(
    click.option(
        "-k",
        metavar="N",
        type=click.IntRange(1),
        help="The most neighbours of a row. By default 5, or all within a radius or similarity.",
    ),
    click.option("--radius", metavar="R", type=_finite, help="The greatest distance."),
    click.option(
        "--min-similarity",
        metavar="S",
        type=_finite,
        help="The least similarity, for metrics such as tanimoto and cosine.",
    ),
    click.option(
        "--metric",
        metavar="NAME",
        help="By default tanimoto for fingerprints, cosine for vectors, and otherwise Euclidean "
        "distance with all columns on one scale.",
    ),
    click.option("--label", metavar="COLUMN", help="Show each neighbour's value in this column."),
)
