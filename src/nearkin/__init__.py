"""Exact classification by distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin.search import Holdout, Index, Potential, pairwise_distances

if TYPE_CHECKING:
    from nearkin.batch.model_file import load, save
    from nearkin.classifiers.aidarkhanov import AidarkhanovClassifier
    from nearkin.classifiers.explanation import explain
    from nearkin.classifiers.hypersurface import HypersurfaceClassifier
    from nearkin.classifiers.ideal_etalon import IdealEtalonClassifier
    from nearkin.classifiers.information_weight import InformationWeightClassifier
    from nearkin.classifiers.kneighbors import KNeighborsClassifier, KNeighborsRegressor
    from nearkin.classifiers.nearest_neighbors import KNeighborsTransformer, NearestNeighbors
    from nearkin.classifiers.perceptron import PerceptronClassifier
    from nearkin.classifiers.potential import PotentialClassifier
    from nearkin.classifiers.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
    from nearkin.classifiers.rejecting import RejectingClassifier
    from nearkin.classifiers.splitting_etalon import SplittingEtalonClassifier
    from nearkin.config import show_config
    from nearkin.evaluation.bayes import bayes_error_bounds
    from nearkin.evaluation.comparison import compare
    from nearkin.evaluation.errors import evaluate
    from nearkin.selection.cluster import ClusterSelector
    from nearkin.selection.condensed import CondensedSelector
    from nearkin.selection.edited import EditedSelector

__version__ = "0.1.0"

# These load on first use, because importing scikit-learn takes most of a second.
_LAZY_MODULES: dict[str, str] = {
    "AidarkhanovClassifier": "classifiers.aidarkhanov",
    "ClusterSelector": "selection.cluster",
    "CondensedSelector": "selection.condensed",
    "EditedSelector": "selection.edited",
    "HypersurfaceClassifier": "classifiers.hypersurface",
    "IdealEtalonClassifier": "classifiers.ideal_etalon",
    "InformationWeightClassifier": "classifiers.information_weight",
    "KNeighborsClassifier": "classifiers.kneighbors",
    "KNeighborsRegressor": "classifiers.kneighbors",
    "KNeighborsTransformer": "classifiers.nearest_neighbors",
    "NearestNeighbors": "classifiers.nearest_neighbors",
    "PerceptronClassifier": "classifiers.perceptron",
    "PotentialClassifier": "classifiers.potential",
    "RadiusNeighborsClassifier": "classifiers.radius",
    "RadiusNeighborsRegressor": "classifiers.radius",
    "RejectingClassifier": "classifiers.rejecting",
    "SplittingEtalonClassifier": "classifiers.splitting_etalon",
    "bayes_error_bounds": "evaluation.bayes",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.errors",
    "explain": "classifiers.explanation",
    "load": "batch.model_file",
    "save": "batch.model_file",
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
