"""The options of a command, by name, and what they say about tables."""

from collections.abc import Mapping

from nearkin.cli.options import Value
from nearkin.tables.columns import Choice
from nearkin.tables.sources import Reading

Given = Mapping[str, Value]


def choice(given: Given) -> Choice:
    """Return the columns that the options name."""
    return Choice(given["label"], given["ids"], given["ignore"])


def reading(given: Given) -> Reading:
    """Return how the options say to read a file."""
    return Reading(given["encoding"], given["decimal"], given["sheet"])
