"""What each class saves, and how it is made again without running code that a file names.

- A dataclass or a named tuple saves the fields that its constructor takes.
- An estimator saves its parameters, and the attributes that it and its bases list in `_saved`.
  A private attribute is listed under a name that will last: `_saved = {"labels": "_labels"}`.
- Any other class saves what its `__getstate__` returns.
"""

from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator

from nearkin.model.checks import is_consistent
from nearkin.model.description import Saved

# The only classes that a file can name. A class may move, but its name is part of the format.
_MODULES = {
    name: f"nearkin.{module}"
    for module, names in {
        "core.base_distance": "BaseDistance",
        "tables.columns": "Layout",
        "tables.row_names": "RowNames",
        "model.table_model": "TableModel",
        "classifiers.aidarkhanov": "AidarkhanovClassifier",
        "estimators.targets": "ClassTargets ValueTargets",
        "estimators.tuning": "ErrorCurve",
        "trust.domain": "ApplicabilityDomain",
        "classifiers.ideal_etalon.placement": "Etalons",
        "classifiers.hypersurface.classifier": "HypersurfaceClassifier",
        "classifiers.ideal_etalon.classifier": "IdealEtalonClassifier",
        "classifiers.information_weight.classifier": "InformationWeightClassifier",
        "neighbors.kneighbors": "KNeighborsClassifier KNeighborsRegressor",
        "trust.margins": "RejectionCurve",
        "neighbors.unsupervised": "KNeighborsTransformer NearestNeighbors",
        "classifiers.perceptron": "PerceptronClassifier",
        "classifiers.hypersurface.polynomials": "KernelSurfaces MonomialSurfaces",
        "classifiers.potential": "PotentialClassifier",
        "neighbors.radius": "RadiusNeighborsClassifier RadiusNeighborsRegressor",
        "trust.rejecting": "RejectingClassifier",
        "classifiers.splitting_etalon": "Cut Leaf Spheres SplittingEtalonClassifier Store",
        "metrics.fitted": "GeneralMetric MappedMetric PerClassMetric",
        "metrics.row_maps": "Bits Projection Rescale Stretch UnitLength",
        "metrics.scaling": "Standardiser",
        "search.index": "Index",
        "search.terms": "Potential",
    }.items()
    for name in names.split()
}
_INPUT_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "column_names_in_")  # of estimators


def take_apart(value: Any) -> Saved | None:
    """Return an object's saved form, or None if a file cannot name its class."""
    name = type(value).__name__
    if name not in _MODULES or type(value) is not _class_named(name):
        return None
    if isinstance(value, BaseEstimator):
        held = vars(value)
        # As in scikit-learn, the plain names are the parameters, and any notes of the user's.
        state = {key: held[key] for key in held if key == key.strip("_")}
        declared = _declared(type(value)).items()
        return Saved(name, state | {key: held[own] for key, own in declared if own in held})
    if is_dataclass(value):
        return Saved(
            name, {each.name: getattr(value, each.name) for each in fields(value) if each.init}
        )
    return Saved(name, value._asdict() if hasattr(value, "_fields") else value.__getstate__())


def put_together(saved: Saved) -> object:
    """Make the object, whose fields have been made already."""
    kind = _class_named(saved.name)
    if issubclass(kind, BaseEstimator):
        value, declared = kind(), _declared(kind)  # a parameter that the file lacks has its default
        for key, field in saved.fields.items():
            if callable(getattr(kind, key, None)) or (key[:1] == "_" and hasattr(kind, key)):
                raise ValueError(f"it would replace {saved.name}.{key}")
            vars(value)[declared.get(key, key)] = field
    elif is_dataclass(kind) or issubclass(kind, tuple):
        value = kind(**saved.fields)
    else:
        value = kind.__new__(kind)
        value.__setstate__(saved.fields)
    if not is_consistent(value):
        raise ValueError(f"the parts of its {saved.name} do not fit together")
    return value


def _declared(kind: type) -> dict[str, str]:
    """Return the attribute for each saved name."""
    declared = {name: name for name in _INPUT_ATTRIBUTES}
    for base in reversed(kind.__mro__):
        names = vars(base).get("_saved", ())
        declared |= names if isinstance(names, dict) else {name: name for name in names}
    return declared


def _class_named(name: str) -> Any:
    if name not in _MODULES:
        raise ValueError(f"it names the class {name!r:.80}, which this release does not have")
    return getattr(import_module(_MODULES[name]), name)
