"""The form of the learned map, and the chain rule through it.

Each feature is first tamed by `Curves`, and then cut at its sextiles into pieces. The log of a
piece's slope is a sum of four terms: one for all, one for the feature's source column, one for the
feature, and one for the piece. The bent features u are then mixed, z = u + u V S, where V is the
identity, or in a wide table the leading principal axes. Priors pull all toward the start.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.core.arrays import Floats, Mask, Points, Rows
from nearkin.metrics.curves import Curves
from nearkin.metrics.learned.labels import class_members
from nearkin.metrics.learned.loss import Singles
from nearkin.metrics.row_maps import Projection, RowMap, Stretch
from nearkin.metrics.scaling import is_constant

Terms = dict[str, Floats]

_N_PIECES = 6
_MOST_AXES = 64
_ROWS_TO_MEASURE = 4096
_PRECISIONS = {"all": 0, "source": 8, "feature": 11, "piece": 13, "mix": 200}
_LEVELLING = 0.4
_START_DISTANCE = 0.5  # between two random rows


class Mapped(NamedTuple):
    """Rows on their way through the map. All but the last are transposed, to take whole lines."""

    ramps: Singles  # pieces x rows
    bent: Singles  # features x rows
    points: Singles  # rows x features


class Shape:
    """The pieces and axes for some rows, with terms that start at zero."""

    def __init__(self, points: Points, sources: Rows, rng: np.random.Generator) -> None:
        self.curves, two_valued = _taming_curves(points)
        self.tamed = self.curves.apply(points).astype(np.float32)
        self.sources, n_features = sources, points.shape[1]
        sample = self.tamed[:_ROWS_TO_MEASURE]
        self.features, self.lows, self.highs = _pieces(self.curves, sample, two_valued)
        self.axes = _leading_axes(sample - sample.mean(axis=0), rng)
        self.unit = float(np.sqrt(2 * sample.var(axis=0).sum())) / _START_DISTANCE or 1.0
        self.terms: Terms = {
            "all": np.zeros(1),
            "source": np.zeros(sources.max() + 1),
            "feature": np.zeros(n_features),
            "piece": np.zeros(len(self.features)),
            "mix": np.zeros(self.axes.shape[::-1]),
        }
        counts = np.bincount(self.features)
        self._starts = np.append(0, counts.cumsum())
        # A term that has no sibling would only repeat its parent's, and so weaken its prior.
        self._free = {
            "feature": np.bincount(sources)[sources] > 1,
            "piece": counts[self.features] > 1,
        }

    def map(self, rows: Rows | slice) -> Mapped:
        """Map some of the rows as the terms now stand."""
        ramps = np.ascontiguousarray(self.tamed[rows].T)[self.features]
        np.minimum(np.maximum(ramps, self.lows, out=ramps), self.highs, out=ramps)
        ramps -= self._origins()
        slopes = self._slopes().astype(np.float32)
        bent = sparse.csr_array((slopes, np.arange(len(slopes)), self._starts)) @ ramps
        points = bent.T @ self.axes @ self.terms["mix"].astype(np.float32)
        points += bent.T
        return Mapped(ramps, bent, points)

    def gradient(self, mapped: Mapped, by_point: Singles) -> Terms:
        """Return the derivatives by the terms, priors included, given those by the points."""
        mixed = self.terms["mix"].astype(np.float32) @ by_point.T
        by_bent = self.axes @ mixed + by_point.T
        by_piece = np.vecdot(mapped.ramps, by_bent[self.features]) * self._slopes()
        by_feature = np.bincount(self.features, by_piece)
        of_loss = {
            "all": by_piece.sum(keepdims=True),
            "source": np.bincount(self.sources, by_feature),
            "feature": by_feature,
            "piece": by_piece,
            "mix": self.axes.T @ mapped.bent @ by_point,
        }
        return {
            name: (slope + _pull(name, self.terms[name])) * self._free.get(name, True)
            for name, slope in of_loss.items()
        }

    def row_maps(self) -> tuple[Curves, RowMap]:
        """Return the same map in the exact form that searches use."""
        ramps = np.clip(self.curves.heights[self.features], self.lows, self.highs) - self._origins()
        heights = np.add.reduceat(ramps * self._slopes()[:, None], self._starts[:-1])
        curves, mix = Curves(self.curves.knots, heights), self.terms["mix"]
        if mix.shape[0] == mix.shape[1]:
            return curves, Projection(np.zeros(len(mix)), np.eye(len(mix)) + mix.T)
        return curves, Stretch(self.axes.T.astype(np.float64), mix.T.copy())

    def source_weights(self) -> Floats:
        """Return each source column's share of the squared distances, were it alone to vary."""
        bent = self.map(slice(_ROWS_TO_MEASURE)).bent
        bent -= bent.mean(axis=1, keepdims=True)
        mix = self.terms["mix"]
        gram, variances = mix @ mix.T, np.zeros(len(self.terms["source"]))
        for source, own in enumerate(class_members(self.sources)):
            axes = self.axes[own]
            stretch = np.eye(len(own)) + 2 * axes @ mix[:, own] + axes @ gram @ axes.T
            variances[source] = np.vdot(bent[own] @ bent[own].T, stretch)
        return variances / (variances.sum() or 1)

    def _origins(self) -> Singles:
        return np.clip(0, self.lows, self.highs)

    def _slopes(self) -> Floats:
        terms = self.terms
        of_features = terms["all"] + terms["source"][self.sources] + terms["feature"]
        return np.exp(of_features[self.features] + terms["piece"]) / self.unit


