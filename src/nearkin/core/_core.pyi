from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Exclusion: TypeAlias = tuple[_Array | None, _Array | None, _Array | None] | None
_Ballots: TypeAlias = tuple[_Array, _Array | None, int]
_Voters: TypeAlias = tuple[_Array, int, _Array | None]

ISA: str
ISAS: tuple[str, ...]
PANEL_ROWS: int
TREE_LEAF_ROWS: int
TREE_MAX_FEATURES: int
SCREEN_MAX_FEATURES: int
SCREEN_MAX_KEYS: int

class Space:
    factors: _Array | None
    references: _Array
    numbers: _Array | None
    def __init__(
        self,
        references: _Array,
        base: int,
        parameter: float,
        norm: int,
        stretch: float,
        weights: _Array | None = None,
        factors: _Array | None = None,
    ) -> None: ...
    def renumber(self, numbers: _Array, n_numbers: int) -> None: ...
    def matrix(self, points: _Array, first: int, last: int, exact: bool, out: _Array) -> None: ...
    def potential_sums(
        self,
        points: _Array,
        exclusion: _Exclusion,
        voters: _Voters,
        potentials: Sequence[tuple[int, float, float]],
        sums: _Array,
        nearest: _Array,
    ) -> None: ...
    def condense(
        self, labels: _Array, first_rows: _Array, order: _Array, rows_per_call: int
    ) -> _Array: ...

class Job:
    def __init__(self, space: Space, queries: _Array, exclusion: _Exclusion) -> None: ...
    def collect_nearest(self, k: int, distances: _Array, rows: _Array) -> None: ...
    def count_ties(self, ballots: _Ballots, counts: _Array, tallies: _Array) -> None: ...
    def collect_within(self, radii: _Array, counts: _Array) -> None: ...
    def collect_votes(self, radii: _Array, voters: _Voters, votes: _Array) -> None: ...
    def use_coordinates(self, coordinates: _Array, slacks: _Array) -> None: ...

class Share:
    @property
    def counts(self) -> tuple[int, int, int]: ...
    def place_pairs(self, offsets: _Array, distances: _Array, rows: _Array) -> None: ...

class Structure:
    def __init__(self, space: Space) -> None: ...
    def search(self, job: Job, order: _Array, part: int = 0, n_parts: int = 1) -> Share: ...

class Tree(Structure):
    def __init__(self, space: Space, next_twin: _Array | None, rows: _Array) -> None: ...

class Screen(Structure):
    def __init__(
        self,
        space: Space,
        next_twin: _Array | None,
        width: int,
        keys: _Array,
        block_rows: int,
        projected: bool,
    ) -> None: ...
    def reserve(self, n_rows: int) -> int: ...
    def encode(
        self, coordinates: _Array, slacks: _Array | None, rows: _Array, first_block: int
    ) -> None: ...

def link_twins(points: _Array) -> _Array: ...
def partition(points: _Array, factors: _Array | None, rows: _Array, cell_rows: int) -> None: ...
def project(points: _Array, centre: _Array, axes: _Array, out: _Array) -> None: ...
def project_roughly(
    points: _Array,
    centre: _Array,
    factors: _Array | None,
    panels: _Array,
    out: _Array,
    squared_lengths: _Array,
) -> None: ...
def unit_rows(points: _Array, centred: bool, out: _Array) -> None: ...
def perceptron_epoch(
    points: _Array, labels: _Array, order: _Array, weights: _Array, margin: float, rate: float
) -> int: ...

class Poll:
    def __init__(
        self,
        neighbors: tuple[_Array, _Array, _Array | None, _Array | None],
        strengths: _Array | None,
        ballots: tuple[_Array, _Array | None, int],
        shared: bool,
        by_nearest: bool,
    ) -> None: ...
    def totals(self) -> _Array: ...
    def running_errors(self, output: int, start: int, stop: int, truth: _Array) -> _Array: ...
    def running_squares(self, truth: _Array, fallback: _Array) -> _Array: ...

def elect(
    totals: _Array, output: int, start: int, stop: int, poll: Poll | None = None
) -> _Array: ...
