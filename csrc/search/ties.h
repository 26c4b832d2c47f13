/* The references that are exactly as far as a query's k-th neighbour, but are not among its k.
 *
 * Most ties are with a k-th distance that a later offer beats, so a few wait before their ballots
 * are added to the query's tally. A chain of twins waits as one entry. */
#pragma once

#include "search/ballots.h"

enum { WAITING_TIES = 14 };

typedef struct {
    uint64_t key; /* of the distance at which they tie */
    int32_t n_waiting;
    bool tallied;                  /* the query's tally is no longer zero */
    int32_t waiting[WAITING_TIES]; /* a number, or ~row for a row and all its later twins */
} Ties;

static void tally_waiting(Ties *ties, const Space *space, Job *job, int64_t query) {
    double *tally = job->tallies + query * job->ballots.width;
    for (int i = 0; i < ties->n_waiting; i++) {
        int64_t entry = ties->waiting[i];
        if (entry < 0) {
            job->counts[query] += add_chain(space, job, query, ~entry, tally);
        } else {
            add_ballot(job, entry, 1, tally);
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
