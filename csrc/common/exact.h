/* The exact distance of one pair: direct differences in float64, in one order on every CPU. Every
 * neighbour that a search reports has this value. */
#pragma once

#include "common/elementary.h"

/* Between these, a sum of powers has neither overflowed nor lost digits to underflow. */
static const double SMALLEST_SAFE_SUM = 1e-280, LARGEST_SAFE_SUM = 1e280;

typedef struct {
    const double *values; /* as read_row gives them; with GIVEN, the row itself */
    const uint8_t *bytes; /* NULL unless the query and the references are both bytes */
} Query;

static Query read_query(const Space *space, const Matrix *queries, int64_t row, double *buffer) {
    if (space->base == GIVEN) return (Query){row_at(queries, row), NULL};
    bool bytes = queries->type == UINT8 && space->references.type == UINT8;
    if (space->norm != BITS) read_row(queries, row, buffer);
    return (Query){buffer, bytes ? row_at(queries, row) : NULL};
}

/* |a - b| as a share of |a| + |b|, or 0 if both are 0. They are halved where that would overflow.
 */
INLINE Doubles gap_share(Doubles a, Doubles b) {
    Bits64 huge = (Bits64)(abs_doubles(a) + abs_doubles(b) > DBL_MAX);
    Doubles unit = (Doubles)((Bits64)doubles_of(1) + (huge << 52));
    a *= unit, b *= unit;
    Doubles size = abs_doubles(a) + abs_doubles(b);
    return abs_doubles(a - b) / (Doubles)((Longs)size | ((size == 0) & (Longs)doubles_of(1)));
}

/* Take one more feature of a and b into `total`. */
INLINE Doubles fold(Norm norm, bool fused, Doubles total, Doubles a, Doubles b) {
    switch (norm) {
        case L2:
            return multiply_add(fused, a - b, a - b, total);
        case L1:
            return total + abs_doubles(gap_doubles(a, b));
        case LINF:
            return max_magnitude(total, gap_doubles(a, b));
        case SHARES:
            return total + gap_share(a, b);
        case DIFFERENT:
            return total + (Doubles)((Longs)(a != b) & (Longs)doubles_of(1));
        default:
            return multiply_add(fused, a, b, total);
    }
}

/* The same, times a weight. With L2 it weighs the square, so no root of it is ever rounded. */
INLINE Doubles fold_weighted(Norm norm, bool fused, Doubles total, Doubles a, Doubles b,
                             Doubles weight) {
    switch (norm) {
        case L2:
            return multiply_add(fused, (a - b) * weight, a - b, total);
        case L1:
            return multiply_add(fused, abs_doubles(a - b), weight, total);
        case PRODUCT:
            return multiply_add(fused, a * b, weight, total);
        default:
            return max_magnitude(total, (a - b) * weight);
    }
}

/* Take in feature j, which every lane holds. `weights` may be NULL. */
INLINE Doubles fold_feature(Norm norm, bool fused, Doubles total, Doubles a, Doubles b,
                            const double *weights, int64_t j) {
    return weights ? fold_weighted(norm, fused, total, a, b, doubles_of(weights[j]))
                   : fold(norm, fused, total, a, b);
}

/* The features of a pair, folded: whole groups first, then the rest in order. `weights` may be
 * NULL. With LP they multiply the gaps, and `unit` divides them. Otherwise `unit` multiplies the
 * row. */
INLINE double fold_row(ValueType type, Norm norm, const double *query, const void *row,
                       int64_t width, const double *weights, double unit, Exponent exponent) {
    Doubles group[GROUP_VECTORS] = {0}, total = {0};
    int64_t i = 0;
#define TAKE(sum, a, b, weight)                                                               \
    (norm == LP                                                                               \
         ? sum + power_doubles(false, abs_doubles(weights ? (a - b) * weight : a - b) / unit, \
                               exponent)                                                      \
     : weights ? fold_weighted(norm, false, sum, a, b * unit, weight)                         \
               : fold(norm, false, sum, a, b * unit))
    if (width >= GROUP) {
        for (; i + GROUP <= width; i += GROUP) {
            UNROLLED for (int v = 0; v < GROUP_VECTORS; v++) {
                int64_t at = i + v * DOUBLE_LANES;
                group[v] = TAKE(group[v], load_doubles(query + at), values_at(type, row, at),
                                load_doubles(weights + at));
            }
        }
        if (norm == LINF) {
            UNROLLED for (int v = 0; v < GROUP_VECTORS; v++) total = max_doubles(total, group[v]);
        }
        total = doubles_of(norm == LINF ? max_lane(total) : sum_group(group));
    }
    NOT_UNROLLED for (; i < width; i++) total = TAKE(
        total, doubles_of(query[i]), doubles_of(value_at(type, row, i)), doubles_of(weights[i]));
#undef TAKE
    return total[0];
}

