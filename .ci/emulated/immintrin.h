/* Stands in for the compiler's header, so that the AVX-512 kernels run on any x86-64 CPU. SIMDe
 * emulates the intrinsics, but for the few conversions below. */
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>

#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#define LANES(type, count) __attribute__((vector_size(count * sizeof(type)))) type
#define CONVERT(a, from, to) __builtin_convertvector((LANES(from, 8))(a), LANES(to, 8))
#define _mm512_cvtps_pd(a) CONVERT(a, float, double)
#define _mm512_cvtepi32_pd(a) CONVERT(a, int, double)
#define _mm512_cvtpd_epi32(a) CONVERT(a, double, int)
#define _mm256_cvtepi32_epi8(a) _mm_cvtsi64_si128((long long)CONVERT(a, int, unsigned char))
