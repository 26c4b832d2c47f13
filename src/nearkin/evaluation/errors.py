"""A classifier's errors on rows that it has not seen."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from sklearn import metrics

from nearkin.core.arrays import Array, Floats, Mask, Rows
from nearkin.core.limits import check_size
from nearkin.evaluation.rates import Rate
from nearkin.evaluation.tables import Listing, printable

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
    ranked : array of int
        The positions of the classes for which AUC is measured: the positive one, or else all.
    shares : array of shape (rows, ranked)
        Each row's share for those classes.
    groups : array of int, or None
        The rows that were held out together, as copies or as one group.
    """

    scheme: str
    classes: Array
    truth: Rows
    favoured: Rows
    leads: Floats
    accepted: Mask
    ranked: Rows
    shares: Floats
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
        """The mean of `recalls`."""
        return float(self.recalls.mean())

    @property
    def recalls(self) -> Floats:
        """For each class, the share of its rows that got its label."""
        return np.bincount(self.truth, self._right) / np.bincount(self.truth)

    @property
    def positive(self) -> object:
        """The label that was named as positive, or the rarer of two. Otherwise None."""
        return self.classes.tolist()[self.ranked[0]] if len(self.ranked) == 1 else None

    @cached_property
    def auc(self) -> float:
        """The chance that a positive row has a larger share than a negative one.

        With no positive class, it is the mean over the classes, each against the rest.
        """
        return self._mean_over_ranked(metrics.roc_auc_score)

    @cached_property
    def average_precision(self) -> float:
        """The share of positives among the rows ranked as high as a positive, on average."""
        return self._mean_over_ranked(metrics.average_precision_score)

    def roc(self) -> tuple[Floats, Floats]:
        """Return the shares of negatives and of positives that each threshold takes."""
        if self.positive is None:
            raise ValueError("Name the class to look for, with evaluate(..., positive=LABEL).")
        return metrics.roc_curve(self.truth == self.ranked[0], self.shares[:, 0])[:2]

    def gains(self) -> tuple[Floats, Floats]:
        """Return the shares of all rows and of positives that each threshold takes."""
        negatives, positives = self.roc()
        prevalence = np.mean(self.truth == self.ranked[0])
        return prevalence * positives + (1 - prevalence) * negatives, positives

    def enrichment(self, top: float = 0.05) -> float:
        """Return how many times commoner positives are in this top share of rows than in all."""
        return float(np.interp(top, *self.gains()) / top)

    @property
    def loss(self) -> float:
        """What methods are ranked by: the share of rows that did not get their label."""
        return 1 - self.accuracy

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

    def figures(self) -> dict[str, float]:
        """Return the main figures by name."""
        figures = dict(
            zip(["accuracy", "accuracy_low", "accuracy_high"], self.accuracy_rate, strict=True)
        )
        names = ["balanced_accuracy", "auc", "average_precision"]
        return figures | {name: getattr(self, name) for name in names}

    def in_words(self) -> dict[str, str]:
        """Return the main figures as text, under their headings."""
        words = {
            "Accuracy (95% interval)": str(self.accuracy_rate),
            "Balanced": f"{self.balanced_accuracy:.1%}",
        }
        if len(self.ranked):
            words |= {"AUC": f"{self.auc:.3f}", "Avg. precision": f"{self.average_precision:.3f}"}
        return words

    def baseline_in_words(self) -> str:
        """Say what needs no model."""
        return f"Always giving the commonest label has an accuracy of {self.baseline:.1%}."

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas DataFrame with each class's counts, errors and intervals."""
        import pandas as pd

        columns: dict[str, Array] = {"rows": np.bincount(self.truth), "recall": self.recalls}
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
        columns = self.classes, sizes, list(map("{:.1%}".format, self.recalls)), declined
        rows = [
            [*(column[own] for column in columns), self._missed(own), self._alarms(own)]
            for own in self.shown_classes
        ]
        header = [
            "Class",
            "Rows",
            "Recall",
            "Declined",
            "Missed (1st kind)",
            "False alarms (2nd kind)",
        ]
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
        if len(self.ranked):
            subject = (
                "in the mean of the classes"
                if self.positive is None
                else f'for "{printable(self.positive)}"'
            )
            summary += (
                f"\nAUC {self.auc:.3f} and average precision {self.average_precision:.3f} {subject}"
            )
        summary += f"\n{self.baseline_in_words()}"
        tables = [self.error_table()]
        if len(self.classes) <= MOST_CLASSES_SHOWN:
            names = list(map(str, self.classes))
            rows = [[name, *map(str, row)] for name, row in zip(names, self.confusion, strict=True)]
            tables.insert(0, Listing(["True \\ predicted", *names, "(declined)"], rows))
        return "\n\n".join([summary, *map(str, tables)])

    def _mean_over_ranked(self, score: Callable[[Mask, Floats], float]) -> float:
        pairs = zip(self.ranked, self.shares.T, strict=True)
        scores = [score(self.truth == own, shares) for own, shares in pairs]
        return float(np.mean(scores)) if scores else math.nan

    def _missed(self, own: int) -> Rate:
        return Rate.of(~self._right, self.accepted & (self.truth == own), self.groups)

    def _alarms(self, own: int) -> Rate:
        return Rate.of(self.favoured == own, self.accepted & (self.truth != own), self.groups)

    @cached_property
    def _right(self) -> Mask:
        return self.accepted & (self.favoured == self.truth)
