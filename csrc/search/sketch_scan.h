/* A scan that sketches each reference as it passes. With a batch of queries in the lanes of the
 * screen's tile, that costs far less than their float64 distances would, and nothing is stored. */
#pragma once

#include "screen/block.h"
#include "screen/sketch.h"
#include "search/collector.h"

enum {
    SCAN_QUERIES = 192, /* a multiple of every PANEL_ROWS and TILE_QUERIES */
    FEWEST_QUERIES_TO_SKETCH = 8,
    FEWEST_FEATURES_TO_SKETCH = 16,
    FEWEST_VALUES_TO_SKETCH = 1 << 16, /* of the references; core/costs.py has these three too */
    SAMPLED_FOR_CENTRE = 27,
};

typedef struct {
    Sketches frame;
    int64_t n_queries;
    const Query *queries;
    Collector *collectors;
    SketchLanes lanes[SCAN_QUERIES / WORD_LANES];
    Floats reaches[SCAN_QUERIES / WORD_LANES];
    uint32_t *panels, *words;
    double *values, *gaps;
    int64_t n_screened, n_wasted; /* the pairs, and those that were scored to no purpose */
} SketchScan;

INLINE bool suits_sketches(const Space *space, int64_t n_queries, int64_t n_rows) {
    return space->norm == L2 && space->references.width >= FEWEST_FEATURES_TO_SKETCH &&
           n_queries >= FEWEST_QUERIES_TO_SKETCH &&
           n_rows * space->references.width >= FEWEST_VALUES_TO_SKETCH;
}

/* Return a scan for some sampled references and no queries yet, to be released with free. */
static SketchScan *new_sketch_scan(const Space *space, const int32_t *sampled) {
    int64_t width = space->references.width, padded = round_up(width, GROUP);
    int64_t n_words = SCAN_QUERIES * count_steps(width) + TILE_QUERIES * sketch_room(width);
    SketchScan *self = allocate((int64_t)sizeof *self + 9 * padded * 8 + n_words * 4, 1);
    if (!self) return NULL;
    double *centre = (double *)(self + 1);
    self->values = centre + padded, self->gaps = centre + 2 * padded;
    self->panels = (uint32_t *)(centre + 9 * padded);
    self->words = self->panels + SCAN_QUERIES * count_steps(width);
    memset(self->panels, 0, (size_t)n_words * sizeof *self->panels);
    Screen plain = {.width = width, .factors = space->factors};
    const Matrix *references = &space->references;
    find_centre(&plain, references, sampled, SAMPLED_FOR_CENTRE, 3, 0, centre);
    if (space->base == INNER_PRODUCT) memset(centre, 0, (size_t)padded * sizeof *centre);
    double scale =
        working_scale(&plain, references, sampled, SAMPLED_FOR_CENTRE, centre, self->values);
    self->frame =
        (Sketches){.centre = centre, .scale = scale > 1e-140 && scale < 1e140 ? scale : 1};
    self->n_screened = self->n_wasted = 0;
    return self;
}

INLINE void renew_reach(SketchScan *self, const Space *space, int64_t i) {
    self->reaches[i / WORD_LANES][i % WORD_LANES] =
        sketch_reach(space, &self->frame, self->collectors[i].worst);
}

static void load_queries(SketchScan *self, const Space *space, const Query *queries,
                         Collector *collectors, int64_t count) {
    int64_t n_steps = count_steps(space->references.width);
    self->n_queries = count, self->queries = queries, self->collectors = collectors;
    memset(self->lanes, 0, sizeof self->lanes), memset(self->reaches, 0, sizeof self->reaches);
    for (int64_t i = 0; i < count; i++) {
        Sketch sketch =
            draw_sketch(space, &self->frame, false, queries[i].values, self->gaps, self->words);
        set_lane(self->lanes + i / WORD_LANES, i % WORD_LANES, sketch);
        uint32_t *panel = self->panels + i / PANEL_ROWS * n_steps * PANEL_ROWS;
        for (int64_t step = 0; step < n_steps; step++)
            panel[step * PANEL_ROWS + i % PANEL_ROWS] = self->words[step];
        renew_reach(self, space, i);
    }
}

