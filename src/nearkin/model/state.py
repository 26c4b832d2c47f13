"""What each class saves, and how it is made again without running code that a file names.

- A dataclass or a named tuple saves the fields that its constructor takes.
- An estimator saves its parameters, and the attributes that it and its bases list in `_saved`.
- Any other class saves what its `__getstate__` returns.
"""

from dataclasses import fields, is_dataclass
from importlib import import_module
from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator

import nearkin
from nearkin.model.checks import is_consistent
from nearkin.model.description import Saved

# A file can name the public classes and these. A class may move, but its name is in the format.
_MODULES = {
    name: f"nearkin.{module}"
    for module, names in {
        "core.base_distance": "BaseDistance",
        "tables.columns": "Layout",
        "tables.row_names": "RowNames",
        "estimators.encoding.encoder": "NumberMap",
        "estimators.encoding.levels": "Levels",
        "estimators.encoding.reading": "Schema",
        "selection.thinned": "Thinned",
        "estimators.targets": "ClassTargets ValueTargets",
        "estimators.tuning": "ErrorCurve",
        "trust.domain": "ApplicabilityDomain",
        "classifiers.ideal_etalon.placement": "Etalons",
        "trust.intervals": "Intervals",
        "trust.margins": "RejectionCurve",
        "classifiers.hypersurface.polynomials": "KernelSurfaces MonomialSurfaces",
        "classifiers.splitting_etalon": "Cut Leaf Spheres Store",
        "classifiers.charged.calibration": "Calibration",
        "classifiers.charged.charges": "Charges",
        "metrics.curves": "Curves",
        "metrics.learned.metric": "LearnedMetric",
        "metrics.fitted": "GeneralMetric MappedMetric PerClassMetric",
        "metrics.row_maps": "Bits Projection Rescale Stretch UnitLength",
        "metrics.scaling": "Standardiser",
    }.items()
    for name in names.split()
}
_INPUTS = {"n_features_in_", "feature_names_in_", "column_names_in_"}  # of estimators


def take_apart(value: Any) -> Saved | None:
    """Return an object's saved form, or None if a file cannot name its class."""
    kind = type(value)
    if kind is not _class_named(kind.__name__):
        return None
    if isinstance(value, BaseEstimator):
        declared = {name for base in kind.__mro__ for name in vars(base).get("_saved", ())}
        # As in scikit-learn, the plain names are the parameters, and any notes of the user's.
        names = [key for key in vars(value) if key in declared | _INPUTS or key == key.strip("_")]
    elif is_dataclass(value):
        names = [field.name for field in fields(value) if field.init]
    elif isinstance(value, tuple):
        names = kind._fields
    else:
        return Saved(kind.__name__, value.__getstate__())
    return Saved(kind.__name__, {name: getattr(value, name) for name in names})


def put_together(saved: Saved) -> object:
    """Make the object, whose fields have been made already."""
    if not isinstance(kind := _class_named(saved.name), type):
        raise ValueError(f"it names the class {saved.name!r:.80}, which this release does not have")
    value = _made(kind, saved.fields)
    if not is_consistent(value):
        raise ValueError(f"the parts of its {saved.name} do not fit together")
    return value


def _made(kind: Any, state: dict[str, object]) -> object:
    if issubclass(kind, BaseEstimator):
        for key in state:
            if callable(getattr(kind, key, None)) or (key[:1] == "_" and hasattr(kind, key)):
                raise ValueError(f"it would replace {kind.__name__}.{key}")
        # A parameter that the file lacks has its default.
        value = kind(**{key: state[key] for key in signature(kind).parameters if key in state})
        vars(value).update(state)
        return value
    if is_dataclass(kind) or issubclass(kind, tuple):
        return kind(**state)
    value = kind.__new__(kind)
    value.__setstate__(state)
    return value


def _class_named(name: str) -> object:
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    return getattr(nearkin, name) if name in dir(nearkin) else None