INLINE Words add_squared_gaps(Words sums, const uint8_t *query, const uint8_t *row, Bytes kept) {
    Bytes a = (Bytes)load_words(query), b = (Bytes)load_words(row);
    Halves gaps = (Halves)((max_bytes(a, b) - min_bytes(a, b)) & kept);
    Words even = (Words)(gaps & 0xff), odd = (Words)(gaps >> 8);
    return sums + dot_shorts(dot_shorts(words_of(0), even, even), odd, odd);
}

/* For a vector of features or more. Whole numbers add exactly in any order, so this equals
 * fold_row with L2. The last vector overlaps the one before, less the bytes that both have. */
INLINE double fold_bytes(const uint8_t *query, const uint8_t *row, int64_t width) {
    Words sums = {0};
    int64_t i = 0, last = width - VECTOR_BYTES;
    for (; i < last; i += VECTOR_BYTES)
        sums = add_squared_gaps(sums, query + i, row + i, ~(Bytes){0});
    Bytes positions;
    for (int lane = 0; lane < VECTOR_BYTES; lane++) positions[lane] = (uint8_t)lane;
    sums =
        add_squared_gaps(sums, query + last, row + last, (Bytes)(positions >= (uint8_t)(i - last)));
    return sum_words(sums);
}

INLINE double fold_weighted_row(Norm norm, const Space *space, Query query, const void *row) {
    const Matrix *references = &space->references;
    const double *weights = norm == L2 ? space->weights : space->factors;
    if (!weights) __builtin_unreachable();
    return FOR_TYPE(references->type, fold_row, norm, query.values, row, references->width, weights,
                    1, exponent_of(norm == LP ? space->parameter : 1));
}

/* Out of line, so that the loops around an unweighted pair stay short. */
NOINLINE double fold_weighted_pair(Norm norm, const Space *space, Query query, const void *row) {
    return norm == LP ? fold_weighted_row(LP, space, query, row)
                      : FOR_NORM(norm, fold_weighted_row, space, query, row);
}

INLINE double fold_pair(Norm norm, const Space *space, Query query, const void *row) {
    if (space->weights) return fold_weighted_pair(norm, space, query, row);
    const Matrix *references = &space->references;
    bool fits = references->width >= VECTOR_BYTES && references->width <= UINT32_MAX / 255 / 255;
    if (norm == L2 && query.bytes && fits) return fold_bytes(query.bytes, row, references->width);
    Exponent exponent = exponent_of(norm == LP ? space->parameter : 1);
    return FOR_TYPE(references->type, fold_row, norm, query.values, row, references->width, NULL, 1,
                    exponent);
}

/* A Euclidean or Minkowski distance whose plain sum of powers is out of the safe range. */
NOINLINE double rescaled_distance(const Space *space, Query query, const void *row) {
    double largest = fold_pair(LINF, space, query, row);
    if (largest == 0 || largest == INFINITY) return largest;
    const Matrix *references = &space->references;
    bool euclidean = space->base == EUCLIDEAN;
    /* A power of two changes no rounding, but a high power of a gap would still overflow. */
    double unit = euclidean ? ldexp(1, ilogb(largest)) : largest;
    double power = euclidean ? 2 : space->parameter;
    double sum = fold_row(references->type, LP, query.values, row, references->width,
                          space->factors, unit, exponent_of(power));
    return unit * (euclidean ? sqrt(sum) : pow(sum, 1 / power));
}

INLINE double fold_unit_row(Norm norm, const Space *space, Query query, int64_t row_number) {
    const Matrix *references = &space->references;
    const void *row = row_at(references, row_number);
    double scale = references->scales[row_number];
    return space->weights ? FOR_TYPE(references->type, fold_row, norm, query.values, row,
                                     references->width, space->weights, scale, exponent_of(1))
                          : FOR_TYPE(references->type, fold_row, norm, query.values, row,
                                     references->width, NULL, scale, exponent_of(1));
}

