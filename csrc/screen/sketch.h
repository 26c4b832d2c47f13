/* A sketch: one row's 8-bit codes, with a step of its own about a centre that all rows share.
 *
 * A row y, centred and scaled, is within its `error` of step * codes, whose length is `length`. So
 * one product of bytes bounds the Euclidean distance of two rows, or their inner product:
 *
 *     |q - x| + e_q + e_x  >=  sqrt(L_q^2 + L_x^2 - 2 t_q t_x q^.x^)
 *     q.x                  <=  t_q t_x q^.x^ + e_q L_x + (L_q + e_q) e_x
 *
 * Unlike a block's codes, sketches need no order of the rows, and serve any single pair. */
#pragma once

#include "screen/codes.h"

typedef struct {
    Floats step, length, error;
} SketchLanes;

/* Within this and its reciprocal, a step makes no term overflow or underflow in float32. */
static const double LARGEST_SKETCH_STEP = 1e12;

typedef uint8_t LaneBytes __attribute__((vector_size(WORD_LANES), aligned(1), may_alias));

/* Set `gaps` to the centred and scaled row, and return the least step that can code them. */
INLINE double narrow_gaps(const Space *space, const Sketches *frame, const double *values,
                          float *gaps) {
    int64_t padded = round_up(space->references.width, GROUP);
    int64_t run = DOT_IN_HALVES ? RUN_FEATURES : padded;
    const double *centre = frame->centre, *factors = space->factors, scale = frame->scale;
    if (padded % WORD_LANES) store_words(gaps + padded - GROUP, words_of(0));
    Doubles largest = {0};
    double longest_run = 0;
    for (int64_t first = 0; first < padded; first += run) {
        Doubles squares = {0};
        for (int64_t i = first; i < min_int(first + run, padded); i += DOUBLE_LANES) {
            Doubles gap = load_doubles(values + i) - load_doubles(centre + i);
            gap = (factors ? gap * load_doubles(factors + i) : gap) * scale;
            store_as_floats(gaps + i, gap);
            largest = max_magnitude(largest, gap), squares = fma_doubles(gap, gap, squares);
        }
        if (DOT_IN_HALVES) longest_run = larger(longest_run, sum_lanes(squares));
    }
    return larger(max_lane(largest) * (1. / CODE_MAX), sqrt(longest_run) * (1 / LONGEST_HALF));
}

/* Round `gaps` to codes. A block's codes need float64 for queries that lie far outside it, but a
 * sketch has its own step, so float32 is enough. `words` has room for sketch_room. */
INLINE Sketch round_gaps(const float *gaps, double least_step, int64_t width, bool is_query,
                         uint32_t *words) {
    bool in_range = least_step < LARGEST_SKETCH_STEP;
    float step = (float)(in_range ? larger(least_step * 1.000001, 1 / LARGEST_SKETCH_STEP) : 1);
    const float inverse = 1 / step, rounder = 0x1.8p23f; /* leaves a whole number in the low bits */
    int64_t run = DOT_IN_HALVES ? RUN_FEATURES : width, n_runs = 0;
    uint32_t starts[MAX_CODED_FEATURES / RUN_FEATURES];
    Words upper, size = {0};
    UNROLLED for (int lane = 0; lane < WORD_LANES; lane++) upper[lane] =
        DOT_IN_HALVES && lane & 2 ? ~0u : 0;
    Floats errors = {0};
    for (int64_t first = 0; first < width; first += run) {
        Words sums = {0};
        for (int64_t i = first; i < min_int(first + run, width); i += WORD_LANES) {
            Floats value = load_floats(gaps + i) * inverse, rounded = value + rounder;
            Floats error = value - (rounded - rounder);
            Words codes = (Words)rounded - (Words)floats_of(rounder);
            *(LaneBytes *)((uint8_t *)words + i) =
                __builtin_convertvector(codes + (is_query ? 0 : CODE_OFFSET), LaneBytes);
            errors = fma_floats(error, error, errors), size += codes * codes, sums += codes;
        }
        uint32_t low = sum_words(sums & ~upper) * (uint32_t)-CODE_OFFSET;
        uint32_t high = sum_words(sums & upper) * (uint32_t)-CODE_OFFSET;
        if (is_query) starts[n_runs++] = DOT_IN_HALVES ? (low & 0xffff) | high << 16 : low;
    }
    for (int64_t i = 0; i < n_runs; i++) words[count_steps(width) + i] = starts[i];
    /* Float32 moves each value by under 3e-5 of a step, and their sum by under a thousandth. */
    float error = sqrtf(sum_floats(errors)) * 1.001f + 3e-5f * sqrtf((float)width);
    if (!in_range) error = INFINITY;
    return (Sketch){step, step * sqrtf((float)sum_words(size)), step * error};
}

