/* The full matrix of distances. Lanes are references, so that rows are written in order. */
#pragma once

#include "dense/dense.h"

static bool matrix_by_pairs(const Space *space, const Matrix *queries, int64_t first, int64_t last,
                            double *distances) {
    double *values = allocate(space->references.width + GROUP, sizeof *values);
    if (!values) return false;
    int64_t slab = max_int(1, DENSE_SLAB_BYTES / (row_bytes(&space->references) + 1));
    for (; first < last; first += slab) {
        for (int64_t i = 0; i < queries->n_rows; i++) {
            Query query = read_query(space, queries, i, values);
            for (int64_t row = first; row < min_int(first + slab, last); row++)
                distances[i * space->references.n_rows + row] = exact_distance(space, query, row);
        }
    }
    free(values);
    return true;
}

/* Write the distances from `n_rows` queries, at most a tile, to references `first` up to `last`. */
static void write_tiles(const Space *space, const double *strip, int64_t n_rows,
                        const double *panels, int64_t first, int64_t last, double *distances) {
    int64_t width = space->references.width;
    for (; first < last; first += DENSE_LANES, panels += width * DENSE_LANES) {
        Lanes tile[TILE_QUERIES];
        bool doubtful = tile_distances(space, panels, strip, tile);
        int64_t n_lanes = min_int(DENSE_LANES, last - first);
        for (int64_t q = 0; q < n_rows; q++) {
            double *out = distances + q * space->references.n_rows + first;
            if (n_lanes == DENSE_LANES) {
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                    store_doubles(out + v * DOUBLE_LANES, tile[q][v]);
            } else {
                memcpy(out, tile[q], (size_t)n_lanes * sizeof *out);
            }
            Query query = {strip + q * round_up(width, GROUP), NULL};
            for (int64_t lane = 0; doubtful && lane < n_lanes; lane++)
                if (isnan(out[lane])) out[lane] = exact_distance(space, query, first + lane);
        }
    }
}

/* Fill columns `first` up to `last` of the queries' rows of the matrix. If `exact`, they get the
 * bits that a search reports, which takes longer. */
static bool matrix(const Space *space, const Matrix *queries, int64_t first, int64_t last,
                   bool exact, double *distances) {
    if (exact || !has_dense_tile(space))
        return matrix_by_pairs(space, queries, first, last, distances);
    int64_t width = queries->width, padded = round_up(width, GROUP);
    int64_t slab = round_up(min_int(last - first, DENSE_SLAB_BYTES / 8 / width), DENSE_LANES);
    double *strip = allocate((queries->n_rows + TILE_QUERIES) * padded, sizeof *strip);
    double *panels = allocate(slab * width, sizeof *panels);
    bool fine = strip && panels;
    if (fine) read_strip(queries, 0, queries->n_rows, strip);
    for (; fine && first < last; first += slab) {
        int64_t end = min_int(first + slab, last);
        for (int64_t row = first; row < end; row += DENSE_LANES)
            pack_panel(&space->references, row, panels + (row - first) * width);
        for (int64_t i = 0; i < queries->n_rows; i += TILE_QUERIES)
            write_tiles(space, strip + i * padded, min_int(TILE_QUERIES, queries->n_rows - i),
                        panels, first, end, distances + i * space->references.n_rows);
    }
    free(strip), free(panels);
    return fine;
}
