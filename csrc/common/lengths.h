/* The lengths of rows, which cosine divides by and the bound on an inner product rests on. */
#pragma once

#include "common/exact.h"

INLINE double squared_length(const double *values, int64_t width, const double *weights) {
    Exponent one = exponent_of(1);
    return weights ? fold_row(FLOAT64, PRODUCT, values, values, width, weights, 1, one)
                   : fold_row(FLOAT64, PRODUCT, values, values, width, NULL, 1, one);
}

/* At least a row's length, even if its squares underflow. */
INLINE double length_of(const double *values, int64_t width) {
    return sqrt(squared_length(values, width, NULL) + SMALLEST_SAFE_SUM);
}

/* Set the scale that gives each row length 1 under `weights`, or 0 for a row of zeros. Where
 * squares overflow it is NaN, and where they underflow infinite; those rows are counted. */
static bool measure_rows(const Matrix *points, const double *weights, double *scales,
                         int64_t *n_extreme) {
    int64_t width = points->width;
    double *values = allocate(width + GROUP, sizeof *values);
    if (!values) return false;
    for (int64_t i = 0; i < points->n_rows; i++) {
        read_row(points, i, values);
        double sum = squared_length(values, width, weights);
        /* A feature of weight 0 must not overflow either, once it is scaled. */
        double whole = weights ? squared_length(values, width, NULL) : sum;
        bool counts = false;
        for (int64_t j = 0; sum <= SMALLEST_SAFE_SUM && j < width; j++)
            counts |= values[j] != 0 && (!weights || weights[j] != 0);
        scales[i] = !(larger(whole, sum) < LARGEST_SAFE_SUM) ? NAN
                    : sum > SMALLEST_SAFE_SUM                ? 1 / sqrt(sum)
                    : counts                                 ? INFINITY
                                                             : 0;
        *n_extreme += !(scales[i] < INFINITY);
    }
    free(values);
    return true;
}
