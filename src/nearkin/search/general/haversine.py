"""Great-circle distance. It grows with the chord, so a Euclidean search in 3-D finds the rows."""

from typing import Any

import numpy as np

from nearkin.core.arrays import Floats, Rows
from nearkin.core.base_distance import BaseDistance
from nearkin.metrics.row_maps import are_radians, require_radians
from nearkin.search.general.blocks import BlockSearcher, dense
from nearkin.search.searcher import Counts, Searcher
from nearkin.search.terms import Ballots, Exclusion, Neighbors, Voters


class HaversineSearcher(BlockSearcher):
    """Rows are a latitude and a longitude, and distances are angles, all in radians."""

    def __init__(self, references: Any) -> None:
        super().__init__(references)
        self._chords = Searcher(_on_sphere(references), BaseDistance("euclidean"))
        self._in_radians = bool(are_radians(dense(references)).all())

    def check(self, rows: Any) -> None:
        if self._in_radians:  # a model file of format 1 may hold degrees, and keeps its answers
            require_radians(rows)

    @property
    def strategy(self) -> str:
        return self._chords.strategy

    @property
    def counts(self) -> Counts:
        return self._chords.counts

    def nearest(
        self,
        queries: Any,
        k: int,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
        ballots: Ballots | None = None,
    ) -> Neighbors:
        found = self._chords.nearest(_on_sphere(queries), k, exclusion, n_threads, ballots)
        angles = _to_angles(found.distances)
        angles[found.rows < 0] = np.inf
        return found._replace(distances=angles)

    def within(
        self, queries: Any, radii: Floats, exclusion: Exclusion | None = None, n_threads: int = 1
    ) -> tuple[Floats, Rows, Rows]:
        points, limits = _on_sphere(queries), _longest_chords(radii)
        chords, rows, offsets = self._chords.within(points, limits, exclusion, n_threads)
        return _to_angles(chords), rows, offsets

    def sphere_votes(
        self,
        queries: Any,
        radii: Floats,
        voters: Voters,
        exclusion: Exclusion | None = None,
        n_threads: int = 1,
    ) -> Floats:
        points, limits = _on_sphere(queries), _longest_chords(radii)
        return self._chords.sphere_votes(points, limits, voters, exclusion, n_threads)

    def _block(self, queries: Any) -> Floats:
        return _to_angles(self._chords.matrix(_on_sphere(queries)))

    def _distances_to(self, row: int) -> Floats:
        chords = self._chords.matrix(self._chords.references[row : row + 1], exact=True)
        return _to_angles(chords)[0]


def _on_sphere(rows: Any) -> Floats:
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
