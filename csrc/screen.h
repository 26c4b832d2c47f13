/* Search by screen: rule out nearly every pair by its codes, and score the rest exactly.
 *
 * A batch of queries visits the blocks, near ones first so that thresholds settle early. For each
 * block, the queries that its box does not rule out are coded and passed over it tile by tile. */
#pragma once

#include "bound.h"
#include "collector.h"

enum {
    MAX_BATCH = 384,
    BATCH_BYTES = 4 << 20,
    SLAB_BYTES = 192 << 10, /* codes that stay in the second-level cache while the tiles pass */
    COSTLY_ROW_BYTES = 256,
    MAX_POSTPONED = 512,
};

/* A hit that is unlikely to be a neighbour waits, as a later threshold will probably rule it out. */
typedef struct {
    double at_least;
    int64_t row;
} Postponed;

typedef struct {
    Collector collector;
    Query query;
    const double *coordinates;
    double slack;
    int64_t home; /* the block whose centre is nearest */
    Postponed *postponed;
    int64_t n_postponed;
} Seeker;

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
    uint32_t *words;
    Bound *bounds;
} Batch;

INLINE void update_reach(Batch *batch, int64_t i) {
    const Seeker *seeker = batch->seekers + i;
    batch->reaches[i] = reach_of(batch->space, seeker->collector.worst) + seeker->slack;
}

INLINE void score(Batch *batch, Seeker *seeker, int64_t row) {
    double distance = exact_distance(batch->space, seeker->query, row);
    offer(&seeker->collector, batch->space, batch->job, distance, row);
    batch->job->scored++;
}

/* Drop the postponed hits that are now out of reach, and score the rest if over `room` remain. */
static void settle_postponed(Batch *batch, int64_t i, int64_t room) {
    Seeker *seeker = batch->seekers + i;
    int64_t count = 0;
    for (int64_t j = 0; j < seeker->n_postponed; j++) {
        seeker->postponed[count] = seeker->postponed[j];
        count += !(seeker->postponed[j].at_least > batch->reaches[i]);
    }
    seeker->n_postponed = count > room ? 0 : count;
    for (int64_t j = 0; count > room && j < count; j++) {
        if (j + 2 < count) prefetch_row(&batch->space->references, seeker->postponed[j + 2].row);
        score(batch, seeker, seeker->postponed[j].row);
    }
    update_reach(batch, i);
}

INLINE double reach_in_codes(const Batch *batch, const Block *block, int64_t i) {
    return (batch->reaches[i] + block->slack) * block->scale;
}

INLINE float visitor_threshold(const Batch *batch, const Block *block, int64_t visitor) {
    double reach = reach_in_codes(batch, block, batch->visitors[visitor]);
    return threshold_of(batch->space, block, batch->bounds + visitor, reach);
}

static void score_hits(Batch *batch, const Block *block, int64_t first_visitor, Pass *pass,
                       int n_hits) {
    int n_urgent = 0;
    for (int h = 0; h < n_hits; h++) {
        Hit hit = pass->hits[h];
        int64_t visitor = first_visitor + hit.query, row = block->rows[hit.position];
        if (row < 0) continue;
        if (batch->postpones) {
            int64_t i = batch->visitors[visitor];
            Estimate estimate = estimate_of(batch->space->norm, batch->bounds + visitor, hit.merit);
            if (estimate.likely > reach_in_codes(batch, block, i) && estimate.likely < INFINITY) {
                Seeker *seeker = batch->seekers + i;
                seeker->postponed[seeker->n_postponed++] =
                    (Postponed){estimate.at_least / block->scale, row};
                if (seeker->n_postponed == MAX_POSTPONED)
                    settle_postponed(batch, i, MAX_POSTPONED * 3 / 4);
                continue;
            }
        }
        __builtin_prefetch(row_at(&batch->space->references, row));
        pass->hits[n_urgent++] = hit;
    }
    for (int h = 0; h < n_urgent; h++) {
        Hit hit = pass->hits[h];
        if (h + 1 < n_urgent)
            prefetch_row(&batch->space->references, block->rows[pass->hits[h + 1].position]);
        if (hit.merit < pass->thresholds[hit.query]) continue;
        int64_t visitor = first_visitor + hit.query, i = batch->visitors[visitor];
        score(batch, batch->seekers + i, block->rows[hit.position]);
        update_reach(batch, i);
        pass->thresholds[hit.query] = visitor_threshold(batch, block, visitor);
    }
}

