"""Exact classification by distance."""

from importlib import import_module
from typing import TYPE_CHECKING

from nearkin.search import Holdout as Holdout
from nearkin.search import Index as Index
from nearkin.search import Potential as Potential
from nearkin.search import pairwise_distances as pairwise_distances

__version__ = "0.1.0"

# The module of each name. Most load on first use, as importing scikit-learn takes a second.
_NAMES = {
    "classifiers.aidarkhanov": "AidarkhanovClassifier",
    "classifiers.hypersurface.classifier": "HypersurfaceClassifier",
    "classifiers.ideal_etalon.classifier": "IdealEtalonClassifier",
    "classifiers.information_weight.classifier": "InformationWeightClassifier",
    "classifiers.perceptron": "PerceptronClassifier",
    "classifiers.potential": "PotentialClassifier",
    "classifiers.splitting_etalon": "SplittingEtalonClassifier",
    "config": "show_config",
    "evaluation.bayes": "bayes_error_bounds",
    "evaluation.comparison": "compare",
    "evaluation.testing": "evaluate",
    "model.file": "load save",
    "neighbors.kneighbors": "KNeighborsClassifier KNeighborsRegressor",
    "neighbors.unsupervised": "KNeighborsTransformer NearestNeighbors",
    "neighbors.radius": "RadiusNeighborsClassifier RadiusNeighborsRegressor",
    "search": "Holdout Index Potential pairwise_distances",
    "selection.cluster": "ClusterSelector",
    "selection.condensed": "CondensedSelector",
    "selection.edited": "EditedSelector",
    "trust.explanation": "explain",
    "trust.rejecting": "RejectingClassifier",
}

if TYPE_CHECKING:
    from nearkin.classifiers.aidarkhanov import AidarkhanovClassifier as AidarkhanovClassifier
    from nearkin.classifiers.hypersurface.classifier import (
        HypersurfaceClassifier as HypersurfaceClassifier,
    )
    from nearkin.classifiers.ideal_etalon.classifier import (
        IdealEtalonClassifier as IdealEtalonClassifier,
    )
    from nearkin.classifiers.information_weight.classifier import (
        InformationWeightClassifier as InformationWeightClassifier,
    )
    from nearkin.classifiers.perceptron import PerceptronClassifier as PerceptronClassifier
    from nearkin.classifiers.potential import PotentialClassifier as PotentialClassifier
    from nearkin.classifiers.splitting_etalon import (
        SplittingEtalonClassifier as SplittingEtalonClassifier,
    )
    from nearkin.config import show_config as show_config
    from nearkin.evaluation.bayes import bayes_error_bounds as bayes_error_bounds
    from nearkin.evaluation.comparison import compare as compare
    from nearkin.evaluation.testing import evaluate as evaluate
    from nearkin.model.file import load as load
    from nearkin.model.file import save as save
    from nearkin.neighbors.kneighbors import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.neighbors.kneighbors import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.neighbors.radius import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearkin.neighbors.radius import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.neighbors.unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.neighbors.unsupervised import NearestNeighbors as NearestNeighbors
    from nearkin.selection.cluster import ClusterSelector as ClusterSelector
    from nearkin.selection.condensed import CondensedSelector as CondensedSelector
    from nearkin.selection.edited import EditedSelector as EditedSelector
    from nearkin.trust.explanation import explain as explain
    from nearkin.trust.rejecting import RejectingClassifier as RejectingClassifier
else:  # out of a type checker's sight, or it would accept any name
    _MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"nearkin.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
