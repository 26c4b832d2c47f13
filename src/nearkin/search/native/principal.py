"""Short coordinates for the screen: leading principal components, and the length of the rest.

For orthonormal axes P, the map y -> (P'y, |y - PP'y|) brings no two points further apart, so a
pair that is far in these coordinates is far. The axes only have to be good, not exact.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearkin.core import _core, costs
from nearkin.core.arrays import Floats, sample_rows
from nearkin.core.threads import run_chunks
from nearkin.metrics.scaling import reciprocal
from nearkin.search.native.layout import Coordinates

Singles = NDArray[np.float32]

WIDTHS = (16, 32, 64, 96, 128, 192, 256)
ROWS_PER_AXIS = 12
_PROBES = 64
_THINNING_POWER = 0.6  # survivors shrink more slowly than the neighbours' share of the rows
_BEFORE_SETTLING = 2.4  # a search scores this many times the rows that its final threshold leaves
_UNIT_ROUNDOFF = 2.0**-24


@dataclass(frozen=True)
class Shortener:
    """Gives `width` coordinates, of which the last is the length of the rest."""

    centre: Floats
    factors: Floats | None  # multiply a row once it is centred
    panels: Singles  # the axes, as the kernel reads them
    width: int
    error: float  # of the components, relative to the row's length
    floor: float  # a shorter rest counts as this long, since its rounding error would be large

    @classmethod
    def on_axes(
        cls, centre: Floats, factors: Floats | None, axes: Singles, typical_length: float
    ) -> Shortener:
        n_features, n_axes = axes.shape
        padded = np.zeros(
            (n_features, -(-(n_axes + 1) // _core.PANEL_ROWS) * _core.PANEL_ROWS), "f"
        )
        padded[:, :n_axes] = axes
        panels = padded.reshape(n_features, -1, _core.PANEL_ROWS).transpose(1, 0, 2).copy()
        exact = axes.astype(np.float64)
        skew = np.linalg.norm(exact.T @ exact - np.eye(n_axes))
        roundings = 68 + n_features / 64  # the kernel adds in runs of 64
        error = float(skew + 1.01 * roundings * _UNIT_ROUNDOFF * np.sqrt(n_axes))
        return cls(centre, factors, panels, n_axes + 1, error, typical_length / 16)

    def apply(self, points: Coordinates, n_threads: int) -> tuple[Singles, Floats]:
        """Return the coordinates, and for each row a bound on their rounding error."""
        coordinates = np.empty((len(points), self.width), np.float32)
        slacks = np.empty(len(points))

        def fill(chunk: slice) -> None:
            part, squares = coordinates[chunk], slacks[chunk]
            _core.project_roughly(
                points[chunk], self.centre, self.factors, self.panels, part, squares
            )
            with np.errstate(all="ignore"):
                kept = np.einsum("ij,ij->i", part, part, dtype=np.float64)
                rest = np.sqrt(np.maximum(squares - kept, self.floor**2))
                part[:, -1] = rest
                # The square of the rest is off by less than 3 * error * squares.
                slack = self.error * (np.sqrt(squares) + 3 * squares / rest) + 1e-6 * self.floor
            overflowed = ~(squares < 1e70)
            part[overflowed], slack[overflowed] = 0, np.inf
            slacks[chunk] = slack

        cost = costs.shortened_row(points.shape[1], self.width)
        run_chunks(fill, len(points), cost, n_threads, at_least=96)
        return coordinates, slacks


class Survey:
    """The principal axes of a sample, and how well each number of them would screen."""

    def __init__(self, space: _core.Space, max_width: int) -> None:
        points = space.coordinates
        self.factors = factors = space.factors
        movable = space.base.name != "inner_product"  # a product depends on the origin
        scales = np.ones(points.shape[1]) if factors is None else factors
        sample = np.asarray(points[sample_rows(len(points), ROWS_PER_AXIS * max(64, max_width))])
        self.centre = np.median(sample[:: len(sample) // 32 + 1], axis=0).astype(np.float64)
        self.centre *= movable
        with np.errstate(all="ignore"):
            centred = ((sample - self.centre) * scales).astype(np.float32)
            lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
        self.length = float(np.median(lengths))
        self._sampled_share = len(sample) // 3 / len(points)  # of the rows that judge the axes
        self._n_rows = len(points)
        self.survivors: dict[int, float] = {}
        if len(sample) < 3 or not 1e-12 < self.length < 1e12:  # or float32 would overflow
            return
        usual = centred[lengths < 4 * self.length] / np.float32(self.length)
        shift = usual.mean(axis=0) * movable
        self.centre += shift * self.length * reciprocal(scales)
        usual -= shift
        # Axes flatter the rows that they were fitted on, so others judge them.
        judges = np.arange(len(usual)) % 3 == 0
        self.axes = _leading_axes(usual[~judges], max_width - 1)
        self._count_survivors(usual[judges])

    def shortener(self, width: int) -> Shortener:
        axes = _orthonormal(self.axes[:, : width - 1].astype(np.float64)).astype(np.float32)
        return Shortener.on_axes(self.centre, self.factors, axes, self.length)

    def n_scored(self, width: int, k: int) -> float:
        """Guess how many rows a search for k neighbours would score, on so many coordinates."""
        # The k-th neighbour among all rows is nearer than the first in a sample, so fewer survive.
        thinning = (k * self._sampled_share) ** _THINNING_POWER
        return self._n_rows * self.survivors[width] * thinning * _BEFORE_SETTLING

    def _count_survivors(self, rows: Singles) -> None:
        """Note for each width the share of rows that seem as near as a probe's nearest."""
        probes = np.arange(0, len(rows), len(rows) // _PROBES + 1)
        squares = np.einsum("ij,ij->i", rows, rows)

        def squared_distances(coordinates: Singles) -> Singles:
            distances = squares[probes, None] + squares - 2 * coordinates[probes] @ coordinates.T
            distances[np.arange(len(probes)), probes] = np.inf
            return distances

        # The margin stands for the rounding of the coordinates and of their codes.
        reach = (np.sqrt(np.abs(squared_distances(rows).min(axis=1, keepdims=True))) + 0.01) ** 2
        components = rows @ self.axes
        for width in WIDTHS:
            if width <= self.axes.shape[1] + 1:
                leading = components[:, : width - 1]
                rest = np.sqrt(np.abs(squares - np.einsum("ij,ij->i", leading, leading)))
                near = squared_distances(np.column_stack([leading, rest])) <= reach
                self.survivors[width] = float(near.mean())


def _leading_axes(rows: Singles, count: int) -> Singles:
    """One step of subspace iteration from a span of rows, then the best axes in that span."""
    count = min(count, len(rows))
    basis = _orthonormal(rows.T @ (rows @ rows[:: len(rows) // count][:count].T))
    inside = rows @ basis
    return basis @ np.linalg.eigh(inside.T @ inside)[1][:, ::-1]


def _orthonormal(columns: NDArray[np.floating]) -> Singles:
    return np.linalg.qr(columns)[0]
