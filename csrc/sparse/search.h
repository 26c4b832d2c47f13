/* Search sparse references: add up a query's overlaps, sift them, and collect what is left.
 *
 * A query with common columns sifts every reference. One with only rare columns follows its lists,
 * and turns to the references that it does not overlap only if those can still matter. */
#pragma once

#include "search/collector.h"
#include "sparse/overlaps.h"

enum { MAX_DOUBTS = 256, ROWS_PER_RARE_ENTRY = 16, MAX_SIEVES = 48, SIEVE_BYTES = 1 << 20 };

typedef struct {
    const Space *space;
    Job *job, *rough_job;
    Reading reading;
    Collector collector;
    /* Pairs whose formula is not exact wait here, as later ones may rule them out. */
    struct {
        double at_least;
        int64_t row;
    } doubts[MAX_DOUBTS];
    int64_t n_doubts;
    Collector rough; /* of the most that those can be */
    /* A reference is not wanted if  size_weight * size - overlap > bar. */
    double worst, size_weight, bar;
    enum { EVERY_ROW, STRANGERS, NO_ROW } left; /* to sift; a stranger has no overlap */
    int64_t copies;                             /* the query whose answer this one gets, or -1 */
} Sieve;

static void set_bar(Sieve *sieve) {
    const Lists *lists = sieve->reading.lists;
    const Probe *probe = &sieve->reading.probe;
    double worst = sieve->worst = smaller(sieve->collector.worst, sieve->rough.worst);
    double slack = 2 * (probe->slack + lists->rows->most_slack), reach = worst * ROUNDING_SLACK;
    if (lists->base == INNER_PRODUCT || lists->base == COSINE) {
        sieve->size_weight = 0, sieve->bar = lists->base == COSINE ? worst - 1 + slack : worst;
    } else if (lists->base == TANIMOTO) {
        sieve->size_weight = reach < 1 ? (1 - reach) / (2 - reach) : 0;
        sieve->bar = 1e-3 - sieve->size_weight * probe->size;
    } else {
        reach = lists->base == EUCLIDEAN ? reach * reach : reach;
        sieve->size_weight = (1 - slack) / 2;
        sieve->bar = reach / 2 + SMALLEST_SAFE_SUM - sieve->size_weight * probe->size;
    }
}

/* Drop the doubts that are now out of reach, and score the rest if over `room` remain. */
static void settle_doubts(Sieve *sieve, int64_t room) {
    const Lists *lists = sieve->reading.lists;
    int64_t count = 0;
    for (int64_t i = 0; i < sieve->n_doubts; i++) {
        sieve->doubts[count] = sieve->doubts[i];
        count += sieve->doubts[i].at_least <= sieve->worst;
    }
    sieve->n_doubts = count > room ? 0 : count;
    if (count <= room) return;
    for (int64_t i = 0; i < count; i++) {
        SparseRow row = sparse_row(&lists->rows->entries, sieve->doubts[i].row);
        __builtin_prefetch(row.columns), __builtin_prefetch(row.values);
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t row = sieve->doubts[i].row;
        double distance = direct_distance(lists, sieve->reading.probe.row, row);
        offer(&sieve->collector, sieve->space, sieve->job, distance, row);
    }
    sieve->job->scored += count;
    set_bar(sieve);
}

typedef struct {
    double low, high;
} Bracket;

INLINE Bracket bracket_of(const Reading *reading, double size, double slack, double overlap) {
    Base base = reading->lists->base;
    Formula formula =
        formula_of(base, &reading->probe, doubles_of(size), doubles_of(slack), doubles_of(overlap));
    double low = formula.values[0] - formula.errors[0];
    double high = formula.values[0] + formula.errors[0];
    if (isnan(formula.errors[0])) return (Bracket){0, INFINITY};
    return base == EUCLIDEAN ? (Bracket){sqrt(larger(low, 0)), sqrt(high)} : (Bracket){low, high};
}

