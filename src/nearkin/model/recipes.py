"""A named method as an estimator, with a selector before it and rejection after it."""

from collections.abc import Mapping
from typing import NamedTuple

from sklearn.base import BaseEstimator

from nearkin.classifiers.catalogue import SELECTORS, methods_for
from nearkin.classifiers.default import AutoClassifier, AutoRegressor
from nearkin.model.table_model import TableClassifier, TableModel, TableRegressor
from nearkin.selection.thinned import Thinned
from nearkin.tables.labels import Task
from nearkin.tables.training import TrainingTable
from nearkin.trust.rejecting import RejectingClassifier, deciding


class Recipe(NamedTuple):
    """A method and a selector by name, each with the parameters that the user set."""

    method: str | None  # None chooses between k-NN and charges
    params: Mapping[str, object]
    selector: str | None = None
    selector_params: Mapping[str, object] = {}
    max_error: float | None = None
    task: Task = "classify"

    def estimator(self) -> BaseEstimator:
        """Return the method, after any selector. It declines nothing."""
        if self.method is None:
            return (AutoRegressor if self.task == "regress" else AutoClassifier)()
        method, params = methods_for(self.task)[self.method], dict(self.params)
        if not self.selector:
            return method.make(**params)
        # Prototypes stand for the rest only in the metric in which they were chosen, and
        # leaving one out says nothing of how good a choice is. So nothing is chosen on them.
        metric: dict[str, object] = {"metric": "seuclidean"}
        if params.get("metric", "auto") != "auto":
            metric = {key: params[key] for key in ("metric", "metric_params") if key in params}
        if method.settings.get("metric") == "auto":
            params |= metric
        if self.method == "knn" and self.selector != "edited":
            params.setdefault("n_neighbors", 1)
        selector = SELECTORS[self.selector].make(**{**metric, **self.selector_params})
        return Thinned(selector, method.make(**params))

    def model(self, training: TrainingTable) -> TableModel:
        """Return the whole model for a table, not yet fitted."""
        estimator, named = self.estimator(), training.named
        if self.max_error is not None:
            label = "" if training.y.dtype.kind == "U" else min(-1, int(training.y.min()) - 1)
            estimator = RejectingClassifier(estimator, self.max_error, reject_label=label)
        return (TableRegressor if self.task == "regress" else TableClassifier)(
            estimator,
            list(named.features) or None,
            list(named.categorical) or None,
            na=list(training.X.na) or None,
        )

    def fit(self, training: TrainingTable, roles: Mapping[str, str]) -> TableModel:
        """Return the fitted model. `roles` tell which column names the rows."""
        model = self.model(training).fit(
            training.X,
            training.y,
            groups=training.groups,
            row_names=training.row_names(roles),
            layout=training.layout,
        )
        k = self.params.get("n_neighbors")
        if isinstance(k, int) and k > (n_rows := deciding(model.estimator_).n_samples_fit_):
            raise ValueError(f"k is {k}, but there are only {n_rows:,} training rows.")
        return model
