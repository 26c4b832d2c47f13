/* AVX-512 with VNNI. See portable.h for each primitive. */
#pragma once

#include <immintrin.h>

#define ISA_NAME "avx512"
#define VECTOR_BYTES 64
#include "vectors.h"

enum { TILE_QUERIES = 6, TILE_VECTORS = 4 };

/* vpdpbusd multiplies unsigned by signed bytes. */
enum { CODE_MAX = 127, CODE_OFFSET = 128, DOT_IN_HALVES = 0 };

INLINE Words dot_step(Words sums, Words references, Words query) {
#if defined(__AVX512VNNI__) && !defined(__clang__)
    /* With the intrinsic, GCC copies each accumulator in and out at every step. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(references), "v"(query));
    return sums;
#else
    return (Words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)references, (__m512i)query);
#endif
}
INLINE Words dot_widen(Words sums) { return sums; }
INLINE Words dot_shorts(Words sums, Words a, Words b) {
    return sums + (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

INLINE Bytes min_bytes(Bytes a, Bytes b) { return (Bytes)_mm512_min_epu8((__m512i)a, (__m512i)b); }
INLINE Bytes max_bytes(Bytes a, Bytes b) { return (Bytes)_mm512_max_epu8((__m512i)a, (__m512i)b); }

INLINE Floats fma_floats(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Floats max_floats(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE uint32_t floats_at_least(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }

INLINE Doubles fma_doubles(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }
INLINE Doubles min_doubles(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
INLINE Doubles max_doubles(Doubles a, Doubles b) { return _mm512_max_pd(a, b); }
INLINE Floats sqrt_floats(Floats a) { return _mm512_sqrt_ps(a); }
INLINE Doubles sqrt_doubles(Doubles a) { return _mm512_sqrt_pd(a); }
INLINE uint32_t doubles_above(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ); }

#define OWN_MAGNITUDES
INLINE Doubles gap_doubles(Doubles a, Doubles b) { /* leaves the adders to the sum or maximum */
    return _mm512_fnmadd_pd(b, _mm512_set1_pd(1), a);
}
INLINE Doubles max_magnitude(Doubles total, Doubles a) { return _mm512_range_pd(total, a, 0xb); }

INLINE Doubles widen_floats(const float *values) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(values));
}
#ifdef __AVX512VL__
#define OWN_HALVES
INLINE Doubles widen_halves(const uint16_t *values) {
    return _mm512_cvtps_pd(_mm256_maskz_cvtph_ps(0xff, _mm_loadu_si128((const __m128i *)values)));
}
#endif
INLINE Doubles widen_bytes(const uint8_t *values, int is_signed) {
    int64_t word;
    memcpy(&word, values, sizeof word);
    __m128i bytes = _mm_cvtsi64_si128(word);
    return _mm512_cvtepi32_pd(is_signed ? _mm256_cvtepi8_epi32(bytes)
                                        : _mm256_cvtepu8_epi32(bytes));
}
INLINE void narrow_to_bytes(Doubles whole, uint8_t *bytes) {
    int64_t word = _mm_cvtsi128_si64(_mm256_cvtepi32_epi8(_mm512_cvtpd_epi32(whole)));
    memcpy(bytes, &word, sizeof word);
}
