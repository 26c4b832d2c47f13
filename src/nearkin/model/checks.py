"""The numbers in a model that set the length of a loop or the size of an array.

An array in a model file is paid for by the file's size, and the native code checks what it is
given. These few numbers are neither, so a false one could hang a prediction or fill the memory.
"""

from nearkin.classifiers.charged.estimators import ChargedEstimator
from nearkin.classifiers.hypersurface.classifier import HypersurfaceClassifier
from nearkin.classifiers.hypersurface.polynomials import MonomialSurfaces, count_monomials
from nearkin.classifiers.ideal_etalon.placement import Etalons
from nearkin.classifiers.splitting_etalon import SplittingEtalonClassifier
from nearkin.estimators.base import Classifier
from nearkin.estimators.indexed import IndexedEstimator
from nearkin.estimators.targets import ClassTargets
from nearkin.metrics.fitted import PerClassMetric
from nearkin.model.table_model import TableModel

_HIGHEST_DEGREE = 32  # well above any that can be fitted


def is_consistent(value: object) -> bool:
    """Say whether those numbers agree with the arrays of a restored object."""
    if isinstance(value, PerClassMetric):
        return bool(value.classes.max() < len(value.weights))
    if isinstance(value, Etalons):
        return bool(value.labels.max() < len(value.labels))
    if isinstance(value, ClassTargets):
        labels = value.labels
        counted = labels.shape[1:] == (len(value.n_classes),) and labels.min() >= 0
        return bool(counted and (labels < value.n_classes).all())
    if isinstance(value, IndexedEstimator) and value.targets_ is not None:
        n_classes = tuple(map(len, value._outputs())) if isinstance(value, Classifier) else None
        fits = getattr(value.targets_, "n_classes", None) == n_classes
        return fits and len(value.targets_) == value.index_.next_row
    if isinstance(value, ChargedEstimator) and hasattr(value, "charges_"):
        targets, n_outputs = value.targets_, value.charges_.targets.shape[1]
        own = len(value.classes_) if isinstance(value, Classifier) else targets.ballots.width - 1
        return n_outputs == own and value.members_.shape == (len(value.index_), len(targets))
    if isinstance(value, HypersurfaceClassifier) and hasattr(value, "surfaces_"):
        surfaces = value.surfaces_
        return surfaces.degree <= _HIGHEST_DEGREE and (
            not isinstance(surfaces, MonomialSurfaces)
            or len(surfaces.coefficients) == count_monomials(value.n_features_in_, surfaces.degree)
        )
    if isinstance(value, SplittingEtalonClassifier) and hasattr(value, "nodes_"):
        children = [getattr(node, "child", None) for node in value.nodes_]
        return all(child is None or child > parent for parent, child in enumerate(children))
    if isinstance(value, TableModel) and hasattr(value, "encoder_"):
        return sum(value.encoder_.schema_.widths.values()) <= value.estimator_.n_features_in_
    return True
