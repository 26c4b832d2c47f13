/* One query's overlaps with a span of references, from the lists of the columns that it uses.
 *
 * Terms are added in the order of the columns and never fused, and adding a zero changes nothing.
 * So an overlap has the same bits on every CPU, whichever columns are held densely. */
#pragma once

#include "sparse/pairs.h"

enum { SPAN_ROWS = 2048 }; /* whose overlaps stay in the first-level cache */

/* One column of the query, and how far its list has been read. */
typedef struct {
    double value;
    const double *dense; /* the whole column, if it is held so */
    int64_t from, next, end;
} Cursor;

typedef struct {
    const Lists *lists;
    Probe probe;
    Cursor *cursors;
    int64_t n_cursors;
    double *overlaps; /* of a span; zeros between spans */
} Reading;

static double *allocate_span(void) {
    double *overlaps = allocate(SPAN_ROWS, sizeof *overlaps);
    return overlaps ? memset(overlaps, 0, SPAN_ROWS * sizeof *overlaps) : NULL;
}

/* Put the cursors at reference `first`, and return how many entries their lists have in all. */
static int64_t place_cursors(Reading *reading, int64_t first) {
    const Lists *lists = reading->lists;
    SparseRow query = reading->probe.row;
    int64_t n_entries = reading->n_cursors = 0;
    for (int64_t i = 0; i < query.count; i++) {
        int64_t column = query.columns[i], place = lists->dense_places[column];
        int64_t next = lists->by_column.offsets[column], end = lists->by_column.offsets[column + 1];
        if (next == end || query.values[i] == 0) continue;
        n_entries += end - next;
        for (int64_t high = end; first && next < high;) {
            int64_t middle = (next + high) / 2;
            lists->by_column.columns[middle] < first ? next = middle + 1 : (high = middle);
        }
        __builtin_prefetch(lists->by_column.columns + next);
        __builtin_prefetch(lists->by_column.values + next);
        double weight = lists->weights && lists->base == MANHATTAN ? lists->weights[column] : 1;
        const double *dense = place < 0 ? NULL : row_at(&lists->dense, place);
        reading->cursors[reading->n_cursors++] =
            (Cursor){query.values[i] * weight, dense, 0, next, end};
    }
    return n_entries;
}

/* With L1, the smaller magnitude if the signs agree, and otherwise 0. */
INLINE double overlap_term(Norm norm, double query, double value) {
    return norm == L1 ? fabs(smaller(larger(value, smaller(query, 0)), larger(query, 0)))
                      : query * value;
}

INLINE Doubles overlap_terms(Norm norm, double query, Doubles values) {
    Doubles low = doubles_of(smaller(query, 0)), high = doubles_of(larger(query, 0));
    return norm == L1 ? abs_doubles(min_doubles(max_doubles(values, low), high)) : query * values;
}

INLINE void add_column(Norm norm, const Sparse *by_column, Cursor *cursor, int64_t first,
                       int64_t last, double *restrict overlaps) {
    const double query = cursor->value, *dense = cursor->dense, *values = by_column->values;
    if (dense) {
        for (int64_t i = 0; i < last - first; i += 4 * DOUBLE_LANES) {
            UNROLLED for (int v = 0; v < 4; v++) {
                int64_t at = i + v * DOUBLE_LANES;
                Doubles terms = overlap_terms(norm, query, load_doubles(dense + first + at));
                store_doubles(overlaps + at, load_doubles(overlaps + at) + terms);
            }
        }
        return;
    }
    const int32_t *rows = by_column->columns;
    int64_t at = cursor->from = cursor->next, end = cursor->end;
    for (; at + 4 <= end && rows[at + 3] < last; at += 4) {
        UNROLLED for (int i = 0; i < 4; i++) overlaps[rows[at + i] - first] +=
            overlap_term(norm, query, values[at + i]);
    }
    for (; at < end && rows[at] < last; at++)
        overlaps[rows[at] - first] += overlap_term(norm, query, values[at]);
    cursor->next = at;
}

/* Add up the overlaps with the next span. It starts at a multiple of SPARSE_PADDING. */
NOINLINE void add_span(Reading *reading, int64_t first, int64_t last) {
    const Sparse *by_column = &reading->lists->by_column;
    for (Cursor *cursor = reading->cursors; cursor < reading->cursors + reading->n_cursors;
         cursor++) {
        reading->lists->base == MANHATTAN
            ? add_column(L1, by_column, cursor, first, last, reading->overlaps)
            : add_column(PRODUCT, by_column, cursor, first, last, reading->overlaps);
    }
}

/* A formula's own error is a quarter of its bound, which also covers that of the direct sum. */
static const double MATRIX_TOLERANCE = 4e-12;

static void write_span(Reading *reading, int64_t first, int64_t last, double *restrict distances) {
    const Lists *lists = reading->lists;
    const Base base = lists->base;
    const Probe probe = reading->probe;
    const double *sizes = lists->rows->sizes, *slacks = lists->rows->slacks;
    for (int64_t row = first; row < last; row += DOUBLE_LANES) {
        double *overlaps = reading->overlaps + (row - first);
        Formula formula = formula_of(base, &probe, load_doubles(sizes + row),
                                     load_doubles(slacks + row), load_doubles(overlaps));
        store_doubles(overlaps, doubles_of(0));
        Doubles found = base == EUCLIDEAN ? sqrt_doubles(formula.values) : formula.values;
        Longs sure = (Longs)(formula.errors == 0) |
                     (Longs)(formula.errors < MATRIX_TOLERANCE * formula.values);
        if (row + DOUBLE_LANES <= last &&
            doubles_above((Doubles)(sure & (Longs)doubles_of(1)), doubles_of(0)) == ALL_DOUBLES) {
            store_doubles(distances + row, found);
            continue;
        }
        for (int lane = 0; lane < min_int(DOUBLE_LANES, last - row); lane++)
            distances[row + lane] =
                sure[lane] ? found[lane] : direct_distance(lists, probe.row, row + lane);
    }
}

/* Write the rows of the matrix for the queries from `first_query` up to `last_query`. */
static bool sparse_matrix(const Lists *lists, const MeasuredRows *queries, int64_t first_query,
                          int64_t last_query, double *distances) {
    int64_t n_rows = lists->rows->entries.n_rows;
    Reading reading = {.lists = lists,
                       .cursors = allocate(queries->entries.longest, sizeof(Cursor)),
                       .overlaps = allocate_span()};
    bool fine = reading.cursors && reading.overlaps;
    for (int64_t query = first_query; fine && query < last_query; query++, distances += n_rows) {
        reading.probe = probe_of(lists, queries, query);
        place_cursors(&reading, 0);
        for (int64_t first = 0; first < n_rows; first += SPAN_ROWS) {
            int64_t last = min_int(first + SPAN_ROWS, n_rows);
            add_span(&reading, first, last);
            write_span(&reading, first, last, distances);
        }
    }
    free(reading.cursors), free(reading.overlaps);
    return fine;
}
