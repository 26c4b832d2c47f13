/* Add references' ballots to a tally. The sum of a chain of twins is remembered for later queries.
 */
#pragma once

#include "common/exclusion.h"
#include "common/ranking.h"

enum { CHAIN_SLOTS = 1024, CHAIN_BYTES = 1 << 20 };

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

/* Add a chain by its sum, unless the query's group may have rows in it that cannot be taken out.
 * Return the rows added, or -1. */
static int64_t add_chain_sum(const Space *space, Job *job, int64_t query, int64_t start,
                             double *tally) {
    const ChainSum *sum = sum_chain(space, job, start);
    if (!sum) return -1;
    const Exclusion *exclusion = &job->exclusion;
    int64_t count = sum->count;
    int64_t own = exclusion->query_groups ? exclusion->query_groups[query] : 0;
    if (exclusion->query_groups && sum->lowest_group <= own && own <= sum->highest_group) {
        if (exclusion->reference_groups || space->numbers) return -1;
        const Matrix *rows = &space->references; /* the group is the one row `own` */
        bool is_twin = !memcmp(row_at(rows, own), row_at(rows, start), (size_t)row_bytes(rows));
        if (is_twin && !is_masked(exclusion, own)) {
            if (job->ballots.amounts) return -1; /* subtracting those would lose digits */
            add_ballot(job, own, -1, tally), count--;
        }
    }
    for (int64_t i = 0; i < job->ballots.width; i++) tally[i] += sum->tally[i];
    return count;
}

/* Add a row and its later twins, but for those left out, and return how many were added. */
static int64_t add_chain(const Space *space, Job *job, int64_t query, int64_t row, double *tally) {
    /* A sum has to be added column by column, which repays only on a chain that is longer. */
    int64_t summed_from = job->ballots.width / 8, count = 0;
    for (int64_t place = 0; row >= 0; row = next_twin(space, row), place++) {
        if (place == summed_from && next_twin(space, row) >= 0) {
            int64_t rest = add_chain_sum(space, job, query, row, tally);
            if (rest >= 0) return count + rest;
        }
        int64_t number = number_of(space, row);
        if (!is_left_out(&job->exclusion, query, number))
            add_ballot(job, number, 1, tally), count++;
    }
    return count;
}
