/* Search by screen: rule out nearly every pair by its codes, and score the rest exactly.
 *
 * A batch of queries visits the blocks, near ones first so that thresholds settle early. For each
 * block, the queries that its box does not rule out are coded and passed over it tile by tile. */
#pragma once

#include "screen/hits.h"

enum {
    MAX_BATCH = 384,
    BATCH_BYTES = 4 << 20,
    SLAB_BYTES = 192 << 10, /* codes that stay in the second-level cache while the tiles pass */
    COSTLY_ROW_BYTES = 256,
    PASS_ROWS = 256,
    PASS_BIT_ROWS = 512, /* a multiple of every BIT_PANEL_ROWS */
};

/* The merits of a pass for one visitor, and the rows that they belong to. */
typedef struct {
    float *merits; /* up to a multiple of 64 */
    const int32_t *rows;
    int64_t count, visitor;
} Results;

/* Deal the results into FEW interleaved groups, and find where each has its highest merit. Its key
 * is an integer that is lower for a higher merit. */
static void find_leaders(Results results, int32_t *leaders, int32_t *keys) {
    UNROLLED for (int v = 0; v < FEW; v += WORD_LANES) {
        Words position;
        UNROLLED for (int i = 0; i < WORD_LANES; i++) position[i] = (uint32_t)(v + i);
        Words leader = position;
        Floats best = floats_of(-FLT_MAX);
        for (int64_t first = 0; first + FEW <= results.count; first += FEW, position += FEW) {
            Floats merits = load_floats(results.merits + first + v);
            Words better = (Words)(merits > best);
            leader = (position & better) | (leader & ~better),
            best = (Floats)(((Words)merits & better) | ((Words)best & ~better));
        }
        /* A float sorts as an integer once a negative one has the bits of its magnitude flipped. */
        Words flips = (Words)((Ints)best >> 31) >> 1;
        store_words(keys + v, ~((Words)best ^ flips)), store_words(leaders + v, leader);
    }
}

/* Give a seeker that has no threshold yet a good one at once, by scoring the leaders, best first.
 * Their merits become NaN, so that they do not hit again. */
static void seed(Batch *batch, Results results) {
    int32_t leaders[FEW], keys[FEW], in_order[FEW];
    for (int64_t i = 0; batch->job->exclusion.mask && i < results.count; i++)
        if (!is_worth_scoring(batch->space, batch->job, results.rows[i])) results.merits[i] = NAN;
    find_leaders(results, leaders, keys);
    order_few(keys, in_order);
    for (int i = 0; i < min_int(batch->job->k, FEW); i++) {
        int64_t row = results.rows[leaders[in_order[i]]];
        if (is_worth_scoring(batch->space, batch->job, row))
            add_hit(batch, batch->visitors[results.visitor], row);
        results.merits[leaders[in_order[i]]] = NAN;
    }
    score_hits(batch);
}

/* One bit for each of 64 results from `first` whose merit reaches the threshold. */
INLINE uint64_t merits_reaching(Results results, int64_t first, float threshold) {
    uint64_t hits = 0;
    UNROLLED for (int i = 0; i < 64; i += WORD_LANES) {
        Floats merits = load_floats(results.merits + first + i);
        hits |= (uint64_t)floats_at_least(merits, floats_of(threshold)) << i;
    }
    return results.count - first < 64 ? hits & ((1ull << (results.count - first)) - 1) : hits;
}

/* A vote needs no distance. So the rows that their codes put well inside the smallest sphere vote
 * at once, and their merits become NaN. */
NOINLINE void cast_sure_votes(const Batch *batch, const Block *block, Results results) {
    const Space space = *batch->space;
    Job *job = batch->job;
    double radius = job->radii[0];
    if (space.base != EUCLIDEAN || batch->screen->projected || !is_safe_sum(radius)) return;
    float threshold = sure_merit(batch->bounds + results.visitor, radius * block->scale);
    int64_t query = batch->seekers[batch->visitors[results.visitor]].collector.query;
    double *tally = tally_at(job, query, 0);
    for (int64_t first = 0; first < results.count; first += 64) {
        for (uint64_t sure = merits_reaching(results, first, threshold); sure; sure &= sure - 1) {
            int64_t at = first + __builtin_ctzll(sure);
            cast_votes(&space, job, query, results.rows[at], tally), results.merits[at] = NAN;
        }
    }
}

