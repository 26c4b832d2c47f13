"""What is known of each reference beside its features: a class or a value, and a weight.

Each reference has a ballot, which a vote adds to a query's totals. For classes it adds the weight
to the cell of its class, in each output. For values it adds the weight to cell 0, and the weighted
values to the others. So one search serves votes and means alike.
"""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import DataConversionWarning

from nearkin.core import _core
from nearkin.core.arrays import Array, Floats, Mask, Rows, dense, plain
from nearkin.core.limits import check_size
from nearkin.estimators.base import Verdict
from nearkin.estimators.inputs import check_sample_weight, encode_labels
from nearkin.search import Ballots

ClassWeight = dict | list | Literal["balanced"] | None

_LARGEST_SCORED = 1e140
_PACKAGE = str(Path(__file__).parents[1])


@dataclass(frozen=True, eq=False)
class ClassTargets:
    """Each reference's position among the classes: references x outputs."""

    labels: Rows
    n_classes: tuple[int, ...]  # of each output
    weights: Floats | None = None
    where: Mask | None = None  # the references that can be neighbours, unless all can
    sample_weights: Floats | None = None  # as given, if class weights went into `weights` too

    @classmethod
    def of(
        cls, y: Array, sample_weight: ArrayLike | None, class_weight: ClassWeight
    ) -> tuple[Self, Array]:
        """Return the targets for labels that `fit` was given, and its `classes_`."""
        classes, positions = zip(*map(encode_labels, _as_columns(y).T), strict=True)
        if y.ndim == 2 and len(classes) == 1:
            message = "A column-vector y was passed when a 1d array was expected; use y.ravel()."
            warnings.warn(message, DataConversionWarning, skip_file_prefixes=(_PACKAGE,))
        labels, weights = np.column_stack(positions), check_sample_weight(sample_weight, y.shape[0])
        return cls._weighed(labels, classes, weights, class_weight)

    def extended(
        self,
        outputs: list[Array],
        y: Array,
        declared: ArrayLike | None,
        sample_weight: ArrayLike | None,
        class_weight: ClassWeight,
    ) -> tuple[Self, Array]:
        """Return what `of` would for more rows. `outputs` has the classes of each so far."""
        columns = _more_columns(y, len(outputs)).T
        named = (
            [declared] * len(outputs)
            if declared is None or len(outputs) == 1
            else list(cast(Array, declared))
        )
        classes = tuple(map(_united, outputs, columns, named, strict=True))
        places = zip(classes, outputs, self.labels.T, columns, strict=True)
        labels = np.column_stack(
            [
                np.r_[now.searchsorted(old)[at], now.searchsorted(new)]
                for now, old, at, new in places
            ]
        )
        given = self.weights if class_weight is None else self.sample_weights
        if class_weight is not None:
            expected = _with_class_weights(given, self.labels, tuple(outputs), class_weight)
            if self.weights is None or not np.allclose(self.weights, expected, 1e-9, 0):
                raise ValueError("The references were weighed by another class_weight. Fit again.")
        weights = _more_weights(given, len(self), sample_weight, len(y))
        return self._weighed(labels, classes, weights, class_weight)

    @classmethod
    def _weighed(
        cls, labels: Rows, classes: tuple[Array, ...], given: Floats | None, rule: ClassWeight
    ) -> tuple[Self, Array]:
        weights = given if rule is None else _with_class_weights(given, labels, classes, rule)
        kept = None if rule is None else given
        targets = cls(labels, tuple(map(len, classes)), weights, _weighted_rows(weights), kept)
        return targets, cast(Array, classes[0] if len(classes) == 1 else list(classes))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def ballots(self) -> Ballots:
        starts = [start for start, _ in self._outputs]
        cells = plain(self.labels + starts if any(starts) else self.labels)
        amounts = None if self.weights is None else self.weights[:, None].repeat(len(starts), 1)
        return Ballots(cells, amounts, sum(self.n_classes))

    @cached_property
    def _outputs(self) -> list[tuple[int, int]]:
        """Where the cells of each output start and stop."""
        return list(pairwise(accumulate(self.n_classes, initial=0)))

    def take(self, rows: Rows | slice) -> Self:
        """Keep these references only."""
        return type(self)(self.labels[rows], self.n_classes, *_weights_at(self, rows))

    def classes_for_metric(self) -> Rows:
        """Return one class for each combination of outputs."""
        if len(self.n_classes) == 1:
            return self.labels[:, 0]
        return np.unique(self.labels, axis=0, return_inverse=True)[1].ravel()

    def verdict(
        self, totals: Floats, poll: _core.Poll | None = None, nearest: Floats | None = None
    ) -> Verdict:
        """Turn `totals` into shares, in place. A query with no votes gets no class."""
        if len(self.n_classes) == 1:
            return Verdict(_core.elect(totals, 0, 0, totals.shape[1], poll), totals, nearest)
        outputs = enumerate(self._outputs)
        winners = [_core.elect(totals, output, *cells, poll) for output, cells in outputs]
        return Verdict(np.column_stack(winners), totals, nearest)

    def losses(self, totals: Floats, held: Rows) -> Floats:
        """Score the totals of the `held` rows, queries x candidates x cells.

        Returns the errors and Brier scores, as means over the outputs: 2 x queries x candidates.
        """
        positions, shares, _ = self.verdict(totals.reshape(-1, totals.shape[2]).copy())
        shares = shares.reshape(totals.shape)
        wrong = positions.reshape(*totals.shape[:2], -1) != self.labels[held, None]
        own = np.take_along_axis(shares, self.ballots.cells[held, None], axis=2).sum(axis=2)
        squares = np.einsum("qkc,qkc->qk", shares, shares) - 2 * own
        return np.stack([wrong.mean(axis=2), 1 + squares / len(self.n_classes)])

    def running_losses(self, poll: _core.Poll, held: Rows) -> Floats:
        """Return the same for the first 1, 2, 3... neighbours of the `held` rows."""
        outputs = [
            poll.running_errors(output, *cells, self.labels[held, output])
            for output, cells in enumerate(self._outputs)
        ]
        return outputs[0] if len(outputs) == 1 else np.mean(outputs, axis=0)


