/* The distance between two sparse rows. docs/architecture.md has the definition and the proofs.
 *
 * A row's size is its own sum of squares or magnitudes, and a pair's overlap is the sum of its
 * products, or of its smaller magnitudes, over the columns that both use. A formula in those three
 * is either the distance itself, or is within a known error of the one from direct differences. */
#pragma once

#include "common/exact.h"

/* Below this cosine distance, 1 - overlap has lost more than three bits. */
static const double NEAR_COSINE = 0.125;
static const double LARGEST_WHOLE_SIZE = 0x1p50;

typedef struct {
    const int32_t *columns;
    const double *values;
    int64_t count;
} SparseRow;

INLINE SparseRow sparse_row(const Sparse *rows, int64_t row) {
    int64_t start = rows->offsets[row];
    return (SparseRow){rows->columns + start, rows->values + start, rows->offsets[row + 1] - start};
}

/* Fold the gaps of two rows in the order of their columns, in `unit`s. `weights` may be NULL. */
INLINE double fold_gaps(Norm norm, SparseRow a, SparseRow b, const double *weights, double unit) {
    double total = 0;
    for (int64_t i = 0, j = 0; i < a.count || j < b.count;) {
        int32_t left = i < a.count ? a.columns[i] : INT32_MAX;
        int32_t right = j < b.count ? b.columns[j] : INT32_MAX;
        double gap = (left <= right ? a.values[i++] : 0) - (right <= left ? b.values[j++] : 0);
        double weight = weights ? weights[min_int(left, right)] : 1;
        if (weight == 0) continue;
        gap = fabs(gap) / unit;
        total = norm == LINF ? larger(total, gap) : total + gap * weight * (norm == L2 ? gap : 1);
    }
    return total;
}

static double direct_distance(const Lists *lists, SparseRow query, int64_t row_number) {
    SparseRow row = sparse_row(&lists->rows->entries, row_number);
    if (lists->base == MANHATTAN) return fold_gaps(L1, query, row, lists->weights, 1);
    double sum = fold_gaps(L2, query, row, lists->weights, 1);
    if (lists->base != EUCLIDEAN) return lists->base == COSINE ? sum / 2 : sum;
    if (is_safe_sum(sum)) return sqrt(sum);
    double largest = fold_gaps(LINF, query, row, lists->weights, 1);
    if (largest == 0 || largest == INFINITY) return largest;
    double unit = ldexp(1, ilogb(largest));
    return unit * sqrt(fold_gaps(L2, query, row, lists->weights, unit));
}

static void write_unit_row(SparseRow row, double *out) {
    double largest = 0, sum = 0;
    for (int64_t i = 0; i < row.count; i++) {
        largest = larger(largest, fabs(row.values[i]));
        sum += row.values[i] * row.values[i];
    }
    double unit = 1;
    if (largest > 0 && !is_safe_sum(sum)) {
        unit = ldexp(1, ilogb(largest));
        sum = fold_gaps(L2, row, (SparseRow){0}, NULL, unit);
    }
    for (int64_t i = 0; i < row.count; i++) out[i] = row.values[i];
    for (int64_t i = 0; unit != 1 && i < row.count; i++) out[i] /= unit;
    double length = sum > 0 ? sqrt(sum) : 1;
    for (int64_t i = 0; i < row.count; i++) out[i] /= length;
}

/* Fill in what `rows` holds beside its entries. With COSINE, `units` gets their values at length 1,
 * and takes their place. */
static void measure_sparse(Base base, const double *weights, MeasuredRows *rows, double *units) {
    rows->whole = !weights && base != COSINE;
    rows->least_size = LARGEST_SAFE_SUM / 2, rows->most_slack = 0;
    for (int64_t r = 0; r < rows->entries.n_rows; r++) {
        SparseRow row = sparse_row(&rows->entries, r);
        double size = 0;
        if (base == COSINE) write_unit_row(row, units + rows->entries.offsets[r]);
        for (int64_t i = 0; base != COSINE && i < row.count; i++) {
            double value = fabs(row.values[i]), weight = weights ? weights[row.columns[i]] : 1;
            size += value * weight * (base == MANHATTAN ? 1 : value);
            rows->whole &= value == (value + 0x1p52) - 0x1p52;
        }
        rows->whole &= size < LARGEST_WHOLE_SIZE;
        rows->sizes[r] = size < LARGEST_SAFE_SUM ? size : NAN;
        rows->slacks[r] = 2 * DBL_EPSILON * (double)(row.count + 4);
        rows->least_size = smaller(size, rows->least_size);
        rows->most_slack = larger(rows->slacks[r], rows->most_slack);
    }
    if (base == COSINE) rows->entries.values = units;
}

/* A query, as the formulas see it. */
typedef struct {
    SparseRow row;
    double size, slack;
    bool whole; /* it and the references hold small whole numbers, whose sums do not round */
} Probe;

INLINE Probe probe_of(const Lists *lists, const MeasuredRows *queries, int64_t query) {
    return (Probe){sparse_row(&queries->entries, query), queries->sizes[query],
                   queries->slacks[query], queries->whole && lists->rows->whole};
}

/* Distances, squared if EUCLIDEAN. One with an error of 0 is exact; NaN means no bound at all. */
typedef struct {
    Doubles values, errors;
} Formula;

INLINE Formula formula_of(Base base, const Probe *probe, Doubles sizes, Doubles slacks,
                          Doubles overlaps) {
    const Doubles none = {0}, totals = sizes + probe->size, slack = slacks + probe->slack;
    if (base == INNER_PRODUCT) return (Formula){0 - overlaps, none};
    if (base == COSINE)
        return (Formula){1 - overlaps, choose((Longs)(1 - overlaps < NEAR_COSINE), slack, none)};
    Doubles values = totals - 2 * overlaps;
    if (base == TANIMOTO)
        return (Formula){values / max_doubles(totals - overlaps, doubles_of(1)), none};
    if (probe->whole) return (Formula){values, none};
    Doubles errors = choose((Longs)(overlaps != 0), slack * totals + SMALLEST_SAFE_SUM, none);
    return (Formula){values, choose((Longs)(totals > SMALLEST_SAFE_SUM), errors, doubles_of(NAN))};
}
