# The votes of listed neighbours. Part of _core.pyx.
#
# A neighbour adds its ballot, times its strength, to a query's totals. Where references tie for
# the last places, the strengths of those places are pooled, and each such reference gets an equal
# part, whether it is listed or only counted. So no total depends on the order of the references.

cimport cython
from libc.math cimport INFINITY

# Totals that are nearer than this differ only by the order in which they were added up.
cdef double EQUAL = 1 - 1e-12


@cython.final
cdef class Poll:
    """The neighbours of some queries, the strength of each, and the rules for ties."""

    cdef int64_t n_queries, k, n_slots, width
    cdef double *distances
    cdef double *strengths
    cdef double *unlisted
    cdef double *amounts
    cdef int64_t *rows
    cdef int64_t *n_unlisted
    cdef int64_t *cells
    cdef bint shared, by_nearest, stray_cell
    cdef tuple arrays
    cdef readonly int64_t n_silent  # the queries that `totals` found no vote for

    def __cinit__(self, neighbors, strengths, ballots, bint shared, bint by_nearest):
        distances, rows, n_unlisted, unlisted = neighbors
        cells, amounts, self.width = ballots
        self.arrays = distances, rows, n_unlisted, unlisted, strengths, cells, amounts
        self.shared, self.by_nearest = shared, by_nearest
        self.n_queries, self.k = rows.shape
        self.n_slots = cells.shape[1]
        cdef int64_t at, n_references = len(cells), n_listed = self.n_queries * self.k
        require(self.k > 0 and self.n_slots > 0 and self.width > 0, "an empty poll")
        require(distances is not None and (n_unlisted is None) == (unlisted is None), "half a poll")
        self.distances, self.rows = doubles(distances, n_listed), longs(rows, n_listed)
        self.strengths = doubles(strengths, n_listed)
        self.n_unlisted = longs(n_unlisted, self.n_queries)
        self.unlisted = doubles(unlisted, self.n_queries * self.width)
        self.cells = longs(cells, n_references * self.n_slots)
        self.amounts = doubles(amounts, n_references * self.n_slots)
        cdef bint inside = True
        for at in range(n_listed):
            inside &= self.rows[at] < n_references
        require(inside, "an index out of range")

    def totals(self):
        """Return the sum of the ballots that each query gets: queries x cells."""
        result = np.zeros((self.n_queries, self.width))
        cdef double *totals = doubles(result, self.n_queries * self.width, True)
        cdef int64_t query
        with nogil:
            self.n_silent = 0
            for query in range(self.n_queries):
                add_up(self, query, totals + query * self.width)
                self.n_silent += are_zeros(totals + query * self.width, self.width)
        require(not self.stray_cell, "a ballot out of range")
        return result

    def running_errors(self, int64_t output, int64_t start, int64_t stop, truth):
        """Score the votes of the first 1, 2, 3... neighbours, for the classes `start` to `stop`.

        Returns 1 where a vote misses the class `truth`, and its Brier score: 2 x queries x k.
        """
        require(0 <= output < self.n_slots and 0 <= start < stop <= self.width, "no such output")
        longs_below(truth, self.n_queries, stop - start)
        return Sweep(self, output, output + 1, start, stop).losses(truth, None)

    def running_squares(self, truth not None, fallback not None):
        """Return the squared errors of the means of the first 1, 2, 3... neighbours, likewise.

        Cell 0 is the weight, and the others are weighted values. `fallback` stands for no mean.
        """
        return Sweep(self, 0, self.n_slots, 0, self.width).losses(truth, fallback)


cdef inline bint are_zeros(double *values, int64_t count) noexcept nogil:
    while count and values[count - 1] == 0:
        count -= 1
    return count == 0


cdef inline double strength_at(Poll poll, int64_t at) noexcept nogil:
    """Padding has no say, nor has a reference at an infinite distance."""
    if poll.rows[at] < 0 or not poll.distances[at] < INFINITY:
        return 0
    return poll.strengths[at] if poll.strengths else 1


cdef inline int64_t cell_at(Poll poll, int64_t at, int64_t slot) noexcept nogil:
    cdef int64_t cell = poll.cells[poll.rows[at] * poll.n_slots + slot]
    if 0 <= cell < poll.width:
        return cell
    poll.stray_cell = True
    return 0


cdef inline double amount_at(Poll poll, int64_t at, int64_t slot) noexcept nogil:
    return poll.amounts[poll.rows[at] * poll.n_slots + slot] if poll.amounts else 1


cdef inline int64_t count_unlisted(Poll poll, int64_t query) noexcept nogil:
    return poll.n_unlisted[query] if poll.n_unlisted else 0


cdef inline void cast(Poll poll, int64_t at, double strength, double *totals) noexcept nogil:
    cdef int64_t slot
    if strength > 0 and poll.rows[at] >= 0:
        for slot in range(poll.n_slots):
            totals[cell_at(poll, at, slot)] += strength * amount_at(poll, at, slot)


