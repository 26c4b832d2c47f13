"""What the user should know of a training table before a long fit."""

from typing import NamedTuple, Self

import numpy as np

from nearkin.estimators.copies import Copies
from nearkin.estimators.encoding.encoder import TableEncoder
from nearkin.estimators.encoding.leaks import leaking_columns
from nearkin.estimators.encoding.roles import Role
from nearkin.model.layout import completed_layout
from nearkin.tables.columns import Layout
from nearkin.tables.training import TrainingTable


class Findings(NamedTuple):
    """The roles of a table's columns, and whatever in it could mislead."""

    layout: Layout
    roles: dict[str, Role]
    gaps: dict[str, int]
    fills_gaps: bool
    leaks: list[str]
    copies: Copies

    @classmethod
    def of(cls, encoder: TableEncoder, training: TrainingTable) -> Self:
        """Fit the encoder, to see the table as a model will."""
        values = encoder.fit_values(training.X)
        positions = np.unique(training.y, return_inverse=True)[1]
        return cls(
            completed_layout(encoder.schema_, training.layout),
            encoder.roles_,
            encoder.gaps_,
            encoder.numbers != "unchanged",
            leaking_columns(encoder.schema_, values, positions, ordered=training.task == "regress"),
            Copies.among(encoder.encode(values).features),
        )
