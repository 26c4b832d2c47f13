/* Euclidean and cosine distances from direct differences in float32, at twice the rate.
 *
 * Rows are centred and weighted in float64, and then rounded, which moves each by at most 2^-24 of
 * its length. A sum of squared gaps passes through SUM_RUN + width / SUM_RUN + 3 roundings. */
#pragma once

#include "dense/dense.h"

enum {
    ROUGH_ROWS = 2 * TILE_QUERIES, /* a tile has twice the rows of a float64 one, and its lanes */
    ROUGH_VECTORS = TILE_VECTORS / 2,
};

/* Between these, a float32 sum of squares has neither overflowed nor lost digits to underflow. */
static const float SMALLEST_ROUGH_SUM = 1e-28f, LARGEST_ROUGH_SUM = 1e36f;

typedef Floats RoughLanes[ROUGH_VECTORS];

#define FOR_ROUGH_TILE \
    UNROLLED for (int q = 0; q < ROUGH_ROWS; q++) UNROLLED for (int v = 0; v < ROUGH_VECTORS; v++)

/* Rounds rows of one space. */
typedef struct {
    const Space *space;
    const double *centre; /* padded to whole groups; NULL: the origin */
    double *values;       /* room for a row, padded likewise */
    float *row;           /* the same, padded to whole runs */
} Rounder;

INLINE int64_t rough_width(const Space *space) {
    return round_up(space->references.width, SUM_RUN);
}

/* Returns false if memory ran out. Either way, free `values`. */
static bool start_rounder(Rounder *rounder, const Space *space, const double *centre) {
    int64_t padded = rough_width(space);
    double *values = allocate(2 * padded, sizeof *values);
    *rounder = (Rounder){space, centre, values, values ? (float *)(values + padded) : NULL};
    if (values) memset(rounder->row, 0, (size_t)padded * sizeof(float));
    return values;
}

/* Round a row into `rounder->row`, and return its length, or 0 if it was copied as it is. */
static double round_row(const Rounder *rounder, const Matrix *points, int64_t row) {
    typedef float Narrow __attribute__((vector_size(VECTOR_BYTES / 2)));
    const double *centre = rounder->centre, *factors = rounder->space->factors;
    read_row(points, row, rounder->values);
    Doubles squares = {0}, lost = {0};
    for (int64_t j = 0; j < round_up(points->width, GROUP); j += DOUBLE_LANES) {
        Doubles value = load_doubles(rounder->values + j);
        if (centre) value -= load_doubles(centre + j);
        if (factors) value *= load_doubles(factors + j);
        Narrow rounded = __builtin_convertvector(value, Narrow);
        memcpy(rounder->row + j, &rounded, sizeof rounded);
        squares += value * value, lost += abs_doubles(value - widen_floats(rounder->row + j));
    }
    return centre || factors || sum_lanes(lost) != 0 ? sqrt(sum_lanes(squares)) : 0;
}

/* Pack DENSE_LANES rows from `first`, feature by feature. Spare lanes repeat the last. */
static void round_panel(const Rounder *rounder, const Matrix *points, int64_t first, float *panel,
                        double *lengths) {
    for (int lane = 0; lane < DENSE_LANES; lane++) {
        lengths[lane] = round_row(rounder, points, min_int(first + lane, points->n_rows - 1));
        for (int64_t j = 0; j < points->width; j++) panel[j * DENSE_LANES + lane] = rounder->row[j];
    }
}

/* Pack ROUGH_ROWS rows from `first` for broadcasting, run by run. Spare rows repeat the last. */
static void round_strip(const Rounder *rounder, const Matrix *points, int64_t first, float *strip,
                        double *lengths) {
    for (int q = 0; q < ROUGH_ROWS; q++) {
        lengths[q] = round_row(rounder, points, min_int(first + q, points->n_rows - 1));
        for (int64_t j = 0; j < points->width; j += SUM_RUN)
            memcpy(strip + j * ROUGH_ROWS + q * SUM_RUN, rounder->row + j, SUM_RUN * sizeof *strip);
    }
}

/* The sums of squared gaps between a strip and a panel. */
NOINLINE void rough_sums(const float *panel, const float *strip, int64_t width, RoughLanes *out) {
    FOR_ROUGH_TILE out[q][v] = floats_of(0);
    for (; width > 0; width -= SUM_RUN, strip += SUM_RUN * ROUGH_ROWS) {
        RoughLanes sums[ROUGH_ROWS];
        FOR_ROUGH_TILE sums[q][v] = floats_of(0);
        const float *at = strip, *end = strip + min_int(SUM_RUN, width);
        NOT_UNROLLED do {
            FOR_ROUGH_TILE {
                Floats gap = load_floats(panel + v * WORD_LANES) - at[q * SUM_RUN];
                sums[q][v] = fma_floats(gap, gap, sums[q][v]);
            }
            panel += DENSE_LANES;
        }
        while (++at < end);
        __asm__("" : : "r"(out) : "memory"); /* the registers are better spent on the run */
        FOR_ROUGH_TILE out[q][v] += sums[q][v];
    }
}

/* Turn sums into distances. Those that need exact_distance become NaN, as all below `floors` do. */
INLINE Floats rough_distances(Base base, Floats sums, Floats floors) {
    Ints sure = (sums > floors + SMALLEST_ROUGH_SUM) & (sums < LARGEST_ROUGH_SUM);
    if (base == COSINE) sure &= (sums < 1 - 1e-4f) | (sums > 1 + 1e-4f); /* or a row may be 0 */
    Floats distances = base == EUCLIDEAN ? sqrt_floats(sums) : base == COSINE ? sums / 2 : sums;
    return (Floats)((Ints)distances | ~sure);
}

