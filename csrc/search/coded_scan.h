/* A scan that rounds each reference to 16-bit codes as it passes. With a batch of queries in the
 * lanes of a tile, that costs far less than their float64 distances would, and nothing is stored.
 *
 * A row's step t makes its codes about CODED_LENGTH long, so no product of two rows overflows, and
 * the error is at most t * `rounding`, with no need to measure it. A pair can be within reach only
 * if
 *
 *     t_x (slope_q * q^.x^ + margin_q) - size_x  >=  bar_q
 *
 * which is a sketch's bound, with all that depends on one row alone worked out beforehand. */
#pragma once

#include "screen/block.h"
#include "search/collector.h"

enum {
    SCAN_QUERIES = 192, /* a multiple of every PANEL_ROWS and TILE_QUERIES */
    CODED_ROWS = 24,    /* that pass together; a multiple of every TILE_QUERIES */
    FEWEST_FEATURES_TO_CODE = 16,
    FEWEST_VALUES_TO_CODE = 1 << 14, /* of the references; core/costs.py has these two too */
    SAMPLED_FOR_CENTRE = 27,
    CODED_LENGTH = 32000, /* rounding leaves it under INT16_MAX */
};

/* Within this and its reciprocal, a step makes no term overflow or underflow in float32. */
static const float LARGEST_STEP = 1e12f;
static const double FLOAT_SLACK = 2e-6;

/* A row that is out of range has a step of 0, and is always scored. */
typedef struct {
    float steps[CODED_ROWS], squared_lengths[CODED_ROWS];
    uint32_t *words;
} CodedRows;

typedef struct {
    const double *centre;
    const float *float_centre; /* the same; NULL unless float32 rows need only their centring */
    double scale, rounding;
    int64_t room; /* for a row's gaps: whole pairs of vectors */
    double *values;
    float *gaps;
    CodedRows rows;

    int64_t n_queries;
    const Query *queries;
    Collector *collectors;
    uint32_t *panels;
    float steps[SCAN_QUERIES], lengths[SCAN_QUERIES];
    float slopes[SCAN_QUERIES], margins[SCAN_QUERIES], bars[SCAN_QUERIES];
    int64_t n_screened, n_wasted; /* the pairs, and those that were scored to no purpose */
} CodedScan;

INLINE bool suits_coding(const Space *space, int64_t n_rows) {
    return space->norm == L2 && space->references.width >= FEWEST_FEATURES_TO_CODE &&
           n_rows * space->references.width >= FEWEST_VALUES_TO_CODE;
}

/* Return a scan for some sampled references and no queries yet, to be released with free. */
static CodedScan *new_coded_scan(const Space *space, const int32_t *sampled) {
    const Matrix *references = &space->references;
    int64_t width = references->width, room = round_up(width, 2 * WORD_LANES);
    int64_t n_words = (1 + CODED_ROWS) * room + (CODED_ROWS + SCAN_QUERIES) * room / 2;
    int64_t header = round_up(sizeof(CodedScan), 64);
    CodedScan *self = allocate(header + 7 * room * 8 + n_words * 4, 1);
    if (!self) return NULL;
    double *centre = (double *)((char *)self + header);
    float *float_centre = (float *)(centre + 7 * room), *gaps = float_centre + room;
    memset(float_centre, 0, (size_t)n_words * 4);
    Screen plain = {.width = width, .factors = space->factors};
    find_centre(&plain, references, sampled, SAMPLED_FOR_CENTRE, 3, 0, centre);
    if (space->base == INNER_PRODUCT) memset(centre, 0, (size_t)room * sizeof *centre);
    double scale =
        working_scale(&plain, references, sampled, SAMPLED_FOR_CENTRE, centre, centre + room);
    double stretch = larger(scale, 1 / scale);
    if (!(stretch > 1e4 && stretch < 1e140)) scale = 1;
    bool in_float = references->type == FLOAT32 && !references->scales && !space->factors;
    for (int64_t j = 0; in_float && j < width; j++) float_centre[j] = (float)centre[j];
    uint32_t *words = (uint32_t *)(gaps + CODED_ROWS * room);
    *self = (CodedScan){.centre = centre,
                        .float_centre = in_float && scale == 1 ? float_centre : NULL,
                        .scale = scale,
                        .rounding = 0.5 * sqrt((double)width) + 0.02, /* that is float32's part */
                        .room = room,
                        .values = centre + room,
                        .gaps = gaps,
                        .rows.words = words,
                        .panels = words + CODED_ROWS * room / 2};
    return self;
}

