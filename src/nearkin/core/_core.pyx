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


include "_search.pxi"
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
