"""Exact classification by distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin.search import Holdout, Index, Potential, pairwise_distances

if TYPE_CHECKING:
    from nearkin.classifiers.aidarkhanov import AidarkhanovClassifier
    from nearkin.classifiers.hypersurface.classifier import HypersurfaceClassifier
    from nearkin.classifiers.ideal_etalon.classifier import IdealEtalonClassifier
    from nearkin.classifiers.information_weight.classifier import InformationWeightClassifier
    from nearkin.classifiers.perceptron import PerceptronClassifier
    from nearkin.classifiers.potential import PotentialClassifier
    from nearkin.classifiers.splitting_etalon import SplittingEtalonClassifier
    from nearkin.config import show_config
    from nearkin.evaluation.bayes import bayes_error_bounds
    from nearkin.evaluation.comparison import compare
    from nearkin.evaluation.errors import evaluate
    from nearkin.model.file import load, save
    from nearkin.neighbors.kneighbors import KNeighborsClassifier, KNeighborsRegressor
    from nearkin.neighbors.nearest_neighbors import KNeighborsTransformer, NearestNeighbors
    from nearkin.neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
    from nearkin.selection.cluster import ClusterSelector
    from nearkin.selection.condensed import CondensedSelector
    from nearkin.selection.edited import EditedSelector
    from nearkin.trust.explanation import explain
    from nearkin.trust.rejecting import RejectingClassifier

__version__ = "0.1.0"

# These load on first use, because importing scikit-learn takes most of a second.
_LAZY_MODULES: dict[str, str] = {
    "AidarkhanovClassifier": "classifiers.aidarkhanov",
    "ClusterSelector": "selection.cluster",
    "CondensedSelector": "selection.condensed",
    "EditedSelector": "selection.edited",
    "HypersurfaceClassifier": "classifiers.hypersurface.classifier",
    "IdealEtalonClassifier": "classifiers.ideal_etalon.classifier",
    "InformationWeightClassifier": "classifiers.information_weight.classifier",
    "KNeighborsClassifier": "neighbors.kneighbors",
    "KNeighborsRegressor": "neighbors.kneighbors",
    "KNeighborsTransformer": "neighbors.nearest_neighbors",
    "NearestNeighbors": "neighbors.nearest_neighbors",
    "PerceptronClassifier": "classifiers.perceptron",
    "PotentialClassifier": "classifiers.potential",
    "RadiusNeighborsClassifier": "neighbors.radius",
    "RadiusNeighborsRegressor": "neighbors.radius",
    "RejectingClassifier": "trust.rejecting",
    "SplittingEtalonClassifier": "classifiers.splitting_etalon",
    "bayes_error_bounds": "evaluation.bayes",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.errors",
    "explain": "trust.explanation",
    "load": "model.file",
    "save": "model.file",
    "show_config": "config",
}

__all__ = [
    "AidarkhanovClassifier",
    "ClusterSelector",
    "CondensedSelector",
    "EditedSelector",
    "Holdout",
    "HypersurfaceClassifier",
    "IdealEtalonClassifier",
    "Index",
    "InformationWeightClassifier",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "PerceptronClassifier",
    "Potential",
    "PotentialClassifier",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RejectingClassifier",
    "SplittingEtalonClassifier",
    "bayes_error_bounds",
    "compare",
    "evaluate",
    "explain",
    "load",
    "pairwise_distances",
    "save",
    "show_config",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    return getattr(import_module(f"nearkin.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