/* The product puts rows with nothing in common at exactly 1. Near rows would lose their digits to
 * it, so they take half the squared gap between the unit rows. */
NOINLINE double cosine_distance(const Space *space, Query query, int64_t row_number) {
    double distance = 1 - fold_unit_row(PRODUCT, space, query, row_number);
    double near = smaller((double)(space->references.width + 64) * 0x1p-16, 0.5); /* for 1e-12 */
    return distance > near ? smaller(distance, 2) : fold_unit_row(L2, space, query, row_number) / 2;
}

typedef struct {
    int64_t differ, either;
} BitCounts;

INLINE BitCounts count_bits(const uint8_t *a, const uint8_t *b, int64_t n_bytes) {
    BitCounts counts = {0, 0};
    for (int64_t i = 0; i < n_bytes; i += 8) {
        uint64_t x = 0, y = 0;
        if (i + 8 <= n_bytes) {
            memcpy(&x, a + i, 8), memcpy(&y, b + i, 8);
        } else {
            for (int64_t j = i; j < n_bytes; j++) x = x << 8 | a[j], y = y << 8 | b[j];
        }
        counts.differ += __builtin_popcountll(x ^ y);
        counts.either += __builtin_popcountll(x | y);
    }
    return counts;
}

INLINE bool is_safe_sum(double sum) { return sum > SMALLEST_SAFE_SUM && sum < LARGEST_SAFE_SUM; }

NOINLINE double other_distance(const Space *space, Query query, int64_t row_number) {
    const void *row = row_at(&space->references, row_number);
    int64_t width = space->references.width;
    switch (space->base) {
        case SQEUCLIDEAN:
            return fold_pair(L2, space, query, row);
        case COSINE:
            return cosine_distance(space, query, row_number);
        case INNER_PRODUCT:
            return 0 - FOR_TYPE(space->references.type, fold_row, PRODUCT, query.values, row, width,
                                NULL, 1, exponent_of(1));
        case MANHATTAN:
            return fold_pair(L1, space, query, row);
        case CHEBYSHEV:
            return fold_pair(LINF, space, query, row);
        case MINKOWSKI: {
            double sum = fold_pair(LP, space, query, row);
            return is_safe_sum(sum) ? pow(sum, 1 / space->parameter)
                                    : rescaled_distance(space, query, row);
        }
        case CANBERRA:
            return FOR_TYPE(space->references.type, fold_row, SHARES, query.values, row, width,
                            NULL, 1, exponent_of(1));
        case UNEQUAL:
            return fold_pair(DIFFERENT, space, query, row) / (double)width;
        case HAMMING:
            return (double)count_bits(query.bytes, row, width).differ / space->parameter;
        case TANIMOTO: {
            BitCounts counts = count_bits(query.bytes, row, width);
            return (double)counts.differ / (double)max_int(counts.either, 1);
        }
        default:
            return query.values[row_number];
    }
}

/* It holds a loop for each dtype, so only the hottest callers get a copy. */
INLINE double inlined_distance(const Space *space, Query query, int64_t row_number) {
    if (space->base != EUCLIDEAN) return other_distance(space, query, row_number);
    const void *row = row_at(&space->references, row_number);
    double sum = fold_pair(L2, space, query, row);
    return is_safe_sum(sum) ? sqrt(sum) : rescaled_distance(space, query, row);
}

NOINLINE double exact_distance(const Space *space, Query query, int64_t row_number) {
    return inlined_distance(space, query, row_number);
}

/* Covers the rounding of an exact distance (under 2^-53 for each feature) and of any bound. */
static const double ROUNDING_SLACK = 1 + 1e-8;

/* How far, in the space's norm, a reference can be if its exact distance is at most `distance`. */
INLINE double reach_of(const Space *space, double distance) {
    double padded = distance * ROUNDING_SLACK + DBL_MIN;
    switch (space->base) {
        case SQEUCLIDEAN:
            return sqrt(padded);
        case COSINE:
            return sqrt(2 * padded);
        case INNER_PRODUCT: /* whose bounds allow for rounding themselves, by the rows' lengths */
            return distance + DBL_MIN;
        case HAMMING:
            return padded * space->parameter;
        default:
            return padded * space->stretch;
    }
}
