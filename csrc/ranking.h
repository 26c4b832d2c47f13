/* Selection and sorting by (value, row). Rows differ, so there are no ties. */
#pragma once

#include "simd.h"

INLINE Ranked rank_of(double value, int64_t row) {
    uint64_t bits;
    value += 0.0; /* -0 becomes 0 */
    memcpy(&bits, &value, sizeof bits);
    return (Ranked){bits ^ ((0 - (bits >> 63)) | 1ull << 63), row};
}

INLINE double value_of(Ranked item) {
    uint64_t bits = item.key ^ (((item.key >> 63) - 1) | 1ull << 63);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE bool ranks_before(Ranked a, Ranked b) { return a.key < b.key + (a.row < b.row); }

INLINE void swap_ranked(Ranked *a, Ranked *b) {
    Ranked first = *a;
    *a = *b, *b = first;
}

/* Put `item` among `count` sorted items, which then are one more. */
INLINE void insert_ranked(Ranked *items, int64_t count, Ranked item) {
    for (; count > 0 && ranks_before(item, items[count - 1]); count--)
        items[count] = items[count - 1];
    items[count] = item;
}

INLINE uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
    return x ^ x >> 29;
}

/* A repeatable, scattered position below `count`, which is under 2^32. */
INLINE int64_t scatter(uint64_t seed, int64_t count) {
    return (int64_t)((scramble(scramble(seed + 1)) >> 32) * (uint64_t)count >> 32);
}

/* Split the items around a pivot near their middle, and return the pivot's position. */
static int64_t split_ranked(Ranked *items, int64_t count) {
    Ranked *a = items + scatter((uint64_t)count, count), *b = items + count / 2;
    Ranked *c = items + count - 1;
    bool ab = ranks_before(*a, *b), bc = ranks_before(*b, *c), ac = ranks_before(*a, *c);
    swap_ranked(ab == bc ? b : ab == ac ? c : a, c);
    Ranked pivot = *c;
    int64_t n_before = 0;
    for (int64_t i = 0; i < count - 1; i++) { /* swapping always is faster than a branch */
        Ranked item = items[i];
        items[i] = items[n_before], items[n_before] = item;
        n_before += ranks_before(item, pivot);
    }
    swap_ranked(items + n_before, c);
    return n_before;
}

/* Put the item of this `rank` in its place, with those that come before it on its left. */
static void select_ranked(Ranked *items, int64_t count, int64_t rank) {
    while (count > 1) {
        int64_t pivot = split_ranked(items, count);
        if (pivot == rank) return;
        if (pivot > rank) {
            count = pivot;
        } else {
            items += pivot + 1, count -= pivot + 1, rank -= pivot + 1;
        }
    }
}

static void sort_ranked(Ranked *items, int64_t count) {
    while (count > 12) {
        int64_t pivot = split_ranked(items, count), n_after = count - pivot - 1;
        if (pivot < n_after) { /* recursing on the smaller side bounds the stack */
            sort_ranked(items, pivot);
            items += pivot + 1, count = n_after;
        } else {
            sort_ranked(items + pivot + 1, n_after);
            count = pivot;
        }
    }
    for (int64_t i = 1; i < count; i++) insert_ranked(items, i, items[i]);
}
