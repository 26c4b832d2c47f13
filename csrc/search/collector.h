/* What a search keeps of one query's distances. The collector owns the threshold, and its result
 * does not depend on the order of the offers, so every strategy gives the same answer. */
#pragma once

#include "common/exact.h"
#include "search/ties.h"

enum { MAX_SORTED_NEIGHBOURS = 32 }; /* above this, selecting now and then beats inserting */

typedef struct {
    Ranked limit; /* only pairs that rank before this are wanted */
    double worst; /* its distance */
    Ranked *found;
    int64_t count, capacity; /* a capacity of -1 records that memory ran out */
    int64_t query;
    Ties ties;
} Collector;

static int64_t nearest_capacity(const Job *job) {
    if (job->reduction != NEAREST) return 0;
    return job->k <= MAX_SORTED_NEIGHBOURS ? job->k : 2 * job->k; /* to sort out of place */
}

INLINE void set_limit(Collector *collector, Ranked limit) {
    collector->limit = limit, collector->worst = value_of(limit);
}

static void resume_collector(Collector *collector, const Job *job) {
    const double *distances = job->distances + collector->query * job->k;
    const int64_t *rows = job->rows + collector->query * job->k;
    for (int64_t i = 0; i < job->k && rows[i] >= 0; i++)
        collector->found[collector->count++] = rank_of(distances[i], rows[i]);
    if (collector->count < job->k) return;
    set_limit(collector, collector->found[job->k - 1]);
    collector->ties.key = collector->limit.key;
    collector->ties.tallied = job->tallies && job->counts[collector->query] > 0;
}

/* `storage` has room for nearest_capacity items. */
static void start_collector(Collector *collector, const Job *job, int64_t query, Ranked *storage) {
    collector->query = query, collector->count = 0, collector->capacity = nearest_capacity(job);
    collector->found = job->reduction == NEAREST ? storage : NULL;
    collector->ties.key = 0, collector->ties.n_waiting = 0, collector->ties.tallied = false;
    double worst =
        !job->radii ? INFINITY : job->radii[job->reduction == VOTES ? job->k - 1 : query];
    set_limit(collector, rank_of(worst, INT64_MAX));
    if (job->resumes) resume_collector(collector, job);
}

/* Let go of a pair that is not among the k nearest. `entry` is as in Ties. */
INLINE void pass_over(Collector *collector, const Space *space, Job *job, Ranked pair,
                      int64_t entry) {
    if (job->tallies && pair.key == collector->limit.key)
        note_tie(&collector->ties, space, job, collector->query, pair.key, entry);
}

static void keep_nearest(Collector *collector, const Space *space, Job *job) {
    Ranked *found = collector->found;
    select_ranked(found, collector->count, job->k - 1);
    set_limit(collector, found[job->k - 1]);
    for (int64_t i = job->k; job->tallies && i < collector->count; i++)
        pass_over(collector, space, job, found[i], found[i].row);
    collector->count = job->k;
}

/* Bring the limit up to date, which for a large k is otherwise done only now and then. */
static void tighten(Collector *collector, const Space *space, Job *job) {
    if (job->k > MAX_SORTED_NEIGHBOURS && collector->count > job->k)
        keep_nearest(collector, space, job);
}

static void keep_within(Collector *collector, Ranked pair) {
    if (collector->count == collector->capacity) {
        int64_t capacity = 2 * collector->capacity + 64;
        Ranked *grown = realloc(collector->found, (size_t)capacity * sizeof *grown);
        collector->capacity = grown ? capacity : -1;
        if (grown) collector->found = grown;
    }
    if (collector->capacity >= 0) collector->found[collector->count++] = pair;
}

/* The query's tally for the first radius that holds this distance. */
INLINE double *tally_at(const Job *job, int64_t query, double distance) {
    int64_t ring = 0;
    for (int64_t i = 0; i < job->k; i++) ring += job->radii[i] < distance;
    return job->tallies + (query * job->k + ring) * job->ballots.width;
}

INLINE void cast_votes(const Space *space, Job *job, int64_t query, int64_t row, double *tally) {
    if (space->next_twin) {
        add_chain(space, job, query, row, tally);
    } else if (!is_left_out(&job->exclusion, query, number_of(space, row))) {
        add_ballot(job, number_of(space, row), 1, tally);
    }
}

