/* The references that are exactly as far as a query's k-th neighbour, but are not among its k.
 *
 * Most ties are with a k-th distance that a later offer beats, so a few wait before their ballots
 * are added to the query's tally. A chain of twins waits as one entry, and the sum of a long chain
 * is remembered for the queries that follow. */
#pragma once

#include "exclusion.h"
#include "ranking.h"

enum { WAITING_TIES = 14, CHAIN_SLOTS = 1024, CHAIN_BYTES = 1 << 20 };

typedef struct {
    uint64_t key; /* of the distance at which they tie */
    int32_t n_waiting;
    bool tallied;                  /* the query's tally is no longer zero */
    int32_t waiting[WAITING_TIES]; /* a number, or ~row for a row and all its later twins */
} Ties;

/* The ballots of the unmasked rows from one row of a chain to its end. */
struct ChainSum {
    int64_t after_start; /* one more than that row, so that zeroed memory holds no chain */
    int64_t count, lowest_group, highest_group;
    double tally[];
};

INLINE void add_ballot(Job *job, int64_t number, double sign, double *tally) {
    const Ballots *ballots = &job->ballots;
    for (int64_t i = number * ballots->n_cells; i < (number + 1) * ballots->n_cells; i++) {
        if ((uint64_t)ballots->cells[i] >= (uint64_t)ballots->width) {
            job->spoilt_ballot = true;
        } else {
            tally[ballots->cells[i]] += ballots->amounts ? sign * ballots->amounts[i] : sign;
        }
    }
}

/* Return the sum of the chain from `start`, or NULL if there is no memory for it. */
static const ChainSum *sum_chain(const Space *space, Job *job, int64_t start) {
    size_t bytes = sizeof(ChainSum) + (size_t)job->ballots.width * sizeof(double);
    int64_t n_slots = min_int(min_int(CHAIN_SLOTS, 4 * job->n_queries), CHAIN_BYTES / bytes + 1);
    if (!job->chain_sums && !(job->chain_sums = calloc((size_t)n_slots, bytes))) return NULL;
    ChainSum *sum = (ChainSum *)((char *)job->chain_sums + scatter(start, n_slots) * bytes);
    if (sum->after_start == start + 1) return sum;
    memset(sum, 0, bytes);
    *sum = (ChainSum){start + 1, 0, INT64_MAX, INT64_MIN};
    for (int64_t row = start; row >= 0; row = space->next_twin[row]) {
        int64_t number = number_of(space, row);
        if (is_masked(&job->exclusion, number)) continue;
        int64_t group = group_of(&job->exclusion, number);
        sum->lowest_group = min_int(sum->lowest_group, group);
        sum->highest_group = max_int(sum->highest_group, group);
        add_ballot(job, number, 1, sum->tally), sum->count++;
    }
    return sum;
}

/* Add a chain by its sum, unless the query's group may have rows in it that cannot be taken out. */
static bool add_chain_sum(const Space *space, Job *job, int64_t query, int64_t start) {
    const ChainSum *sum = sum_chain(space, job, start);
    if (!sum) return false;
    const Exclusion *exclusion = &job->exclusion;
    double *tally = job->tallies + query * job->ballots.width;
    int64_t own = exclusion->query_groups ? exclusion->query_groups[query] : 0;
    if (exclusion->query_groups && sum->lowest_group <= own && own <= sum->highest_group) {
        if (exclusion->reference_groups || space->numbers) return false;
        const Matrix *rows = &space->references; /* the group is the one row `own` */
        bool is_twin = !memcmp(row_at(rows, own), row_at(rows, start), (size_t)row_bytes(rows));
        if (is_twin && !is_masked(exclusion, own)) {
            if (job->ballots.amounts) return false; /* subtracting those would lose digits */
            add_ballot(job, own, -1, tally), job->counts[query]--;
        }
    }
    for (int64_t i = 0; i < job->ballots.width; i++) tally[i] += sum->tally[i];
    job->counts[query] += sum->count;
    return true;
}

static void add_chain(const Space *space, Job *job, int64_t query, int64_t row) {
    /* A sum has to be added column by column, which repays only on a chain that is longer. */
    int64_t summed_from = job->ballots.width / 8;
    for (int64_t place = 0; row >= 0; row = next_twin(space, row), place++) {
        if (place == summed_from && next_twin(space, row) >= 0 &&
            add_chain_sum(space, job, query, row))
            return;
        int64_t number = number_of(space, row);
        if (is_left_out(&job->exclusion, query, number)) continue;
        add_ballot(job, number, 1, job->tallies + query * job->ballots.width), job->counts[query]++;
    }
}

static void tally_waiting(Ties *ties, const Space *space, Job *job, int64_t query) {
    for (int i = 0; i < ties->n_waiting; i++) {
        int64_t entry = ties->waiting[i];
        if (entry < 0) {
            add_chain(space, job, query, ~entry);
        } else {
            add_ballot(job, entry, 1, job->tallies + query * job->ballots.width);
            job->counts[query]++;
        }
    }
    ties->n_waiting = 0, ties->tallied = true;
}

/* Forget the ties so far, unless they are at the distance of this key. */
INLINE void move_ties(Ties *ties, Job *job, int64_t query, uint64_t key) {
    if (key == ties->key) return;
    if (ties->tallied) {
        int64_t width = job->ballots.width;
        memset(job->tallies + query * width, 0, (size_t)width * sizeof *job->tallies);
        job->counts[query] = 0;
    }
    ties->key = key, ties->n_waiting = 0, ties->tallied = false;
}

INLINE void note_tie(Ties *ties, const Space *space, Job *job, int64_t query, uint64_t key,
                     int64_t entry) {
    move_ties(ties, job, query, key);
    if (ties->n_waiting == WAITING_TIES) tally_waiting(ties, space, job, query);
    ties->waiting[ties->n_waiting++] = (int32_t)entry;
}

/* Complete the tally for the k-th distance. Rows at infinity are not counted as ties. */
INLINE void finish_ties(Ties *ties, const Space *space, Job *job, int64_t query, Ranked last) {
    move_ties(ties, job, query, value_of(last) < INFINITY ? last.key : 0);
    if (ties->n_waiting) tally_waiting(ties, space, job, query);
}
