/* Small operations built on the primitives of the instruction set, and reading of rows. */
#pragma once

#include <float.h>

#include "nearkin.h"
#include ISA_HEADER

#define NOINLINE static __attribute__((noinline))

/* Rows are summed in GROUP interleaved sums on every CPU, so that all round alike. */
enum { GROUP = 8, GROUP_VECTORS = GROUP / DOUBLE_LANES, ALL_DOUBLES = (1 << DOUBLE_LANES) - 1 };

INLINE int64_t min_int(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max_int(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE double smaller(double a, double b) { return a < b ? a : b; }
INLINE double larger(double a, double b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

INLINE Doubles doubles_of(double value) { return value - (Doubles){0}; }
INLINE Floats floats_of(float value) { return value - (Floats){0}; }
INLINE Words words_of(uint32_t value) { return value + (Words){0}; }

typedef Doubles LooseDoubles __attribute__((aligned(8)));
typedef Words LooseWords __attribute__((aligned(1), may_alias));
INLINE Doubles load_doubles(const double *values) { return *(const LooseDoubles *)values; }
INLINE void store_doubles(double *values, Doubles lanes) { *(LooseDoubles *)values = lanes; }
INLINE Words load_words(const void *words) { return *(const LooseWords *)words; }
INLINE void store_words(void *words, Words lanes) { *(LooseWords *)words = lanes; }
INLINE Floats load_floats(const float *values) { return (Floats)load_words(values); }

typedef float HalfFloats __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4), may_alias));
INLINE void store_as_floats(float *values, Doubles lanes) {
    *(HalfFloats *)values = __builtin_convertvector(lanes, HalfFloats);
}

INLINE Doubles abs_doubles(Doubles a) { return (Doubles)((Longs)a & INT64_MAX); }
#ifndef OWN_MAGNITUDES /* an instruction set may have quicker ways to the same bits */
INLINE Doubles gap_doubles(Doubles a, Doubles b) { return a - b; }
INLINE Doubles max_magnitude(Doubles total, Doubles a) {
    return max_doubles(abs_doubles(a), total);
}
#endif
INLINE Doubles choose(Longs mask, Doubles yes, Doubles no) {
    return (Doubles)(((Longs)yes & mask) | ((Longs)no & ~mask));
}

/* Adding this leaves the nearest integer in the low bits. */
static const double ROUNDER = 0x1.8p52;
INLINE Doubles round_doubles(Doubles a) { return (a + ROUNDER) - ROUNDER; }

INLINE double sum_group(const Doubles *group) {
    double v[GROUP];
    memcpy(v, group, sizeof v);
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}
INLINE double sum_lanes(Doubles lanes) {
    UNROLLED for (int half = DOUBLE_LANES / 2; half; half /= 2) {
        UNROLLED for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
    }
    return lanes[0];
}
INLINE uint32_t sum_words(Words lanes) {
    uint32_t __attribute__((vector_size(16))) parts[VECTOR_BYTES / 16];
    memcpy(parts, &lanes, sizeof parts);
    UNROLLED for (int i = 1; i < VECTOR_BYTES / 16; i++) parts[0] += parts[i];
    return (parts[0][0] + parts[0][1]) + (parts[0][2] + parts[0][3]);
}
INLINE float sum_floats(Floats lanes) {
    float __attribute__((vector_size(16))) parts[VECTOR_BYTES / 16];
    memcpy(parts, &lanes, sizeof parts);
    UNROLLED for (int i = 1; i < VECTOR_BYTES / 16; i++) parts[0] += parts[i];
    return (parts[0][0] + parts[0][1]) + (parts[0][2] + parts[0][3]);
}
INLINE double max_lane(Doubles lanes) {
    double largest = lanes[0];
    UNROLLED for (int i = 1; i < DOUBLE_LANES; i++) largest = larger(largest, lanes[i]);
    return largest;
}

/* Memory for `count` items, aligned for vectors; release it with free. */
static void *allocate(int64_t count, size_t item_bytes) {
    return aligned_alloc(64, ((size_t)count * item_bytes / 64 + 1) * 64);
}

