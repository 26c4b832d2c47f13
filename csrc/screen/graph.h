/* The neighbours of all references among themselves, screening each pair once, for both its rows.
 *
 * Every row starts with a limit. A hit is not scored at once, but waits in a list of each row that
 * it may be near enough to, with its lower bound. A list is settled when it is full or complete,
 * nearest bounds first, so that few rows beyond the k nearest are scored.
 *
 * A call changes the lists and answers of only the blocks that it is given. */
#pragma once

#include "screen/screen.h"

enum {
    GRAPH_VISITORS = PASS_ROWS,
    ROWS_IN_FLIGHT = 3, /* from memory, while another is scored */
    HITS_IN_FLIGHT = 12,
    HITS_TO_LIST = 256,
};

/* What a visitor's merits are compared with. */
typedef struct {
    float forward, squares, slope, least;
} Tests;

typedef struct {
    int32_t visitor, place;
    float merit;
} Meeting;

typedef struct {
    const Space *space;
    const Screen *screen;
    Job *job;
    const Graph *graph;
    int64_t stride;
    Pass *pass;
    double *values, *gaps;
    Ranked *found, *sorted;
    uint32_t *words;
    float *radii; /* the reaches of the visited block's rows, in its codes */
    Bound bounds[GRAPH_VISITORS];
    Tests tests[GRAPH_VISITORS];
    Meeting hits[HITS_TO_LIST + TILE_QUERIES * PASS_ROWS + 1];
    int64_t n_hits;
} Linker;

static void score_candidates(Linker *self, Collector *collector, Query query,
                             const Ranked *candidates, int64_t count) {
    const Space *space = self->space;
    for (int64_t i = 0; i < min_int(count, ROWS_IN_FLIGHT); i++)
        prefetch_row(&space->references, candidates[i].row);
    for (int64_t i = 0; i < count; i++) {
        if (i + ROWS_IN_FLIGHT < count)
            prefetch_row(&space->references, candidates[i + ROWS_IN_FLIGHT].row);
        if (value_of(candidates[i]) > reach_of(space, collector->worst) * self->graph->unit)
            continue;
        double distance = exact_distance(space, query, candidates[i].row);
        offer(collector, space, self->job, distance, candidates[i].row), self->job->scored++;
    }
    tighten(collector, space, self->job);
}

/* Empty a row's list into its answer. */
static void settle_row(Linker *self, int64_t row) {
    const Graph *graph = self->graph;
    const Candidate *list = graph->lists + row * graph->capacity;
    Ranked *sorted = self->sorted;
    int64_t count = 0, k = self->job->k;
    for (int64_t i = 0; i < graph->lengths[row]; i++)
        if (!is_left_out(&self->job->exclusion, row, number_of(self->space, list[i].row)))
            sorted[count++] = rank_of(list[i].at_least, list[i].row);
    if (count > k) select_ranked(sorted, count, k - 1);

    Collector collector;
    start_collector(&collector, self->job, row, self->found);
    Query query = read_query(self->space, &self->job->queries, row, self->values);
    score_candidates(self, &collector, query, sorted, min_int(count, k));
    int64_t n_left = 0;
    double reach = reach_of(self->space, collector.worst) * graph->unit;
    for (int64_t i = k; i < count; i++)
        sorted[n_left] = sorted[i], n_left += !(value_of(sorted[i]) > reach);
    score_candidates(self, &collector, query, sorted, n_left);
    graph->lengths[row] = 0, graph->reaches[row] = reach_of(self->space, collector.worst);
    finish_collector(&collector, self->space, self->job);
}

/* List `other` for `row`, if it may be within reach. Returns true if that changed the reach. */
INLINE bool list_candidate(Linker *self, int64_t row, int32_t other, double at_least) {
    const Graph *graph = self->graph;
    float rounded_down =
        (float)smaller(larger(at_least * graph->unit * (1 - 1e-6) - 1e-30, 0), 1e30);
    graph->lists[row * graph->capacity + graph->lengths[row]] = (Candidate){rounded_down, other};
    graph->lengths[row] += !(at_least > graph->reaches[row]);
    if (graph->lengths[row] < graph->capacity) return false;
    settle_row(self, row);
    return true;
}