@dataclass(frozen=True, eq=False)
class ValueTargets:
    """Each reference's values: references x outputs."""

    values: Floats
    is_column: bool  # whether they came as a 1-D array, as predictions then do
    weights: Floats | None = None
    where: Mask | None = None

    @classmethod
    def of(cls, y: Array, sample_weight: ArrayLike | None) -> Self:
        """Return the targets for values that `fit` was given."""
        values = _as_columns(y).astype(np.float64, order="C")
        if not np.isfinite(values).all():
            row = np.isfinite(values).all(axis=1).argmin()
            raise ValueError(f"y contains NaN or infinity at row {row}.")
        return cls._weighed(values, y.ndim == 1, check_sample_weight(sample_weight, len(values)))

    def extended(self, y: Array, sample_weight: ArrayLike | None) -> Self:
        """Return what `of` would for more rows."""
        more = self.of(_more_columns(y, self.values.shape[1]), None).values
        weights = _more_weights(self.weights, len(self), sample_weight, len(y))
        return self._weighed(np.vstack([self.values, more]), self.is_column, weights)

    @classmethod
    @np.errstate(over="ignore")
    def _weighed(cls, values: Floats, is_column: bool, weights: Floats | None) -> Self:
        sizes = np.abs(values if weights is None else values * weights[:, None])
        if np.isinf(sizes.sum(axis=0)).any():
            raise ValueError("y is so large that its sum overflows float64. Use a larger unit.")
        return cls(values, is_column, weights, _weighted_rows(weights))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def ballots(self) -> Ballots:
        amounts = np.column_stack([np.ones(len(self)), self.values])
        if self.weights is not None:
            amounts *= self.weights[:, None]
        width = amounts.shape[1]
        return Ballots(np.tile(np.arange(width), (len(self), 1)), amounts, width)

    def take(self, rows: Rows | slice) -> Self:
        """Keep these references only."""
        return type(self)(self.values[rows], self.is_column, *_weights_at(self, rows))

    def classes_for_metric(self) -> Rows:
        """Let the quartiles of the first output stand in for classes."""
        first = self.values[:, 0]
        return np.searchsorted(np.quantile(first, [0.25, 0.5, 0.75]), first)

    def means(self, totals: Floats) -> Floats:
        """Return what `predict` does. A query with no votes gets NaN."""
        means = totals[:, 1:] / np.where(totals[:, :1] > 0, totals[:, :1], np.nan)
        return means[:, 0] if self.is_column else means

    def losses(self, totals: Floats, held: Rows) -> Floats:
        """Return the squared errors in the form of `ClassTargets.losses`."""
        means = np.broadcast_to(self._blind_guess(), totals[..., 1:].shape).copy()
        np.divide(totals[..., 1:], totals[..., :1], out=means, where=totals[..., :1] > 0)
        squares = np.square(means - self.values[held, None]).mean(axis=2)
        return np.stack([squares, np.zeros_like(squares)])

    def running_losses(self, poll: _core.Poll, held: Rows) -> Floats:
        """Return the same for the first 1, 2, 3... neighbours of the `held` rows."""
        return poll.running_squares(self.values[held], self._blind_guess())

    def _blind_guess(self) -> Floats:
        """Return what a held-out row with no votes is scored by, if errors can be scored at all."""
        if (largest := np.abs(self.values).max()) > _LARGEST_SCORED:
            raise ValueError(
                f"y reaches {largest:.3g}, but automatic choices take at most {_LARGEST_SCORED}, "
                "or squared errors may overflow float64. Use a larger unit."
            )
        return self.values.mean(axis=0)


