"""Fit a named method on a training table, after a prototype selector if one is named."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nearkin.classifiers.catalogue import METHODS, Method

SELECTORS = {
    "condensed": Method(
        "keep the rows needed to label the rest", "selection.condensed", "CondensedSelector"
    ),
    "edited": Method(
        "drop the rows that their neighbours contradict", "selection.edited", "EditedSelector"
    ),
    "cluster": Method(
        "replace each class by its cluster centres", "selection.cluster", "ClusterSelector"
    ),
}


class Recipe(NamedTuple):
    """A method and a selector by name, each with the parameters that the user set."""

    method: str
    params: Mapping[str, Any]
    selector: str | None = None
    selector_params: Mapping[str, Any] = {}

    def fit(self, X: Any, y: Any) -> tuple[Any, int]:
        """Return the fitted classifier, and the number of rows that it was given."""
        params = dict(self.params)
        if self.selector:
            # Prototypes stand for the rest only in the metric in which they were chosen, and
            # leaving one out says nothing of how good a choice is. So nothing is chosen on them.
            metric = {"metric": "seuclidean"}
            if params.get("metric", "auto") != "auto":
                metric = {key: params[key] for key in ("metric", "metric_params") if key in params}
            if METHODS[self.method].settings.get("metric") == "auto":
                params |= metric
            if self.method == "knn" and self.selector != "edited":
                params.setdefault("n_neighbors", 1)
            selector = SELECTORS[self.selector].make(**{**metric, **self.selector_params})
            X, y = selector.fit_resample(X, y)
        if isinstance(k := params.get("n_neighbors"), int) and k > len(y):
            raise ValueError(f"k is {k}, but there are only {len(y):,} training rows.")
        return METHODS[self.method].make(**params).fit(X, y), len(y)
