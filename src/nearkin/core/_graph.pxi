# The search of all references among themselves. Part of _core.pyx.

cdef class Graph:
    """The lists of candidates for a job whose queries are the references, and that has limits.

    Calls of `link` may run at once if they share no block.
    """

    cdef GraphData data
    cdef Screen screen
    cdef Job job
    cdef list arrays

    def __cinit__(self, Screen screen not None, Job job not None, int64_t capacity, double unit):
        cdef int64_t n_rows = screen.linked.references.n_rows
        require(job.space is screen.space and job.data.resumes, "a job that is not ready")
        require(job.data.queries.n_rows == n_rows and 0 < capacity < 2**20, "no graph to find")
        require(screen.links_pairs and screen.suits(&job.data), "a screen with no graph")
        lists, lengths = np.empty(n_rows * capacity, np.int64), np.zeros(n_rows, np.int32)
        reaches = np.empty(n_rows)
        self.screen, self.job, self.arrays = screen, job, [lists, lengths, reaches]
        self.data = GraphData(
            <Candidate *>longs(lists, len(lists), True), capacity,
            <int32_t *>address(lengths, "i", 4, n_rows, True), doubles(reaches, n_rows, True), unit,
        )
        kernels.start_graph(&screen.linked, &job.data, &self.data)

    def link(self, visitors, hosts):
        """Screen the pairs between two ranges of blocks. A range with itself comes last."""
        cdef Span first = Span(visitors.start, visitors.stop), second = Span(hosts.start, hosts.stop)
        cdef JobData share = self.job.data
        cdef int64_t n_blocks = self.screen.data.n_blocks
        require(
            0 <= first.first <= second.first and max(first.last, second.last) <= n_blocks,
            "blocks out of range",
        )
        with nogil:
            fine = kernels.link_blocks(
                &self.screen.linked, &self.screen.data, &self.data, &share, first, second
            )
        self.screen.finish(&share, fine)
