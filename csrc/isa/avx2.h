/* AVX2 with FMA, and AVX-VNNI where the CPU has it. See portable.h for what each primitive does. */
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 32
#include "vectors.h"

enum { TILE_QUERIES = 6, TILE_VECTORS = 2 };

#ifdef __AVXVNNI__
#define ISA_NAME "avxvnni"

/* vpdpbusd multiplies unsigned by signed bytes. */
enum { CODE_MAX = 127, CODE_OFFSET = 128, DOT_IN_HALVES = 0 };

INLINE Words dot_step(Words sums, Words references, Words query) {
    /* With the intrinsic, GCC copies each accumulator in and out at every step. */
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(references), "x"(query));
    return sums;
}
INLINE Words dot_widen(Words sums) { return sums; }
#else
#define ISA_NAME "avx2"

/* vpmaddubsw saturates unless 2 * (code + offset) * code < 2^15. Adding its pairs in 16 bits, and
 * widening only once in a run, doubles the rate of the usual vpmaddubsw, vpmaddwd sequence. */
enum { CODE_MAX = 90, CODE_OFFSET = 90, DOT_IN_HALVES = 1 };

INLINE Words dot_step(Words sums, Words references, Words query) {
    __m256i pairs = _mm256_maddubs_epi16((__m256i)references, (__m256i)query);
    /* With an intrinsic, GCC keeps a copy of each sum for every type that it is cast to. */
    __asm__("vpaddw %1, %0, %0" : "+x"(sums) : "x"(pairs));
    return sums;
}
INLINE Words dot_widen(Words sums) {
    return (Words)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}
#endif

INLINE Words dot_shorts(Words sums, Words a, Words b) {
    return sums + (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

INLINE Bytes min_bytes(Bytes a, Bytes b) { return (Bytes)_mm256_min_epu8((__m256i)a, (__m256i)b); }
INLINE Bytes max_bytes(Bytes a, Bytes b) { return (Bytes)_mm256_max_epu8((__m256i)a, (__m256i)b); }

INLINE Floats fma_floats(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats max_floats(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE uint32_t floats_at_least(Floats a, Floats b) {
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GE_OQ));
}

INLINE Doubles fma_doubles(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }
INLINE Doubles min_doubles(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
INLINE Doubles max_doubles(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
INLINE Floats sqrt_floats(Floats a) { return _mm256_sqrt_ps(a); }
INLINE Doubles sqrt_doubles(Doubles a) { return _mm256_sqrt_pd(a); }
INLINE uint32_t doubles_above(Doubles a, Doubles b) {
    return (uint32_t)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_GT_OQ));
}

INLINE Doubles widen_floats(const float *values) { return _mm256_cvtps_pd(_mm_loadu_ps(values)); }
INLINE Doubles widen_bytes(const uint8_t *values, int is_signed) {
    int32_t word;
    memcpy(&word, values, sizeof word);
    __m128i bytes = _mm_cvtsi32_si128(word);
    return _mm256_cvtepi32_pd(is_signed ? _mm_cvtepi8_epi32(bytes) : _mm_cvtepu8_epi32(bytes));
}
INLINE void narrow_to_bytes(Doubles whole, uint8_t *bytes) {
    __m128i lowest = _mm_shuffle_epi8(_mm256_cvtpd_epi32(whole), _mm_set1_epi32(0x0c080400));
    int32_t word = _mm_cvtsi128_si32(lowest);
    memcpy(bytes, &word, sizeof word);
}
