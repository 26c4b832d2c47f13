"""The methods and the selectors by name. Listing them does not import scikit-learn."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple


class Method(NamedTuple):
    """An estimator, and the settings with which it does best unattended."""

    summary: str
    class_name: str
    settings: Mapping[str, Any] = {}

    def make(self, **params: Any) -> Any:
        """Return a new estimator. `params` go before the settings."""
        estimator = getattr(import_module("nearkin"), self.class_name)()
        return estimator.set_params(**{**self.settings, **params})


METHODS = {
    "knn": Method(
        "the k nearest references vote",
        "KNeighborsClassifier",
        {"n_neighbors": "auto", "metric": "auto", "weights": "distance", "tie_break": "nearest"},
    ),
    "charged": Method(
        "potentials with fitted charges, in a learned metric", "ChargedPotentialClassifier"
    ),
    "radius": Method(
        "the references within a radius vote",
        "RadiusNeighborsClassifier",
        {"radius": "auto", "metric": "auto", "weights": "distance"},
    ),
    "potential": Method(
        "every reference votes, less with distance",
        "PotentialClassifier",
        {"metric": "auto"},
    ),
    "information-weight": Method(
        "summed distances, with weights on rows and features",
        "InformationWeightClassifier",
    ),
    "ideal-etalon": Method("a few optimised prototypes", "IdealEtalonClassifier"),
    "splitting-etalon": Method(
        "nested spheres, and the nearest row where they overlap",
        "SplittingEtalonClassifier",
    ),
    "hypersurface": Method(
        "a polynomial surface between the classes",
        "HypersurfaceClassifier",
    ),
    "perceptron": Method("piecewise linear boundaries", "PerceptronClassifier"),
    "aidarkhanov": Method("a weighted vote of four methods", "AidarkhanovClassifier"),
}

REGRESSORS = {
    "knn": Method(
        "the mean of the k nearest references",
        "KNeighborsRegressor",
        {"n_neighbors": "auto", "metric": "auto", "weights": "distance"},
    ),
    "charged": Method(
        "potentials with fitted charges, in a learned metric", "ChargedPotentialRegressor"
    ),
    "radius": Method(
        "the mean of the references within a radius",
        "RadiusNeighborsRegressor",
        {"radius": "auto", "metric": "auto", "weights": "distance"},
    ),
}


SELECTORS = {
    "condensed": Method("keep the rows needed to label the rest", "CondensedSelector"),
    "edited": Method("drop the rows that their neighbours contradict", "EditedSelector"),
    "cluster": Method("replace each class by its cluster centres", "ClusterSelector"),
}


def methods_for(task: str) -> Mapping[str, Method]:
    """Return the methods that can do a task, by name."""
    return REGRESSORS if task == "regress" else METHODS


def method_name(estimator: object) -> str:
    """Return the name of an estimator's method, or the empty string if it has none."""
    known = [*METHODS.items(), *REGRESSORS.items()]
    return next((name for name, each in known if each.class_name == type(estimator).__name__), "")
