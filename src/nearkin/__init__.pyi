# The public names, for type checkers and for `__init__.py` alike.

from .classifiers.aidarkhanov import AidarkhanovClassifier as AidarkhanovClassifier
from .classifiers.charged.estimators import ChargedPotentialClassifier as ChargedPotentialClassifier
from .classifiers.charged.estimators import ChargedPotentialRegressor as ChargedPotentialRegressor
from .classifiers.default import AutoClassifier as AutoClassifier
from .classifiers.default import AutoRegressor as AutoRegressor
from .classifiers.hypersurface.classifier import HypersurfaceClassifier as HypersurfaceClassifier
from .classifiers.ideal_etalon.classifier import IdealEtalonClassifier as IdealEtalonClassifier
from .classifiers.information_weight.classifier import (
    InformationWeightClassifier as InformationWeightClassifier,
)
from .classifiers.perceptron import PerceptronClassifier as PerceptronClassifier
from .classifiers.potential import PotentialClassifier as PotentialClassifier
from .classifiers.splitting_etalon import SplittingEtalonClassifier as SplittingEtalonClassifier
from .config import show_config as show_config
from .estimators.encoding.encoder import TableEncoder as TableEncoder
from .evaluation.bayes import bayes_error_bounds as bayes_error_bounds
from .evaluation.comparison import compare as compare
from .evaluation.testing import evaluate as evaluate
from .model.file import load as load
from .model.file import save as save
from .model.table_model import TableClassifier as TableClassifier
from .model.table_model import TableModel as TableModel
from .model.table_model import TableRegressor as TableRegressor
from .neighbors.kneighbors import KNeighborsClassifier as KNeighborsClassifier
from .neighbors.kneighbors import KNeighborsRegressor as KNeighborsRegressor
from .neighbors.radius import RadiusNeighborsClassifier as RadiusNeighborsClassifier
from .neighbors.radius import RadiusNeighborsRegressor as RadiusNeighborsRegressor
from .neighbors.unsupervised import KNeighborsTransformer as KNeighborsTransformer
from .neighbors.unsupervised import NearestNeighbors as NearestNeighbors
from .search import Holdout as Holdout
from .search import Index as Index
from .search import Potential as Potential
from .search import pairwise_distances as pairwise_distances
from .selection.cluster import ClusterSelector as ClusterSelector
from .selection.condensed import CondensedSelector as CondensedSelector
from .selection.edited import EditedSelector as EditedSelector
from .trust.explanation import explain as explain
from .trust.rejecting import RejectingClassifier as RejectingClassifier

__version__: str
from .neighbors.density import KernelDensity as KernelDensity
from .neighbors.graphs import kneighbors_graph as kneighbors_graph
from .neighbors.graphs import radius_neighbors_graph as radius_neighbors_graph
from .neighbors.outliers import LocalOutlierFactor as LocalOutlierFactor
from .neighbors.unsupervised import RadiusNeighborsTransformer as RadiusNeighborsTransformer
