/* The check for NaN and infinity, which for a small job is a large part of the work. */
#pragma once

#include "common/simd.h"

/* Such a value has every bit of its exponent set, so adding 1 to that carries into the sign. */
static bool all_finite(const Matrix *points) {
    ValueType type = points->type;
    if (type == UINT8 || type == INT8) return true;
    uint64_t exponents = type == FLOAT64   ? 0x7ff0000000000000
                         : type == FLOAT32 ? 0x7f8000007f800000
                                           : 0x7c007c007c007c00;
    uint64_t ones = exponents & ~(exponents << 1), signs = exponents + ones;
    const char *bytes = points->values;
    int64_t i = 0, n_bytes = points->n_rows * row_bytes(points);
    Bits64 carries = {0}, rest = {0};
    for (; i + VECTOR_BYTES <= n_bytes; i += VECTOR_BYTES)
        carries |= ((Bits64)load_words(bytes + i) & exponents) + ones;
    if (i < n_bytes) memcpy(&rest, bytes + i, (size_t)(n_bytes - i));
    carries |= (rest & exponents) + ones;
    for (int lane = 1; lane < DOUBLE_LANES; lane++) carries[0] |= carries[lane];
    return !(carries[0] & signs);
}
