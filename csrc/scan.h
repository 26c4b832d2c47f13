/* Score every reference. It needs no preparation, which suits small jobs. */
#pragma once

#include "collector.h"

static void scan_one(const Space *space, const void *nothing, Job *job, Query query,
                     Collector *collector) {
    (void)nothing;
    int64_t n_rows = space->references.n_rows;
    int64_t first = n_rows * job->part / job->n_parts;
    int64_t last = n_rows * (job->part + 1) / job->n_parts;
    for (int64_t row = first; row < last; row++) {
        double distance =
            space->base == GIVEN ? query.values[row] : exact_distance(space, query, row);
        offer(collector, space, job, distance, row);
    }
    job->scored += last - first;
}

static bool scan(const Space *space, Job *job) { return search_each(space, NULL, job, scan_one); }
