# A search, its shares, and the structures that answer it. Part of _core.pyx.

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
