"""Great-circle distance. It grows with the chord, so a Euclidean search in 3-D finds the rows."""

import numpy as np

from nearkin.core.arrays import Floats, Table, dense
from nearkin.core.base_distance import BaseDistance
from nearkin.core.pieces import Pairs
from nearkin.metrics.general import are_radians, require_radians
from nearkin.search.general.blocks import BlockSearcher
from nearkin.search.native.searcher import NativeSearcher
from nearkin.search.searcher import Request
from nearkin.search.terms import Ballots, Counts, Neighbors


class HaversineSearcher(BlockSearcher):
    """Rows are a latitude and a longitude, and distances are angles, all in radians."""

    def __init__(self, references: Table) -> None:
        super().__init__(references)
        self._chords = NativeSearcher(_on_sphere(references), BaseDistance("euclidean"))
        self._in_radians = bool(are_radians(dense(references)).all())

    def check(self, rows: Table) -> None:
        if self._in_radians:  # a model file of format 1 may hold degrees, and keeps its answers
            require_radians(rows)

    @property
    def strategy(self) -> str:
        return self._chords.strategy

    @property
    def counts(self) -> Counts:
        return self._chords.counts

    def prepare(self, n_threads: int) -> None:
        self._chords.prepare(n_threads)

    def nearest(self, request: Request, k: int, ballots: Ballots | None = None) -> Neighbors:
        found = self._chords.nearest(_as_chords(request), k, ballots)
        angles = _to_angles(found.distances)
        angles[found.rows < 0] = np.inf
        return found._replace(distances=angles)

    def within(self, request: Request) -> Pairs:
        pairs = self._chords.within(_as_chords(request))
        return pairs._replace(distances=_to_angles(pairs.distances))

    def sphere_tallies(self, request: Request, radii: Floats, ballots: Ballots) -> Floats:
        return self._chords.sphere_tallies(_as_chords(request), _longest_chords(radii), ballots)

    def _block(self, queries: Table) -> Floats:
        return _to_angles(self._chords.matrix(_on_sphere(queries)))

    def _distances_to(self, row: int) -> Floats:
        chords = self._chords.matrix(self._chords.references[row : row + 1], exact=True)
        return _to_angles(chords)[0]


def _as_chords(request: Request) -> Request:
    radii = _longest_chords(request.radii) if len(request.radii) else request.radii
    return request._replace(points=_on_sphere(request.points), radii=radii)


def _on_sphere(rows: Table) -> Floats:
    """Return the points on a sphere of diameter 1, where a chord is the sine of half its angle."""
    latitudes, longitudes = np.ascontiguousarray(dense(rows).T, np.float64)
    rings = np.cos(latitudes)
    axes = [rings * np.cos(longitudes), rings * np.sin(longitudes), np.sin(latitudes)]
    return np.column_stack(axes) / 2


def _to_angles(chords: Floats) -> Floats:
    np.arcsin(np.minimum(chords, 1, out=chords), out=chords)
    chords *= 2
    return chords


def _longest_chords(radii: Floats) -> Floats:
    """Return the last chord whose angle is within each radius, so that the boundary is exact."""
    chords = np.sin(np.minimum(radii, np.pi) / 2) * (1 + 2.0**-50)
    while (beyond := _to_angles(chords.copy()) > radii).any():
        chords[beyond] = np.nextafter(chords[beyond], 0)
    return np.where(radii >= np.pi, np.inf, chords)
