# cython: language_level=3, auto_pickle=False
"""The only door to the C kernels. It checks every shape and index that they rely on, keeps their
arrays alive, and releases the GIL."""

import os

import numpy as np

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uintptr_t
from libc.stdlib cimport free

from nearkin.core._kernels cimport *


cdef const Kernels *kernels
cdef dict positions = {}
cdef int n_tables = 0
while nearkin_kernels(n_tables) != NULL:
    positions.setdefault(nearkin_kernels(n_tables).name.decode(), n_tables)
    n_tables += 1

ISAS = tuple(positions)
ISA = os.environ.get("NEARKIN_ISA") or ISAS[0]
if ISA not in ISAS:
    raise ImportError(f"NEARKIN_ISA is {ISA!r}, but this CPU runs only {', '.join(ISAS)}.")
kernels = nearkin_kernels(positions[ISA])

PANEL_ROWS = kernels.panel_rows
SUM_RUN = ROUGH_RUN
TREE_LEAF_ROWS = LEAF_ROWS
TREE_MAX_FEATURES = MAX_TREE_FEATURES
SCREEN_MAX_FEATURES = MAX_CODED_FEATURES
SCREEN_MAX_KEYS = MAX_KEYS
KERNEL_DTYPES = frozenset(map(np.dtype, "Bbefd"))
cdef int FEW_VALUES = 2**13, MASK_PROBES = 256

include "_checks.pxi"
include "_lengths.pxi"
include "_votes.pxi"