INLINE int64_t value_bytes(ValueType type) {
    return type == FLOAT64 ? 8 : type == FLOAT32 ? 4 : type == FLOAT16 ? 2 : 1;
}
INLINE int64_t row_bytes(const Matrix *points) { return points->width * value_bytes(points->type); }
INLINE const void *row_at(const Matrix *points, int64_t row) {
    return (const char *)points->values + row * row_bytes(points);
}

/* From the bits of finite float16 values. A subnormal one is given a leading 1, which is then
 * subtracted. */
INLINE Doubles from_halves(Bits64 bits) {
    Bits64 size = (bits & 0x7fff) << 42, subnormal = (Bits64)((Longs)(bits & 0x7c00) == 0);
    Doubles value = (Doubles)(size + (1008ull << 52) + (subnormal & 1ull << 52));
    value -= (Doubles)(subnormal & (Bits64)doubles_of(0x1p-14));
    return (Doubles)((Bits64)value | (bits & 0x8000) << 48);
}

#ifndef OWN_HALVES
INLINE Doubles widen_halves(const uint16_t *values) {
    Bits64 bits;
    UNROLLED for (int i = 0; i < DOUBLE_LANES; i++) bits[i] = values[i];
    return from_halves(bits);
}
#endif

INLINE double value_at(ValueType type, const void *values, int64_t i) {
    switch (type) {
        case UINT8:
            return ((const uint8_t *)values)[i];
        case INT8:
            return ((const int8_t *)values)[i];
        case FLOAT16:
            return from_halves((Bits64){((const uint16_t *)values)[i]})[0];
        case FLOAT32:
            return ((const float *)values)[i];
        default:
            return ((const double *)values)[i];
    }
}
INLINE Doubles values_at(ValueType type, const void *values, int64_t i) {
    if (type == FLOAT64) return load_doubles((const double *)values + i);
    if (type == FLOAT32) return widen_floats((const float *)values + i);
    if (type == FLOAT16) return widen_halves((const uint16_t *)values + i);
    return widen_bytes((const uint8_t *)values + i, type == INT8);
}

/* Call an inlined function with its first argument made a constant, so it is specialised. */
#define FOR_TYPE(type, function, ...)                     \
    ((type) == FLOAT64   ? function(FLOAT64, __VA_ARGS__) \
     : (type) == FLOAT32 ? function(FLOAT32, __VA_ARGS__) \
     : (type) == FLOAT16 ? function(FLOAT16, __VA_ARGS__) \
     : (type) == UINT8   ? function(UINT8, __VA_ARGS__)   \
                         : function(INT8, __VA_ARGS__))
#define FOR_NORM(norm, function, ...)           \
    ((norm) == L2   ? function(L2, __VA_ARGS__) \
     : (norm) == L1 ? function(L1, __VA_ARGS__) \
                    : function(LINF, __VA_ARGS__))

INLINE void widen_values(ValueType type, const void *values, int64_t count, double scale,
                         double *out) {
    int64_t i = 0;
    for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES)
        store_doubles(out + i, values_at(type, values, i) * scale);
    NOT_UNROLLED for (; i < count; i++) out[i] = value_at(type, values, i) * scale;
}

INLINE double scale_of(const Matrix *points, int64_t row) {
    return points->scales ? points->scales[row] : 1;
}

/* One value as the metric sees it. */
INLINE double scaled_value(const Matrix *points, int64_t row, int64_t feature) {
    return value_at(points->type, row_at(points, row), feature) * scale_of(points, row);
}

/* Copy a row as the metric sees it, in float64, followed by zeros up to a whole group. */
static void read_row(const Matrix *points, int64_t row, double *out) {
    if (points->width % GROUP)
        memset(out + points->width / GROUP * GROUP, 0, GROUP * sizeof(double));
    FOR_TYPE(points->type, widen_values, row_at(points, row), points->width, scale_of(points, row),
             out);
}

INLINE void prefetch_row(const Matrix *points, int64_t row) {
    const char *start = row_at(points, row);
    for (int64_t i = 0; i < min_int(row_bytes(points), 2048); i += 64)
        __builtin_prefetch(start + i);
    if (points->scales) __builtin_prefetch(points->scales + row);
}
