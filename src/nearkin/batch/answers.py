"""Turn the outcome of a block of queries into rows of output."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nearkin.batch.judge import Judge, Outcome
from nearkin.batch.queries import InputRows
from nearkin.estimators.base import NO_CLASS
from nearkin.model.table_model import TableModel
from nearkin.trust.assessment import REASONS
from nearkin.trust.explanation import Explanation

Columns = Iterator[tuple[str, pa.Array]]


def output_rows(
    queries: InputRows, outcome: Outcome, model: TableModel, judge: Judge, *, shares: bool
) -> pa.Table:
    """Return the carried columns, then the answers, with nulls for a row that has no values."""
    ours = dict(_answers(outcome, model, judge, shares=shares))
    if outcome.explanation:
        n_queries = len(outcome.positions)
        ours.update(_voters(outcome.explanation, n_queries, judge.n_explained, model))
    if not queries.has_value.all():
        places = pa.array(queries.has_value.cumsum() - 1, mask=~queries.has_value)
        ours = {name: column.take(places) for name, column in ours.items()}
    ours["missing_values"] = pa.array(queries.n_missing)
    carried: dict[str, pa.Array] = {}
    for name, column in queries.carried.items():
        shown = name
        while shown in ours or shown in carried:
            shown = f"input_{shown}"
        carried[shown] = column
    return pa.table(carried | ours)


def _answers(outcome: Outcome, model: TableModel, judge: Judge, *, shares: bool) -> Columns:
    assessment, positions, _ = outcome
    every_share, no_class = assessment.verdict.shares, positions == NO_CLASS
    yield "prediction", pa.array(model.classes_).take(pa.array(positions, mask=no_class))
    yield "confidence", pa.array(every_share[np.arange(len(positions)), positions], mask=no_class)
    if judge.margin is not None:
        reasons = pa.array(assessment.reason_codes, mask=assessment.accepted)
        yield "reason", pa.array(REASONS).take(reasons)
    unknown = np.full(len(positions), judge.domain is None)
    yield "out_of_domain", pa.array(assessment.out_of_domain, mask=unknown)
    if shares:
        for label, share in zip(model.classes_, every_share.T, strict=True):
            yield f"share_{label}", pa.array(share)


def _voters(explanation: Explanation, n_queries: int, n: int, model: TableModel) -> Columns:
    rows = explanation.row
    fields = {
        "id": model.row_names.as_array().take(rows) if model.row_names else pa.array(rows + 1),
        "label": pa.array(explanation.label, pa.array(model.classes_).type),
        "distance": pa.array(explanation.distance),
        "share": pa.array(explanation.share),
    }
    lines = np.full((n, n_queries), -1)
    lines[explanation.rank, explanation.query] = np.arange(len(rows))
    for rank, places in enumerate(lines, 1):
        for name, column in fields.items():
            yield f"neighbor_{rank}_{name}", column.take(pa.array(places, mask=places < 0))