Targets = ClassTargets | ValueTargets


def take_targets(model: BaseEstimator, y: Array, sample_weight: ArrayLike | None) -> Targets:
    """Return the targets of a checked `y`, and give a classifier its `classes_`."""
    if is_regressor(model):
        return ValueTargets.of(y, sample_weight)
    rule = getattr(model, "class_weight", None)
    targets, model.classes_ = ClassTargets.of(y, sample_weight, rule)
    return targets


def overall_totals(targets: Targets) -> Floats:
    """Return the totals of a vote of all references, which a query with no voters gets."""
    cells, amounts, width = targets.ballots
    kept = slice(None) if targets.where is None else targets.where
    votes = None if amounts is None else amounts[kept].ravel()
    return np.bincount(cells[kept].ravel(), votes, width) / 1.0


def _more_columns(y: Array, n_outputs: int) -> Array:
    if (found := y.shape[1] if y.ndim == 2 else 1) != n_outputs:
        raise ValueError(f"y has {found} outputs, but the model was fitted on {n_outputs}.")
    return y.reshape(len(y), n_outputs)


def _united(classes: Array, labels: Array, declared: ArrayLike | None) -> Array:
    """Return the classes, with any new ones among the labels and those declared."""
    for more in labels, np.asarray([] if declared is None else declared):
        if len(more):
            found = encode_labels(more)[0]
            if isinstance(found[0], str) != isinstance(classes[0], str):
                raise ValueError(
                    f"{found.tolist()[0]!r} cannot join classes like {classes.tolist()[0]!r}. "
                    "Text and numbers cannot be mixed."
                )
            if not np.isin(found, classes).all():
                classes = encode_labels(np.concatenate([classes, found]))[0]
    return classes


def _more_weights(
    weights: Floats | None, n_rows: int, given: ArrayLike | None, n_more: int
) -> Floats | None:
    if weights is None and given is None:
        return None
    more = check_sample_weight(1 if given is None else given, n_more, all_zero=True)
    return np.r_[np.ones(n_rows) if weights is None else weights, cast(Floats, more)]


def _weighted_rows(weights: Floats | None) -> Mask | None:
    return None if weights is None or weights.all() else weights > 0


def _weights_at(targets: Targets, rows: Rows | slice) -> tuple[Floats | None, Mask | None]:
    weights, where = targets.weights, targets.where
    return None if weights is None else weights[rows], None if where is None else where[rows]


def _with_class_weights(
    weights: Floats | None, labels: Rows, outputs: tuple[Array, ...], class_weight: ClassWeight
) -> Floats:
    rules = class_weight if isinstance(class_weight, list) else [class_weight] * len(outputs)
    if len(rules) != len(outputs):
        raise ValueError(
            f"class_weight has {len(rules)} entries, but y has {len(outputs)} outputs."
        )
    given = np.ones(len(labels)) if weights is None else weights
    combined = given.copy()
    for rule, classes, column in zip(rules, outputs, labels.T, strict=True):
        if rule == "balanced":
            totals = np.bincount(column, given)
            factors = totals.mean() / np.where(totals > 0, totals, 1)
        else:
            factors = _class_factors(rule or {}, classes.tolist())
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative, not {rule!r}.")
        combined *= factors[column]
    if not combined.any():
        raise ValueError("With this class_weight every row weighs zero, so none could vote.")
    return combined


def _class_factors(rule: dict[object, float], classes: list[object]) -> Floats:
    # A fold may lack a class, but a stray name beside a class with no weight is a misspelling.
    strays, unnamed = rule.keys() - set(classes), set(classes) - rule.keys()
    if strays and unnamed:
        raise ValueError(f"class_weight names {strays.pop()!r}, which is not a class in y.")
    return np.array([rule.get(label, 1) for label in classes], np.float64)


def _as_columns(y: Array) -> Array:
    check_size(y.shape, 16, "The targets")  # sparse ones may be far larger as ballots
    return dense(y).reshape(y.shape[0], math.prod(y.shape[1:]))