INLINE float radius_in_codes(const Linker *self, const Block *block, int64_t row) {
    return (float)smaller(self->graph->reaches[row] * block->scale * (1 + 1e-5) + 1e-15, 1e18);
}

/* A hit for the visitor has merit >= forward. For the reference, solving the first form of bound.h
 * for its reach r gives merit + r (r squares + slope) >= least. Overflow lets all through. */
INLINE Tests tests_of(const Linker *self, const Block *block, const Bound *bound, int64_t row,
                      bool both_ways) {
    float forward =
        threshold_of(self->space, block, bound, self->graph->reaches[row] * block->scale);
    double margin = bound->margins[0], weight = bound->inverse_step;
    double least = (bound->sizes[0] - margin * margin) * weight / 2;
    if (!both_ways) return (Tests){forward, 0, 0, INFINITY};
    if (!(weight > 1e-9 && margin < 1e9 && fabs(least) < 1e20)) return (Tests){-INFINITY, 0, 0, 0};
    return (Tests){forward, (float)(weight / 2), (float)(margin * weight),
                   (float)(least - 1e-6 * fabs(least))};
}

/* Note the hits among one visitor's merits with the block's rows from `start`. */
INLINE void note_hits(Linker *self, int64_t visitor, const float *merits, int64_t start,
                      int64_t count) {
    Tests tests = self->tests[visitor];
    Meeting *next = self->hits + self->n_hits;
    for (int64_t first = 0; first < count; first += 64) {
        uint64_t hits = 0;
        UNROLLED for (int i = 0; i < 64; i += WORD_LANES) {
            Floats merit = load_floats(merits + first + i);
            Floats radii = load_floats(self->radii + start + first + i);
            Floats slope = fma_floats(radii, floats_of(tests.squares), floats_of(tests.slope));
            uint32_t near =
                floats_at_least(merit, floats_of(tests.forward)) |
                floats_at_least(fma_floats(radii, slope, merit), floats_of(tests.least));
            hits |= (uint64_t)near << i;
        }
        if (count - first < 64) hits &= (1ull << (count - first)) - 1;
        /* Most words have no hit or one, so that one is written without a branch to guess. */
        do {
            int64_t at = first + __builtin_ctzll(hits | 1ull << 63);
            *next = (Meeting){(int32_t)visitor, (int32_t)(start + at), merits[at]};
            next += hits != 0, hits &= hits - 1;
        } while (hits);
    }
    self->n_hits = next - self->hits;
}

/* Move the hits to the lists of their rows. `rows` are the visitors'. */
static void list_hits(Linker *self, const Block *block, const int32_t *rows, bool both_ways) {
    const Graph *graph = self->graph;
    double unit = 1 / block->scale;
    for (int64_t h = 0; h < self->n_hits; h++) {
        if (both_ways && h + HITS_IN_FLIGHT < self->n_hits) {
            int64_t later = block->rows[self->hits[h + HITS_IN_FLIGHT].place];
            __builtin_prefetch(graph->lists + later * graph->capacity + graph->lengths[later], 1);
        }
        Meeting hit = self->hits[h];
        const Bound *bound = self->bounds + hit.visitor;
        int32_t row = rows[hit.visitor], other = block->rows[hit.place];
        double at_least = estimate_of(self->space, bound, hit.merit).at_least * unit;
        if (list_candidate(self, row, other, at_least))
            self->tests[hit.visitor] = tests_of(self, block, bound, row, both_ways);
        if (both_ways && list_candidate(self, other, row, at_least))
            self->radii[hit.place] = radius_in_codes(self, block, other);
    }
    self->n_hits = 0;
}

/* Pass the guest's rows from `top` over `block`. In their own block they meet the rows before them
 * both ways, and one another one way each. */