/* Pass the first `n_visitors` over the block, if their codes do not rule it out. */
static void visit_block(Batch *batch, const Block *block, int64_t n_visitors) {
    const Space *space = batch->space;
    int64_t width = batch->screen->width, count = 0;
    for (int64_t j = 0; j < n_visitors; j++) {
        int32_t i = batch->visitors[count] = batch->visitors[j];
        const Seeker *seeker = batch->seekers + i;
        double reach = reach_in_codes(batch, block, i);
        uint32_t *words = batch->words + count * batch->stride;
        Bound *bound = batch->bounds + count;
        count += space->norm == BITS
                     ? encode_bit_query(space, block, seeker->query.bytes, reach, words, bound)
                     : FOR_NORM(space->norm, encode_query, block, seeker->coordinates, width, reach,
                                batch->gaps, words, bound);
    }
    batch->job->screened += count * block->n_rows;

    Pass pass;
    pass.codes = block->codes, pass.biases = block->biases;
    pass.n_steps = count_steps(width), pass.stride = batch->stride;
    int64_t n_panels = divide_up(block->n_rows, PANEL_ROWS);
    int64_t slab = max_int(1, SLAB_BYTES / (pass.n_steps * PANEL_ROWS * 4));
    for (int64_t first_panel = 0; count && first_panel < n_panels; first_panel += slab) {
        pass.last_panel = min_int(first_panel + slab, n_panels);
        for (int64_t first = 0; first < count;) {
            bool alone = count - first <= TILE_QUERIES / 2;
            for (int q = 0; q < TILE_QUERIES; q++) {
                bool present = first + q < count;
                pass.bias_weights[q] = present ? (float)(1 / batch->bounds[first + q].step) : 0;
                pass.thresholds[q] = present ? visitor_threshold(batch, block, first + q) : INFINITY;
            }
            pass.words = batch->words + first * batch->stride;
            for (pass.next_panel = first_panel; pass.next_panel < pass.last_panel;)
                score_hits(batch, block, first, &pass, advance_pass(space->norm, alone, &pass));
            first += alone ? 1 : TILE_QUERIES;
        }
    }
}

/* The folded distance, on the keys, from a vector of seekers to a box. */
INLINE Doubles box_distances(Norm norm, const Batch *batch, int64_t first, const double *lows,
                             const double *highs) {
    Doubles folded = {0};
    for (int64_t key = 0; key < batch->screen->n_keys; key++) {
        Doubles at = load_doubles(batch->keys + key * batch->capacity + first);
        Doubles nearest = doubles_of(lows[key]);
        if (lows != highs) nearest = min_doubles(max_doubles(at, nearest), doubles_of(highs[key]));
        folded = fold(norm, true, folded, at, nearest);
    }
    return folded;
}

INLINE int64_t list_visitors(Norm norm, Batch *batch, int64_t block_number) {
    const Block *block = batch->screen->blocks[block_number];
    int64_t count = 0;
    for (int64_t first = 0; first < batch->count; first += DOUBLE_LANES) {
        Doubles reach = load_doubles(batch->reaches + first) + block->slack;
        Doubles limit = norm == L2 ? reach * reach + DBL_MIN : reach;
        Doubles folded = box_distances(norm, batch, first, block->lows, block->highs);
        for (uint32_t near = doubles_above(folded, limit) ^ ALL_DOUBLES; near; near &= near - 1) {
            int64_t i = first + __builtin_ctz(near);
            batch->visitors[count] = (int32_t)i;
            count += i < batch->count && batch->seekers[i].home != block_number;
        }
    }
    return count;
}

/* Find each seeker's home, and order this part's blocks by their distance from the whole batch. */
static int64_t plan_visits(Batch *batch) {
    const Job *job = batch->job;
    double nearest[MAX_BATCH], homes[MAX_BATCH];
    int64_t n_blocks = 0, n_lanes = round_up(batch->count, DOUBLE_LANES);
    for (int64_t i = 0; i < n_lanes; i++) nearest[i] = INFINITY, homes[i] = -1;
    for (int64_t b = job->part; b < batch->screen->n_blocks; b += job->n_parts) {
        const double *middles = batch->screen->blocks[b]->middles;
        Doubles total = {0};
        for (int64_t first = 0; first < n_lanes; first += DOUBLE_LANES) {
            Doubles folded = box_distances(L2, batch, first, middles, middles);
            Doubles best = load_doubles(nearest + first), home = load_doubles(homes + first);
            store_doubles(homes + first, choose((Longs)(folded < best), doubles_of((double)b), home));
            store_doubles(nearest + first, min_doubles(folded, best));
            total += folded;
        }
        batch->itinerary[n_blocks++] = rank_of(sum_lanes(total), b);
    }
    sort_ranked(batch->itinerary, n_blocks);
    for (int64_t i = 0; i < batch->count; i++) batch->seekers[i].home = (int64_t)homes[i];
    return n_blocks;
}

static void visit_homes(Batch *batch) {
    Ranked by_home[MAX_BATCH];
    for (int64_t i = 0; i < batch->count; i++)
        by_home[i] = rank_of((double)batch->seekers[i].home, i);
    sort_ranked(by_home, batch->count);
    for (int64_t first = 0, count; first < batch->count; first += count) {
        for (count = 0;
             first + count < batch->count && by_home[first + count].key == by_home[first].key;
             count++)
            batch->visitors[count] = (int32_t)by_home[first + count].row;
        int64_t home = batch->seekers[by_home[first].row].home;
        if (home >= 0) visit_block(batch, batch->screen->blocks[home], count);
    }
}

