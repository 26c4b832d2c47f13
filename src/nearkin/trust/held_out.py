"""Rows on which a fitted model's errors can be measured, to calibrate it."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator, clone

from nearkin.core.arrays import Rows, sample_rows
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.labelled import Labelled
from nearkin.metrics import needs_labels
from nearkin.search import Holdout


def held_out(
    model: BaseEstimator, data: Labelled, most: int
) -> Iterator[tuple[BaseEstimator, object, Rows]]:
    """Yield `model`, or refits of it, each with queries that it has not seen and their rows.

    It stops after about `most` rows. Copies count once.
    """
    counted = data.copies.counted_rows(data.y, data.weights)
    if isinstance(model, IndexedEstimator) and not needs_labels(
        model.effective_metric_, model.effective_metric_params_
    ):
        rows = counted[sample_rows(len(counted), most)]
        yield model, Holdout(rows, data.groups), rows
        return
    # The figures are for this model, so the folds refit its metric but keep its choices.
    template, n_held = clone(model).set_params(**getattr(model, "chosen_params", dict)()), 0
    for train, test in data.folds():
        test = np.intersect1d(test, counted)
        test = test[sample_rows(len(test), most)]
        yield data.fit(template, train), data.queries(template, test, train), test
        n_held += len(test)
        if n_held >= most:
            return
