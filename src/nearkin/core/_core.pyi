from collections.abc import Sequence

from nearkin.core.arrays import Array
from nearkin.core.base_distance import BaseDistance

type _Exclusion = tuple[Array | None, Array | None, Array | None]
type _Neighbors = tuple[Array, Array, Array | None, Array | None]
type _Ballots = tuple[Array, Array | None, int]
type _Voters = tuple[Array, int, Array | None]

ISA: str
ISAS: tuple[str, ...]
PANEL_ROWS: int
SUM_RUN: int
TREE_LEAF_ROWS: int
TREE_MAX_FEATURES: int
SCREEN_MAX_FEATURES: int
SCREEN_MAX_KEYS: int
KERNEL_DTYPES: frozenset[object]

class UnitRows:
    shape: tuple[int, int]
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice | Array) -> UnitRows: ...
    def __array__(self) -> Array: ...

type _Seen = Array | UnitRows

class Space:
    coordinates: _Seen
    scales: Array | None
    references: Array
    base: BaseDistance
    numbers: Array | None
    factors: Array | None
    screened: int
    scored: int
    def __init__(
        self, references: Array, base: BaseDistance, numbers: Array | None = None
    ) -> None: ...
    def kept_share(self, mask: Array) -> float: ...
    def matrix(self, points: Array, first: int, last: int, exact: bool, out: Array) -> None: ...
    def potential_sums(
        self,
        points: Array,
        exclusion: _Exclusion,
        voters: _Voters,
        potentials: Sequence[tuple[int, float, float]],
        sums: Array,
        nearest: Array,
        centre: Array | None = None,
        lengths: Array | None = None,
    ) -> None: ...
    def rough_matrix(
        self, points: Array, centre: Array | None, first: int, last: int, out: Array
    ) -> None: ...
    def local_weights(
        self, rows: Array, distances: Array, width: float, noises: Array, out: Array
    ) -> None: ...
    def condense(
        self, labels: Array, first_rows: Array, order: Array, rows_per_call: int
    ) -> Array: ...

class Job:
    queries: _Seen
    def __init__(
        self, space: Space, queries: Array | SparseRows, exclusion: _Exclusion
    ) -> None: ...
    def collect_nearest(
        self,
        k: int,
        ballots: _Ballots | None,
        so_far: _Neighbors | None = None,
        limits: Array | None = None,
    ) -> _Neighbors: ...
    def collect_within(self, radii: Array, counts: Array) -> None: ...
    def collect_votes(self, radii: Array, ballots: _Ballots, tallies: Array) -> None: ...
    def collect_potentials(
        self, voters: _Voters, kernel: int, width: float, power: float, sums: Array
    ) -> None: ...
    def use_coordinates(self, coordinates: Array, slacks: Array) -> None: ...

class Share:
    @property
    def n_pairs(self) -> int: ...
    def place_pairs(self, offsets: Array, distances: Array, rows: Array) -> None: ...

class Structure:
    def __init__(self, space: Space) -> None: ...
    def choose(self, rows: Array) -> None: ...
    def search(
        self, job: Job, order: Array | None = None, part: int = 0, n_parts: int = 1
    ) -> Share: ...

class Tree(Structure):
    def __init__(self, space: Space, next_twin: Array | None, rows: Array) -> None: ...

class Graph:
    def __init__(self, screen: Screen, job: Job, capacity: int, unit: float) -> None: ...
    def link(self, visitors: range, hosts: range) -> None: ...

class Screen(Structure):
    n_blocks: int
    links_pairs: bool
    def __init__(
        self,
        space: Space,
        next_twin: Array | None,
        width: int,
        keys: Array,
        block_rows: int,
        projected: bool,
    ) -> None: ...
    def reserve_sketches(self, centre: Array, scale: float) -> None: ...
    def sketch(self, first: int, last: int) -> None: ...
    def reserve(self, n_rows: int) -> int: ...
    def encode(
        self, coordinates: _Seen, slacks: Array | None, rows: Array, first_block: int
    ) -> None: ...

class SparseRows:
    values: Array
    columns: Array
    shape: tuple[int, int]
    def __init__(
        self, arrays: tuple[Array, Array, Array], width: int, base: BaseDistance
    ) -> None: ...
    def __len__(self) -> int: ...

class Lists(Structure):
    def __init__(
        self, space: Space, rows: SparseRows, by_column: tuple[Array, Array, Array], common: Array
    ) -> None: ...
    def matrix(self, queries: SparseRows, first: int, last: int, out: Array) -> None: ...

def is_ready(array: object, width: int) -> bool: ...
def all_finite(points: Array) -> bool: ...
def column_sums(
    points: Array, units: Array, origins: Array, stretches: Array, squared: bool
) -> Array: ...
def link_twins(points: Array) -> Array: ...
def partition(points: _Seen, factors: Array | None, rows: Array, cell_rows: int) -> None: ...
def charged_sums(distances: Array, width: float, charges: Array, out: Array) -> None: ...
def invert(matrices: Array) -> None: ...
def bend(points: Array, knots: Array, heights: Array, out: Array) -> None: ...
def project(points: Array, centre: Array, axes: Array, out: Array) -> None: ...
def project_roughly(
    points: _Seen,
    centre: Array,
    factors: Array | None,
    panels: Array,
    out: Array,
    squared_lengths: Array,
) -> None: ...
def unit_rows(points: Array, centred: bool, out: Array) -> None: ...
def perceptron_epoch(
    points: Array, labels: Array, order: Array, weights: Array, margin: float, rate: float
) -> int: ...

class Poll:
    n_silent: int
    def __init__(
        self,
        neighbors: _Neighbors,
        strengths: Array | None,
        ballots: tuple[Array, Array | None, int],
        shared: bool,
        by_nearest: bool,
    ) -> None: ...
    def totals(self) -> Array: ...
    def running_errors(self, output: int, start: int, stop: int, truth: Array) -> Array: ...
    def running_squares(self, truth: Array, fallback: Array) -> Array: ...

def elect(totals: Array, output: int, start: int, stop: int, poll: Poll | None = None) -> Array: ...