/* The float64 values that a seeker keeps: its query and, if they differ, its coordinates. */
INLINE int64_t seeker_values(const Space *space, const Screen *screen) {
    return round_up(space->references.width, GROUP) +
           (screen->projected ? round_up(screen->width, GROUP) : 0);
}

static void start_seekers(Batch *batch, const int32_t *order) {
    const Job *job = batch->job;
    const Screen *screen = batch->screen;
    for (int64_t i = 0; i < batch->count; i++) {
        double *values = batch->values + i * seeker_values(batch->space, screen);
        Seeker *seeker = batch->seekers + i;
        *seeker = (Seeker){.query = read_query(batch->space, &job->queries, order[i], values),
                           .slack = job->slacks ? job->slacks[order[i]] : 0,
                           .postponed = batch->postponed + (batch->postpones ? i * MAX_POSTPONED : 0)};
        if (screen->projected) {
            values += round_up(job->queries.width, GROUP);
            read_row(&job->coordinates, order[i], values);
        }
        seeker->coordinates = values;
        start_collector(&seeker->collector, job, order[i], batch->found + i * nearest_capacity(job));
        update_reach(batch, i);
    }
    for (int64_t i = 0; i < round_up(batch->count, DOUBLE_LANES); i++) {
        const double *coordinates = batch->seekers[min_int(i, batch->count - 1)].coordinates;
        for (int64_t key = 0; key < screen->n_keys; key++)
            batch->keys[key * batch->capacity + i] = coordinates[screen->keys[key]];
        if (i >= batch->count) batch->reaches[i] = 0;
    }
}

static bool search_batch(Batch *batch, const int32_t *order) {
    start_seekers(batch, order);
    int64_t n_blocks = plan_visits(batch);
    visit_homes(batch);
    for (int64_t j = 0; j < n_blocks; j++) {
        int64_t b = batch->itinerary[j].row;
        int64_t n_visitors = FOR_NORM(batch->space->norm, list_visitors, batch, b);
        if (n_visitors) visit_block(batch, batch->screen->blocks[b], n_visitors);
    }
    bool fine = true;
    for (int64_t i = 0; i < batch->count; i++) {
        settle_postponed(batch, i, 0);
        fine &= finish_collector(&batch->seekers[i].collector, batch->job);
    }
    return fine;
}

/* Point the batch's arrays into `memory`, if there is any, and return the bytes that they need. */
static int64_t lay_out_batch(Batch *batch, int64_t n_seekers, char *memory) {
    int64_t used = 0;
#define PLACE(array, count)                                  \
    batch->array = memory ? (void *)(memory + used) : NULL, \
    used += round_up((count) * (int64_t)sizeof *batch->array, 64)
    PLACE(seekers, n_seekers);
    PLACE(keys, batch->screen->n_keys * batch->capacity);
    PLACE(reaches, batch->capacity);
    PLACE(values, n_seekers * seeker_values(batch->space, batch->screen));
    PLACE(gaps, round_up(batch->screen->width, GROUP));
    PLACE(found, n_seekers * nearest_capacity(batch->job));
    PLACE(itinerary, batch->screen->n_blocks);
    PLACE(postponed, batch->postpones ? n_seekers * MAX_POSTPONED : 0);
    PLACE(visitors, batch->capacity + 1);
    PLACE(words, (n_seekers + TILE_QUERIES) * batch->stride);
    PLACE(bounds, n_seekers);
#undef PLACE
    return used;
}

static bool search_screen(const Space *space, const Screen *screen, Job *job) {
    int64_t seeker_bytes = 8 * seeker_values(space, screen) + 16 * nearest_capacity(job);
    int64_t most = max_int(1, min_int(MAX_BATCH, BATCH_BYTES / seeker_bytes));
    int64_t size = divide_up(job->n_queries, max_int(1, divide_up(job->n_queries, most)));
    size = min_int(most, size > 1 ? round_up(size, TILE_QUERIES) : 1);
    Batch batch = {.space = space,
                   .screen = screen,
                   .job = job,
                   .capacity = round_up(size, GROUP),
                   .stride = count_words(screen->width),
                   .postpones = job->reduction == NEAREST && !screen->projected &&
                                space->norm != BITS &&
                                row_bytes(&space->references) >= COSTLY_ROW_BYTES};
    char *memory = allocate(lay_out_batch(&batch, size, NULL), 1);
    if (!memory) return false;
    lay_out_batch(&batch, size, memory);
    /* A tile that is not full reads the words of absent queries. */
    memset(batch.words, 0, (size_t)((size + TILE_QUERIES) * batch.stride) * sizeof *batch.words);
    bool fine = true;
    for (int64_t first = 0; fine && first < job->n_queries; first += size) {
        batch.count = min_int(size, job->n_queries - first);
        fine = search_batch(&batch, job->order + first);
    }
    free(memory);
    return fine;
}