/* Score a row for the queries from `first` that are set in `hits`. */
NOINLINE void score_sketched(SketchScan *self, const Space *space, Job *job, int64_t row,
                             int64_t first, uint32_t hits) {
    for (; hits && is_worth_scoring(space, job, row); hits &= hits - 1) {
        int64_t i = first + __builtin_ctz(hits);
        double distance = exact_distance(space, self->queries[i], row);
        self->n_wasted += !(distance <= self->collectors[i].worst), job->scored++;
        offer(self->collectors + i, space, job, distance, row);
        renew_reach(self, space, i);
    }
}

/* The compiler drops the work on the vectors that are not kept. */
INLINE void multiply_lanes(int n_vectors, const uint32_t *panel, const uint32_t *words,
                           int64_t width, Tile dots) {
    Tile scores;
    tile_scores(L2, TILE_QUERIES, !needs_runs(L2), panel, words, sketch_room(width),
                count_steps(width), scores);
    FOR_TILE(TILE_QUERIES) if (v < n_vectors) dots[q][v] = scores[q][v];
}

NOINLINE void multiply_sketches(int64_t n_lanes, const uint32_t *panel, const uint32_t *words,
                                int64_t width, Tile dots) {
    !needs_runs(L2) && n_lanes <= PANEL_ROWS / 2
        ? multiply_lanes(TILE_VECTORS / 2, panel, words, width, dots)
        : multiply_lanes(TILE_VECTORS, panel, words, width, dots);
}

/* Ask for half of a row. Many requests at once would wait for one another. */
INLINE void prefetch_half(const Matrix *points, int64_t row, int half) {
    const char *start = row_at(points, row);
    for (int64_t i = half * row_bytes(points) / 2; i < (half + 1) * row_bytes(points) / 2; i += 64)
        __builtin_prefetch(start + i, 0, 2);
}

/* Pass the queries over up to TILE_QUERIES references. In `rows`, the next as many follow. */
static void sweep_sketches(SketchScan *self, const Space *space, Job *job, const int32_t *rows,
                           int64_t n_rows) {
    int64_t width = space->references.width;
    const Matrix *references = &space->references;
    Sketch sketches[TILE_QUERIES];
    /* Each stage of a row ends in a long wait for a sum, which the next row can fill. */
    double steps[TILE_QUERIES];
    int64_t padded = round_up(width, GROUP);
    for (int64_t r = 0; r < n_rows; r++) {
        float *gaps = (float *)(self->gaps + r * padded);
        prefetch_half(references, rows[TILE_QUERIES + r], 0);
        if (references->type == FLOAT32 && !references->scales && width == padded) {
            steps[r] = narrow_gaps(FLOAT32, space, &self->frame, row_at(references, rows[r]), gaps);
        } else {
            read_row(references, rows[r], self->values);
            steps[r] = narrow_gaps(FLOAT64, space, &self->frame, self->values, gaps);
        }
    }
    for (int64_t r = 0; r < n_rows; r++) {
        prefetch_half(references, rows[TILE_QUERIES + r], 1);
        sketches[r] = round_gaps((float *)(self->gaps + r * padded), steps[r], width, true,
                                 self->words + r * sketch_room(width));
    }
    bool product = space->base == INNER_PRODUCT;
    for (int64_t first = 0; first < self->n_queries; first += PANEL_ROWS) {
        Tile dots;
        multiply_sketches(self->n_queries - first, self->panels + first * count_steps(width),
                          self->words, width, dots);
        for (int64_t i = first; i < min_int(first + PANEL_ROWS, self->n_queries); i += WORD_LANES) {
            uint32_t present = (1u << min_int(WORD_LANES, self->n_queries - i)) - 1;
            for (int64_t r = 0; r < n_rows; r++) {
                SketchLanes row = {floats_of(sketches[r].step), floats_of(sketches[r].length),
                                   floats_of(sketches[r].error)};
                uint32_t hits = present & ~sketches_beyond(product, self->lanes[i / WORD_LANES],
                                                           row, dots[r][(i - first) / WORD_LANES],
                                                           self->reaches[i / WORD_LANES]);
                if (hits) score_sketched(self, space, job, rows[r], i, hits);
            }
        }
    }
    self->n_screened += n_rows * self->n_queries, job->screened += n_rows * self->n_queries;
}

/* One centre is too coarse for some data, such as tight distant clusters. */
INLINE bool still_repays(const SketchScan *self) {
    return self && 8 * self->n_wasted < self->n_screened + 4096;
}
