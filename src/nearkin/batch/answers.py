"""Turn the outcome of a block of queries into rows of output."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nearkin.batch.judge import Outcome
from nearkin.batch.queries import InputRows
from nearkin.core.arrays import Floats
from nearkin.estimators.base import NO_CLASS
from nearkin.model.table_model import TableModel
from nearkin.trust.assessment import REASONS
from nearkin.trust.explanation import Explanation

NamedColumns = Iterator[tuple[str, pa.Array]]


def output_rows(
    queries: InputRows, outcome: Outcome, model: TableModel, *, shares: bool
) -> pa.Table:
    """Return the carried columns, then the answers, with nulls for a row that has no values."""
    outside, has_value = outcome.assessment.out_of_domain, queries.encoded.has_value
    ours = dict(
        _classes(outcome, model) if outcome.values is None else _values(outcome.values, model)
    )
    ours["out_of_domain"] = pa.array(outside, mask=~outside & (model.domain is None))
    if shares:
        for label, share in zip(model.classes_, outcome.assessment.verdict.shares.T, strict=True):
            ours[f"share_{label}"] = pa.array(share)
    if outcome.explanation:
        ours.update(_voters(outcome.explanation, len(outside), outcome.n_explained, model))
    if not has_value.all():
        places = pa.array(has_value.cumsum() - 1, mask=~has_value)
        ours = {name: column.take(places) for name, column in ours.items()}
    ours["missing_values"] = pa.array(queries.encoded.n_missing)
    carried: dict[str, pa.Array] = {}
    for name, column in queries.carried.items():
        shown = name
        while shown in ours or shown in carried:
            shown = f"input_{shown}"
        carried[shown] = column
    return pa.table(carried | ours)


def _classes(outcome: Outcome, model: TableModel) -> NamedColumns:
    assessment, positions = outcome.assessment, outcome.positions
    shares, no_class = assessment.verdict.shares, positions == NO_CLASS
    yield "prediction", pa.array(model.classes_).take(pa.array(positions, mask=no_class))
    yield "confidence", pa.array(shares[np.arange(len(positions)), positions], mask=no_class)
    if outcome.declines:
        reasons = pa.array(assessment.reason_codes, mask=assessment.accepted)
        yield "reason", pa.array(REASONS).take(reasons)


def _values(values: Floats, model: TableModel) -> NamedColumns:
    ends = model.interval(values) or np.full((2, len(values)), np.nan)
    for name, column in zip(("prediction", "lower", "upper"), (values, *ends), strict=True):
        yield name, pa.array(column, from_pandas=True)  # which makes NaN a null


def _voters(explanation: Explanation, n_queries: int, n: int, model: TableModel) -> NamedColumns:
    rows, labels = explanation.row, getattr(model, "classes_", np.empty(0))
    fields = {
        "id": model.row_names.as_array().take(rows) if model.row_names else pa.array(rows + 1),
        "label": pa.array(explanation.label, pa.array(labels).type),
        "distance": pa.array(explanation.distance),
        "share": pa.array(explanation.share),
    }
    lines = np.full((n, n_queries), -1)
    lines[explanation.rank, explanation.query] = np.arange(len(rows))
    for rank, places in enumerate(lines, 1):
        for name, column in fields.items():
            yield f"neighbor_{rank}_{name}", column.take(pa.array(places, mask=places < 0))
