/* Look at every reference, or at those chosen. It needs no preparation, which suits small jobs. */
#pragma once

#include "common/lengths.h"
#include "dense/dense.h"
#include "search/coded_scan.h"
#include "search/leaf.h"

enum { FEWEST_QUERIES_TO_TILE = 3, SCAN_BYTES = 4 << 20, ROWS_AHEAD = 4 };
enum { ONE_SWEEP_VALUES = 2048 }; /* that cost a tile what each neighbour's displacements do */

INLINE int64_t edge_of_part(const Space *space, const Job *job, int64_t part) {
    return (job->chosen ? job->n_chosen : space->references.n_rows) * part / job->n_parts;
}

INLINE int64_t row_in_turn(const Job *job, int64_t turn) {
    return job->chosen ? job->chosen[turn] : turn;
}

static void scan_one(const Space *space, const void *nothing, Job *job, Query query,
                     Collector *collector) {
    (void)nothing;
    int64_t first = edge_of_part(space, job, job->part);
    int64_t last = edge_of_part(space, job, job->part + 1), n_scored = 0;
    for (int64_t turn = first; turn < last; turn++) {
        int64_t row = row_in_turn(job, turn);
        if (job->chosen && turn + ROWS_AHEAD < last)
            prefetch_row(&space->references, job->chosen[turn + ROWS_AHEAD]);
        if (!is_worth_scoring(space, job, row)) continue;
        double distance =
            space->base == GIVEN ? query.values[row] : inlined_distance(space, query, row);
        offer(collector, space, job, distance, row);
        n_scored++;
    }
    job->scored += n_scored;
}

/* Queries that pass over the references together, so that each leaf is read and packed once. */
typedef struct {
    int64_t count;
    Query queries[SCAN_QUERIES];
    Collector collectors[SCAN_QUERIES];
    double limits[SCAN_QUERIES];
    double roundings[SCAN_QUERIES]; /* of an inner product, in any order of summing */
    double *strip, *panels;
} Sweep;

/* Pack a leaf of the rows from turn `first`. Spare lanes repeat the last. */
static void pack_leaf(const Space *space, const Job *job, int64_t first, int64_t n_rows,
                      int32_t *rows, double *panels) {
    for (int lane = 0; lane < LEAF_ROWS; lane++)
        rows[lane] = (int32_t)row_in_turn(job, first + min_int(lane, n_rows - 1));
    for (int64_t lane = 0; lane < n_rows; lane += DENSE_LANES)
        pack_rows(&space->references, rows + lane, panels + lane * space->references.width);
}

/* Fold a tile of queries, from `i`, with packed rows. Their sums are `stride` apart. */
static void fold_packed(Norm norm, const Space *space, const Sweep *sweep, int64_t i,
                        int64_t n_rows, double *sums, int64_t stride) {
    int64_t width = space->references.width;
    for (int64_t lane = 0; lane < n_rows; lane += DENSE_LANES) {
        Lanes tile[TILE_QUERIES];
        fold_space_tile(norm, space, sweep->panels + lane * width,
                        sweep->strip + i * round_up(width, GROUP), tile);
        if (norm == PRODUCT)
            FOR_TILE(TILE_QUERIES) tile[q][v] = -tile[q][v] - sweep->roundings[i + q];
        FOR_TILE(TILE_QUERIES)
        store_doubles(sums + q * stride + lane + v * DOUBLE_LANES, tile[q][v]);
    }
}

static void sweep_leaf(Norm norm, const Space *space, Job *job, Sweep *sweep, int64_t first,
                       int64_t n_rows) {
    int32_t rows[LEAF_ROWS];
    pack_leaf(space, job, first, n_rows, rows, sweep->panels);
    double sums[TILE_QUERIES * LEAF_ROWS] = {0};
    for (int64_t i = 0; i < sweep->count; i += TILE_QUERIES) {
        fold_packed(norm, space, sweep, i, n_rows, sums, LEAF_ROWS);
        for (int64_t q = i; q < min_int(i + TILE_QUERIES, sweep->count); q++) {
            Leaf leaf = {sums + (q - i) * LEAF_ROWS, rows, n_rows, false};
            sweep->limits[q] = offer_leaf(norm, space, job, sweep->queries[q],
                                          sweep->collectors + q, leaf, sweep->limits[q]);
        }
    }
}

