"""The options of a command, by name, and what they say about tables."""

from collections.abc import Mapping

from nearkin.cli.options import Value
from nearkin.tables.block import Reading
from nearkin.tables.columns import Choice

Given = Mapping[str, Value]


def choice(given: Given) -> Choice:
    """Return the columns that the options name."""
    features, categorical = given.get("features", ()), given.get("categorical", ())
    return Choice(
        given["label"], given["ids"], given["ignore"], features, categorical, given.get("group")
    )


def reading(given: Given) -> Reading:
    """Return how the options say to read a file."""
    refuses_gaps = given["missing"] == "error"
    return Reading(given["encoding"], given["decimal"], given["sheet"], given["na"], refuses_gaps)
