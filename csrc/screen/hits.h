/* A batch of queries in a screen, and its hits: the pairs that the codes could not rule out. */
#pragma once

#include "screen/product.h"
#include "screen/sketch.h"
#include "search/collector.h"

enum {
    MAX_POSTPONED = 512,
    ENOUGH_HITS = 32, /* to score together, once their rows have come from memory */
};

/* A hit that is unlikely to be a neighbour waits, as a later threshold may rule it out. */
typedef struct {
    double at_least;
    int64_t row;
} Postponed;

typedef struct {
    Collector collector;
    Query query;
    const double *coordinates;
    double slack; /* of the coordinates, which is added to the reach of a distance */
    ProductCodes product;
    SetBits bits;
    QuerySketch sketch;
    float sketch_reach;
    int64_t home; /* the block whose centre is nearest */
    Postponed *postponed;
    int64_t n_postponed;
} Seeker;

typedef struct {
    int32_t seeker, row;
} Hit;

typedef struct {
    const Space *space;
    const Screen *screen;
    Job *job;
    int64_t capacity, count, stride;
    bool postpones;
    Seeker *seekers;
    double *keys;    /* key x seeker */
    double *reaches; /* of each seeker, in the units of the coordinates */
    double *values, *gaps;
    Ranked *found, *itinerary;
    Postponed *postponed;
    /* The seekers that visit the current block, with their codes and bounds for it. */
    int32_t *visitors;
    uint32_t *words, *product_words, *sketch_words, *bit_places;
    Bound *bounds;
    Pass *pass;
    Hit hits[ENOUGH_HITS + 64];
    int64_t n_hits;
} Batch;

INLINE void update_reach(Batch *batch, const Space *space, int64_t i) {
    Seeker *seeker = batch->seekers + i;
    const Sketches *sketches = &batch->screen->sketches;
    batch->reaches[i] = reach_of(space, seeker->collector.worst) + seeker->slack;
    if (sketches->rows)
        seeker->sketch_reach = sketch_reach(space, sketches, seeker->collector.worst);
}

/* Drop the hits that their sketches rule out. */
static void look_again(Batch *batch) {
    const Space *space = batch->space;
    const Sketches *sketches = &batch->screen->sketches;
    int64_t n_words = sketch_words(space->references.width), n_hits = batch->n_hits, n_kept = 0;
    SketchLanes queries = {0}, rows = {0};
    Words dots = {0};
    Floats reaches = {0};
    for (int64_t first = 0; first < n_hits; first += WORD_LANES) {
        int64_t count = min_int(WORD_LANES, n_hits - first);
        for (int64_t lane = 0; lane < count; lane++) {
            Hit hit = batch->hits[first + lane];
            const Seeker *seeker = batch->seekers + hit.seeker;
            dots[lane] =
                sketch_product(seeker->sketch, sketches->words + hit.row * n_words, n_words);
            set_lane(&queries, lane, seeker->sketch.sketch),
                set_lane(&rows, lane, sketches->rows[hit.row]);
            reaches[lane] = seeker->sketch_reach;
        }
        uint32_t beyond =
            sketches_beyond(space->base == INNER_PRODUCT, queries, rows, dots, reaches);
        for (uint32_t near = ~beyond & ((1u << count) - 1); near; near &= near - 1) {
            Hit hit = batch->hits[n_kept++] = batch->hits[first + __builtin_ctz(near)];
            prefetch_row(&space->references, hit.row);
        }
    }
    batch->n_hits = n_kept;
}

/* Score the waiting hits. Their distances come first, as those do not wait on one another. */
static void score_hits(Batch *batch) {
    if (batch->screen->sketches.rows) look_again(batch);
    /* Copies, which the compiler knows that no store changes. */
    const Space space = *batch->space;
    const Hit *hits = batch->hits;
    Seeker *seekers = batch->seekers;
    int64_t n_hits = batch->n_hits;
    bool long_rows = row_bytes(&space.references) > 128, shrinks = batch->job->reduction == NEAREST;
    double distances[ENOUGH_HITS + 64];
    for (int64_t h = 0; h < n_hits; h++) {
        if (long_rows && h + 1 < n_hits) prefetch_row(&space.references, hits[h + 1].row);
        distances[h] = inlined_distance(&space, seekers[hits[h].seeker].query, hits[h].row);
    }
    for (int64_t h = 0; h < n_hits; h++) {
        Seeker *seeker = seekers + hits[h].seeker;
        if (!(distances[h] <= seeker->collector.worst)) continue;
        offer(&seeker->collector, &space, batch->job, distances[h], hits[h].row);
        if (shrinks) update_reach(batch, &space, hits[h].seeker);
    }
    batch->job->scored += n_hits, batch->n_hits = 0;
}

INLINE void add_hit(Batch *batch, int64_t seeker, int64_t row) {
    const Sketches *sketches = &batch->screen->sketches;
    if (sketches->rows) {
        int64_t n_words = sketch_words(batch->space->references.width);
        __builtin_prefetch(sketches->rows + row);
        for (int64_t i = 0; i < min_int(n_words, 256); i += 16)
            __builtin_prefetch(sketches->words + row * n_words + i);
    } else {
        const char *values = row_at(&batch->space->references, row);
        __builtin_prefetch(values), __builtin_prefetch(values + 64);
    }
    batch->hits[batch->n_hits++] = (Hit){(int32_t)seeker, (int32_t)row};
}

/* Drop the postponed hits that are now out of reach, and score the rest if over `room` remain. */
static void settle_postponed(Batch *batch, int64_t i, int64_t room) {
    Seeker *seeker = batch->seekers + i;
    int64_t count = 0;
    score_hits(batch);
    tighten(&seeker->collector, batch->space, batch->job), update_reach(batch, batch->space, i);
    for (int64_t j = 0; j < seeker->n_postponed; j++)
        if (!(seeker->postponed[j].at_least > batch->reaches[i]))
            seeker->postponed[count++] = seeker->postponed[j];
    seeker->n_postponed = count > room ? 0 : count;
    for (int64_t j = 0; count > room && j < count; j++) {
        add_hit(batch, i, seeker->postponed[j].row);
        if (batch->n_hits == ENOUGH_HITS || j == count - 1) score_hits(batch);
    }
}

INLINE double reach_in_codes(const Batch *batch, const Block *block, int64_t i) {
    double slack = batch->space->base == INNER_PRODUCT ? 0 : block->slack; /* as in bound_product */
    return (batch->reaches[i] + slack) * block->scale;
}

INLINE float visitor_threshold(const Batch *batch, const Block *block, int64_t visitor) {
    double reach = reach_in_codes(batch, block, batch->visitors[visitor]);
    return threshold_of(batch->space, block, batch->bounds + visitor, reach);
}

/* Return true if this hit can wait. */
static bool postpone(Batch *batch, const Block *block, int64_t visitor, int64_t row, float merit) {
    int64_t i = batch->visitors[visitor];
    Estimate estimate = estimate_of(batch->space, batch->bounds + visitor, merit);
    if (!(estimate.likely > reach_in_codes(batch, block, i) && estimate.likely < INFINITY))
        return false;
    Seeker *seeker = batch->seekers + i;
    seeker->postponed[seeker->n_postponed++] = (Postponed){estimate.at_least / block->scale, row};
    if (seeker->n_postponed == MAX_POSTPONED) settle_postponed(batch, i, MAX_POSTPONED * 3 / 4);
    return true;
}