INLINE bool has_nan(Floats total) {
    return floats_at_least(total, total) != (1u << WORD_LANES) - 1;
}

/* A tile's distances in float64. Returns true if some are NaN instead, and need exact_distance. */
NOINLINE bool widened_distances(const Space *space, const float *panel, const float *strip,
                                Lanes *out) {
    RoughLanes tile[ROUGH_ROWS];
    rough_sums(panel, strip, space->references.width, tile);
    const Base base = space->base;
    Floats total = {0};
    for (int q = 0; q < ROUGH_ROWS; q++) {
        UNROLLED for (int v = 0; v < ROUGH_VECTORS; v++) total += tile[q][v] =
            rough_distances(base, tile[q][v], floats_of(0));
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) out[q][v] =
            widen_floats((const float *)tile[q] + v * DOUBLE_LANES);
    }
    return has_nan(total);
}

/* A pair nearer than this share of its two lengths may have lost too much when they were rounded.
 */
static const double NEAREST_ROUGH_SHARE = 1. / 24;

typedef struct {
    const Matrix *queries;
    Rounder rounder;
    float *strips, *panels, *query_floors, *floors; /* a pair's floor is the square of their sum */
} RoughPatch;

/* Write the distances from a strip of queries to the references from `first` up to `last`. */
static void write_rough_tiles(const RoughPatch *patch, int64_t query, int64_t first, int64_t last,
                              float *distances) {
    const Space *space = patch->rounder.space;
    const Base base = space->base;
    int64_t width = space->references.width, n_columns = space->references.n_rows;
    int64_t n_rows = min_int(ROUGH_ROWS, patch->queries->n_rows - query);
    for (int64_t at = 0; first + at < last; at += DENSE_LANES) {
        int64_t n_lanes = min_int(DENSE_LANES, last - first - at);
        float *corner = distances + query * n_columns + first + at;
        for (int64_t q = 0; q < n_rows; q++)
            for (int64_t i = 0; i < n_lanes; i += 16)
                __builtin_prefetch(corner + q * n_columns + i, 1);
        RoughLanes tile[ROUGH_ROWS];
        rough_sums(patch->panels + at * width, patch->strips + query * rough_width(space), width,
                   tile);
        Floats total = {0};
        for (int64_t q = 0; q < n_rows; q++) {
            UNROLLED for (int v = 0; v < ROUGH_VECTORS; v++) {
                Floats floors = load_floats(patch->floors + at + v * WORD_LANES) +
                                patch->query_floors[query + q];
                total += tile[q][v] = rough_distances(base, tile[q][v], floors * floors);
                if (n_lanes == DENSE_LANES)
                    store_words(corner + q * n_columns + v * WORD_LANES, (Words)tile[q][v]);
            }
            if (n_lanes < DENSE_LANES)
                memcpy(corner + q * n_columns, tile[q], (size_t)n_lanes * sizeof *corner);
        }
        for (int64_t q = 0; has_nan(total) && q < n_rows; q++) {
            float *out = corner + q * n_columns;
            Query exact = {0};
            for (int64_t lane = 0; lane < n_lanes; lane++) {
                if (!isnan(out[lane])) continue;
                if (!exact.values)
                    exact = read_query(space, patch->queries, query + q, patch->rounder.values);
                out[lane] = (float)exact_distance(space, exact, first + at + lane);
            }
        }
    }
}

static void set_floors(const double *lengths, int count, float *floors) {
    for (int i = 0; i < count; i++) floors[i] = (float)(lengths[i] * NEAREST_ROUGH_SHARE);
}

/* Fill columns `first` up to `last` of the queries' rows of a float32 matrix. */
static bool rough_matrix(const Space *space, const Matrix *queries, const double *centre,
                         int64_t first, int64_t last, float *distances) {
    int64_t width = queries->width, n_held = round_up(queries->n_rows, ROUGH_ROWS);
    int64_t slab = round_up(min_int(last - first, DENSE_SLAB_BYTES / 4 / width), DENSE_LANES);
    RoughPatch patch = {.queries = queries,
                        .strips = allocate(n_held * rough_width(space), sizeof(float)),
                        .panels = allocate(slab * width, sizeof(float)),
                        .query_floors = allocate(n_held, sizeof(float)),
                        .floors = allocate(slab, sizeof(float))};
    bool fine = start_rounder(&patch.rounder, space, centre) && patch.strips && patch.panels &&
                patch.query_floors && patch.floors;
    double lengths[DENSE_LANES + ROUGH_ROWS];
    for (int64_t i = 0; fine && i < n_held; i += ROUGH_ROWS) {
        round_strip(&patch.rounder, queries, i, patch.strips + i * rough_width(space), lengths);
        set_floors(lengths, ROUGH_ROWS, patch.query_floors + i);
    }
    for (; fine && first < last; first += slab) {
        int64_t end = min_int(first + slab, last);
        for (int64_t at = 0; first + at < end; at += DENSE_LANES) {
            round_panel(&patch.rounder, &space->references, first + at, patch.panels + at * width,
                        lengths);
            set_floors(lengths, DENSE_LANES, patch.floors + at);
        }
        for (int64_t i = 0; i < n_held; i += ROUGH_ROWS)
            write_rough_tiles(&patch, i, first, end, distances);
    }
    free(patch.rounder.values), free(patch.strips), free(patch.panels);
    free(patch.query_floors), free(patch.floors);
    return fine;
}
