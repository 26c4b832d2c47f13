/* NEON with the dot product extension. See portable.h for what each primitive does. */
#pragma once

#include <arm_neon.h>

#define ISA_NAME "neon"
#define VECTOR_BYTES 16
#include "vectors.h"

enum { TILE_QUERIES = 6, TILE_VECTORS = 4 };

/* sdot multiplies signed bytes, so the references need no offset. */
enum { CODE_MAX = 127, CODE_OFFSET = 0, DOT_IN_HALVES = 0 };

INLINE Words dot_step(Words sums, Words references, Words query) {
    return (Words)vdotq_s32((int32x4_t)sums, (int8x16_t)references, (int8x16_t)query);
}
INLINE Words dot_widen(Words sums) { return sums; }
INLINE Words dot_shorts(Words sums, Words a, Words b) {
    int32x4_t lower = vmlal_s16((int32x4_t)sums, vmovn_s32((int32x4_t)a), vmovn_s32((int32x4_t)b));
    return (Words)vmlal_s16(lower, vshrn_n_s32((int32x4_t)a, 16), vshrn_n_s32((int32x4_t)b, 16));
}

INLINE Bytes min_bytes(Bytes a, Bytes b) { return vminq_u8(a, b); }
INLINE Bytes max_bytes(Bytes a, Bytes b) { return vmaxq_u8(a, b); }

INLINE Floats fma_floats(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE Floats max_floats(Floats a, Floats b) { return vmaxq_f32(a, b); }
INLINE uint32_t floats_at_least(Floats a, Floats b) {
    return vaddvq_u32(vcgeq_f32(a, b) & (uint32x4_t){1, 2, 4, 8});
}

INLINE Doubles fma_doubles(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
INLINE Doubles min_doubles(Doubles a, Doubles b) { return vminnmq_f64(a, b); }
INLINE Doubles max_doubles(Doubles a, Doubles b) { return vmaxnmq_f64(a, b); }
INLINE Floats sqrt_floats(Floats a) { return vsqrtq_f32(a); }
INLINE Doubles sqrt_doubles(Doubles a) { return vsqrtq_f64(a); }
INLINE uint32_t doubles_above(Doubles a, Doubles b) {
    return (uint32_t)vaddvq_u64(vcgtq_f64(a, b) & (uint64x2_t){1, 2});
}

INLINE Doubles widen_floats(const float *values) { return vcvt_f64_f32(vld1_f32(values)); }
INLINE Doubles widen_bytes(const uint8_t *values, int is_signed) {
    return is_signed ? (Doubles){(int8_t)values[0], (int8_t)values[1]}
                     : (Doubles){values[0], values[1]};
}
INLINE void narrow_to_bytes(Doubles whole, uint8_t *bytes) {
    Bytes lanes = (Bytes)vcvtq_s64_f64(whole);
    bytes[0] = lanes[0], bytes[1] = lanes[8];
}