/* Set `gaps` to the centred and scaled `values`, which are padded, and return their squared length.
 */
INLINE float find_gaps(const CodedScan *self, const Space *space, const double *values,
                       float *gaps) {
    Doubles squares = {0};
    const double *centre = self->centre, *factors = space->factors, scale = self->scale;
    for (int64_t i = 0; i < round_up(space->references.width, GROUP); i += DOUBLE_LANES) {
        Doubles gap = load_doubles(values + i) - load_doubles(centre + i);
        gap = (factors ? gap * load_doubles(factors + i) : gap) * scale;
        store_as_floats(gaps + i, gap), squares = fma_doubles(gap, gap, squares);
    }
    return (float)sum_lanes(squares);
}

/* The same for a float32 row. The centre is made of such values, so each gap is rounded once. */
INLINE float find_float_gaps(const CodedScan *self, int64_t width, const float *row, float *gaps) {
    const float *centre = self->float_centre;
    Floats squares = {0};
    Ints lanes;
    UNROLLED for (int lane = 0; lane < WORD_LANES; lane++) lanes[lane] = lane;
    int64_t i = 0, last = width - WORD_LANES; /* the last vector overlaps the one before */
    for (; i < last; i += WORD_LANES) {
        Floats gap = load_floats(row + i) - load_floats(centre + i);
        store_words(gaps + i, (Words)gap), squares = fma_floats(gap, gap, squares);
    }
    Floats gap = load_floats(row + last) - load_floats(centre + last);
    store_words(gaps + last, (Words)gap);
    gap = (Floats)((Ints)gap & (lanes >= (int32_t)(i - last)));
    return sum_floats(fma_floats(gap, gap, squares));
}

/* Code the rows of gaps, given their squared lengths. A word holds two features a vector apart. */
static void round_gaps_to_shorts(CodedScan *self, int64_t n_rows) {
    CodedRows *rows = &self->rows;
    const int64_t room = self->room;
    const Floats rounder = floats_of(0x1.8p23f); /* leaves a whole number in the low bits */
    float inverses[CODED_ROWS];
    for (int64_t r = 0; r < CODED_ROWS; r++) { /* apart, as a root and a division take long */
        float step = sqrtf(rows->squared_lengths[r]) * (1.f / CODED_LENGTH) + 1 / LARGEST_STEP;
        inverses[r] = 1 / step, rows->steps[r] = step < LARGEST_STEP ? step : 0;
    }
    for (int64_t r = 0; r < n_rows; r++) {
        const float *gaps = self->gaps + r * room;
        uint32_t *words = rows->words + r * room / 2;
        Floats inverse = floats_of(inverses[r]);
        Words size = {0};
        for (int64_t i = 0; i < room; i += 2 * WORD_LANES) {
            Words low = (Words)fma_floats(load_floats(gaps + i), inverse, rounder);
            Words high = (Words)fma_floats(load_floats(gaps + i + WORD_LANES), inverse, rounder);
            Words codes = (low & 0xffff) | high << 16;
            store_words(words + i / 2, codes), size = dot_shorts(size, codes, codes);
        }
        rows->squared_lengths[r] = (float)sum_words(size) * rows->steps[r] * rows->steps[r];
    }
}

/* The words of a row that hold a feature. */
INLINE int64_t count_short_steps(int64_t width) {
    return width / (2 * WORD_LANES) * WORD_LANES + min_int(width % (2 * WORD_LANES), WORD_LANES);
}

