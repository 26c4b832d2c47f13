/* Selection and sorting by (value, row). Rows differ, so there are no ties. */
#pragma once

#include "common/simd.h"

INLINE uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE Ranked rank_of(double value, int64_t row) {
    uint64_t bits = bits_of(value + 0.0); /* -0 becomes 0 */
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

/* The i-th of a sequence of well spread positions below `count`, which is under 2^32. */
INLINE int64_t scatter(int64_t i, int64_t count) {
    return (int64_t)((uint64_t)((uint32_t)(i + 1) * 0x9e3779b9u) * (uint64_t)count >> 32);
}

/* Split the items around the one at `position`, and return where that one ends up. */
static int64_t split_ranked(Ranked *items, int64_t count, int64_t position) {
    swap_ranked(items + position, items + --count);
    Ranked pivot = items[count], *next = items;
    /* Comparing 64 items before moving any avoids both branches and waits on stores. */
    for (int64_t first = 0; first < count; first += 64) {
        uint64_t before = 0;
        for (int64_t i = min_int(first + 64, count) - 1; i >= first; i--)
            before = 2 * before + ranks_before(items[i], pivot);
        for (; before; before &= before - 1)
            swap_ranked(next++, items + first + __builtin_ctzll(before));
    }
    swap_ranked(next, items + count);
    return next - items;
}

INLINE int64_t median_of_three(const Ranked *items, int64_t count) {
    int64_t a = scatter(count, count), b = count / 2, c = count - 1;
    bool ab = ranks_before(items[a], items[b]), bc = ranks_before(items[b], items[c]);
    return ab == bc ? b : ab == ranks_before(items[a], items[c]) ? c : a;
}

/* Put the item of this `rank` in its place, with those that come before it on its left. */
static void select_ranked(Ranked *items, int64_t count, int64_t rank) {
    while (count > 1) {
        int64_t pivot = median_of_three(items, count);
        if (count > 200) { /* aim just past the rank with a sample, so that the larger side goes */
            int64_t root = (int64_t)sqrt((double)count);
            for (int64_t i = 0; i < root; i++) swap_ranked(items + i, items + scatter(i, count));
            int64_t margin = (int64_t)(0.4 * sqrt((double)root));
            pivot = rank * root / count + (2 * rank < count ? margin : -margin);
            select_ranked(items, root, pivot);
        }
        pivot = split_ranked(items, count, pivot);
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
        int64_t pivot = split_ranked(items, count, median_of_three(items, count));
        int64_t n_after = count - pivot - 1;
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

enum { MAX_BUCKETS = 4096, CROWDED_BUCKET = 12 };

/* Sort `items` into `out`. Dealing them into buckets by value first saves most comparisons. */
static void sort_into(const Ranked *items, int64_t count, Ranked *out) {
    Ranked least = {UINT64_MAX, 0}, most = {0, 0};
    for (int64_t i = 0; i < count; i++) {
        least.key = items[i].key < least.key ? items[i].key : least.key;
        most.key = items[i].key > most.key ? items[i].key : most.key;
    }
    int64_t n_buckets = min_int(2 * count, MAX_BUCKETS);
    double low = value_of(least), scale = (double)(n_buckets - 1) / (value_of(most) - low);
    if (count <= CROWDED_BUCKET || !(scale > 0 && scale < INFINITY)) {
        memcpy(out, items, (size_t)count * sizeof *out);
        sort_ranked(out, count);
        return;
    }
    uint32_t places[MAX_BUCKETS], end = 0, fullest = 0;
    memset(places, 0, (size_t)n_buckets * sizeof *places);
#define BUCKET(item) places[(int32_t)((value_of(item) - low) * scale)]
    for (int64_t i = 0; i < count; i++) BUCKET(items[i])++;
    for (int64_t b = 0; b < n_buckets; b++) {
        fullest = places[b] > fullest ? places[b] : fullest;
        end += places[b], places[b] = end - places[b];
    }
    for (int64_t i = 0; i < count; i++) out[BUCKET(items[i])++] = items[i];
#undef BUCKET
    for (int64_t b = 0, start = 0; fullest > CROWDED_BUCKET && b < n_buckets; start = places[b++])
        if (places[b] - start > CROWDED_BUCKET) sort_ranked(out + start, places[b] - start);
    for (int64_t i = 1; i < count; i++) insert_ranked(out, i, out[i]);
}

enum { FEW = 32 };

/* Put the numbers from 0 up to FEW in the order of their `keys`, whose last five bits are ignored.
 * Counting the smaller keys takes no branches. */
INLINE void order_few(const int32_t *keys, int32_t *in_order) {
    int32_t distinct[FEW], ranks[FEW];
    for (int i = 0; i < FEW; i++) distinct[i] = (keys[i] & -FEW) | i;
    Ints counts[FEW / WORD_LANES] = {0};
    for (int i = 0; i < FEW; i++) {
        UNROLLED for (int v = 0; v < FEW / WORD_LANES; v++) counts[v] -=
            (Ints)load_words(distinct + v * WORD_LANES) > distinct[i];
    }
    memcpy(ranks, counts, sizeof counts);
    for (int i = 0; i < FEW; i++) in_order[ranks[i]] = i;
}