/* Offer a reference, and its twins in ascending order for as long as they are wanted. */
INLINE void offer(Collector *collector, const Space *space, Job *job, double distance,
                  int64_t row) {
    if (!(distance <= collector->worst)) return;
    if (job->reduction == VOTES) {
        cast_votes(space, job, collector->query, row, tally_at(job, collector->query, distance));
        return;
    }
    for (; row >= 0; row = next_twin(space, row)) {
        Ranked pair = rank_of(distance, number_of(space, row));
        if (!ranks_before(pair, collector->limit)) {
            pass_over(collector, space, job, pair, ~row);
            return;
        }
        if (is_left_out(&job->exclusion, collector->query, pair.row)) continue;
        int64_t k = job->k;
        if (job->reduction == WITHIN) {
            keep_within(collector, pair);
        } else if (k <= MAX_SORTED_NEIGHBOURS) {
            Ranked last = collector->limit;
            insert_ranked(collector->found, min_int(collector->count, k - 1), pair);
            if (++collector->count >= k) set_limit(collector, collector->found[k - 1]);
            if (collector->count > k) pass_over(collector, space, job, last, last.row);
        } else {
            collector->found[collector->count++] = pair;
            if (collector->count == k + k / 2) keep_nearest(collector, space, job);
        }
    }
}

static bool append_pairs(Job *job, const Collector *collector) {
    if (collector->capacity < 0) return false;
    job->counts[collector->query] = collector->count;
    if (collector->count == 0) return true;
    if (job->n_pairs + collector->count > job->pair_capacity) {
        int64_t capacity = job->pair_capacity * 3 / 2 + collector->count;
        Ranked *grown = realloc(job->pairs, (size_t)capacity * sizeof *grown);
        if (!grown) return false;
        job->pairs = grown, job->pair_capacity = capacity;
    }
    sort_into(collector->found, collector->count, job->pairs + job->n_pairs);
    job->n_pairs += collector->count;
    return true;
}

/* Queries come in their own order, so their rows and results are scattered through memory. */
INLINE void prefetch_query(const Job *job, int64_t query) {
    prefetch_row(&job->queries, query);
    if (job->reduction != NEAREST) return;
    if (job->tallies) {
        __builtin_prefetch(job->tallies + query * job->ballots.width, 1);
        __builtin_prefetch(job->counts + query, 1);
    }
    for (int64_t i = 0; i < min_int(job->k, MAX_SORTED_NEIGHBOURS) + 7; i += 8) {
        int64_t at = query * job->k + min_int(i, job->k - 1);
        __builtin_prefetch(job->distances + at, 1), __builtin_prefetch(job->rows + at, 1);
    }
}

/* Write the query's result. Queries must finish in the job's order. */
static bool finish_collector(Collector *collector, const Space *space, Job *job) {
    if (job->reduction == WITHIN) {
        bool stored = append_pairs(job, collector);
        free(collector->found);
        return stored;
    }
    if (job->reduction == VOTES) return true;
    int64_t k = job->k;
    if (k > MAX_SORTED_NEIGHBOURS) {
        tighten(collector, space, job);
        sort_into(collector->found, collector->count, collector->found + k);
        collector->found += k;
    }
    for (int64_t i = 0; i < k; i++) {
        Ranked pair = i < collector->count ? collector->found[i] : rank_of(INFINITY, -1);
        job->distances[collector->query * k + i] = value_of(pair);
        job->rows[collector->query * k + i] = pair.row;
    }
    if (job->tallies && collector->count >= k)
        finish_ties(&collector->ties, space, job, collector->query, collector->found[k - 1]);
    return true;
}

/* Move a finished job's pairs to where their queries' offsets say. */
static void place_pairs(const Job *job, const int64_t *offsets, double *distances, int64_t *rows) {
    const Ranked *pair = job->pairs;
    for (int64_t i = 0; i < job->n_queries; i++) {
        int64_t query = job->order[i];
        for (int64_t at = offsets[query]; at < offsets[query + 1]; at++, pair++)
            distances[at] = value_of(*pair), rows[at] = pair->row;
    }
}

typedef void SearchOne(const Space *space, const void *structure, Job *job, Query query,
                       Collector *collector);

/* Run a strategy that takes one query at a time. */
static bool search_each(const Space *space, const void *structure, Job *job, SearchOne *search) {
    double *values = allocate(space->references.width + GROUP, sizeof *values);
    Ranked *storage = allocate(nearest_capacity(job), sizeof *storage);
    bool fine = values && storage;
    for (int64_t i = 0; fine && i < job->n_queries; i++) {
        if (i + 1 < job->n_queries) prefetch_query(job, job->order[i + 1]);
        Collector collector;
        start_collector(&collector, job, job->order[i], storage);
        Query query = read_query(space, &job->queries, job->order[i], values);
        search(space, structure, job, query, &collector);
        fine = finish_collector(&collector, space, job);
    }
    free(values), free(storage);
    return fine;
}