INLINE void renew_bar(CodedScan *self, const Space *space, int64_t i) {
    double reach = reach_of(space, self->collectors[i].worst) * self->scale, margin, bar;
    double length = self->lengths[i], error = self->steps[i] * self->rounding;
    if (space->base == INNER_PRODUCT) {
        reach *= self->scale;
        margin = (error + FLOAT_SLACK * length) * INT16_MAX + (length + error) * self->rounding;
        bar = -reach * (reach > 0 ? 1 + FLOAT_SLACK : 1 - FLOAT_SLACK) - FLT_MIN;
    } else {
        reach += error, margin = 2 * reach * self->rounding;
        bar = length * length * (1 - FLOAT_SLACK) - reach * reach * (1 + FLOAT_SLACK) - FLT_MIN;
    }
    bool bounded = self->steps[i] > 0 && bar > -1e36;
    self->margins[i] = bounded ? (float)margin : 0;
    self->bars[i] = bounded ? (float)bar : -INFINITY;
}

static void load_queries(CodedScan *self, const Space *space, const Query *queries,
                         Collector *collectors, int64_t count) {
    int64_t n_steps = count_short_steps(space->references.width);
    self->n_queries = count, self->queries = queries, self->collectors = collectors;
    for (int64_t i = count; i < SCAN_QUERIES; i++) self->bars[i] = NAN; /* which no pair reaches */
    for (int64_t first = 0; first < count; first += CODED_ROWS) {
        int64_t n_rows = min_int(CODED_ROWS, count - first);
        for (int64_t r = 0; r < n_rows; r++)
            self->rows.squared_lengths[r] =
                find_gaps(self, space, queries[first + r].values, self->gaps + r * self->room);
        round_gaps_to_shorts(self, n_rows);
        for (int64_t r = 0, i = first; r < n_rows; r++, i++) {
            uint32_t *panel = self->panels + i / PANEL_ROWS * n_steps * PANEL_ROWS + i % PANEL_ROWS;
            for (int64_t step = 0; step < n_steps; step++)
                panel[step * PANEL_ROWS] = self->rows.words[r * self->room / 2 + step];
            self->steps[i] = self->rows.steps[r];
            self->lengths[i] = sqrtf(self->rows.squared_lengths[r]);
            self->slopes[i] = self->steps[i] * (space->base == INNER_PRODUCT ? 1 : 2);
            renew_bar(self, space, i);
        }
    }
}

/* Score a row for the queries from `first` that are set in `hits`. */
NOINLINE void score_coded(CodedScan *self, const Space *space, Job *job, int64_t row, int64_t first,
                          uint32_t hits) {
    for (; hits && is_worth_scoring(space, job, row); hits &= hits - 1) {
        int64_t i = first + __builtin_ctz(hits);
        double distance = inlined_distance(space, self->queries[i], row);
        self->n_wasted += !(distance <= self->collectors[i].worst), job->scored++;
        offer(self->collectors + i, space, job, distance, row);
        renew_bar(self, space, i);
    }
}

/* The references to come, of which each step of a tile asks for a little. Many requests at once
 * would wait for one another. */
typedef struct {
    uintptr_t at, stride;
} Ahead;

/* The products of TILE_QUERIES rows and the first vectors of a panel. */
INLINE void multiply_vectors(int n_vectors, const uint32_t *panel, const uint32_t *words,
                             int64_t stride, int64_t n_steps, Ahead ahead, Tile dots) {
    Tile sums;
    FOR_TILE(TILE_QUERIES) sums[q][v] = words_of(0);
    const uint32_t *end = words + n_steps;
    NOT_UNROLLED do {
        __builtin_prefetch((const void *)ahead.at, 0, 2), ahead.at += ahead.stride;
        FOR_TILE(TILE_QUERIES) {
            if (v >= n_vectors) continue;
            Words queries = load_words(panel + v * WORD_LANES);
            sums[q][v] = dot_shorts(sums[q][v], queries, words_of(words[q * stride]));
        }
        panel += PANEL_ROWS;
    }
    while (++words < end);
    FOR_TILE(TILE_QUERIES) if (v < n_vectors) dots[q][v] = sums[q][v];
}

