/* Look at every reference, or at those chosen. It needs no preparation, which suits small jobs. */
#pragma once

#include "common/lengths.h"
#include "dense/dense.h"
#include "search/coded_scan.h"
#include "search/leaf.h"

enum { FEWEST_QUERIES_TO_TILE = 3, SCAN_BYTES = 4 << 20, ROWS_AHEAD = 4 };
enum { FIRST_PASS_VALUES = 2048 }; /* that cost a tile what each neighbour's displacements do */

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
    double (*least)[LEAF_ROWS]; /* if not NULL, each query's least sum in each lane is all that is
                                   kept */
} Sweep;

static void sweep_leaf(Norm norm, const Space *space, Job *job, Sweep *sweep, int64_t first,
                       int64_t n_rows) {
    int64_t width = space->references.width, padded = round_up(width, GROUP);
    int32_t rows[LEAF_ROWS];
    for (int lane = 0; lane < LEAF_ROWS; lane++)
        rows[lane] = (int32_t)row_in_turn(job, first + min_int(lane, n_rows - 1));
    for (int64_t lane = 0; lane < n_rows; lane += DENSE_LANES)
        pack_rows(&space->references, rows + lane, sweep->panels + lane * width);
    double sums[TILE_QUERIES][LEAF_ROWS] = {0};
    for (int64_t i = 0; i < sweep->count; i += TILE_QUERIES) {
        for (int64_t lane = 0; lane < n_rows; lane += DENSE_LANES) {
            Lanes tile[TILE_QUERIES];
            fold_space_tile(norm, space, sweep->panels + lane * width, sweep->strip + i * padded,
                            tile);
            if (norm == PRODUCT)
                FOR_TILE(TILE_QUERIES) tile[q][v] = -tile[q][v] - sweep->roundings[i + q];
            FOR_TILE(TILE_QUERIES) store_doubles(sums[q] + lane + v * DOUBLE_LANES, tile[q][v]);
        }
        for (int64_t q = i; q < min_int(i + TILE_QUERIES, sweep->count); q++) {
            if (sweep->least) {
                for (int lane = 0; lane < LEAF_ROWS; lane += DOUBLE_LANES)
                    store_doubles(sweep->least[q] + lane,
                                  min_doubles(load_doubles(sums[q - i] + lane),
                                              load_doubles(sweep->least[q] + lane)));
                continue;
            }
            double limit = offer_leaf(norm, space, job, sweep->queries[q], sweep->collectors + q,
                                      (Leaf){sums[q - i], rows, n_rows, false}, sweep->limits[q]);
            sweep->limits[q] = smaller(limit, sweep->limits[q]);
        }
    }
}

/* Among few short rows, most of the time would go to neighbours that are soon displaced. A first
 * pass finds the nearest row in each lane of the leaves. Any k of those bound the k-th distance. */
static void limit_by_first_pass(const Space *space, Job *job, Sweep *sweep, int64_t first,
                                int64_t last) {
    bool ranks_by_norm =
        space->base == EUCLIDEAN || space->base == SQEUCLIDEAN || is_folded_norm(space->base);
    bool all_count = !job->exclusion.mask && !job->exclusion.query_groups;
    bool repays = job->reduction == NEAREST && job->k <= LEAF_ROWS / 2 &&
                  last - first >= 3 * LEAF_ROWS &&
                  (last - first) * (space->references.width + GROUP) <= FIRST_PASS_VALUES * job->k;
    if (!(ranks_by_norm && all_count && repays)) return;
    double (*least)[LEAF_ROWS] = sweep->least = allocate(sweep->count, sizeof *least);
    if (!least) return;
    for (int64_t q = 0; q < sweep->count; q++)
        for (int lane = 0; lane < LEAF_ROWS; lane++) least[q][lane] = INFINITY;
    for (; first + LEAF_ROWS <= last; first += LEAF_ROWS)
        sweep_leaf(space->norm, space, job, sweep, first, LEAF_ROWS);
    for (int64_t q = 0; q < sweep->count; q++) {
        int32_t tops[FEW], in_order[FEW];
        for (int lane = 0; lane < FEW; lane++)
            tops[lane] = (int32_t)(bits_of(least[q][lane]) >> 32);
        order_few(tops, in_order);
        double farthest = 0;
        for (int64_t i = 0; i < job->k; i++) farthest = larger(farthest, least[q][in_order[i]]);
        sweep->limits[q] = smaller(farthest * ROUNDING_SLACK + SMALLEST_SAFE_SUM, sweep->limits[q]);
    }
    free(least), sweep->least = NULL;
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
    sweep.least = NULL;
    memset(sweep.roundings, 0, sizeof sweep.roundings);
    sweep.strip = calloc((size_t)(size * padded), sizeof *sweep.strip);
    sweep.panels = allocate(LEAF_ROWS * width, sizeof *sweep.panels);
    Ranked *storage = allocate(size * capacity, sizeof *storage);
    bool fine = sweep.strip && sweep.panels && storage;
    int64_t first = edge_of_part(space, job, job->part),
            last = edge_of_part(space, job, job->part + 1);
    CodedScan *coded = NULL;
    if (suits_coding(space, min_int(size, job->n_queries), last - first)) {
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
        int64_t turn = sweep_by_codes(coded, space, job, &sweep, first, last);
        for (int64_t i = 0; i < sweep.count; i++)
            sweep.limits[i] = folded_limit(norm, space, sweep.collectors + i);
        if (turn == first) limit_by_first_pass(space, job, &sweep, first, last);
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