cdef void add_up(Poll poll, int64_t query, double *totals) noexcept nogil:
    cdef int64_t at, cell, first = query * poll.k, last = first + poll.k - 1, end = last + 1
    cdef double n_tied = count_unlisted(poll, query), pooled = 0
    if n_tied == 0:
        for at in range(first, end):
            cast(poll, at, strength_at(poll, at), totals)
        return
    while end > first and poll.distances[end - 1] == poll.distances[last]:
        end -= 1
        cast(poll, end, 1, totals)
        pooled += strength_at(poll, end)
        n_tied += 1
    # Dividing last keeps whole votes whole, so that a draw between classes is exact.
    for cell in range(poll.width):
        totals[cell] = (totals[cell] + poll.unlisted[query * poll.width + cell]) * pooled
    for at in range(first, end):
        cast(poll, at, strength_at(poll, at) * n_tied, totals)
    for cell in range(poll.width):
        totals[cell] /= n_tied


def elect(totals not None, int64_t output, int64_t start, int64_t stop, Poll poll=None):
    """Turn columns `start` to `stop` of `totals` into shares, and return each query's winner.

    A draw goes to the first class, unless the poll says otherwise. No votes give -1.
    """
    cdef int64_t n_queries, width, query, cell, n_winners, n_classes = stop - start
    n_queries, width = totals.shape
    require(0 <= start < stop <= width, "no such output")
    require(poll is None or (poll.n_queries == n_queries and 0 <= output < poll.n_slots), "no poll")
    result = np.empty(n_queries, np.int64)
    cdef int64_t *winners = longs(result, n_queries, True)
    cdef double *table = doubles(totals, n_queries * width, True)
    cdef double *votes
    cdef double most, enough, total
    cdef bint rounds = poll is None or poll.shared
    cdef bint by_nearest = poll is not None and poll.by_nearest
    with nogil:
        for query in range(n_queries):
            votes, most, total, n_winners = table + query * width + start, 0, 0, 0
            for cell in range(n_classes):
                most = max(most, votes[cell])
                total += votes[cell]
            winners[query] = -1
            if not most > 0:
                continue
            enough = most * EQUAL if rounds else most
            for cell in range(n_classes - 1, -1, -1):
                if votes[cell] >= enough:
                    votes[cell], winners[query], n_winners = most, cell, n_winners + 1
            for cell in range(n_classes):
                votes[cell] /= total
            if by_nearest and n_winners > 1:
                cell = nearest_winner(poll, query, output, votes, start, stop, winners[query])
                winners[query] = cell
    return result


cdef int64_t nearest_winner(
    Poll poll, int64_t query, int64_t output, double *shares, int64_t start, int64_t stop,
    int64_t first_winner,
) noexcept nogil:
    """Of the classes that draw, the one with the nearest voter; of several such, the first."""
    cdef int64_t at, cell, winner = -1, end = (query + 1) * poll.k
    cdef double reach = INFINITY
    for at in range(query * poll.k, end):
        if poll.distances[at] > reach:
            break
        if strength_at(poll, at) == 0 or amount_at(poll, at, output) == 0:
            continue
        cell = cell_at(poll, at, output) - start
        if 0 <= cell < stop - start and shares[cell] == shares[first_winner]:
            if not poll.shared:
                return cell
            winner, reach = cell if winner < 0 else min(winner, cell), poll.distances[at]
    if winner < 0 or (count_unlisted(poll, query) and reach == poll.distances[end - 1]):
        return first_winner  # each of them has its nearest voter among those tied for last
    return winner