NOINLINE void multiply_shorts(int64_t n_lanes, const uint32_t *panel, const uint32_t *words,
                              int64_t stride, int64_t n_steps, Ahead ahead, Tile dots) {
    n_lanes <= PANEL_ROWS / 2
        ? multiply_vectors(TILE_VECTORS / 2, panel, words, stride, n_steps, ahead, dots)
        : multiply_vectors(TILE_VECTORS, panel, words, stride, n_steps, ahead, dots);
}

/* Code some references, and set their sizes. */
static void code_references(CodedScan *self, const Space *space, const int32_t *rows,
                            int64_t n_rows, float *sizes) {
    const Matrix *references = &space->references;
    CodedRows *coded = &self->rows;
    for (int64_t r = 0; r < n_rows; r++) {
        float *gaps = self->gaps + r * self->room;
        if (!self->float_centre) read_row(references, rows[r], self->values);
        coded->squared_lengths[r] =
            self->float_centre
                ? find_float_gaps(self, references->width, row_at(references, rows[r]), gaps)
                : find_gaps(self, space, self->values, gaps);
    }
    round_gaps_to_shorts(self, n_rows);
    const float rounding = (float)(self->rounding * (1 + FLOAT_SLACK));
    const float kept = space->base == INNER_PRODUCT ? 0 : 1;
    for (int64_t r = 0; r < CODED_ROWS; r++) {
        float error = coded->steps[r] * rounding;
        float size = coded->squared_lengths[r] * (float)(1 - FLOAT_SLACK) - error * error;
        sizes[r] = coded->steps[r] > 0 ? size * kept : -INFINITY;
    }
}

/* Pass the queries over up to CODED_ROWS references. */
static void sweep_coded(CodedScan *self, const Space *space, Job *job, const int32_t *rows,
                        int64_t n_rows) {
    const Matrix *references = &space->references;
    float sizes[CODED_ROWS];
    code_references(self, space, rows, n_rows, sizes);
    int64_t n_steps = count_short_steps(references->width), stride = self->room / 2;
    int64_t n_panels = divide_up(self->n_queries, PANEL_ROWS);
    Ahead ahead = {(uintptr_t)row_at(references, rows[n_rows - 1] + 1), 0};
    if (!job->chosen)
        ahead.stride = divide_up(TILE_QUERIES * row_bytes(references), n_panels * n_steps);
    for (int64_t first = 0; first < self->n_queries; first += PANEL_ROWS) {
        int64_t last = min_int(first + PANEL_ROWS, self->n_queries);
        for (int64_t top = 0; top < n_rows; top += TILE_QUERIES) {
            Tile dots;
            multiply_shorts(last - first, self->panels + first * n_steps,
                            self->rows.words + top * stride, stride, n_steps, ahead, dots);
            ahead.at += ahead.stride * n_steps;
            for (int64_t i = first, v = 0; i < last; i += WORD_LANES, v++) {
                Floats merits[TILE_QUERIES], best = floats_of(-INFINITY);
                UNROLLED for (int r = 0; r < TILE_QUERIES; r++) {
                    Floats along =
                        fma_floats(__builtin_convertvector((Ints)dots[r][v], Floats),
                                   load_floats(self->slopes + i), load_floats(self->margins + i));
                    merits[r] = fma_floats(along, floats_of(self->rows.steps[top + r]),
                                           floats_of(-sizes[top + r]));
                    best = max_floats(best, merits[r]);
                }
                Floats bars = load_floats(self->bars + i);
                if (!floats_at_least(best, bars)) continue;
                for (int64_t r = 0; r < min_int(TILE_QUERIES, n_rows - top); r++) {
                    uint32_t hits = floats_at_least(merits[r], bars);
                    if (hits) score_coded(self, space, job, rows[top + r], i, hits);
                }
            }
        }
    }
    self->n_screened += n_rows * self->n_queries, job->screened += n_rows * self->n_queries;
}

/* One centre is too coarse for some data, such as tight distant clusters. */
INLINE bool still_repays(const CodedScan *self) {
    return self && 8 * self->n_wasted < self->n_screened + 4096;
}