/* Take the rows whose merit reaches the threshold. Returns true if thresholds may have risen. */
static bool take_hits(Batch *batch, const Block *block, Results results, float threshold) {
    bool scored = false;
    if (batch->job->reduction == VOTES) cast_sure_votes(batch, block, results);
    for (int64_t first = 0; first < results.count; first += 64) {
        uint64_t hits = merits_reaching(results, first, threshold);
        for (; hits; hits &= hits - 1) {
            int64_t at = first + __builtin_ctzll(hits), row = results.rows[at];
            if (!is_worth_scoring(batch->space, batch->job, row)) continue;
            if (!batch->postpones ||
                !postpone(batch, block, results.visitor, row, results.merits[at]))
                add_hit(batch, batch->visitors[results.visitor], row);
        }
        if (batch->n_hits >= ENOUGH_HITS) {
            score_hits(batch);
            threshold = visitor_threshold(batch, block, results.visitor), scored = true;
        }
    }
    return scored;
}

/* Pass a tile of visitors, from `first`, over the block's rows from `start` up to `end`. */
static void pass_tile(Batch *batch, const Block *block, int64_t first, int64_t n_queries,
                      int64_t start, int64_t end, bool seeds) {
    Pass *pass = batch->pass;
    Norm norm = batch->space->norm;
    float thresholds[TILE_QUERIES];
    for (int q = 0; q < TILE_QUERIES; q++)
        pass->bias_weights[q] = q < n_queries ? (float)batch->bounds[first + q].inverse_step : 0;
    pass->words = batch->words + first * batch->stride;
    for (bool stale = true; start < end; seeds = false) {
        int64_t most = seeds ? MAX_PASS_ROWS : norm == BITS ? PASS_BIT_ROWS : PASS_ROWS;
        int64_t count = min_int(most, end - start);
        for (int q = 0; stale && q < n_queries; q++)
            thresholds[q] = visitor_threshold(batch, block, first + q);
        pass->codes = block->codes + start * pass->n_steps, pass->biases = block->biases + start;
        pass->n_panels =
            norm == BITS ? divide_up(count, BIT_PANEL_ROWS) : divide_up(count, PANEL_ROWS);
        if (norm != BITS) run_pass(norm, n_queries == 1, pass);
        for (int q = 0; norm == BITS && q < n_queries; q++)
            pass_bits(pass, q, batch->seekers[batch->visitors[first + q]].bits);
        unsigned hopeful = 0;
        for (int q = 0; q < n_queries; q++)
            hopeful |= (unsigned)(floats_at_least(pass->best[q], floats_of(thresholds[q])) != 0)
                       << q;
        for (stale = seeds; hopeful; hopeful &= hopeful - 1) {
            int q = __builtin_ctz(hopeful);
            Results results = {(float *)pass->merits[q], block->rows + start, count, first + q};
            const Seeker *seeker = batch->seekers + batch->visitors[first + q];
            if (seeds && count >= FEW && seeker->collector.worst == INFINITY) {
                seed(batch, results);
                thresholds[q] = visitor_threshold(batch, block, first + q);
            }
            stale |= take_hits(batch, block, results, thresholds[q]);
        }
        start += count;
    }
}

/* Pass the first `n_visitors` over the block, if their codes do not rule it out. */
static void visit_block(Batch *batch, const Block *block, int64_t n_visitors, bool seeds) {
    const Space *space = batch->space;
    int64_t count = 0;
    for (int64_t j = 0; j < n_visitors; j++) {
        int32_t i = batch->visitors[count] = batch->visitors[j];
        const Seeker *seeker = batch->seekers + i;
        double reach = reach_in_codes(batch, block, i);
        uint32_t *words = batch->words + count * batch->stride;
        Bound *bound = batch->bounds + count;
        bool visits;
        if (space->base == INNER_PRODUCT) {
            visits = bound_product(block, seeker->coordinates, batch->screen->width,
                                   seeker->product, reach, bound);
            if (visits) memcpy(words, seeker->product.words, (size_t)batch->stride * sizeof *words);
        } else if (space->norm == BITS) {
            visits = bound_bits(space, block, (double)seeker->bits.count, reach, bound);
        } else {
            visits = FOR_NORM(space->norm, encode_query, batch->screen, block, seeker->coordinates,
                              reach, batch->gaps, words, bound);
        }
        if (visits) count++;
    }
    batch->job->screened += count * block->n_rows;

    int64_t slab = round_up(SLAB_BYTES / 4 / batch->pass->n_steps, panel_rows_of(space->norm));
    if (seeds) slab = block->n_rows;
    for (int64_t start = 0; start < block->n_rows; start += slab) {
        for (int64_t first = 0, n_queries; first < count; first += n_queries) {
            n_queries = count - first <= 2 ? 1 : min_int(TILE_QUERIES, count - first);
            pass_tile(batch, block, first, n_queries, start, min_int(start + slab, block->n_rows),
                      seeds);
        }
    }
    score_hits(batch);
}

