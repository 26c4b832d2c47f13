# Sparse rows, and the lists by column that search them. Part of _core.pyx.

cdef Sparse sparse_of(arrays, int64_t width) except *:
    """Check CSR arrays: float64 values, int32 columns that never descend, int64 offsets."""
    values, columns, offsets = arrays
    cdef int64_t row, i, count = len(values)
    cdef Sparse rows = Sparse(
        longs(offsets, len(offsets)), <int32_t *>address(columns, "i", 4, count),
        doubles(values, count), len(offsets) - 1, 0,
    )
    cdef bint fine = 0 <= rows.n_rows < INT32_MAX and width < INT32_MAX and rows.offsets[0] == 0
    cdef int64_t start, end
    with nogil:
        for row in range(rows.n_rows if fine else 0):
            start, end = rows.offsets[row], rows.offsets[row + 1]
            if not start <= end <= count:
                fine = False
                break
            rows.longest = max(rows.longest, end - start)
            fine &= start == end or (rows.columns[start] >= 0 and rows.columns[end - 1] < width)
            for i in range(start + 1, end):
                fine &= rows.columns[i - 1] <= rows.columns[i]
    require(fine, "sparse rows out of order or range")
    return rows


cdef padded_zeros(int64_t n_arrays, int64_t n_rows):
    cdef int64_t length = (n_rows // SPARSE_PADDING + 1) * SPARSE_PADDING
    memory = aligned(n_arrays * length * 8).view("d").reshape(n_arrays, length)
    memory.fill(0)
    return memory


cdef class SparseRows:
    """CSR arrays, measured for a BaseDistance. For cosine, `values` are scaled to unit rows."""

    cdef MeasuredRows data
    cdef readonly object values, columns, offsets, base, shape
    cdef object measures

    def __cinit__(self, arrays, int64_t width, distance):
        cdef Base base = <Base><int>distance.position
        require(base in (EUCLIDEAN, SQEUCLIDEAN, COSINE, MANHATTAN, TANIMOTO, INNER_PRODUCT),
                "a distance with no sparse kernel")
        values, self.columns, self.offsets = arrays
        self.data.entries, self.data.width, self.base = sparse_of(arrays, width), width, distance
        self.shape = self.data.entries.n_rows, width
        self.values = np.empty_like(values) if base == COSINE else values
        self.measures = padded_zeros(2, self.data.entries.n_rows)
        self.data.sizes = doubles(self.measures, self.measures.size, True)
        self.data.slacks = self.data.sizes + <int64_t>self.measures.shape[1]
        cdef double *weights = doubles(distance.weights, width)
        cdef double *units = doubles(self.values, len(values))
        with nogil:
            kernels.measure_sparse(base, weights, &self.data, units)

    def __len__(self):
        return self.data.entries.n_rows


cdef class Lists(Structure):
    """Sparse references, and their weighted values `by_column`, of which the `common` go dense.

    The space has no features, and serves to number the references.
    """

    cdef ListsData data
    cdef SparseRows rows

    def __cinit__(self, Space space not None, SparseRows rows not None, by_column, common):
        cdef int64_t place, i, n_rows = len(rows), n_common = len(common), width = rows.data.width
        cdef Sparse lists = sparse_of(by_column, n_rows)
        require(lists.n_rows == width and space.data.references.n_rows == n_rows, "bad lists")
        cdef int64_t *columns = longs_below(common, n_common, width)
        dense, places = padded_zeros(n_common, n_rows), np.full(width, -1, np.int32)
        places[common] = np.arange(n_common)
        cdef double *column
        for place in range(n_common):
            column = doubles(dense[place], dense.shape[1], True)
            for i in range(lists.offsets[columns[place]], lists.offsets[columns[place] + 1]):
                column[lists.columns[i]] = lists.values[i]
        self.rows = rows
        self.arrays += [by_column, dense, places]
        self.data = ListsData(
            <Base><int>rows.base.position, doubles(rows.base.weights, width), &rows.data,
            lists, matrix_of(dense), ints_within(places, -1, n_common),
        )

    cdef bint suits(self, const JobData *job):
        return job.sparse_queries != NULL and job.sparse_queries.width == self.rows.data.width

    cdef bint run(self, JobData *job) noexcept nogil:
        return kernels.search_lists(&self.linked, &self.data, job)

    def matrix(self, SparseRows queries not None, int64_t first, int64_t last, out not None):
        """Fill `out` with the distances of the queries from `first` up to `last`."""
        require(queries.data.width == self.rows.data.width, "queries of the wrong width")
        require(0 <= first <= last <= len(queries), "queries out of range")
        cdef double *distances = doubles(out, (last - first) * len(self.rows), True)
        with nogil:
            fine = kernels.sparse_matrix(&self.data, &queries.data, first, last, distances)
        allocated(fine)