static void consider(Sieve *sieve, int64_t row, double overlap) {
    Job *job = sieve->job;
    const MeasuredRows *rows = sieve->reading.lists->rows;
    if (is_left_out(&job->exclusion, sieve->collector.query, number_of(sieve->space, row))) return;
    Bracket found = bracket_of(&sieve->reading, rows->sizes[row], rows->slacks[row], overlap);
    if (!(found.low <= sieve->worst)) return;
    bool exact = found.low == found.high;
    if (exact || job->reduction == NEAREST)
        offer(exact ? &sieve->collector : &sieve->rough, sieve->space,
              exact ? job : sieve->rough_job, found.high, row);
    if (smaller(sieve->collector.worst, sieve->rough.worst) < sieve->worst) set_bar(sieve);
    job->scored += exact;
    if (exact) return;
    sieve->doubts[sieve->n_doubts].at_least = found.low, sieve->doubts[sieve->n_doubts++].row = row;
    if (sieve->n_doubts == MAX_DOUBTS) settle_doubts(sieve, MAX_DOUBTS / 2);
}

/* Whether a reference from `row` on, with no overlap, may be wanted. */
static bool wants_strangers(const Sieve *sieve, int64_t row) {
    double floor = bracket_of(&sieve->reading, sieve->reading.lists->rows->least_size, 0, 0).low;
    int64_t number = sieve->job->tallies ? -1 : number_of(sieve->space, row);
    return floor <= sieve->worst && ranks_before(rank_of(floor, number), sieve->collector.limit);
}

static void sift_span(Sieve *sieve, int64_t first, int64_t last) {
    double *overlaps = sieve->reading.overlaps;
    const double *sizes = sieve->reading.lists->rows->sizes;
    bool strangers = sieve->left == STRANGERS;
    for (int64_t row = first; row < last; row += SPARSE_PADDING, overlaps += SPARSE_PADDING) {
        uint64_t beyond = 0;
        Doubles bar = doubles_of(sieve->bar), weight = doubles_of(sieve->size_weight);
        if (sieve->size_weight == 0) {
            UNROLLED for (int i = 0; i < SPARSE_PADDING; i += DOUBLE_LANES) beyond |=
                (uint64_t)doubles_above(-bar, load_doubles(overlaps + i)) << i;
        } else {
            UNROLLED for (int i = 0; i < SPARSE_PADDING; i += DOUBLE_LANES) {
                Doubles lack = weight * load_doubles(sizes + row + i) - load_doubles(overlaps + i);
                beyond |= (uint64_t)doubles_above(lack, bar) << i;
            }
        }
        uint64_t hits = ~beyond & UINT64_MAX >> max_int(0, row + SPARSE_PADDING - last);
        if (strangers && hits && !wants_strangers(sieve, row)) hits = 0, sieve->left = NO_ROW;
        for (; hits; hits &= hits - 1) {
            int lane = __builtin_ctzll(hits);
            if (!strangers || overlaps[lane] == 0) consider(sieve, row + lane, overlaps[lane]);
        }
        UNROLLED for (int i = 0; i < SPARSE_PADDING; i += DOUBLE_LANES)
            store_doubles(overlaps + i, doubles_of(0));
    }
    sieve->job->screened += last - first;
}

/* Sift the references of a span that have an overlap, by reading its lists again. */
static void follow_span(Sieve *sieve, int64_t first) {
    const Reading *reading = &sieve->reading;
    const int32_t *rows = reading->lists->by_column.columns;
    const double *sizes = reading->lists->rows->sizes;
    for (const Cursor *cursor = reading->cursors; cursor < reading->cursors + reading->n_cursors;
         cursor++) {
        for (int64_t at = cursor->from; at < cursor->next; at++) {
            double overlap = reading->overlaps[rows[at] - first], weight = sieve->size_weight;
            reading->overlaps[rows[at] - first] = 0;
            double lack = (weight ? weight * sizes[rows[at]] : 0) - overlap;
            if (!(lack > sieve->bar) && overlap != 0) consider(sieve, rows[at], overlap);
        }
        sieve->job->screened += cursor->next - cursor->from;
    }
}

/* Follow a query's lists if they are short, and set what is left to sift. */
static void start_sifting(Sieve *sieve, int64_t first, int64_t last) {
    Reading *reading = &sieve->reading;
    bool rare = place_cursors(reading, first) * ROWS_PER_RARE_ENTRY < last - first;
    for (int64_t i = 0; i < reading->n_cursors; i++) rare &= !reading->cursors[i].dense;
    sieve->left = EVERY_ROW;
    if (!rare) return;
    for (int64_t row = first; row < last; row += SPAN_ROWS) {
        add_span(reading, row, min_int(row + SPAN_ROWS, last));
        follow_span(sieve, row);
    }
    sieve->left = wants_strangers(sieve, first) ? STRANGERS : NO_ROW;
    if (sieve->left == STRANGERS) place_cursors(reading, first);
}