cdef class Space:
    """References and a BaseDistance. With ascending `numbers`, they are some of a larger whole."""

    cdef SpaceData data
    cdef object padded
    cdef readonly object references, base, numbers, factors
    cdef readonly object coordinates  # the references as the metric sees them
    cdef readonly object scales  # under the inner product, the reciprocals of their lengths
    cdef readonly int64_t screened, scored
    cdef int64_t n_numbers

    def __cinit__(self, references, distance, numbers=None):
        cdef int base = distance.position, norm = distance.norm
        self.references, self.base = references, distance
        self.data.references = matrix_of(references)
        self.data.base, self.data.norm = <Base>base, <Norm>norm
        self.data.parameter = distance.parameter
        self.data.stretch = distance.stretch(self.data.references.width)
        self.n_numbers = self.data.references.n_rows
        cdef bint bits = base == HAMMING or base == TANIMOTO
        require(EUCLIDEAN <= base <= GIVEN and L2 <= norm <= BITS, "an unknown distance")
        require(bits == (norm == BITS), "a norm that does not suit the distance")
        require(not bits or self.data.references.type == UINT8, "bits that are not packed")
        require(0 < self.data.references.n_rows < INT32_MAX, "too few or too many references")
        require(base == GIVEN or self.data.references.width > 0, "no features")
        if distance.weights is not None:
            self.weigh(distance.norm_weights, distance.factors)
        self.coordinates = references
        if base == COSINE:
            self.coordinates = self.seen(references)
            self.data.references = matrix_of(self.coordinates)
        elif base == INNER_PRODUCT:
            self.scales = product_scales(references)
            self.data.longest = 1 / self.scales.min()
        if numbers is not None:
            self.numbers, self.n_numbers = numbers, numbers[len(references) - 1] + 1
            require(self.n_numbers < INT32_MAX, "too many references")
            self.data.numbers = longs_below(numbers, len(references), self.n_numbers)

    cdef weigh(self, weights, factors):
        cdef int64_t width = self.data.references.width, padded = (width + 7) // 8 * 8
        require(self.data.norm <= LINF and self.data.base not in (UNEQUAL, INNER_PRODUCT, GIVEN),
                "needless weights")
        require(np.shape(weights) == np.shape(factors) == (width,), "weights of the wrong width")
        self.padded = aligned(2 * padded * 8).view("d").reshape(2, padded)
        self.padded[:, :width], self.padded[:, width:] = (weights, factors), 0
        require(0 <= self.padded.min() <= self.padded.max() < np.inf, "weights out of range")
        self.factors = self.padded[1, :width]
        self.data.weights = doubles(self.padded, 2 * padded)
        self.data.factors = self.data.weights + padded

    def kept_share(self, mask not None):
        """Estimate the share of the rows that `mask` keeps, from a few that are well spread."""
        cdef uint8_t *kept = <uint8_t *>address(mask, "?", 1, covering(mask, self.n_numbers))
        cdef int64_t i, row, n_rows = self.data.references.n_rows, count = 0
        for i in range(MASK_PROBES):
            row = (i * 0x9E3779B9LL & 0xFFFFFFFFLL) * n_rows >> 32
            count += kept[self.data.numbers[row] if self.data.numbers else row] != 0
        return count / <double>MASK_PROBES

    cdef seen(self, array):
        """Return rows as the metric sees them. The result must outlive its Matrix."""
        if self.data.base == INNER_PRODUCT and matrix_of(array).type == FLOAT64:
            product_scales(array)
        if self.data.base != COSINE:
            return array
        require(matrix_of(array).width == self.data.references.width, "queries of the wrong width")
        return unit_view(array, self.data.weights, self.factors)

    cdef Matrix queries_of(self, array) except *:
        cdef Matrix queries = matrix_of(array), references = self.data.references
        if self.data.base == GIVEN:
            require(queries.width == references.n_rows and queries.type == FLOAT64, "bad distances")
        else:
            require(queries.width == references.width, "queries of the wrong width")
            require(self.data.norm != BITS or queries.type == UINT8, "bits that are not packed")
        return queries

    def matrix(self, points, int64_t first, int64_t last, bint exact, out not None):
        """Fill columns `first` up to `last` of `out`."""
        points = self.seen(points)
        cdef Matrix queries = self.queries_of(points)
        require(0 <= first <= last <= self.data.references.n_rows, "columns out of range")
        cdef double *distances = doubles(out, queries.n_rows * self.data.references.n_rows, True)
        with nogil:
            fine = kernels.matrix(&self.data, &queries, first, last, exact, distances)
        allocated(fine)

    cdef double *origin_of(self, centre) except? NULL:
        require(self.data.base in (EUCLIDEAN, SQEUCLIDEAN, COSINE), "a distance with no rough form")
        return doubles(centre, (self.data.references.width + 7) // 8 * 8)

    def rough_matrix(self, points, centre, int64_t first, int64_t last, out not None):
        """Fill columns of a float32 `out`. `centre` is None, or padded to a multiple of 8."""
        points = self.seen(points)
        cdef Matrix queries = self.queries_of(points)
        cdef int64_t n_rows = self.data.references.n_rows
        require(0 <= first <= last <= n_rows, "columns out of range")
        cdef const double *origin = self.origin_of(centre)
        cdef float *distances = <float *>address(out, "f", 4, queries.n_rows * n_rows, True)
        with nogil:
            fine = kernels.rough_matrix(&self.data, &queries, origin, first, last, distances)
        allocated(fine)

    def potential_sums(self, points, exclusion, voters, potentials, sums not None, nearest not None,
                       centre=None, lengths=None):
        """`potentials` holds (kernel's position, width, power). A `centre` makes them rough."""
        points = self.seen(points)
        cdef Matrix queries = self.queries_of(points)
        cdef int64_t n_rows = self.data.references.n_rows, count = len(potentials)
        cdef Exclusion left_out = exclusion_of(exclusion, queries.n_rows, self.n_numbers)
        cdef Voters checked = voters_of(voters, n_rows)
        cdef double *totals = doubles(sums, queries.n_rows * count * checked.n_classes, True)
        cdef double *closest = doubles(nearest, queries.n_rows, True)
        cdef const double *origin = NULL if lengths is None else self.origin_of(centre)
        cdef double *measured = doubles(lengths, queries.n_rows, True)
        storage = np.empty(3 * count)
        cdef Potential *terms = <Potential *>doubles(storage, 3 * count, True)
        for i, (kernel, width, power) in enumerate(potentials):
            terms[<int64_t>i] = Potential(<Kernel><int>kernel, width, power)
        with nogil:
            fine = kernels.potential_sums(
                &self.data, &queries, &left_out, checked, terms, count, totals, closest, origin,
                measured,
            )
        allocated(fine)

    def local_weights(self, rows, distances, double width, noises not None, out not None):
        """Solve for the weights of each query's neighbours, which are `rows` at `distances`."""
        cdef Matrix found = matrix_of(distances)
        cdef int64_t n_rows = self.data.references.n_rows, count = found.n_rows * found.width
        require(self.data.base != GIVEN and found.type == FLOAT64 and found.width > 0, "no system")
        cdef int64_t *neighbors = longs_below(rows, count, n_rows)
        cdef double *diagonal = doubles(noises, n_rows)
        cdef double *weights = doubles(out, count, True)
        with nogil:
            fine = kernels.local_weights(&self.data, neighbors, &found, width, diagonal, weights)
        allocated(fine)

    def condense(self, labels not None, first_rows, order, int64_t rows_per_call):
        """Grow `first_rows` into Hart's subset, hearing Ctrl-C between calls."""
        cdef int64_t n_rows = self.data.references.n_rows, n_kept = len(first_rows), before = 0
        cdef int64_t start, count = len(order)
        require(self.data.base != GIVEN and n_kept > 0 and rows_per_call > 0, "nothing to condense")
        longs_below(first_rows, n_kept, n_rows)
        kept = np.empty(n_rows + n_kept, np.int64)
        seen, best = np.zeros(n_rows, np.int64), np.zeros(2 * n_rows, np.int64)
        kept[:n_kept] = first_rows
        seen[first_rows] = -1
        cdef int64_t *sweep = longs_below(order, count, n_rows)
        cdef int64_t *classes = longs(labels, n_rows)
        cdef int64_t *kept_rows = longs(kept, len(kept), True)
        cdef int64_t *seen_rows = longs(seen, n_rows, True)
        cdef Ranked *nearest = <Ranked *>longs(best, 2 * n_rows, True)
        while n_kept > before:
            before = n_kept
            for start in range(0, count, rows_per_call):
                with nogil:
                    fine = kernels.condense(
                        &self.data, classes, sweep + start, min(rows_per_call, count - start),
                        kept_rows, &n_kept, seen_rows, nearest,
                    )
                allocated(fine)
                PyErr_CheckSignals()
        return kept[:n_kept]


cdef class Job:
    """Queries and what to collect for them. Threads run shares of it, through a structure."""

    cdef JobData data
    cdef readonly object queries  # as the metric sees them
    cdef Space space
    cdef list arrays

    def __cinit__(self, Space space not None, queries, exclusion):
        self.space, self.queries, self.arrays = space, space.seen(queries), [exclusion]
        if isinstance(queries, SparseRows):
            require(space.data.base == GIVEN, "sparse queries for dense references")
            self.data.sparse_queries = &(<SparseRows>queries).data
            self.data.queries = Matrix(self.data.sparse_queries, len(queries), 0, UINT8, NULL)
        else:
            self.data.queries = space.queries_of(self.queries)
        self.data.exclusion = exclusion_of(exclusion, self.data.queries.n_rows, space.n_numbers)

    def collect_nearest(self, int64_t k, ballots, so_far=None, limits=None):
        """Return the fields of Neighbors for a search to fill: new ones, or those of `so_far`."""
        cdef int64_t n_queries = self.data.queries.n_rows
        require(0 < k < INT32_MAX, "a k out of range")
        if ballots is not None:
            self.data.ballots = ballots_of(ballots, self.space.n_numbers)
        if so_far is None:
            distances, rows = np.empty((n_queries, k)), np.empty((n_queries, k), np.intp)
            counts = tallies = None
            if ballots is not None:
                counts = np.zeros(n_queries, np.intp)
                tallies = np.zeros((n_queries, self.data.ballots.width))
        else:
            distances, rows, counts, tallies = so_far
            require(
                distances is not None and (ballots is None) == (counts is None) == (tallies is None),
                "the answer of another search",
            )
            # Their ballots are read if nearer rows push them out.
            require(rows.max(initial=-1) < (INT32_MAX if ballots is None else len(ballots[0])),
                    "an index out of range")
        self.data.resumes, self.data.radii = so_far is not None, doubles(limits, n_queries)
        self.arrays += [distances, rows, ballots, counts, tallies, limits]
        self.data.distances = doubles(distances, n_queries * k, True)
        self.data.rows = longs(rows, n_queries * k, True)
        self.data.counts = longs(counts, n_queries, True)
        self.data.tallies = doubles(tallies, n_queries * self.data.ballots.width, True)
        self.data.reduction, self.data.k = NEAREST, k
        return distances, rows, counts, tallies

    def collect_within(self, radii not None, counts not None):
        self.arrays += [radii, counts]
        self.data.radii = doubles(radii, self.data.queries.n_rows)
        self.data.counts = longs(counts, self.data.queries.n_rows, True)
        self.data.reduction, self.data.k = WITHIN, 1

    def collect_votes(self, radii, ballots, tallies not None):
        cdef int64_t k = len(radii)
        require(k > 0, "no radius")
        self.arrays += [radii, ballots, tallies]
        self.data.radii = doubles(radii, k)
        self.data.ballots = ballots_of(ballots, self.space.n_numbers)
        self.data.tallies = doubles(
            tallies, self.data.queries.n_rows * k * self.data.ballots.width, True
        )
        self.data.reduction, self.data.k = VOTES, k

    def collect_potentials(self, voters, int kernel, double width, double power, sums not None):
        """For a tree, and a compact potential. `sums` start as zeros."""
        radii = np.full(1, width)
        self.arrays += [radii, voters, sums]
        self.data.radii = doubles(radii, 1)
        self.data.voters = voters_of(voters, self.space.data.references.n_rows)
        self.data.potential = Potential(<Kernel>kernel, width, power)
        self.data.tallies = doubles(
            sums, self.data.queries.n_rows * self.data.voters.n_classes, True
        )
        self.data.reduction, self.data.k = VOTES, 1

    def use_coordinates(self, coordinates, slacks not None):
        self.arrays += [coordinates, slacks]
        cdef Matrix matrix = matrix_of(coordinates)
        require(matrix.n_rows == self.data.queries.n_rows, "coordinates of other queries")
        self.data.coordinates, self.data.slacks = matrix, doubles(slacks, matrix.n_rows)


cdef class Share:
    """A finished share of a job, which owns the pairs that a radius search found."""

    cdef JobData data
    cdef Job job
    cdef object order

    def __dealloc__(self):
        free(self.data.pairs)

    @property
    def n_pairs(self):
        return self.data.n_pairs

    def place_pairs(self, offsets not None, distances, rows not None):
        cdef int64_t i, query, total = len(distances), own = 0
        cdef int64_t *starts = longs(offsets, self.data.queries.n_rows + 1)
        for i in range(self.data.n_queries):
            query = self.data.order[i]
            require(0 <= starts[query] <= starts[query + 1] <= total, "offsets out of range")
            own += starts[query + 1] - starts[query]
        require(own == self.data.n_pairs, "the offsets of another job")
        cdef double *found = doubles(distances, total, True)
        cdef int64_t *found_rows = longs(rows, total, True)
        with nogil:
            kernels.place_pairs(&self.data, starts, found, found_rows)


cdef class Structure:
    """A way to search a space. This one scores every reference, or those that it is to `choose`."""

    cdef Space space
    cdef SpaceData linked
    cdef const int32_t *chosen
    cdef int64_t n_chosen
    cdef list arrays

    def __cinit__(self, Space space not None, *arguments):
        self.space, self.linked, self.arrays = space, space.data, []

    def choose(self, rows):
        self.arrays.append(rows)
        self.chosen, self.n_chosen = ints_within(rows, 0, self.linked.references.n_rows), len(rows)

    cdef int link(self, next_twin) except -1:
        cdef int64_t n_rows = self.linked.references.n_rows
        if next_twin is not None:
            require(len(next_twin) == n_rows, "the twins of other references")
            self.arrays.append(next_twin)
            self.linked.next_twin = ints_within(next_twin, -1, n_rows)
        return 0

    cdef bint suits(self, const JobData *job):
        return job.sparse_queries == NULL

    cdef bint run(self, JobData *job) noexcept nogil:
        return kernels.scan(&self.linked, job)

    def search(self, Job job not None, order=None, int64_t part=0, int64_t n_parts=1):
        """Answer the queries in `order`, or all, from one part of the references."""
        if order is None:
            order = np.arange(job.data.queries.n_rows, dtype=np.int32)
        cdef Share share = Share()
        share.job, share.order, share.data = job, order, job.data
        share.data.order = ints_within(order, 0, job.data.queries.n_rows)
        share.data.n_queries, share.data.part, share.data.n_parts = len(order), part, n_parts
        share.data.chosen, share.data.n_chosen = self.chosen, self.n_chosen
        require(job.space is self.space and job.data.k > 0, "a job that is not ready")
        require(0 <= part < n_parts and self.suits(&share.data), "a job that does not suit")
        with nogil:
            fine = self.run(&share.data)
        self.finish(&share.data, fine)
        return share

    cdef int finish(self, JobData *share, bint fine) except -1:
        free(share.chain_sums)
        self.space.screened += share.screened
        self.space.scored += share.scored
        allocated(fine)
        return require(not share.spoilt_ballot, "ballots with a cell outside the tally")


cdef class Tree(Structure):
    """Boxes over `rows`, which are in k-d order."""

    cdef TreeData data

    def __cinit__(self, Space space not None, next_twin, rows):
        cdef int64_t n_rows = len(rows), width = self.linked.references.width
        require(n_rows > 0 and 0 < width <= MAX_TREE_FEATURES, "points that suit no tree")
        require(self.linked.norm != BITS and self.linked.base < INNER_PRODUCT, "no tree")
        self.link(next_twin)
        leaves = aligned((n_rows + LEAF_ROWS - 1) // LEAF_ROWS * LEAF_ROWS * width * 8).view("d")
        boxes = aligned(kernels.tree_nodes(n_rows) * width * 2 * BRANCHES * 8).view("d")
        self.arrays += [rows, leaves, boxes]
        self.data = TreeData(
            n_rows, ints_within(rows, 0, self.linked.references.n_rows),
            doubles(leaves, len(leaves), True), doubles(boxes, len(boxes), True),
        )
        with nogil:
            kernels.build_tree(&self.linked.references, &self.data)

    cdef bint suits(self, const JobData *job):
        return job.n_parts == 1

    cdef bint run(self, JobData *job) noexcept nogil:
        return kernels.search_tree(&self.linked, &self.data, job)


cdef class Screen(Structure):
    """Blocks of codes. `reserve` makes room for blocks, and `encode` must then fill each."""

    cdef ScreenData data
    cdef object table
    cdef int64_t block_rows, n_encoded, n_unsketched, n_rows

    def __cinit__(self, Space space not None, next_twin, int64_t width, keys, int64_t block_rows,
                  bint projected):
        require(0 < width <= MAX_CODED_FEATURES and len(keys) <= MAX_KEYS, "too many features")
        require(projected or width == self.linked.references.width, "the wrong width")
        require(self.linked.base != GIVEN and block_rows > 0, "a distance with no screen")
        require(self.linked.norm != SHARES, "a norm with no screen")
        require(self.linked.norm != BITS or not (projected or len(keys)), "keys for bits")
        require(self.linked.base != INNER_PRODUCT or not len(keys), "keys for an inner product")
        self.link(next_twin)
        self.arrays.append(keys)
        self.table, self.block_rows = np.empty(0, np.uintp), block_rows
        self.data.keys, self.data.n_keys = ints_within(keys, 0, width), len(keys)
        self.data.width, self.data.projected = width, projected
        if not projected:
            self.data.factors = self.linked.factors

    def reserve_sketches(self, centre, double scale):
        """Make room for a sketch of every reference. `sketch` must then draw each."""
        cdef int64_t n_rows = self.linked.references.n_rows, width = self.linked.references.width
        cdef int64_t n_words = n_rows * kernels.sketch_words(width)
        require(self.linked.norm == L2 and width <= MAX_CODED_FEATURES, "rows with no sketches")
        require(len(centre) == width and 1e-140 < scale < 1e140, "a frame that does not suit")
        origin, rows = np.pad(centre, (0, -width % 8)), np.empty(3 * n_rows, np.float32)
        words = aligned(4 * n_words)
        self.arrays += [origin, rows, words]
        self.data.sketches = Sketches(
            doubles(origin, len(origin)), scale, <Sketch *>address(rows, "f", 4, 3 * n_rows, True),
            <uint32_t *>address(words, "B", 1, 4 * n_words, True),
        )
        self.n_unsketched = n_rows

    def sketch(self, int64_t first, int64_t last):
        require(self.data.sketches.rows != NULL, "no room for sketches")
        require(0 <= first <= last <= self.linked.references.n_rows, "rows out of range")
        with nogil:
            fine = kernels.draw_sketches(&self.linked, &self.data.sketches, first, last)
        allocated(fine)
        self.n_unsketched -= last - first

    @property
    def n_blocks(self):
        return self.data.n_blocks

    @property
    def links_pairs(self):
        """Whether it holds every row, and its bound for a pair serves both."""
        if self.data.projected or self.linked.norm != L2 or self.linked.base == INNER_PRODUCT:
            return False
        return self.n_rows == self.linked.references.n_rows and self.linked.next_twin == NULL

    def reserve(self, int64_t n_rows):
        """Make room for this many more rows, and return the number of their first block."""
        cdef int64_t first = len(self.table), width = self.data.width
        cdef int64_t n_full = n_rows // self.block_rows, rest = n_rows % self.block_rows
        size = kernels.block_bytes(self.linked.norm, width, self.block_rows)
        memory = aligned(n_full * size + kernels.block_bytes(self.linked.norm, width, rest))
        self.arrays.append(memory)
        self.n_rows = max(self.n_rows, n_rows)
        start = <uintptr_t>address(memory, "B", 1, len(memory), True)
        starts = start + size * np.arange(n_full + (rest > 0), dtype=np.uintp)
        self.table = np.concatenate([self.table, starts])
        self.data.n_blocks = len(self.table)
        self.data.blocks = <Block **>address(self.table, "LQ", sizeof(Block *), len(self.table))
        return first

    def encode(self, coordinates, slacks, rows, int64_t first_block):
        """Fill consecutive blocks. Rows that they take become -1; outliers remain."""
        cdef Matrix points = matrix_of(coordinates)
        cdef int64_t i, n_rows = len(rows), size = self.block_rows
        cdef int64_t n_blocks = (n_rows + size - 1) // size
        require(points.n_rows == self.linked.references.n_rows, "coordinates of other references")
        require(points.width == self.data.width, "the wrong width")
        require(0 <= first_block <= self.data.n_blocks - n_blocks, "blocks out of range")
        cdef int32_t *chosen = ints_within(rows, 0, points.n_rows, True)
        cdef double *errors = doubles(slacks, points.n_rows)
        cdef bint fine = True
        with nogil:
            for i in range(n_blocks):
                fine &= kernels.encode_block(
                    self.linked.norm, &self.data, &points, errors, chosen + i * size,
                    min(size, n_rows - i * size), self.data.blocks[first_block + i],
                )
        allocated(fine)
        self.n_encoded += n_blocks

    cdef bint suits(self, const JobData *job):
        if self.data.projected and job.coordinates.width != self.data.width:
            return False
        return self.n_encoded == self.data.n_blocks and self.n_unsketched == 0

    cdef bint run(self, JobData *job) noexcept nogil:
        return kernels.search_screen(&self.linked, &self.data, job)


include "_graph.pxi"
include "_sparse.pxi"


cdef aligned(int64_t n_bytes):
    memory = np.empty(n_bytes + 64, np.uint8)
    cdef int64_t skip = -<uintptr_t>address(memory, "B", 1, n_bytes + 64) & 63
    return memory[skip : skip + n_bytes]


def is_ready(array, int64_t width):
    """Say whether `array` is a few finite rows of this width, which the kernels read as it is."""
    if type(array) is not np.ndarray or array.size > FEW_VALUES or not array.flags.carray:
        return False
    if array.ndim != 2 or array.dtype not in KERNEL_DTYPES:
        return False
    cdef Matrix matrix = matrix_of(array)
    return matrix.width == width and kernels.all_finite(&matrix)


def all_finite(points):
    cdef Matrix matrix = matrix_of(points)
    with nogil:
        finite = kernels.all_finite(&matrix)
    return finite


def column_sums(points, units, origins, stretches, bint squared):
    """Sum (points * units - origins) * stretches, or their squares, alike in any order of rows."""
    cdef Matrix matrix = matrix_of(points)
    cdef int64_t padded = (matrix.width + 7) // 8 * 8
    terms, sums = np.zeros((3, padded)), np.empty(matrix.width)
    terms[:, : matrix.width] = units, origins, stretches
    cdef double *first = doubles(terms, 3 * padded)
    cdef double *out = doubles(sums, matrix.width, True)
    with nogil:
        fine = kernels.column_sums(&matrix, first, first + padded, first + 2 * padded, squared, out)
    allocated(fine)
    return sums


def link_twins(points):
    """Return for each row the next identical one, or -1."""
    cdef Matrix matrix = matrix_of(points)
    require(matrix.n_rows < INT32_MAX, "too many rows")
    next_twin = np.empty(matrix.n_rows, np.int32)
    cdef int32_t *links = <int32_t *>address(next_twin, "i", 4, matrix.n_rows, True)
    with nogil:
        fine = kernels.link_twins(&matrix, links)
    allocated(fine)
    return next_twin


def partition(points, factors, rows, int64_t cell_rows):
    """Put `rows` in k-d order, in place."""
    cdef Matrix matrix = matrix_of(points)
    require(cell_rows > 0 and matrix.width > 0, "empty cells")
    cdef int32_t *chosen = ints_within(rows, 0, matrix.n_rows, True)
    cdef int64_t count = len(rows)
    cdef double *scales = doubles(factors, matrix.width)
    with nogil:
        fine = kernels.partition(&matrix, scales, chosen, count, cell_rows)
    allocated(fine)


def charged_sums(distances, double width, charges, out not None):
    cdef Matrix found = matrix_of(distances), held = matrix_of(charges)
    require(found.type == held.type == FLOAT64 and found.width == held.width, "unfit charges")
    cdef double *sums = doubles(out, found.n_rows * held.n_rows, True)
    with nogil:
        fine = kernels.charged_sums(&found, width, &held, sums)
    allocated(fine)


def invert(matrices not None):
    cdef int64_t n_matrices = len(matrices), count = matrices.shape[1]
    cdef float *values = <float *>address(matrices, "f", 4, n_matrices * count * count, True)
    with nogil:
        fine = kernels.invert(values, n_matrices, count)
    allocated(fine)


def bend(points, knots not None, heights not None, out not None):
    cdef Matrix matrix = matrix_of(points)
    cdef double *places = doubles(knots, matrix.width * CURVE_KNOTS)
    cdef double *values = doubles(heights, matrix.width * CURVE_KNOTS)
    cdef double *result = doubles(out, matrix.n_rows * matrix.width, True)
    with nogil:
        kernels.bend(&matrix, places, values, result)


def project(points, centre not None, axes, out not None):
    cdef Matrix matrix = matrix_of(points), directions = matrix_of(axes)
    require(0 < matrix.width == directions.width, "axes of the wrong width")
    cdef double *origin = doubles(centre, matrix.width)
    cdef double *result = doubles(out, matrix.n_rows * directions.n_rows, True)
    with nogil:
        fine = kernels.project(&matrix, origin, &directions, result)
    allocated(fine)


def project_roughly(points, centre not None, factors, panels not None, out,
                    squared_lengths not None):
    cdef Matrix matrix = matrix_of(points)
    cdef int64_t n_axes = out.shape[1], n_panels = (n_axes + PANEL_ROWS - 1) // PANEL_ROWS
    require(matrix.width > 0, "no features")
    cdef double *origin = doubles(centre, matrix.width)
    cdef double *scales = doubles(factors, matrix.width)
    cdef float *axes = <float *>address(panels, "f", 4, n_panels * matrix.width * PANEL_ROWS)
    cdef float *result = <float *>address(out, "f", 4, matrix.n_rows * n_axes, True)
    cdef double *lengths = doubles(squared_lengths, matrix.n_rows, True)
    with nogil:
        fine = kernels.project_roughly(&matrix, origin, scales, axes, n_axes, result, lengths)
    allocated(fine)


def unit_rows(points, bint centred, out not None):
    cdef Matrix matrix = matrix_of(points)
    require(matrix.width > 0, "no features")
    cdef double *result = doubles(out, matrix.n_rows * matrix.width, True)
    with nogil:
        kernels.unit_rows(&matrix, centred, result)


def perceptron_epoch(points, labels, order, weights, double margin, double rate):
    cdef Matrix matrix = matrix_of(points)
    cdef int64_t n_classes = len(weights), count = len(order)
    require(matrix.type == FLOAT64, "points that are not float64")
    cdef int64_t *classes = longs_below(labels, matrix.n_rows, n_classes)
    cdef int64_t *sweep = longs_below(order, count, matrix.n_rows)
    cdef double *planes = doubles(weights, n_classes * matrix.width, True)
    with nogil:
        n_corrections = kernels.perceptron_epoch(
            &matrix, classes, sweep, count, planes, n_classes, margin, rate
        )
    return n_corrections
