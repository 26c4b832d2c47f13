/* The primitives in plain vector extensions, for any little-endian CPU. This file also defines
 * what each primitive of the other instruction sets must do. */
#pragma once

#define ISA_NAME "portable"
#define VECTOR_BYTES 16
#include "vectors.h"

/* A tile keeps this many accumulators in registers. */
enum { TILE_QUERIES = 4, TILE_VECTORS = 2 };

/* Codes run from -CODE_MAX to CODE_MAX, and references are stored plus CODE_OFFSET. With
 * DOT_IN_HALVES, a lane holds two 16-bit sums: one of bytes 0 and 1, one of bytes 2 and 3. */
enum { CODE_MAX = 127, CODE_OFFSET = 128, DOT_IN_HALVES = 1 };

/* Add to each lane the products of its four bytes, wrapping on overflow. */
INLINE Words dot_step(Words sums, Words references, Words query) {
    Halves even = (Halves)((Shorts)((Halves)query << 8) >> 8), odd = (Halves)((Shorts)query >> 8);
    Halves stored = (Halves)references;
    return (Words)((Halves)sums + (stored & 0xff) * even + (stored >> 8) * odd);
}
/* Turn such sums into one 32-bit integer for each lane. */
INLINE Words dot_widen(Words sums) {
    return (Words)(((Ints)(sums << 16) >> 16) + ((Ints)sums >> 16));
}
/* Add to each lane the products of its two signed halves, wrapping on overflow. */
INLINE Words dot_shorts(Words sums, Words a, Words b) {
    Words lower = (Words)((Ints)(a << 16) >> 16) * (Words)((Ints)(b << 16) >> 16);
    return sums + lower + (Words)((Ints)a >> 16) * (Words)((Ints)b >> 16);
}

INLINE Bytes min_bytes(Bytes a, Bytes b) { return b ^ ((a ^ b) & (Bytes)(a < b)); }
INLINE Bytes max_bytes(Bytes a, Bytes b) { return a ^ ((a ^ b) & (Bytes)(a < b)); }

/* a * b + c, with one rounding or two. Results that must match to the bit never use these. */
INLINE Floats fma_floats(Floats a, Floats b, Floats c) { return a * b + c; }
INLINE Doubles fma_doubles(Doubles a, Doubles b, Doubles c) { return a * b + c; }

INLINE Floats max_floats(Floats a, Floats b) {
    return (Floats)((Ints)b ^ (((Ints)a ^ (Ints)b) & (a > b)));
}
/* These two give b where a is NaN. */
INLINE Doubles min_doubles(Doubles a, Doubles b) {
    return (Doubles){a[0] < b[0] ? a[0] : b[0], a[1] < b[1] ? a[1] : b[1]};
}
INLINE Doubles max_doubles(Doubles a, Doubles b) {
    return (Doubles){a[0] > b[0] ? a[0] : b[0], a[1] > b[1] ? a[1] : b[1]};
}
INLINE Floats sqrt_floats(Floats a) {
    return (Floats){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}
INLINE Doubles sqrt_doubles(Doubles a) { return (Doubles){sqrt(a[0]), sqrt(a[1])}; }

/* Comparisons give one bit for each lane, clear where either side is NaN. */
INLINE uint32_t floats_at_least(Floats a, Floats b) {
    Bits64 bits = (Bits64)((a >= b) & (Ints){1, 2, 4, 8});
    uint64_t both = bits[0] | bits[1];
    return (uint32_t)(both | both >> 32);
}
INLINE uint32_t doubles_above(Doubles a, Doubles b) {
    Longs bits = (Longs)(a > b) & (Longs){1, 2};
    return (uint32_t)(bits[0] | bits[1]);
}

/* Load DOUBLE_LANES values. */
INLINE Doubles widen_floats(const float *values) { return (Doubles){values[0], values[1]}; }
INLINE Doubles widen_bytes(const uint8_t *values, int is_signed) {
    return is_signed ? (Doubles){(int8_t)values[0], (int8_t)values[1]}
                     : (Doubles){values[0], values[1]};
}
/* Store whole numbers from -128 to 255 as bytes. */
INLINE void narrow_to_bytes(Doubles whole, uint8_t *bytes) {
    bytes[0] = (uint8_t)(int)whole[0], bytes[1] = (uint8_t)(int)whole[1];
}
