/* Every distance between a panel of rows, one to a lane, and a strip of rows that are broadcast.
 * Differences are direct and summed feature by feature, so a result does not depend on the batch.
 */
#pragma once

#include "common/exact.h"
#include "common/tile.h"

enum {
    DENSE_LANES = TILE_VECTORS * DOUBLE_LANES,
    DENSE_RUN = 4096, /* features added in a row; a sum of twice as many might be off by 1e-12 */
    MAX_DENSE_FEATURES = 1 << 15,
    DENSE_SLAB_BYTES = 160 << 10,
};

typedef Doubles Lanes[TILE_VECTORS];

INLINE void pack_typed(ValueType type, const Matrix *points, const int32_t *chosen, double *panel) {
    const void *rows[DENSE_LANES];
    for (int lane = 0; lane < DENSE_LANES; lane++) rows[lane] = row_at(points, chosen[lane]);
    for (int64_t j = 0; j < points->width; j++) {
        _Pragma("GCC unroll 8") for (int lane = 0; lane < DENSE_LANES; lane++)
            panel[j * DENSE_LANES + lane] = value_at(type, rows[lane], j);
    }
}

/* Pack DENSE_LANES chosen rows, feature by feature. */
static void pack_rows(const Matrix *points, const int32_t *chosen, double *panel) {
    FOR_TYPE(points->type, pack_typed, points, chosen, panel);
    if (!points->scales) return;
    double scales[DENSE_LANES];
    for (int lane = 0; lane < DENSE_LANES; lane++) scales[lane] = points->scales[chosen[lane]];
    for (int64_t i = 0; i < points->width * DENSE_LANES; i += DOUBLE_LANES)
        store_doubles(panel + i, load_doubles(panel + i) * load_doubles(scales + i % DENSE_LANES));
}

/* Pack up to DENSE_LANES rows from `first`. Spare lanes repeat the last. */
static void pack_panel(const Matrix *points, int64_t first, double *panel) {
    Matrix rest = {row_at(points, first), points->n_rows - first, points->width, points->type,
                   points->scales ? points->scales + first : NULL};
    int32_t chosen[DENSE_LANES];
    for (int lane = 0; lane < DENSE_LANES; lane++)
        chosen[lane] = (int32_t)min_int(lane, rest.n_rows - 1);
    pack_rows(&rest, chosen, panel);
}

/* Read rows for broadcasting, with zero rows up to a whole tile. */
static void read_strip(const Matrix *points, int64_t first, int64_t count, double *strip) {
    int64_t padded = round_up(points->width, GROUP);
    for (int64_t i = 0; i < count; i++) read_row(points, first + i, strip + i * padded);
    int64_t n_spare = round_up(count, TILE_QUERIES) - count;
    memset(strip + count * padded, 0, (size_t)(n_spare * padded) * sizeof *strip);
}

/* Fold TILE_QUERIES rows of a strip with a panel. PRODUCT is not fused, to match on every CPU. */
INLINE void fold_tile(Norm norm, const double *panel, const double *strip, int64_t width,
                      const double *weights, Lanes *out) {
    int64_t padded = round_up(width, GROUP), j = 0;
    do {
        int64_t start = j, end = norm == L2 || norm == L1 || norm == SHARES
                                     ? min_int(j + DENSE_RUN, width)
                                     : width;
        Lanes sums[TILE_QUERIES];
        FOR_TILE(TILE_QUERIES) sums[q][v] = doubles_of(0);
        do {
            FOR_TILE(TILE_QUERIES)
            sums[q][v] =
                fold_feature(norm, norm != PRODUCT, sums[q][v], doubles_of(strip[q * padded + j]),
                             load_doubles(panel + j * DENSE_LANES + v * DOUBLE_LANES), weights, j);
        } while (++j < end);
        if (start) {
            __asm__("" : : "r"(out) : "memory"); /* the registers are better spent on the run */
            FOR_TILE(TILE_QUERIES) sums[q][v] += out[q][v];
        }
        FOR_TILE(TILE_QUERIES) out[q][v] = sums[q][v];
    } while (j < width);
}

INLINE void fold_weighted_tile(Norm norm, const Space *space, const double *panel,
                               const double *strip, Lanes *out) {
    const double *weights = space->weights;
    weights ? fold_tile(norm, panel, strip, space->references.width, weights, out)
            : fold_tile(norm, panel, strip, space->references.width, NULL, out);
}

/* The same under a space's weights, with a loop of its own for each norm and where there are none.
 */
NOINLINE void fold_space_tile(Norm norm, const Space *space, const double *panel,
                              const double *strip, Lanes *restrict out) {
    norm == PRODUCT  ? fold_tile(PRODUCT, panel, strip, space->references.width, NULL, out)
    : norm == SHARES ? fold_tile(SHARES, panel, strip, space->references.width, NULL, out)
                     : FOR_NORM(norm, fold_weighted_tile, space, panel, strip, out);
}

/* Whether the space's norm of the gaps between real features is its distance, or bounds it. */
INLINE bool has_real_norm(const Space *space) {
    return space->norm != BITS && space->base != UNEQUAL && space->base != GIVEN;
}

/* Whether a tile can give the distances themselves, and not only a norm that bounds them. */
INLINE bool has_dense_tile(const Space *space) {
    bool follows = (has_real_norm(space) && space->base != MINKOWSKI) || space->base == UNEQUAL;
    return follows && space->references.width <= MAX_DENSE_FEATURES;
}

/* The distances of a tile. Returns true if some are NaN instead, and need exact_distance. */
NOINLINE bool tile_distances(const Space *space, const double *panel, const double *strip,
                             Lanes *out) {
    int64_t width = space->references.width;
    if (space->base == UNEQUAL) {
        fold_tile(DIFFERENT, panel, strip, width, NULL, out);
        FOR_TILE(TILE_QUERIES) out[q][v] /= (double)width;
        return false;
    }
    if (space->base == INNER_PRODUCT) {
        fold_space_tile(PRODUCT, space, panel, strip, out);
        FOR_TILE(TILE_QUERIES) out[q][v] = 0 - out[q][v];
        return false;
    }
    fold_space_tile(space->norm, space, panel, strip, out);
    Longs doubtful = {0};
    if (space->base == EUCLIDEAN) {
        FOR_TILE(TILE_QUERIES) {
            Longs unsafe =
                (Longs)(out[q][v] <= SMALLEST_SAFE_SUM) | (Longs)(out[q][v] >= LARGEST_SAFE_SUM);
            out[q][v] = (Doubles)((Longs)sqrt_doubles(out[q][v]) | unsafe), doubtful |= unsafe;
        }
    } else if (space->base == COSINE) {
        FOR_TILE(TILE_QUERIES) { /* a zero row is at 0 or 1 from the others */
            Longs zero = (Longs)(out[q][v] == 0) | (Longs)(abs_doubles(out[q][v] - 1) < 1e-6);
            out[q][v] = (Doubles)((Longs)(out[q][v] / 2) | zero), doubtful |= zero;
        }
    }
    return doubles_above((Doubles)(doubtful & (Longs)doubles_of(1)), doubles_of(0)) != 0;
}
