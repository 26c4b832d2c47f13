"""The counts of a job, and its errors where the input has labels. All are running sums."""

from dataclasses import dataclass, field

import numpy as np

from nearkin.batch.judge import Outcome
from nearkin.batch.queries import InputRows
from nearkin.core.arrays import Array, Mask
from nearkin.estimators.base import NO_CLASS
from nearkin.estimators.encoding.raw_table import RawTable
from nearkin.model.table_model import TableModel
from nearkin.tables.columns import Layout
from nearkin.tables.labels import NO_LABEL, UNKNOWN_LABEL, class_positions, label_numbers


class ClassScores:
    """How many rows of each class there were, and how many of them got their label."""

    def __init__(self, classes: Array) -> None:
        self.classes, self.unknown, self.answered = classes, 0, 0
        self.rows, self.correct = np.zeros((2, len(classes)), np.int64)

    @property
    def labelled(self) -> int:
        """The rows that have a label, known to the model or not."""
        return int(self.rows.sum()) + self.unknown

    def add(self, labels: RawTable, has_value: Mask, outcome: Outcome) -> None:
        """Count one block."""
        truth = class_positions(labels, "label", self.classes)
        asked, positions = truth[has_value], outcome.positions
        self.rows += np.bincount(truth[truth >= 0], minlength=len(self.rows))
        self.correct += np.bincount(asked[asked == positions], minlength=len(self.rows))
        self.unknown += _count(truth == UNKNOWN_LABEL)
        self.answered += _count((asked != NO_LABEL) & (positions != NO_CLASS))


@dataclass
class ValueScores:
    """The errors of the rows that have both a value and a prediction."""

    model: TableModel
    rows: int = 0
    absolute: float = 0
    squared: float = 0
    mean: float = 0  # of the true values
    spread: float = 0  # their squared distances from that mean
    covered: int | None = None  # by their interval, if the model has those

    def add(self, labels: RawTable, has_value: Mask, outcome: Outcome) -> None:
        """Count one block."""
        assert outcome.values is not None
        truth = label_numbers(labels, "label")[has_value]
        known = np.isfinite(truth) & np.isfinite(outcome.values)
        if not (n_new := _count(known)):
            return
        truth, predicted = truth[known], outcome.values[known]
        self.absolute += np.abs(truth - predicted).sum()
        self.squared += np.square(truth - predicted).sum()
        # Chan's update, since a sum of squares would lose the spread under a large offset.
        shift, new_share = truth.mean() - self.mean, n_new / (self.rows + n_new)
        self.spread += n_new * truth.var() + self.rows * new_share * shift**2
        self.mean, self.rows = self.mean + new_share * shift, self.rows + n_new
        if ends := self.model.interval(predicted):
            self.covered = (self.covered or 0) + _count((ends[0] <= truth) & (truth <= ends[1]))


@dataclass
class Totals:
    """What a job read, and how it answered."""

    scores: ClassScores | ValueScores | None = None
    rows: int = 0
    empty_rows: int = 0
    filled_rows: int = 0
    filled_values: int = 0
    unanswered: int = 0  # rows with values to which the model gave no answer
    out_of_domain: int = 0
    title_rows: int = 0
    layouts: list[Layout] = field(default_factory=list)  # the distinct ones of the inputs

    def add(self, queries: InputRows, outcome: Outcome | None = None) -> None:
        """Count one block."""
        has_value = queries.encoded.has_value
        filled = queries.encoded.n_missing[has_value]
        self.rows += len(has_value)
        self.empty_rows += len(has_value) - len(filled)
        self.filled_rows += _count(filled)
        self.filled_values += int(filled.sum())
        if queries.is_last:
            self.title_rows += queries.origin.title_rows
            if queries.layout not in self.layouts:
                self.layouts.append(queries.layout)
        if outcome and self.scores:
            values = outcome.values
            self.unanswered += _count(outcome.positions < 0 if values is None else np.isnan(values))
            self.out_of_domain += _count(outcome.assessment.out_of_domain)
            if queries.truth is not None:
                self.scores.add(queries.truth, has_value, outcome)


def _count(marks: Array) -> int:
    return int(np.count_nonzero(marks))
