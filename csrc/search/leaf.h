/* A leaf: LEAF_ROWS references whose folded distances to a query were computed side by side. */
#pragma once

#include "dense/potentials.h"
#include "search/collector.h"

typedef struct {
    const double *sums;
    const int32_t *rows;
    int64_t n_rows;
    bool exact; /* the sums were added in exact_distance's own order */
} Leaf;

/* Whether a distance is its folded norm as it stands. */
INLINE bool is_folded_norm(Base base) {
    return base == MANHATTAN || base == CHEBYSHEV || base == CANBERRA;
}

/* The folded norm beyond which nothing is wanted. An overflow here only lets more through. */
INLINE double folded_limit(Norm norm, const Space *space, const Collector *collector) {
    double reach = reach_of(space, collector->worst);
    return norm == L2 ? reach * reach + DBL_MIN : reach;
}

INLINE double lane_distance(const Space *space, Query query, Leaf leaf, int lane) {
    double sum = leaf.sums[lane];
    if (leaf.exact && space->base == EUCLIDEAN && is_safe_sum(sum)) return sqrt(sum);
    if (leaf.exact && is_folded_norm(space->base)) return sum;
    return inlined_distance(space, query, leaf.rows[lane]);
}

INLINE void offer_lane(const Space *space, Job *job, Query query, Collector *collector, Leaf leaf,
                       int lane) {
    if (!is_worth_scoring(space, job, leaf.rows[lane])) return;
    offer(collector, space, job, lane_distance(space, query, leaf, lane), leaf.rows[lane]);
    job->scored++;
}

/* Add the compact potential of each row in `hits` to the query's sum for its class. */
NOINLINE void add_potentials(const Space *space, Job *job, Query query, int64_t query_row,
                             const Leaf *given, uint32_t hits) {
    const Leaf leaf = *given;
    const Voters voters = job->voters;
    const Exclusion exclusion = job->exclusion;
    double terms[LEAF_ROWS + DOUBLE_LANES], *sums = job->tallies + query_row * voters.n_classes;
    int32_t rows[LEAF_ROWS];
    int count = 0;
    for (; hits; hits &= hits - 1, count++) {
        terms[count] = lane_distance(space, query, leaf, __builtin_ctz(hits));
        rows[count] = leaf.rows[__builtin_ctz(hits)];
    }
    store_doubles(terms + count, doubles_of(0));
    Relative relative = {.exponent = exponent_of(job->potential.power),
                         .top = doubles_of(job->potential.width)};
    for (int i = 0; i < count; i += DOUBLE_LANES)
        store_doubles(terms + i,
                      compact_term(job->potential.kernel, &relative, load_doubles(terms + i)));
    for (int i = 0; i < count; i++) {
        for (int64_t row = rows[i]; row >= 0; row = next_twin(space, row)) {
            if (is_left_out(&exclusion, query_row, number_of(space, row))) continue;
            sums[voters.labels[row]] += voters.weights ? terms[i] * voters.weights[row] : terms[i];
        }
    }
    job->scored += count;
}

INLINE uint32_t lanes_within(const double *sums, double limit) {
    uint32_t beyond = 0;
    UNROLLED for (int i = 0; i < LEAF_ROWS; i += DOUBLE_LANES) beyond |=
        doubles_above(load_doubles(sums + i), doubles_of(limit)) << i;
    return ~beyond;
}

INLINE uint32_t first_lanes(int64_t count) { return UINT32_MAX >> max_int(LEAF_ROWS - count, 0); }

/* Order a leaf's lanes roughly by their sums. The top half of a positive double sorts as it does.
 */
INLINE void order_lanes(const double *sums, int32_t *in_order) {
    _Static_assert((int)LEAF_ROWS == (int)FEW, "a leaf is ranked at once");
    int32_t tops[FEW];
    for (int i = 0; i < FEW; i++) tops[i] = (int32_t)(bits_of(sums[i]) >> 32);
    order_few(tops, in_order);
}

/* Out of line, as every norm's loop would otherwise hold two copies of the collector. */
NOINLINE double offer_hits(Norm norm, const Space *space, Job *job, Query query,
                           Collector *collector, const Leaf *given, uint32_t hits, double limit) {
    const Leaf leaf = *given;
    if (job->voters.labels) {
        add_potentials(space, job, query, collector->query, given, hits);
        return limit;
    }
    uint32_t left = first_lanes(leaf.n_rows);
    if (limit == INFINITY && job->reduction == NEAREST) {
        /* The nearest first: they come almost sorted, and set a limit that stops the rest. */
        int32_t in_order[LEAF_ROWS];
        order_lanes(leaf.sums, in_order);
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
    uint32_t hits = lanes_within(leaf.sums, limit) & first_lanes(leaf.n_rows);
    job->screened += leaf.n_rows;
    return hits ? offer_hits(norm, space, job, query, collector, &leaf, hits, limit) : limit;
}