static void pass_rows(Linker *self, const Block *guest, int64_t top, const Block *block) {
    const int32_t *rows = guest->rows + top;
    int64_t n_rows = min_int(GRAPH_VISITORS, guest->n_rows - top);
    int64_t end = guest == block ? top + n_rows : block->n_rows;
    bool both_ways = true;
    const Graph *graph = self->graph;
    Pass *pass = self->pass;
    for (int64_t i = 0; i < n_rows; i++) {
        if (i + 2 < n_rows) prefetch_row(&self->job->queries, rows[i + 2]);
        __builtin_prefetch(graph->lists + rows[i] * graph->capacity + graph->lengths[rows[i]], 1);
        read_query(self->space, &self->job->queries, rows[i], self->values);
        encode_query(L2, self->screen, block, self->values, INFINITY, self->gaps,
                     self->words + i * self->stride, self->bounds + i);
        self->tests[i] = tests_of(self, block, self->bounds + i, rows[i], both_ways);
    }
    /* The visitors' codes are fewer than the block's, so they are the ones that pass by. */
    for (int64_t start = 0; start < end; start += PASS_ROWS) {
        if (guest == block && start == top) {
            list_hits(self, block, rows, both_ways), both_ways = false;
            for (int64_t i = 0; i < n_rows; i++)
                self->tests[i] = tests_of(self, block, self->bounds + i, rows[i], both_ways);
        }
        int64_t count = min_int(PASS_ROWS, block->n_rows - start);
        pass->codes = block->codes + start * pass->n_steps;
        pass->biases = block->biases + start, pass->n_panels = divide_up(count, PANEL_ROWS);
        for (int64_t first = 0; first < n_rows; first += TILE_QUERIES) {
            int64_t n_queries = min_int(TILE_QUERIES, n_rows - first);
            for (int q = 0; q < TILE_QUERIES; q++)
                pass->bias_weights[q] =
                    q < n_queries ? (float)self->bounds[first + q].inverse_step : 0;
            pass->words = self->words + first * self->stride;
            run_pass(L2, false, pass);
            for (int q = 0; q < n_queries; q++)
                note_hits(self, first + q, (float *)pass->merits[q], start, count);
            if (self->n_hits >= HITS_TO_LIST) list_hits(self, block, rows, both_ways);
        }
    }
    list_hits(self, block, rows, both_ways);
    self->job->screened += n_rows * end;
}

INLINE void start_graph(const Space *space, const Job *job, const Graph *graph) {
    for (int64_t row = 0; row < space->references.n_rows; row++)
        graph->reaches[row] = reach_of(space, job->radii ? job->radii[row] : INFINITY);
}

/* Screen the pairs between two spans of blocks. If they are the same, that must be the last call
 * for the span, and completes its answers. */
static bool link_blocks(const Space *space, const Screen *screen, const Graph *graph, Job *job,
                        Span visitors, Span hosts) {
    int64_t padded = round_up(screen->width, GROUP), most_rows = 0;
    for (int64_t b = hosts.first; b < hosts.last; b++)
        most_rows = max_int(most_rows, screen->blocks[b]->n_rows);
    Linker self = {space, screen, job, graph, .stride = count_words(screen->width)};
    self.pass = allocate(1, sizeof *self.pass);
    self.values = allocate(2 * padded, sizeof *self.values), self.gaps = self.values + padded;
    self.found = allocate(nearest_capacity(job) + graph->capacity, sizeof *self.found);
    self.words =
        calloc((size_t)((GRAPH_VISITORS + TILE_QUERIES) * self.stride), sizeof *self.words);
    self.radii = calloc((size_t)most_rows + 64, sizeof *self.radii);
    bool fine = self.pass && self.values && self.found && self.words && self.radii;
    bool same = visitors.first == hosts.first;
    if (fine) {
        self.sorted = self.found + nearest_capacity(job);
        self.pass->n_steps = count_steps(screen->width), self.pass->stride = self.stride;
    }
    for (int64_t b = hosts.first; fine && b < hosts.last; b++) {
        const Block *host = screen->blocks[b];
        for (int64_t i = 0; i < host->n_rows; i++)
            self.radii[i] = radius_in_codes(&self, host, host->rows[i]);
        for (int64_t a = visitors.first; a < (same ? b + 1 : visitors.last); a++) {
            const Block *guest = screen->blocks[a];
            for (int64_t i = 0; i < guest->n_rows; i += GRAPH_VISITORS)
                pass_rows(&self, guest, i, host);
        }
    }
    for (int64_t b = hosts.first; fine && same && b < hosts.last; b++)
        for (int64_t i = 0; i < screen->blocks[b]->n_rows; i++)
            settle_row(&self, screen->blocks[b]->rows[i]);
    free(self.pass), free(self.values), free(self.found), free(self.words), free(self.radii);
    return fine;
}
