/* Chain identical rows, so that a strategy stores and scores only the first of each. */
#pragma once

#include "common/simd.h"

INLINE uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
    return x ^ x >> 29;
}

static uint64_t hash_row(const uint8_t *row, int64_t n_bytes) {
    uint64_t hash = 0, word;
    int64_t i = 0;
    for (; i + 8 <= n_bytes; i += 8) {
        memcpy(&word, row + i, 8);
        hash = scramble(hash ^ word);
    }
    for (word = 0; i < n_bytes; i++) word = word << 8 | row[i];
    return scramble(scramble(hash ^ word));
}

static bool link_twins(const Matrix *points, int32_t *next_twin) {
    int64_t n_bytes = row_bytes(points);
    size_t n_slots = 16;
    while (n_slots < 2 * (size_t)points->n_rows) n_slots *= 2;
    int32_t *firsts = calloc(n_slots, sizeof *firsts); /* one more than the row; 0 is empty */
    if (!firsts) return false;
    for (int64_t row = points->n_rows - 1; row >= 0; row--) {
        const void *values = row_at(points, row);
        size_t slot = hash_row(values, n_bytes) & (n_slots - 1);
        while (firsts[slot] && memcmp(values, row_at(points, firsts[slot] - 1), (size_t)n_bytes))
            slot = (slot + 1) & (n_slots - 1);
        next_twin[row] = firsts[slot] - 1;
        firsts[slot] = (int32_t)row + 1;
    }
    free(firsts);
    return true;
}
