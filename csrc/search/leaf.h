/* A leaf: LEAF_ROWS references whose folded distances to a query were computed side by side. */
#pragma once

#include "search/collector.h"

typedef struct {
    const double *sums;
    const int32_t *rows;
    int64_t n_rows;
    bool exact; /* the sums were added in exact_distance's own order */
} Leaf;

/* The folded norm beyond which nothing is wanted. An overflow here only lets more through. */
INLINE double folded_limit(Norm norm, const Space *space, const Collector *collector) {
    double reach = reach_of(space, collector->worst);
    return norm == L2 ? reach * reach + DBL_MIN : reach;
}

INLINE void offer_lane(const Space *space, Job *job, Query query, Collector *collector, Leaf leaf,
                       int lane) {
    if (!is_worth_scoring(space, job, leaf.rows[lane])) return;
    double sum = leaf.sums[lane], distance;
    if (leaf.exact && space->base == EUCLIDEAN && is_safe_sum(sum)) {
        distance = sqrt(sum);
    } else if (leaf.exact && (space->base == MANHATTAN || space->base == CHEBYSHEV)) {
        distance = sum;
    } else {
        distance = inlined_distance(space, query, leaf.rows[lane]);
    }
    offer(collector, space, job, distance, leaf.rows[lane]);
    job->scored++;
}

INLINE uint32_t lanes_within(const double *sums, double limit) {
    uint32_t beyond = 0;
    UNROLLED for (int i = 0; i < LEAF_ROWS; i += DOUBLE_LANES) beyond |=
        doubles_above(load_doubles(sums + i), doubles_of(limit)) << i;
    return ~beyond;
}

/* Out of line, as every norm's loop would otherwise hold two copies of the collector. */
NOINLINE double offer_hits(Norm norm, const Space *space, Job *job, Query query,
                           Collector *collector, const Leaf *given, uint32_t hits, double limit) {
    const Leaf leaf = *given;
    uint32_t left = UINT32_MAX >> (LEAF_ROWS - leaf.n_rows);
    if (limit == INFINITY && job->reduction == NEAREST) {
        /* The nearest first: they come almost sorted, and set a limit that stops the rest. */
        _Static_assert((int)LEAF_ROWS == (int)FEW, "a leaf is ranked at once");
        int32_t tops[FEW], in_order[FEW]; /* the top half of a positive double sorts as it does */
        for (int i = 0; i < FEW; i++) tops[i] = (int32_t)(bits_of(leaf.sums[i]) >> 32);
        order_few(tops, in_order);
        for (int i = 0; i < FEW && collector->worst == INFINITY; i++) {
            int lane = in_order[i];
            if (lane < leaf.n_rows) offer_lane(space, job, query, collector, leaf, lane);
            left &= ~(1u << lane);
        }
        hits = left & lanes_within(leaf.sums, folded_limit(norm, space, collector));
    }
    for (; hits; hits &= hits - 1)
        offer_lane(space, job, query, collector, leaf, __builtin_ctz(hits));
    return folded_limit(norm, space, collector);
}

/* Offer the rows that are within `limit`, and return the new limit. */
INLINE double offer_leaf(Norm norm, const Space *space, Job *job, Query query, Collector *collector,
                         Leaf leaf, double limit) {
    uint32_t hits = lanes_within(leaf.sums, limit) & UINT32_MAX >> (LEAF_ROWS - leaf.n_rows);
    job->screened += leaf.n_rows;
    return hits ? offer_hits(norm, space, job, query, collector, &leaf, hits, limit) : limit;
}
