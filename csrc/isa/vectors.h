/* Vector types at the width that the including header chose. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Sanitized or emulated code is so large that forced copies of it take minutes to compile. */
#ifdef QUICK_BUILD
#define INLINE static inline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#endif
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#define VECTOR __attribute__((vector_size(VECTOR_BYTES)))

typedef double Doubles VECTOR;
typedef float Floats VECTOR;
typedef int64_t Longs VECTOR;
typedef uint64_t Bits64 VECTOR;
typedef int32_t Ints VECTOR;
typedef uint32_t Words VECTOR;
typedef int16_t Shorts VECTOR;
typedef uint16_t Halves VECTOR;
typedef uint8_t Bytes VECTOR;

enum { DOUBLE_LANES = VECTOR_BYTES / 8, WORD_LANES = VECTOR_BYTES / 4 };