/* Among few short rows, most of the time would go to neighbours that are soon displaced. Such rows
 * are packed all at once, so that a query has every sum before it scores a row. */
INLINE bool suits_one_sweep(const Space *space, const Job *job, int64_t n_rows) {
    bool ranks_by_norm =
        space->base == EUCLIDEAN || space->base == SQEUCLIDEAN || is_folded_norm(space->base);
    bool all_count = !job->exclusion.mask && !job->exclusion.query_groups;
    return ranks_by_norm && all_count && job->reduction == NEAREST && job->k <= LEAF_ROWS / 2 &&
           n_rows >= 3 * LEAF_ROWS &&
           n_rows * (space->references.width + GROUP) <= ONE_SWEEP_VALUES * job->k;
}

/* Find the nearest row in each lane of the leaves. Any k of those bound the k-th sum. */
INLINE double bound_by_lanes(const double *sums, int64_t n_slots, int64_t k) {
    Doubles least[LEAF_ROWS / DOUBLE_LANES];
    memcpy(least, sums, sizeof least);
    for (int64_t first = LEAF_ROWS; first < n_slots; first += LEAF_ROWS) {
        UNROLLED for (int v = 0; v < LEAF_ROWS / DOUBLE_LANES; v++) least[v] =
            min_doubles(load_doubles(sums + first + v * DOUBLE_LANES), least[v]);
    }
    double lanes[LEAF_ROWS], farthest = 0;
    memcpy(lanes, least, sizeof lanes);
    int32_t in_order[LEAF_ROWS];
    order_lanes(lanes, in_order);
    for (int64_t i = 0; i < k; i++) farthest = larger(farthest, lanes[in_order[i]]);
    return farthest * ROUNDING_SLACK + SMALLEST_SAFE_SUM;
}

/* Gather the rows within that bound into leaves of their own, which are offered nearest first. */
static void offer_nearest(const Space *space, Job *job, Query query, Collector *collector,
                          double *sums, const int32_t *rows, int64_t n_rows) {
    int64_t n_slots = round_up(n_rows, LEAF_ROWS), count = 0;
    for (int64_t i = n_rows; i < n_slots; i++) sums[i] = INFINITY;
    double limit = bound_by_lanes(sums, n_slots, job->k), near_sums[LEAF_ROWS];
    int32_t near_rows[LEAF_ROWS];
    for (int i = 0; i < LEAF_ROWS; i++) near_sums[i] = INFINITY;
    for (int64_t first = 0; first < n_rows; first += LEAF_ROWS) {
        uint32_t hits = lanes_within(sums + first, limit) & first_lanes(n_rows - first);
        for (; hits; hits &= hits - 1, count++) {
            if (count == LEAF_ROWS) {
                Leaf full = {near_sums, near_rows, count, false};
                offer_hits(space->norm, space, job, query, collector, &full, 0, INFINITY);
                count = 0;
            }
            int64_t at = first + __builtin_ctz(hits);
            near_sums[count] = sums[at], near_rows[count] = rows[at];
        }
    }
    Leaf rest = {near_sums, near_rows, count, false};
    offer_hits(space->norm, space, job, query, collector, &rest, 0, INFINITY);
    job->screened += n_rows;
}

/* `sweep->panels` has room for all the rows, and `rows` and `sums` for whole leaves. */
static void sweep_at_once(const Space *space, Job *job, Sweep *sweep, const int32_t *rows,
                          int64_t n_rows, double *sums) {
    int64_t stride = round_up(n_rows, LEAF_ROWS);
    for (int64_t i = 0; i < sweep->count; i += TILE_QUERIES) {
        fold_packed(space->norm, space, sweep, i, n_rows, sums, stride);
        for (int64_t q = i; q < min_int(i + TILE_QUERIES, sweep->count); q++)
            offer_nearest(space, job, sweep->queries[q], sweep->collectors + q,
                          sums + (q - i) * stride, rows, n_rows);
    }
}