/* The folded distance, on the keys, from a vector of seekers to a box. */
INLINE Doubles box_distances(Norm norm, const Batch *batch, int64_t first, const double *lows,
                             const double *highs) {
    const double *factors = batch->screen->factors;
    Doubles folded = {0};
    for (int64_t key = 0; key < batch->screen->n_keys; key++) {
        Doubles at = load_doubles(batch->keys + key * batch->capacity + first);
        Doubles nearest = doubles_of(lows[key]);
        if (lows != highs) nearest = min_doubles(max_doubles(at, nearest), doubles_of(highs[key]));
        if (factors)
            at = (at - nearest) * factors[batch->screen->keys[key]], nearest = doubles_of(0);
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
            if (i < batch->count && batch->seekers[i].home != block_number)
                batch->visitors[count++] = (int32_t)i;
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
            store_doubles(homes + first,
                          choose((Longs)(folded < best), doubles_of((double)b), home));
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
        if (home >= 0)
            visit_block(batch, batch->screen->blocks[home], count,
                        batch->job->reduction == NEAREST);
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
        if (i + 2 < batch->count) prefetch_query(job, order[i + 2]);
        double *values = batch->values + i * seeker_values(batch->space, screen);
        Seeker *seeker = batch->seekers + i;
        *seeker =
            (Seeker){.query = read_query(batch->space, &job->queries, order[i], values),
                     .slack = job->slacks ? job->slacks[order[i]] : 0,
                     .postponed = batch->postponed + (batch->postpones ? i * MAX_POSTPONED : 0)};
        if (screen->sketches.rows)
            seeker->sketch =
                sketch_query(batch->space, &screen->sketches, values, batch->gaps,
                             batch->sketch_words + i * sketch_room(job->queries.width));
        if (screen->projected) {
            values += round_up(job->queries.width, GROUP);
            read_coordinates(screen, &job->coordinates, order[i], values);
        }
        seeker->coordinates = values;
        if (batch->space->norm == BITS)
            seeker->bits = list_set_bits(seeker->query.bytes, screen->width,
                                         batch->bit_places + i * 8 * screen->width);
        if (batch->space->base == INNER_PRODUCT) {
            seeker->product =
                encode_product_query(values, screen->width, seeker->slack, batch->gaps,
                                     batch->product_words + i * batch->stride);
            seeker->slack = 0;
        }
        start_collector(&seeker->collector, job, order[i],
                        batch->found + i * nearest_capacity(job));
        update_reach(batch, batch->space, i);
    }
    for (int64_t i = 0; i < round_up(batch->count, DOUBLE_LANES); i++) {
        const Matrix *points = screen->projected ? &job->coordinates : &job->queries;
        int64_t row = order[min_int(i, batch->count - 1)];
        for (int64_t key = 0; key < screen->n_keys; key++)
            batch->keys[key * batch->capacity + i] = scaled_value(points, row, screen->keys[key]);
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
        if (n_visitors) visit_block(batch, batch->screen->blocks[b], n_visitors, false);
    }
    bool fine = true;
    for (int64_t i = 0; i < batch->count; i++) {
        if (batch->postpones) settle_postponed(batch, i, 0);
        fine &= finish_collector(&batch->seekers[i].collector, batch->space, batch->job);
    }
    return fine;
}

/* Point the batch's arrays into `memory`, if there is any, and return the bytes that they need. */
static int64_t lay_out_batch(Batch *batch, int64_t n_seekers, char *memory) {
    int64_t used = 0;
#define PLACE(array, count)                                 \
    batch->array = memory ? (void *)(memory + used) : NULL, \
    used += round_up((count) * (int64_t)sizeof *batch->array, 64)
    PLACE(pass, 1);
    PLACE(seekers, n_seekers);
    PLACE(keys, batch->screen->n_keys * batch->capacity);
    PLACE(reaches, batch->capacity);
    PLACE(values, n_seekers * seeker_values(batch->space, batch->screen));
    PLACE(gaps, seeker_values(batch->space, batch->screen));
    PLACE(sketch_words,
          batch->screen->sketches.rows ? n_seekers * sketch_room(batch->job->queries.width) : 0);
    PLACE(found, n_seekers * nearest_capacity(batch->job));
    PLACE(itinerary, batch->screen->n_blocks);
    PLACE(postponed, batch->postpones ? n_seekers * MAX_POSTPONED : 0);
    PLACE(visitors, batch->capacity + 1);
    PLACE(words, (n_seekers + TILE_QUERIES) * batch->stride);
    PLACE(product_words, batch->space->base == INNER_PRODUCT ? n_seekers * batch->stride : 0);
    PLACE(bit_places, batch->space->norm == BITS ? n_seekers * 8 * batch->screen->width : 0);
    PLACE(bounds, n_seekers);
#undef PLACE
    return used;
}

static bool search_screen(const Space *space, const Screen *screen, Job *job) {
    int64_t seeker_bytes = 8 * seeker_values(space, screen) + 16 * nearest_capacity(job);
    if (space->norm == BITS) seeker_bytes += 32 * screen->width;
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
    batch.pass->n_steps = count_steps(screen->width), batch.pass->stride = batch.stride;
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