/* Give a query the neighbours and ties of another. */
static void copy_answer(Job *job, int64_t from, int64_t to) {
    int64_t k = job->k, width = job->ballots.width;
    memcpy(job->distances + to * k, job->distances + from * k, (size_t)k * sizeof(double));
    memcpy(job->rows + to * k, job->rows + from * k, (size_t)k * sizeof(int64_t));
    memcpy(job->tallies + to * width, job->tallies + from * width, (size_t)width * sizeof(double));
    job->counts[to] = job->counts[from];
}

/* Queries that use no column of the references, and are of one size, have one answer. It is worth
 * copying where every reference may tie. */
static bool is_blank(Sieve *sieve) {
    const Job *job = sieve->job;
    Base base = sieve->reading.lists->base;
    bool all_tie = base == COSINE || base == INNER_PRODUCT || base == TANIMOTO;
    bool alike =
        job->reduction == NEAREST && !job->exclusion.query_groups && !job->resumes && !job->radii;
    return all_tie && alike && job->tallies && place_cursors(&sieve->reading, 0) == 0;
}

/* The queries of a batch take each span in turn, and so find its common columns in the cache. */
static void sift_batch(Sieve *sieves, int64_t count, int64_t first, int64_t last) {
    for (int64_t row = first; row < last; row += SPAN_ROWS) {
        for (Sieve *sieve = sieves; sieve < sieves + count; sieve++) {
            if (sieve->left == NO_ROW) continue;
            add_span(&sieve->reading, row, min_int(row + SPAN_ROWS, last));
            sift_span(sieve, row, min_int(row + SPAN_ROWS, last));
        }
    }
}

static bool search_lists(const Space *space, const Lists *lists, Job *job) {
    int64_t n_rows = lists->rows->entries.n_rows, n_groups = divide_up(n_rows, SPARSE_PADDING);
    int64_t first = n_groups * job->part / job->n_parts * SPARSE_PADDING;
    int64_t last = min_int(n_rows, n_groups * (job->part + 1) / job->n_parts * SPARSE_PADDING);
    const MeasuredRows *queries = job->sparse_queries;
    int64_t capacity = nearest_capacity(job), longest = queries->entries.longest, blank = -1;
    int64_t query_bytes = 2 * capacity * sizeof(Ranked) + longest * sizeof(Cursor);
    int64_t size =
        min_int(min_int(MAX_SIEVES, job->n_queries), SIEVE_BYTES / (query_bytes + 1) + 1);
    Job rough_job = *job;
    rough_job.tallies = NULL;
    Sieve *sieves = allocate(size, sizeof *sieves);
    Ranked *storage = allocate(2 * size * capacity, sizeof *storage);
    Cursor *cursors = allocate(size * longest, sizeof *cursors);
    double *overlaps = allocate_span();
    bool fine = sieves && storage && cursors && overlaps;
    for (int64_t done = 0; fine && done < job->n_queries; done += size) {
        int64_t count = min_int(size, job->n_queries - done);
        for (int64_t i = 0; i < count; i++) {
            int64_t query = job->order[done + i];
            Sieve *sieve = sieves + i;
            sieve->space = space, sieve->job = job, sieve->rough_job = &rough_job;
            sieve->reading = (Reading){lists, probe_of(lists, queries, query),
                                       cursors + i * longest, 0, overlaps};
            sieve->left = NO_ROW, sieve->n_doubts = 0, sieve->copies = -1;
            if (is_blank(sieve)) {
                if (blank < 0 || queries->sizes[blank] != queries->sizes[query]) blank = query;
                if (blank != query) sieve->copies = blank;
            }
            start_collector(&sieve->collector, job, query, storage + 2 * i * capacity);
            start_collector(&sieve->rough, &rough_job, query, storage + (2 * i + 1) * capacity);
            set_bar(sieve);
            if (sieve->copies < 0 && first < last) start_sifting(sieve, first, last);
        }
        sift_batch(sieves, count, first, last);
        for (Sieve *sieve = sieves; sieve < sieves + count; sieve++) {
            settle_doubts(sieve, 0);
            fine &= finish_collector(&sieve->collector, space, job);
            if (sieve->copies >= 0) copy_answer(job, sieve->copies, sieve->collector.query);
        }
    }
    free(sieves), free(storage), free(cursors), free(overlaps);
    return fine;
}
