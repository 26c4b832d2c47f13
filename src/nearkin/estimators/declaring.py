"""Declare an estimator's parameters once, as annotated fields.

The annotations then serve the constructor, a type checker, and the check at the start of a fit.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from numbers import Integral, Real
from operator import attrgetter
from types import NoneType, UnionType
from typing import Annotated, Literal, cast, dataclass_transform, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator


class ParameterError(ValueError, TypeError):
    """A parameter of the wrong type or value. scikit-learn's own error is both of these too."""


@dataclass(frozen=True)
class Range:
    """The limits of an annotated number. `ends` says which are included, as in "[)"."""

    low: float
    high: float = math.inf
    ends: str = "[)"

    def __contains__(self, number: float) -> bool:
        above = number >= self.low if self.ends[0] == "[" else number > self.low
        return above and (number <= self.high if self.ends[1] == "]" else number < self.high)

    def __str__(self) -> str:
        return f"{self.ends[0]}{self.low}, {self.high}{self.ends[1]}"


SavedNames = tuple[str, ...]  # the fitted attributes that a class adds to a model file
PerRow = ArrayLike | None  # a weight or a group for each row
Auto = Literal["auto"]
Count = Annotated[int, Range(1)]
Positive = Annotated[float, Range(0, ends="()")]
Share = Annotated[float, Range(0, 1, "()")]
Candidates = Sequence[float] | np.ndarray
Seed = Annotated[int, Range(0, 2**32)] | np.random.RandomState | None

# What stands for a plain annotation, since numpy's scalars are not Python's.
_KINDS: dict[object, tuple[type | tuple[type, ...], str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: ((bool, np.bool_), "True or False"),
    NoneType: (NoneType, "None"),
    Callable: (Callable, "a function"),  # type: ignore[dict-item]
}


@dataclass_transform(eq_default=False)
def estimator[Declared: BaseEstimator](kind: type[Declared]) -> type[Declared]:
    """Give a class a constructor of its fields, and a `fit` that checks them first.

    A `fit` that fails leaves the earlier model as it was.
    """
    kind = dataclass(eq=False, repr=False)(kind)
    rules = {field.name: _rule(field.type) for field in fields(kind) if field.init}
    fit = kind.fit

    @wraps(fit)
    def checked_fit(self: Declared, *args: object, **kwargs: object) -> Declared:
        before = dict(vars(self))
        for name, (allows, wanted) in rules.items():
            if not allows(value := getattr(self, name)):
                raise ParameterError(
                    f"The {name!r} parameter of {type(self).__name__} must be {wanted}. "
                    f"Got {value!r} instead."
                )
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    kind.fit = checked_fit
    return kind


def forwarded[Value](path: str, kind: type[Value]) -> Value:
    """Return a property that gives an attribute of a part, such as "encoder_.roles_"."""
    return cast(Value, property(attrgetter(path), doc=f"The same as `{path}`."))


def _rule(annotation: object) -> tuple[Callable[[object], bool], str]:
    """Return a test of whether a value fits an annotation, and the annotation in words."""
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin is UnionType:
        tests, words = zip(*map(_rule, parts), strict=True)
        return lambda value: any(test(value) for test in tests), " or ".join(dict.fromkeys(words))
    if origin is Annotated:
        (is_number, noun), limits = _rule(parts[0]), parts[1]
        return lambda value: is_number(value) and value in limits, f"{noun} in the range {limits}"
    if origin is Literal:
        return lambda value: isinstance(value, str) and value in parts, ", ".join(map(repr, parts))
    if origin in (Sequence, np.ndarray):
        return _is_sequence, "a sequence"
    assert isinstance(origin, type)
    accepted, noun = _KINDS.get(origin, (origin, f"a {origin.__name__}"))
    return lambda value: isinstance(value, accepted), noun


def _is_sequence(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | dict)