def _pull(name: str, terms: Floats) -> Floats:
    """Return the slope of the prior. It levels off, so that a few terms can go far."""
    return _PRECISIONS[name] * terms / np.hypot(1, terms / _LEVELLING)


def _taming_curves(points: Points) -> tuple[Curves, Mask]:
    """Tame the features, but make one of two values 0 and 1: a rare level should not loom large."""
    lows, highs = points.min(axis=0), points.max(axis=0)
    varies = ~is_constant(lows, highs)
    two_valued = ((points == lows) | (points == highs)).all(axis=0) & varies
    curves = Curves.fit(points, varies & ~two_valued)
    curves.knots[two_valued] = highs[two_valued, None]
    curves.knots[two_valued, 0] = lows[two_valued]
    curves.heights[two_valued, 1:] = 1
    return curves, two_valued


def _pieces(curves: Curves, tamed: Singles, uncut: Mask) -> tuple[Rows, Singles, Singles]:
    """Return each piece's feature and its ends. They are knots, so the bent curve needs no more."""
    ascending = np.sort(np.ascontiguousarray(tamed.T))
    # Rows and distinct values count alike, or a column of mostly zeros would be one piece.
    n_distinct = (np.diff(ascending, prepend=-np.inf) > 0).cumsum(axis=1, dtype=np.float32)
    of_rows = np.linspace(1 / len(tamed), 1, len(tamed), dtype=np.float32)
    ranks = (n_distinct / n_distinct[:, -1:] + of_rows) / 2
    places = [(ranks < level / _N_PIECES).sum(axis=1) for level in range(1, _N_PIECES)]
    sextiles = np.take_along_axis(ascending, np.transpose(places), axis=1)
    heights = curves.heights.astype(np.float32)
    nearest = np.abs(heights[:, None, :] - sextiles[:, :, None]).argmin(axis=2)
    cuts = np.take_along_axis(heights, nearest, axis=1)
    cuts[(cuts <= ascending[:, :1]) | uncut[:, None]] = -np.inf
    cuts[(cuts >= ascending[:, -1:]) & ~uncut[:, None]] = np.inf
    ends = np.pad(cuts, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    real = ends[:, 1:] > ends[:, :-1]
    return np.nonzero(real)[0], ends[:, :-1][real, None], ends[:, 1:][real, None]


def _leading_axes(centred: Singles, rng: np.random.Generator) -> Singles:
    """Return features x orthonormal axes: all of them, or roughly the principal ones."""
    if centred.shape[1] <= _MOST_AXES:
        return np.eye(centred.shape[1], dtype=np.float32)
    axes = rng.standard_normal((centred.shape[1], _MOST_AXES), np.float32)
    for _ in range(2):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes
