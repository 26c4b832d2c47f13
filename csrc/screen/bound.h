/* What the codes prove about a distance. docs/architecture.md has the proof in full.
 *
 * In a block's code units, the query is v and a reference is x, with codes x^ and |x - x^| <= e_x.
 * For L2 the query has a step t of its own: v = t u, with codes u^ and |u - u^| = e_u. The tile
 * gives merit = u^.x^ - |x^|^2 / 2t, and so both
 *
 *     |v - x| + e_x + t e_u  >=  |t u^ - x^|  =  sqrt(t^2 |u^|^2 - 2 t merit)
 *     |v - x| + e_x          >=  |v - x^|     >= sqrt(|v|^2 - 2 t e_u max|x^| - 2 t merit).
 *
 * The first is tighter for a near query, and the second for a far one. For the other norms t = 1,
 * and the query is first moved to the nearest point in the range of the codes. */
#pragma once

#include "screen/block.h"

/* A hit has   size - 2 step merit <= (reach + margin)^power,   in code units, for both forms. */
typedef struct {
    double step, inverse_step;
    double sizes[2], margins[2];
    double floor;     /* no row of the block is nearer than this */
    double most_size; /* L2: the first size, with its rounding allowed for the other way */
} Bound;

/* Covers the float64 rounding of a row's position in code units. */
static const double CODE_SLACK = 1e-6;

/* Code the query for this block, unless the floor is beyond `reach`, which is in code units. */
INLINE bool encode_query(Norm norm, const Screen *screen, const Block *block,
                         const double *coordinates, double reach, double *gaps, uint32_t *words,
                         Bound *bound) {
    int64_t width = screen->width;
    Extent extent = measure_gaps(norm, coordinates, block->centre, screen->factors, block->scale,
                                 round_up(width, GROUP), gaps);
    double error = block->error + CODE_SLACK;
    if (norm != L2) {
        Coded coded = encode_gaps(norm, true, gaps, 1, width, words);
        double margin = error + coded.error - (norm == L1 ? coded.excess / ROUNDING_SLACK : 0);
        /* Float32 rounds a merit by less than this. */
        double size = coded.size - 1e-6 * 255 * (double)width;
        *bound =
            (Bound){1, 1, {size, size}, {margin, margin}, coded.excess / ROUNDING_SLACK - error, 0};
        return !(bound->floor > reach && bound->floor < INFINITY);
    }
    double nearest = reach + block->radius + error;
    if (extent.squared_length > nearest * nearest * ROUNDING_SLACK) return false;
    double step = larger(extent.step, 0.25), inverse_step = 1 / step, radius = block->radius;
    Coded coded = encode_gaps(L2, true, gaps, inverse_step, width, words);
    double own_error = step * (coded.error + CODE_SLACK);
    /* Float32 rounds 2 t merit by less than this, and float64 the rest. */
    double rounding = 1e-6 * (step * (coded.size + radius * radius + 1) + radius * radius) +
                      (ROUNDING_SLACK - 1) * extent.squared_length;
    *bound = (Bound){.step = step,
                     .inverse_step = inverse_step,
                     .sizes = {step * step * coded.size - rounding,
                               extent.squared_length - 2 * own_error * radius - rounding},
                     .margins = {error + own_error, error},
                     .most_size = step * step * coded.size + rounding};
    return true;
}

/* With Tanimoto, d = h / ((a + b + h) / 2) for h differing bits of a and b, so d limits h. */
INLINE double bit_reach(const Space *space, const Block *block, double query_bits, double reach) {
    if (space->base == HAMMING) return reach;
    return reach < 1 ? reach * (query_bits + block->radius) / (2 - reach) : INFINITY;
}

/* `size` is the number of the query's set bits. */
static bool bound_bits(const Space *space, const Block *block, double size, double reach,
                       Bound *bound) {
    *bound =
        (Bound){1, 1, {size, size}, {0, 0}, larger(size - block->radius, block->fewest - size), 0};
    return bound->floor <= bit_reach(space, block, size, reach);
}

/* The least merit of a reference within `reach`. Whatever overflowed lets everything through. */
INLINE float threshold_of(const Space *space, const Block *block, const Bound *bound,
                          double reach) {
    double first = reach + bound->margins[0], second = reach + bound->margins[1], least;
    if (space->base == INNER_PRODUCT) {
        least = -(reach + bound->sizes[0]) / bound->step;
    } else if (space->norm == L2) {
        least = larger(bound->sizes[0] - first * first, bound->sizes[1] - second * second) *
                (bound->inverse_step / 2);
    } else if (space->norm == BITS) {
        least = (bound->sizes[0] - bit_reach(space, block, bound->sizes[0], reach)) / 2;
    } else {
        least = space->norm == L1 ? (bound->sizes[0] - first) / 2 : -first;
    }
    return least > -1e20 && least < INFINITY ? (float)smaller(least - 1e-6 * fabs(least), 1e20)
                                             : -INFINITY;
}

/* The merit from which a reference is surely within a Euclidean `radius`, in code units. */
INLINE float sure_merit(const Bound *bound, double radius) {
    double inner = radius / ROUNDING_SLACK - bound->margins[0];
    double least = (bound->most_size - inner * inner) * (bound->inverse_step / 2);
    return inner > 0 && fabs(least) < 1e20 ? (float)(least + 1e-6 * fabs(least)) : INFINITY;
}

typedef struct {
    double at_least, likely;
} Estimate;

/* The distance of a hit, in code units. */
INLINE Estimate estimate_of(const Space *space, const Bound *bound, double merit) {
    Norm norm = space->norm;
    if (space->base == INNER_PRODUCT) {
        double at_least = -(bound->step * merit + bound->sizes[0]);
        return (Estimate){at_least, at_least + bound->margins[0]};
    }
    double twice = 2 * bound->step * merit;
    if (norm != L2) {
        double likely = norm == L1 ? bound->sizes[0] - twice : -merit;
        return (Estimate){likely - bound->margins[0], likely};
    }
    double likely = sqrt(larger(bound->sizes[0] - twice, 0));
    double second = sqrt(larger(bound->sizes[1] - twice, 0));
    return (Estimate){larger(likely - bound->margins[0], second - bound->margins[1]), likely};
}
