/* 8-bit codes of a row, relative to a block's centre, and the true error of each. */
#pragma once

#include "common/exact.h"
#include "common/tile.h"

/* By Cauchy-Schwarz, a 16-bit half holds a run's dot product if both sides are at most 181 long
 * there. Rounding the half's 32 features can add sqrt(32) / 2. */
static const double LONGEST_HALF = 178;

INLINE int64_t count_steps(int64_t width) { return divide_up(width, 4); }

/* Codes for L1 and LINF are unsigned. NEON's dot product reads a byte as signed, even for a sum. */
INLINE double largest_code(Norm norm) {
    return norm == L2 ? CODE_MAX : norm == L1 && CODE_OFFSET == 0 ? 63 : 127;
}

/* The sums over the features that go to the lower and the upper half of a lane. */
INLINE void sum_halves(const Doubles *group, double *lower, double *upper) {
    double v[GROUP];
    memcpy(v, group, sizeof v);
    *lower = (v[0] + v[4]) + (v[1] + v[5]), *upper = (v[2] + v[6]) + (v[3] + v[7]);
}

typedef struct {
    double step;           /* the smallest with which the row can be coded */
    double squared_length; /* for L2 */
} Extent;

/* Set `gaps` to (row - centre) * factors * scale. All are padded to whole groups, and `factors` may
 * be NULL. */
INLINE Extent measure_gaps(Norm norm, const double *row, const double *centre,
                           const double *factors, double scale, int64_t padded, double *gaps) {
    Doubles largest = {0};
    double longest_half = 0, squared_length = 0;
    int64_t run = DOT_IN_HALVES ? RUN_FEATURES : padded;
    for (int64_t first = 0; first < padded; first += run) {
        Doubles squares[GROUP_VECTORS] = {0};
        for (int64_t i = first; i < min_int(first + run, padded); i += GROUP) {
            UNROLLED for (int v = 0; v < GROUP_VECTORS; v++) {
                int64_t at = i + v * DOUBLE_LANES;
                Doubles gap = load_doubles(row + at) - load_doubles(centre + at);
                gap = (factors ? gap * load_doubles(factors + at) : gap) * scale;
                store_doubles(gaps + at, gap);
                largest = max_doubles(abs_doubles(gap), largest);
                squares[v] = fma_doubles(gap, gap, squares[v]);
            }
        }
        double lower, upper;
        sum_halves(squares, &lower, &upper);
        longest_half = larger(longest_half, larger(lower, upper));
        squared_length += lower + upper;
    }
    double step = max_lane(largest) * (1 / largest_code(norm));
    if (norm == L2 && DOT_IN_HALVES) step = larger(step, sqrt(longest_half) * (1 / LONGEST_HALF));
    return (Extent){step, squared_length};
}

typedef struct {
    double size;   /* L2: the squared length of the codes; L1: their sum */
    double error;  /* the norm of what rounding changed */
    double excess; /* L1 and LINF: the norm of what lay outside the range of the codes */
} Coded;

INLINE double finish_norm(Norm norm, Doubles folded) {
    return norm == L2 ? sqrt(sum_lanes(folded)) : norm == L1 ? sum_lanes(folded) : max_lane(folded);
}

/* Code `gaps * scale` into `words`, which has room for count_words. */
INLINE Coded encode_gaps(Norm norm, bool is_query, const double *gaps, double scale, int64_t width,
                         uint32_t *words) {
    int64_t padded = round_up(width, GROUP), n_steps = count_steps(width);
    const double top = largest_code(norm), offset = norm != L2 ? top : is_query ? 0 : CODE_OFFSET;
    uint32_t starts[MAX_CODED_FEATURES / RUN_FEATURES];
    Doubles size = {0}, error = {0}, excess = {0};
    int64_t run = DOT_IN_HALVES ? RUN_FEATURES : padded, n_runs = 0;
    for (int64_t first = 0; first < padded; first += run) {
        Doubles sums[GROUP_VECTORS] = {0};
        for (int64_t i = first; i < min_int(first + run, padded); i += GROUP) {
            UNROLLED for (int v = 0; v < GROUP_VECTORS; v++) {
                int64_t at = i + v * DOUBLE_LANES;
                Doubles value = load_doubles(gaps + at) * scale;
                Doubles held = min_doubles(max_doubles(value, doubles_of(-top)), doubles_of(top));
                Doubles code = round_doubles(held);
                narrow_to_bytes(offset ? code + offset : code, (uint8_t *)words + at);
                error = fold(norm, true, error, norm == L2 ? value : held, code);
                if (norm != L2) excess = fold(norm, true, excess, value, held);
                size = norm == L2 ? fma_doubles(code, code, size) : size + code;
                sums[v] += code;
            }
        }
        if (norm == L2 && is_query) {
            double lower, upper;
            sum_halves(sums, &lower, &upper);
            uint32_t low = (uint32_t)((int32_t)lower * -CODE_OFFSET);
            uint32_t high = (uint32_t)((int32_t)upper * -CODE_OFFSET);
            starts[n_runs++] = DOT_IN_HALVES ? (low & 0xffff) | high << 16 : low + high;
        }
    }
    for (int64_t i = 0; i < n_runs; i++) words[n_steps + i] = starts[i];
    double total = sum_lanes(size) + (norm == L1 ? offset * 4 * (double)n_steps : 0);
    return (Coded){norm == LINF ? 0 : total, finish_norm(norm, error),
                   norm == L2 ? 0 : finish_norm(norm, excess)};
}

/* The words that one row's codes take, with those that start its runs. */
INLINE int64_t count_words(int64_t width) {
    return count_steps(width) + divide_up(width, RUN_FEATURES) + 1;
}