@cython.final
cdef class Sweep:
    """Goes through a query's neighbours once, a run of equally distant ones at a time.

    After each place, a cell's total is `settled[cell] + part * run[cell]`, where `part` is the
    strength of the run's places so far, divided among all its members.
    """

    cdef Poll poll
    cdef int64_t first_slot, last_slot, start, stop, n_in_run, leader
    cdef double total, squares
    cdef double *settled
    cdef double *run
    cdef int64_t *in_run  # the cells that the run adds to
    cdef int64_t *is_in_run
    cdef int64_t *met  # the place at which each cell was first voted for, or -1
    cdef tuple arrays

    def __cinit__(self, Poll poll, first_slot, last_slot, start, stop):
        self.poll, self.first_slot, self.last_slot = poll, first_slot, last_slot
        self.start, self.stop = start, stop
        sums, marks = np.zeros(2 * poll.width), np.zeros(3 * poll.width, np.int64)
        self.arrays = sums, marks
        self.settled, self.met = doubles(sums, len(sums), True), longs(marks, len(marks), True)
        self.run, self.in_run = self.settled + poll.width, self.met + poll.width
        self.is_in_run = self.in_run + poll.width

    cdef losses(self, truth, fallback):
        cdef Poll poll = self.poll
        cdef int64_t query, at, first, end, n_listed = poll.n_queries * poll.k
        result = np.zeros((2, poll.n_queries, poll.k))
        cdef double *out = doubles(result, 2 * n_listed, True)
        cdef double *means = doubles(fallback, poll.width - 1)
        cdef int64_t *classes = NULL if fallback is not None else longs(truth, poll.n_queries)
        cdef double *values = NULL
        if fallback is not None:
            values = doubles(truth, poll.n_queries * (poll.width - 1))
        cdef double pooled, part, n_members
        with nogil:
            for query in range(poll.n_queries):
                self.restart()
                end = query * poll.k
                while end < (query + 1) * poll.k:
                    first, pooled, part = end, 0, 0
                    n_members = self.gather(query, first, &end)
                    for at in range(first, end):
                        pooled += strength_at(poll, at)
                        part = pooled / n_members
                        if classes:
                            self.score_vote(part, first, self.start + classes[query], out + at,
                                            out + n_listed + at)
                        else:
                            out[at] = self.score_mean(part, values + query * (poll.width - 1), means)
                    self.settle(part, first)
        require(not poll.stray_cell, "a ballot out of range")
        return result

    cdef void restart(self) noexcept nogil:
        cdef int64_t cell
        self.total, self.squares, self.leader = 0, 0, -1
        for cell in range(self.start, self.stop):
            self.settled[cell], self.met[cell] = 0, -1

    cdef void add(self, int64_t cell, double amount) noexcept nogil:
        if amount != 0 and not self.is_in_run[cell]:
            self.in_run[self.n_in_run], self.is_in_run[cell] = cell, True
            self.n_in_run += 1
        self.run[cell] += amount

    cdef double gather(self, int64_t query, int64_t first, int64_t *end) noexcept nogil:
        """Add up the ballots of the run that starts at `first`. Set its `end`; return its size."""
        cdef int64_t at = first, slot, cell, stop = (query + 1) * self.poll.k
        while at == first or (
            self.poll.shared and at < stop and self.poll.distances[at] == self.poll.distances[first]
        ):
            for slot in range(self.first_slot, self.last_slot if self.poll.rows[at] >= 0 else 0):
                self.add(cell_at(self.poll, at, slot), amount_at(self.poll, at, slot))
            at += 1
        end[0] = at
        if at < stop or not count_unlisted(self.poll, query):
            return at - first
        for cell in range(self.start, self.stop):
            self.add(cell, self.poll.unlisted[query * self.poll.width + cell])
        return at - first + count_unlisted(self.poll, query)

    cdef int64_t lead(self, double part, int64_t place) noexcept nogil:
        """Return the winning cell. Only the last leader and the run's cells can be."""
        cdef int64_t i, cell, leader = self.leader
        cdef double ours, theirs, equal = EQUAL if self.poll.shared else 1
        for i in range(self.n_in_run if part > 0 else 0):
            cell = self.in_run[i]
            if leader >= 0:
                ours = self.settled[cell] + part * self.run[cell]
                theirs = self.settled[leader] + part * self.run[leader]
                if ours < theirs * equal:
                    continue
                if theirs >= ours * equal and not self.wins_draw(cell, leader, place):
                    continue
            leader = cell
        return leader

    cdef bint wins_draw(self, int64_t cell, int64_t rival, int64_t place) noexcept nogil:
        cdef int64_t ours = place if self.met[cell] < 0 else self.met[cell]
        cdef int64_t theirs = place if self.met[rival] < 0 else self.met[rival]
        return ours < theirs if self.poll.by_nearest and ours != theirs else cell < rival

    cdef void add_run(self, double part, double *total, double *squares) noexcept nogil:
        cdef int64_t i
        cdef double gain
        for i in range(self.n_in_run):
            gain = part * self.run[self.in_run[i]]
            total[0] += gain
            squares[0] += gain * (2 * self.settled[self.in_run[i]] + gain)

    cdef void score_vote(
        self, double part, int64_t place, int64_t truth, double *wrong, double *brier
    ) noexcept nogil:
        cdef double total = self.total, squares = self.squares
        cdef double own = self.settled[truth] + part * self.run[truth]
        self.add_run(part, &total, &squares)
        wrong[0] = self.lead(part, place) != truth
        brier[0] = 1 + (squares / total - 2 * own) / total if total > 0 else 1

    cdef double score_mean(self, double part, double *truth, double *fallback) noexcept nogil:
        cdef int64_t cell, n_outputs = self.poll.width - 1
        cdef double mean, squares = 0, weight = self.settled[0] + part * self.run[0]
        for cell in range(1, n_outputs + 1):
            mean = fallback[cell - 1]
            if weight > 0:
                mean = (self.settled[cell] + part * self.run[cell]) / weight
            squares += (mean - truth[cell - 1]) * (mean - truth[cell - 1])
        return squares / n_outputs

    cdef void settle(self, double part, int64_t place) noexcept nogil:
        cdef int64_t i, cell
        self.leader = self.lead(part, place)
        self.add_run(part, &self.total, &self.squares)
        for i in range(self.n_in_run):
            cell = self.in_run[i]
            self.settled[cell] += part * self.run[cell]
            self.run[cell], self.is_in_run[cell] = 0, False
            if part > 0 and self.met[cell] < 0:
                self.met[cell] = place
        self.n_in_run = 0
