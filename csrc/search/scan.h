/* Look at every reference, or at those chosen. It needs no preparation, which suits small jobs. */
#pragma once

#include "dense/dense.h"
#include "search/leaf.h"

enum { SCAN_QUERIES = 96, FEWEST_QUERIES_TO_TILE = 3, SCAN_BYTES = 4 << 20, ROWS_AHEAD = 4 };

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
            space->base == GIVEN ? query.values[row] : exact_distance(space, query, row);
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
    double *strip, *panels;
} Sweep;

INLINE void sweep_leaf(Norm norm, const Space *space, Job *job, Sweep *sweep, int64_t first,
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
            FOR_TILE(TILE_QUERIES) store_doubles(sums[q] + lane + v * DOUBLE_LANES, tile[q][v]);
        }
        for (int64_t q = i; q < min_int(i + TILE_QUERIES, sweep->count); q++)
            sweep->limits[q] =
                offer_leaf(norm, space, job, sweep->queries[q], sweep->collectors + q,
                           (Leaf){sums[q - i], rows, n_rows, false}, sweep->limits[q]);
    }
}

/* The tile adds in another order than exact_distance, so it only finds the rows to score. */
static bool scan_by_tiles(const Space *space, Job *job) {
    int64_t width = space->references.width, padded = round_up(width, GROUP);
    int64_t capacity = nearest_capacity(job), fitting = SCAN_BYTES / (8 * padded + 16 * capacity);
    int64_t size = round_up(min_int(job->n_queries, max_int(1, fitting)), TILE_QUERIES);
    size = min_int(size, SCAN_QUERIES);
    Sweep sweep;
    sweep.strip = calloc((size_t)(size * padded), sizeof *sweep.strip);
    sweep.panels = allocate(LEAF_ROWS * width, sizeof *sweep.panels);
    Ranked *storage = allocate(size * capacity, sizeof *storage);
    bool fine = sweep.strip && sweep.panels && storage;
    int64_t last = edge_of_part(space, job, job->part + 1);
    for (int64_t done = 0; fine && done < job->n_queries; done += size) {
        sweep.count = min_int(size, job->n_queries - done);
        for (int64_t i = 0; i < sweep.count; i++) {
            int64_t query = job->order[done + i];
            sweep.queries[i] = read_query(space, &job->queries, query, sweep.strip + i * padded);
            start_collector(sweep.collectors + i, job, query, storage + i * capacity);
            sweep.limits[i] = folded_limit(space->norm, space, sweep.collectors + i);
        }
        for (int64_t turn = edge_of_part(space, job, job->part); turn < last; turn += LEAF_ROWS)
            FOR_NORM(space->norm, sweep_leaf, space, job, &sweep, turn,
                     min_int(LEAF_ROWS, last - turn));
        for (int64_t i = 0; i < sweep.count; i++)
            fine &= finish_collector(sweep.collectors + i, space, job);
    }
    free(sweep.strip), free(sweep.panels), free(storage);
    return fine;
}

static bool scan(const Space *space, Job *job) {
    bool tiles = has_real_norm(space) && space->references.width <= MAX_DENSE_FEATURES;
    return tiles && job->n_queries >= FEWEST_QUERIES_TO_TILE
               ? scan_by_tiles(space, job)
               : search_each(space, NULL, job, scan_one);
}
