/* Maps of rows. Those that define a metric give a row the same bits on any CPU and in any batch. */
#pragma once

#include "dense/dense.h"

enum { MAPPED_ROWS = 96 }; /* a multiple of every TILE_QUERIES */

static void read_centred(const Matrix *points, int64_t row, const double *centre, double *out) {
    read_row(points, row, out);
    for (int64_t j = 0; j < points->width; j++) out[j] -= centre[j];
}

/* out = (points - centre) axes', where each row of `axes` is an axis. */
static bool project(const Matrix *points, const double *centre, const Matrix *axes, double *out) {
    int64_t width = points->width, padded = round_up(width, GROUP), n_axes = axes->n_rows;
    int64_t n_held = round_up(min_int(MAPPED_ROWS, points->n_rows), TILE_QUERIES);
    double *strip = calloc((size_t)((n_held + 1) * padded), sizeof *strip);
    double *panel = allocate(DENSE_LANES * width, sizeof *panel);
    bool fine = strip && panel;
    for (int64_t first = 0; fine && first < points->n_rows; first += MAPPED_ROWS) {
        int64_t count = min_int(MAPPED_ROWS, points->n_rows - first);
        for (int64_t i = 0; i < count; i++)
            read_centred(points, first + i, centre, strip + i * padded);
        for (int64_t axis = 0; axis < n_axes; axis += DENSE_LANES) {
            pack_panel(axes, axis, panel);
            for (int64_t i = 0; i < count; i += TILE_QUERIES) {
                Lanes tile[TILE_QUERIES];
                fold_tile(PRODUCT, panel, strip + i * padded, width, NULL, tile);
                for (int64_t q = 0; q < min_int(TILE_QUERIES, count - i); q++)
                    memcpy(out + (first + i + q) * n_axes + axis, tile[q],
                           (size_t)min_int(DENSE_LANES, n_axes - axis) * sizeof *out);
            }
        }
    }
    free(strip), free(panel);
    return fine;
}

enum { ROUGH_RUN = 64 }; /* adding in runs keeps the bound on rounding small */

typedef Floats RoughTile[TILE_QUERIES][TILE_VECTORS];

NOINLINE void add_rough_run(const float *panel, const float *strip, int64_t width, int64_t count,
                            RoughTile totals) {
    RoughTile sums;
    FOR_TILE(TILE_QUERIES) sums[q][v] = floats_of(0);
    int64_t j = 0;
    do {
        FOR_TILE(TILE_QUERIES)
        sums[q][v] = fma_floats(load_floats(panel + j * PANEL_ROWS + v * WORD_LANES),
                                floats_of(strip[q * width + j]), sums[q][v]);
    } while (++j < count);
    FOR_TILE(TILE_QUERIES) totals[q][v] += sums[q][v];
}

/* The same in float32, for the screen, with the squared length of each centred row. Rows are
 * multiplied by `factors`, if any, once centred. `panels` is panel x feature x PANEL_ROWS axes. A
 * sum passes through ROUGH_RUN + width / ROUGH_RUN roundings.
 */
static bool project_roughly(const Matrix *points, const double *centre, const double *factors,
                            const float *panels, int64_t n_axes, float *out,
                            double *squared_lengths) {
    int64_t width = points->width, padded = round_up(width, GROUP);
    int64_t n_held = round_up(min_int(MAPPED_ROWS / 2, points->n_rows), TILE_QUERIES);
    double *values = allocate(padded, sizeof *values);
    float *strip = calloc((size_t)((n_held + 1) * width), sizeof *strip);
    bool fine = values && strip;
    for (int64_t first = 0; fine && first < points->n_rows; first += n_held) {
        int64_t count = min_int(n_held, points->n_rows - first);
        for (int64_t i = 0; i < count; i++) {
            read_centred(points, first + i, centre, values);
            for (int64_t j = 0; factors && j < width; j++) values[j] *= factors[j];
            squared_lengths[first + i] =
                fold_row(FLOAT64, PRODUCT, values, values, padded, NULL, 1, exponent_of(1));
            for (int64_t j = 0; j < width; j++) strip[i * width + j] = (float)values[j];
        }
        for (int64_t axis = 0; axis < n_axes; axis += PANEL_ROWS) {
            for (int64_t i = 0; i < count; i += TILE_QUERIES) {
                RoughTile tile;
                FOR_TILE(TILE_QUERIES) tile[q][v] = floats_of(0);
                for (int64_t j = 0; j < width; j += ROUGH_RUN)
                    add_rough_run(panels + axis * width + j * PANEL_ROWS, strip + i * width + j,
                                  width, min_int(ROUGH_RUN, width - j), tile);
                for (int64_t q = 0; q < min_int(TILE_QUERIES, count - i); q++)
                    memcpy(out + (first + i + q) * n_axes + axis, tile[q],
                           (size_t)min_int(PANEL_ROWS, n_axes - axis) * sizeof *out);
            }
        }
    }
    free(values), free(strip);
    return fine;
}

static void divide_row(double *row, int64_t width, double divisor) {
    for (int64_t j = 0; j < width; j++) row[j] /= divisor;
}

static void unit_rows(const Matrix *points, bool centred, double *out) {
    int64_t width = points->width;
    for (int64_t i = 0; i < points->n_rows; i++, out += width) {
        FOR_TYPE(points->type, widen_values, row_at(points, i), width, 1, out);
        double sum = fold_row(FLOAT64, PRODUCT, out, out, width, NULL, 1, exponent_of(1));
        if (!is_safe_sum(sum)) {
            double largest = 0;
            for (int64_t j = 0; j < width; j++) largest = larger(largest, fabs(out[j]));
            if (largest > 0) divide_row(out, width, ldexp(1, ilogb(largest)));
        }
        if (centred) { /* from the first value, so that a constant row becomes exactly zero */
            double origin = out[0], total = 0;
            for (int64_t j = 0; j < width; j++) total += out[j] -= origin;
            for (int64_t j = 0; j < width; j++) out[j] -= total / (double)width;
        }
        if (centred || !is_safe_sum(sum))
            sum = fold_row(FLOAT64, PRODUCT, out, out, width, NULL, 1, exponent_of(1));
        if (sum > 0) divide_row(out, width, sqrt(sum));
    }
}
