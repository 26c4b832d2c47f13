"""The numbers in a model that set the length of a loop or the size of an array.

An array in a model file is paid for by the file's size, and the native code checks what it is
given. These few numbers are neither, so a false one could hang a prediction or fill the memory.
"""

from nearkin.classifiers.hypersurface.classifier import HypersurfaceClassifier
from nearkin.classifiers.hypersurface.polynomials import MonomialSurfaces, count_monomials
from nearkin.classifiers.ideal_etalon.placement import Etalons
from nearkin.classifiers.splitting_etalon import SplittingEtalonClassifier
from nearkin.estimators.targets import IndexedClassifier
from nearkin.metrics.fitted import PerClassMetric

_HIGHEST_DEGREE = 32  # well above any that can be fitted


def is_consistent(value: object) -> bool:
    """Say whether those numbers agree with the arrays of a restored object."""
    if isinstance(value, PerClassMetric):
        return bool(value.classes.max() < len(value.weights))
    if isinstance(value, Etalons):
        return bool(value.labels.max() < len(value.labels))
    if isinstance(value, IndexedClassifier) and hasattr(value, "targets_"):
        outputs = value.classes_ if isinstance(value.classes_, list) else [value.classes_]
        targets = value.targets_
        return (
            targets.shape == (len(value.index_), len(outputs))
            and value.n_samples_fit_ == len(targets)
            and bool(((targets >= 0) & (targets < list(map(len, outputs)))).all())
        )
    if isinstance(value, HypersurfaceClassifier) and hasattr(value, "surfaces_"):
        surfaces = value.surfaces_
        return surfaces.degree <= _HIGHEST_DEGREE and (
            not isinstance(surfaces, MonomialSurfaces)
            or len(surfaces.coefficients) == count_monomials(value.n_features_in_, surfaces.degree)
        )
    if isinstance(value, SplittingEtalonClassifier) and hasattr(value, "nodes_"):
        children = [getattr(node, "child", None) for node in value.nodes_]
        return all(child is None or child > parent for parent, child in enumerate(children))
    return True
