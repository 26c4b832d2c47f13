/* What the codes prove about an inner product. docs/architecture.md has the proof in full.
 *
 * A block has a centre c and s codes to a unit, so a row is x = c + (x^ + d) / s, with |d| <= e.
 * The query is q = t u, with codes u^ and |u - u^| = e_u. The tile gives merit = u^.x^, and so
 *
 *     s q.x  <=  s q.c + t merit + t e_u max|x^| + |q| e.
 */
#pragma once

#include "common/lengths.h"
#include "screen/bound.h"

/* A query's codes, which are the same for every block. */
typedef struct {
    double length, step, error;
    double slack; /* the error of its coordinates */
    uint32_t *words;
} ProductCodes;

static ProductCodes encode_product_query(const double *coordinates, int64_t width, double slack,
                                         double *gaps, uint32_t *words) {
    int64_t padded = round_up(width, GROUP);
    double length = length_of(coordinates, padded);
    memset(gaps, 0, (size_t)padded * sizeof *gaps); /* as the centre, until it is overwritten */
    double step =
        larger(measure_gaps(L2, coordinates, gaps, NULL, 1 / length, padded, gaps).step, 1e-6);
    Coded coded = encode_gaps(L2, true, gaps, 1 / step, width, words);
    return (ProductCodes){length, step * length, coded.error + CODE_SLACK, slack, words};
}

/* A hit has -(step merit + sizes[0]) <= reach, in code units.
 * Returns false if even the block's longest row is beyond `reach`. */
static bool bound_product(const Block *block, const double *coordinates, int64_t width,
                          ProductCodes query, double reach, Bound *bound) {
    double along = fold_row(FLOAT64, PRODUCT, coordinates, block->centre, round_up(width, GROUP),
                            NULL, 1, exponent_of(1));
    double error = block->error + CODE_SLACK;
    double longest = block->centre_length + (block->radius + error) / block->scale + block->slack;
    double rounding = ((ROUNDING_SLACK - 1) * query.length + query.slack) * longest;
    double sure =
        (along + rounding + query.length * block->slack) * block->scale + query.length * error;
    /* Float32 rounds a merit by less than this share of |u^| |x^|. */
    double merit_error =
        (query.error + 1e-6 * (query.length / query.step + query.error)) * block->radius;
    *bound = (Bound){.step = query.step,
                     .sizes = {sure + query.step * merit_error},
                     .margins = {query.length * error + query.step * merit_error}};
    return !(-(sure + query.length * block->radius * ROUNDING_SLACK) > reach);
}
