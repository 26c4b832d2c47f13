"""A classifier's errors on rows that it has not seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nearkin.core.arrays import Array, Floats, Mask, Rows
from nearkin.core.limits import check_size
from nearkin.evaluation.rates import Rate
from nearkin.evaluation.tables import Listing

if TYPE_CHECKING:
    import pandas as pd

MOST_CLASSES_SHOWN = 30  # in a table or a plot


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What a classifier made of each row while that row was held out.

    Attributes
    ----------
    scheme : str
        How the rows were held out.
    classes : array
    truth, favoured : arrays of int
        The position in `classes` of each row's label, and of the class that won (-1 for none).
    leads : array of float
        How far the winner's share exceeded the next.
    accepted : array of bool
        False for a declined row.
    groups : array of int, or None
        The rows that were held out together, as copies or as one group.
    """

    scheme: str
    classes: Array
    truth: Rows
    favoured: Rows
    leads: Floats
    accepted: Mask
    groups: Rows | None

    @cached_property
    def confusion(self) -> Rows:
        """Counts by true class and prediction, with the declined rows in a last column."""
        shape = (len(self.classes), len(self.classes) + 1)
        check_size(shape, 8, "The confusion matrix")
        counts = np.zeros(shape, np.intp)
        np.add.at(counts, (self.truth, np.where(self.accepted, self.favoured, -1)), 1)
        return counts

    @property
    def accuracy(self) -> float:
        """The share of rows that got their own label. A declined row counts as wrong."""
        return float(self._right.mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean of that share over the classes."""
        return float(np.mean(np.bincount(self.truth, self._right) / np.bincount(self.truth)))

    @property
    def baseline(self) -> float:
        """The accuracy of always giving the commonest label."""
        return float(np.bincount(self.truth).max() / len(self.truth))

    @property
    def accuracy_rate(self) -> Rate:
        """`accuracy` with its interval."""
        return Rate.of(self._right, np.ones(len(self.truth), bool), self.groups)

    @property
    def answered(self) -> float:
        """The share of rows that were not declined."""
        return float(self.accepted.mean())

    @property
    def answered_error(self) -> Rate:
        """The share of answers that were wrong."""
        return Rate.of(~self._right, self.accepted, self.groups)

    @cached_property
    def first_kind(self) -> list[Rate]:
        """For each class, its misses: the share of its answered rows that got another label."""
        return [self._missed(own) for own in range(len(self.classes))]

    @cached_property
    def second_kind(self) -> list[Rate]:
        """For each class, its false alarms: the share of the other answered rows that got it."""
        return [self._alarms(own) for own in range(len(self.classes))]

    @cached_property
    def shown_classes(self) -> Rows:
        """The positions of the classes to show: all, or of very many, those with most errors."""
        errors = np.bincount(self.truth, ~self._right)
        if len(errors) <= MOST_CLASSES_SHOWN:
            return np.arange(len(errors))
        return np.argsort(-errors, kind="stable")[:MOST_CLASSES_SHOWN]

    def shown_confusion(self) -> Rows:
        """Return `confusion` for `shown_classes`, with the rest in a column before the declined."""
        shown = self.shown_classes
        if len(shown) == len(self.classes):
            return self.confusion
        places = np.full(len(self.classes), len(shown))
        places[shown] = np.arange(len(shown))
        counts = np.zeros((len(shown) + 1, len(shown) + 2), np.intp)
        given = np.where(self.accepted, places[self.favoured], -1)
        np.add.at(counts, (places[self.truth], given), 1)
        return counts[:-1]

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas DataFrame with each class's counts, errors and intervals."""
        import pandas as pd

        columns: dict[str, Array] = {"rows": np.bincount(self.truth)}
        names = [*(f"predicted_{label}" for label in self.classes), "declined"]
        columns.update(zip(names, self.confusion.T, strict=True))
        for kind in ("first_kind", "second_kind"):
            names = [kind, f"{kind}_low", f"{kind}_high"]
            columns.update(zip(names, np.transpose(getattr(self, kind)), strict=True))
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"))

    def error_table(self) -> Listing:
        """Return the errors of `shown_classes` in words."""
        sizes = np.bincount(self.truth)
        declined = np.bincount(self.truth[~self.accepted], minlength=len(sizes))
        rows = [
            [self.classes[own], sizes[own], declined[own], self._missed(own), self._alarms(own)]
            for own in self.shown_classes
        ]
        header = ["Class", "Rows", "Declined", "Missed (1st kind)", "False alarms (2nd kind)"]
        if len(rows) < len(sizes):
            header[0] = f"Worst {len(rows)} of {len(sizes):,} classes"
        return Listing(header, [list(map(str, row)) for row in rows])

    def __repr__(self) -> str:
        summary = (
            f"{len(self.truth):,} rows, {self.scheme}, with 95% intervals\n"
            f"Accuracy {self.accuracy_rate}, balanced {self.balanced_accuracy:.1%}"
        )
        if self.answered < 1:
            summary += f"\nAnswered {self.answered:.1%}, with an error of {self.answered_error}"
        tables = [self.error_table()]
        if len(self.classes) <= MOST_CLASSES_SHOWN:
            names = list(map(str, self.classes))
            rows = [[name, *map(str, row)] for name, row in zip(names, self.confusion, strict=True)]
            tables.insert(0, Listing(["True \\ predicted", *names, "(declined)"], rows))
        return "\n\n".join([summary, *map(str, tables)])

    def _missed(self, own: int) -> Rate:
        return Rate.of(~self._right, self.accepted & (self.truth == own), self.groups)

    def _alarms(self, own: int) -> Rate:
        return Rate.of(self.favoured == own, self.accepted & (self.truth != own), self.groups)

    @cached_property
    def _right(self) -> Mask:
        return self.accepted & (self.favoured == self.truth)