INLINE int64_t sketch_room(int64_t width) { return round_up(count_words(width), WORD_LANES); }

/* Code `values`, which are padded. `gaps` is scratch of the same size. */
INLINE Sketch draw_sketch(const Space *space, const Sketches *frame, bool is_query,
                          const double *values, void *gaps, uint32_t *words) {
    double step = narrow_gaps(space, frame, values, gaps);
    return round_gaps(gaps, step, space->references.width, is_query, words);
}

/* How far a reference may be from this query, in the sketches' units. */
INLINE float sketch_reach(const Space *space, const Sketches *frame, double worst) {
    double reach = reach_of(space, worst) * frame->scale;
    return (float)(space->base == INNER_PRODUCT ? reach * frame->scale : reach);
}

/* One bit for each lane whose pair is proved to be beyond `reach`. The 4e-6 covers float32. */
INLINE uint32_t sketches_beyond(bool product, SketchLanes q, SketchLanes x, Words dots,
                                Floats reach) {
    Floats along = __builtin_convertvector((Ints)dots, Floats) * q.step * x.step, excess;
    if (product) {
        Floats most = (q.length + q.error) * (x.length + x.error) * (1 + 4e-6f);
        excess = q.length * x.length - most - along - reach;
    } else {
        Floats within = reach + q.error + x.error;
        Floats sizes = fma_floats(x.length, x.length, q.length * q.length) * (1 - 4e-6f);
        excess = fma_floats(within * -(1 + 4e-6f), within, fma_floats(along, floats_of(-2), sizes));
    }
    return floats_at_least(excess, floats_of(FLT_MIN));
}

INLINE void set_lane(SketchLanes *lanes, int64_t lane, Sketch sketch) {
    lanes->step[lane] = sketch.step, lanes->length[lane] = sketch.length;
    lanes->error[lane] = sketch.error;
}

/* The words of a stored sketch: whole vectors. */
static int64_t sketch_words(int64_t width) { return round_up(count_steps(width), WORD_LANES); }

/* Store the sketches of the references from `first` up to `last`. */
static bool draw_sketches(const Space *space, const Sketches *sketches, int64_t first,
                          int64_t last) {
    int64_t width = space->references.width, padded = round_up(width, GROUP);
    int64_t stride = sketch_words(width);
    double *values = allocate(2 * padded, sizeof *values);
    uint32_t *words = calloc((size_t)sketch_room(width), sizeof *words);
    bool fine = values && words;
    for (int64_t row = first; fine && row < last; row++) {
        read_row(&space->references, row, values);
        sketches->rows[row] = draw_sketch(space, sketches, false, values, values + padded, words);
        memcpy(sketches->words + row * stride, words, (size_t)stride * sizeof *words);
    }
    free(values), free(words);
    return fine;
}

typedef struct {
    Sketch sketch;
    uint32_t start; /* cancels the references' offset, where sums are whole words */
    const uint32_t *words;
} QuerySketch;

static QuerySketch sketch_query(const Space *space, const Sketches *sketches, const double *values,
                                double *gaps, uint32_t *words) {
    int64_t width = space->references.width, n_steps = count_steps(width);
    Sketch sketch = draw_sketch(space, sketches, true, values, gaps, words);
    uint32_t start = DOT_IN_HALVES ? 0 : words[n_steps];
    memset(words + n_steps, 0, (size_t)(sketch_words(width) - n_steps) * sizeof *words);
    return (QuerySketch){sketch, start, words};
}

/* The product of a query's codes and a stored sketch's. */
INLINE uint32_t sketch_product(QuerySketch query, const uint32_t *row, int64_t n_words) {
    const Words zero = {0}, offsets = words_of(CODE_OFFSET * 0x01010101u);
    Words sums = zero;
    for (int64_t i = 0; i < n_words; i += WORD_LANES) {
        Words codes = load_words(query.words + i), stored = load_words(row + i);
        if (DOT_IN_HALVES) { /* a half holds one step, once the offset is out of it */
            sums +=
                dot_widen(dot_step(dot_step(zero, stored, codes), offsets, (Words) - (Bytes)codes));
        } else {
            sums = dot_step(sums, stored, codes);
        }
    }
    return query.start + sum_words(sums);
}
