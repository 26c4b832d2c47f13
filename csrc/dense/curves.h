/* A function of each feature, made of straight pieces. The same bits on any CPU, in any batch. */
#pragma once

#include "common/simd.h"

/* `knots` ascend. The curve is flat beyond them. */
INLINE double height_at(double x, const double *knots, const double *heights) {
    if (!(x > knots[0])) return heights[0];
    if (x >= knots[CURVE_KNOTS - 1]) return heights[CURVE_KNOTS - 1];
    int64_t piece = 0;
    UNROLLED for (int step = CURVE_KNOTS / 2; step; step /= 2) piece +=
        -(int64_t)(x >= knots[piece + step]) & step;
    double along = (x - knots[piece]) / (knots[piece + 1] - knots[piece]);
    return heights[piece] + along * (heights[piece + 1] - heights[piece]);
}

/* `knots` and `heights` are features x CURVE_KNOTS. */
static void bend(const Matrix *points, const double *knots, const double *heights, double *out) {
    enum { ROWS = 16 }; /* that share a feature's knots while they are in the cache */
    int64_t width = points->width;
    for (int64_t first = 0; first < points->n_rows; first += ROWS, out += ROWS * width) {
        int64_t count = min_int(ROWS, points->n_rows - first);
        FOR_TYPE(points->type, widen_values, row_at(points, first), count * width, 1, out);
        for (int64_t j = 0; j < width; j++) {
            for (double *x = out + j; x < out + count * width; x += width)
                *x = height_at(*x, knots + j * CURVE_KNOTS, heights + j * CURVE_KNOTS);
        }
    }
}
