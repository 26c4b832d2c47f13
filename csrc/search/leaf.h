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
    return leaf.exact ? exact_distance(space, query, leaf.rows[lane])
                      : inlined_distance(space, query, leaf.rows[lane]);
}

INLINE void offer_lane(const Space *space, Job *job, Query query, Collector *collector, Leaf leaf,
                       int lane) {
    if (!is_worth_scoring(space, job, leaf.rows[lane])) return;
    offer(collector, space, job, lane_distance(space, query, leaf, lane), leaf.rows[lane]);
    job->scored++;
}

/* Set the compact potential of each lane in `hits`. Other lanes get 0, or their true term. */
INLINE void find_terms(const Space *space, Potential potential, Query query, Leaf leaf,
                       uint32_t hits, double *terms) {
    /* With such a width, a sum that lost digits is as good as 0, and one that overflowed is far. */
    bool by_roots = leaf.exact && space->base == EUCLIDEAN && potential.power >= 1 &&
                    potential.width > 1e-100 && potential.width < 1e100;
    for (int i = 0; i < LEAF_ROWS; i += DOUBLE_LANES)
        store_doubles(terms + i,
                      by_roots ? sqrt_doubles(load_doubles(leaf.sums + i)) : doubles_of(INFINITY));
    for (; !by_roots && hits; hits &= hits - 1)
        terms[__builtin_ctz(hits)] = lane_distance(space, query, leaf, __builtin_ctz(hits));
    Relative relative = relative_to(CAP, &potential, doubles_of(0));
    for (int i = 0; i < LEAF_ROWS; i += DOUBLE_LANES)
        store_doubles(terms + i,
                      compact_term(potential.kernel, &relative, load_doubles(terms + i)));
}

/* Add those terms to the query's sum for each row's class. */
NOINLINE void add_potentials(const Space *space, Job *job, Query query, int64_t query_row,
                             const Leaf *leaf, uint32_t hits) {
    const Voters voters = job->voters;
    const Exclusion exclusion = job->exclusion;
    double terms[LEAF_ROWS], *sums = job->tallies + query_row * voters.n_classes;
    find_terms(space, job->potential, query, *leaf, hits, terms);
    job->scored += __builtin_popcount(hits);
    bool all_alike = voters.n_classes == 1 && !voters.weights && !space->next_twin &&
                     !exclusion.mask && !exclusion.query_groups;
    if (all_alike && leaf->n_rows == LEAF_ROWS) {
        Doubles total = {0};
        for (int i = 0; i < LEAF_ROWS; i += DOUBLE_LANES) total += load_doubles(terms + i);
        *sums += sum_lanes(total);
        return;
    }
    for (; hits; hits &= hits - 1) {
        double term = terms[__builtin_ctz(hits)];
        for (int64_t row = leaf->rows[__builtin_ctz(hits)]; row >= 0; row = next_twin(space, row)) {
            if (is_left_out(&exclusion, query_row, number_of(space, row))) continue;
            sums[voters.labels[row]] += voters.weights ? term * voters.weights[row] : term;
        }
    }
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

INLINE double offer_lanes(Norm norm, const Space *space, Job *job, Query query,
                          Collector *collector, Leaf leaf, uint32_t hits, double limit) {
    if (limit == INFINITY && job->reduction == NEAREST) {
        /* The nearest first: they come almost sorted, and set a limit that stops the rest. */
        int32_t in_order[LEAF_ROWS];
        order_lanes(leaf.sums, in_order);
        uint32_t left = first_lanes(leaf.n_rows);
        for (int i = 0; i < LEAF_ROWS && collector->worst == INFINITY; i++) {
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

/* Out of line, as every norm's loop would otherwise hold two copies of the collector. */
NOINLINE double offer_hits(Norm norm, const Space *space, Job *job, Query query,
                           Collector *collector, const Leaf *leaf, uint32_t hits, double limit) {
    return offer_lanes(norm, space, job, query, collector, *leaf, hits, limit);
}

/* Offer the rows that are within `limit`, and return the new limit. */
INLINE double offer_leaf(Norm norm, const Space *space, Job *job, Query query, Collector *collector,
                         Leaf leaf, double limit) {
    uint32_t hits = lanes_within(leaf.sums, limit) & first_lanes(leaf.n_rows);
    job->screened += leaf.n_rows;
    if (!hits) return limit;
    if (leaf.exact && norm == L2 && !job->voters.labels) /* the usual tree gets its own copy */
        return offer_lanes(L2, space, job, query, collector, leaf, hits, limit);
    const Leaf passed = leaf; /* or taking its address would hide those constants */
    if (!job->voters.labels)
        return offer_hits(norm, space, job, query, collector, &passed, hits, limit);
    add_potentials(space, job, query, collector->query, &passed, hits);
    return limit;
}
