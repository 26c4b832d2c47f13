/* Sums down the columns whose bits do not depend on the order of the rows.
 *
 * A term below 1 is cut into pieces on ever finer grids. Each grid is so coarse that the pieces of
 * all rows add without rounding. */
#pragma once

#include "common/simd.h"

/* Sum (value * units - origins) * stretches, or its square, which must be within 1 of 0. */
static bool column_sums(const Matrix *points, const double *units, const double *origins,
                        const double *stretches, bool squared, double *sums) {
    enum { GRIDS = 3 };
    int64_t width = points->width, padded = round_up(width, GROUP);
    double *values = calloc((size_t)((1 + GRIDS) * padded), sizeof *values);
    if (!values) return false;
    double *totals = values + padded, rounders[GRIDS];
    int n_bits = ilogb((double)points->n_rows + 1) + 2;
    for (int g = 0; g < GRIDS; g++) rounders[g] = ldexp(1.5, n_bits + g * (n_bits - 53));
    for (int64_t row = 0; row < points->n_rows; row++) {
        read_row(points, row, values);
        for (int64_t j = 0; j < padded; j += DOUBLE_LANES) {
            Doubles rest = load_doubles(values + j) * load_doubles(units + j);
            rest = (rest - load_doubles(origins + j)) * load_doubles(stretches + j);
            if (squared) rest *= rest;
            UNROLLED for (int g = 0; g < GRIDS; g++) {
                Doubles piece = (rest + rounders[g]) - rounders[g];
                double *total = totals + g * padded + j;
                store_doubles(total, load_doubles(total) + piece), rest -= piece;
            }
        }
    }
    for (int64_t j = 0; j < width; j++)
        sums[j] = totals[j] + (totals[padded + j] + totals[2 * padded + j]);
    free(values);
    return true;
}