/* Pass over the references by their codes while that repays, and return the next turn. */
static int64_t sweep_by_codes(CodedScan *coded, const Space *space, Job *job, Sweep *sweep,
                              int64_t turn, int64_t last) {
    if (still_repays(coded))
        load_queries(coded, space, sweep->queries, sweep->collectors, sweep->count);
    for (; turn < last && still_repays(coded); turn += CODED_ROWS) {
        int32_t rows[CODED_ROWS];
        int64_t n_rows = min_int(CODED_ROWS, last - turn);
        for (int64_t r = 0; r < n_rows; r++) {
            rows[r] = (int32_t)row_in_turn(job, turn + r);
            if (job->chosen) prefetch_row(&space->references, rows[r]);
        }
        sweep_coded(coded, space, job, rows, n_rows);
    }
    return turn;
}

/* The tile adds in another order than exact_distance, so it only finds the rows to score. */
static bool scan_by_tiles(const Space *space, Job *job) {
    int64_t width = space->references.width, padded = round_up(width, GROUP);
    int64_t capacity = nearest_capacity(job), fitting = SCAN_BYTES / (8 * padded + 16 * capacity);
    int64_t size = round_up(min_int(job->n_queries, max_int(1, fitting)), TILE_QUERIES);
    size = min_int(size, SCAN_QUERIES);
    Norm norm = space->base == INNER_PRODUCT ? PRODUCT : space->norm;
    Sweep sweep;
    memset(sweep.roundings, 0, sizeof sweep.roundings);
    sweep.strip = calloc((size_t)(size * padded), sizeof *sweep.strip);
    int64_t first = edge_of_part(space, job, job->part),
            last = edge_of_part(space, job, job->part + 1);
    bool at_once = suits_one_sweep(space, job, last - first);
    int64_t n_packed = at_once ? round_up(last - first, LEAF_ROWS) : LEAF_ROWS;
    sweep.panels = allocate(n_packed * (width + TILE_QUERIES + 1), sizeof *sweep.panels);
    Ranked *storage = allocate(size * capacity, sizeof *storage);
    bool fine = sweep.strip && sweep.panels && storage;
    double *sums = fine ? sweep.panels + n_packed * width : NULL;
    int32_t *rows = fine ? (int32_t *)(sums + n_packed * TILE_QUERIES) : NULL;
    for (int64_t at = 0; fine && at_once && first + at < last; at += LEAF_ROWS)
        pack_leaf(space, job, first + at, min_int(LEAF_ROWS, last - first - at), rows + at,
                  sweep.panels + at * width);
    CodedScan *coded = NULL;
    if (!at_once && suits_coding(space, last - first)) {
        int32_t sampled[SAMPLED_FOR_CENTRE];
        for (int i = 0; i < SAMPLED_FOR_CENTRE; i++)
            sampled[i] = (int32_t)row_in_turn(job, first + scatter(i, last - first));
        coded = new_coded_scan(space, sampled);
    }
    for (int64_t done = 0; fine && done < job->n_queries; done += size) {
        sweep.count = min_int(size, job->n_queries - done);
        for (int64_t i = 0; i < sweep.count; i++) {
            int64_t query = job->order[done + i];
            sweep.queries[i] = read_query(space, &job->queries, query, sweep.strip + i * padded);
            start_collector(sweep.collectors + i, job, query, storage + i * capacity);
            if (norm == PRODUCT)
                sweep.roundings[i] = (ROUNDING_SLACK - 1) * space->longest *
                                     length_of(sweep.queries[i].values, width);
        }
        if (at_once) sweep_at_once(space, job, &sweep, rows, last - first, sums);
        int64_t turn = at_once ? last : sweep_by_codes(coded, space, job, &sweep, first, last);
        for (int64_t i = 0; i < sweep.count; i++)
            sweep.limits[i] = folded_limit(norm, space, sweep.collectors + i);
        for (; turn < last; turn += LEAF_ROWS)
            sweep_leaf(norm, space, job, &sweep, turn, min_int(LEAF_ROWS, last - turn));
        for (int64_t i = 0; i < sweep.count; i++)
            fine &= finish_collector(sweep.collectors + i, space, job);
    }
    free(sweep.strip), free(sweep.panels), free(storage), free(coded);
    return fine;
}

static bool scan(const Space *space, Job *job) {
    bool tiles = has_real_norm(space) && space->references.width <= MAX_DENSE_FEATURES;
    return tiles && job->n_queries >= FEWEST_QUERIES_TO_TILE
               ? scan_by_tiles(space, job)
               : search_each(space, NULL, job, scan_one);
}
