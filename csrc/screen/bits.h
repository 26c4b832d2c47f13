/* The screen's kernel for packed bits: how many bits each reference shares with a query.
 *
 * A panel holds one vector for each bit of the features, with one bit in it for each reference. A
 * query adds up only the vectors of its own set bits, which in a fingerprint are few. The counts
 * are kept in binary too, a vector to a digit, so one step serves BIT_PANEL_ROWS references. */
#pragma once

#include "common/tile.h"

enum {
    BIT_PANEL_ROWS = 32 * WORD_LANES, /* row r is bit r / WORD_LANES of lane r % WORD_LANES */
    DIGITS = 8,
    RUN_BITS = 248, /* that so many digits can count, in whole eights */
};

INLINE int64_t panel_rows_of(Norm norm) { return norm == BITS ? BIT_PANEL_ROWS : PANEL_ROWS; }

/* In every field of `count` bits, swap bit j of vector i with bit i of vector j. */
INLINE void transpose_bits(Words *vectors, int count) {
    UNROLLED for (int span = count / 2; span; span /= 2) {
        uint32_t lower = UINT32_MAX / ((1u << span) + 1);
        UNROLLED for (int i = 0; i < count; i++) {
            if (i & span) continue;
            Words differ = (vectors[i] >> span ^ vectors[i + span]) & lower;
            vectors[i + span] ^= differ, vectors[i] ^= differ << span;
        }
    }
}

/* Turn panels whose lanes hold whole words of the rows into that form. */
static void slice_panels(uint32_t *codes, int64_t n_words) {
    for (int64_t at = 0; at < n_words; at += BIT_PANEL_ROWS)
        transpose_bits((Words *)(codes + at), 32);
}

typedef struct {
    const uint32_t *places; /* of each set bit's vector in a panel, in words */
    int64_t count;
} SetBits;

/* `places` has room for all the bits. */
static SetBits list_set_bits(const uint8_t *bytes, int64_t n_bytes, uint32_t *places) {
    int64_t count = 0;
    for (int64_t i = 0; i < n_bytes; i += 8) {
        uint64_t bits = 0;
        i + 8 <= n_bytes ? memcpy(&bits, bytes + i, 8) : memcpy(&bits, bytes + i, n_bytes - i);
        for (; bits; bits &= bits - 1)
            places[count++] = (uint32_t)(8 * i + __builtin_ctzll(bits)) * WORD_LANES;
    }
    return (SetBits){places, count};
}

/* Add two vectors to a digit, and return what is carried. */
INLINE Words add_two(Words *digit, Words a, Words b) {
    Words odd = a ^ b, carried = (a & b) | (odd & *digit);
    *digit ^= odd;
    return carried;
}

INLINE void carry_from(int first, Words carried, Words *digits) {
    UNROLLED for (int i = first; i < DIGITS; i++) carried =
        add_two(digits + i, carried, (Words){0});
}

/* Set byte y of `counts[s]` to the count for bit 8y + s, over at most RUN_BITS vectors. */
INLINE void count_run(const uint32_t *panel, const uint32_t *places, int64_t n_bits,
                      Words *counts) {
    UNROLLED for (int i = 0; i < DIGITS; i++) counts[i] = words_of(0);
    for (; n_bits >= 8; n_bits -= 8, places += 8) {
        Words twos[4];
        UNROLLED for (int i = 0; i < 4; i++) twos[i] = add_two(
            counts, load_words(panel + places[2 * i]), load_words(panel + places[2 * i + 1]));
        Words fours = add_two(counts + 1, twos[0], twos[1]);
        Words more_fours = add_two(counts + 1, twos[2], twos[3]);
        carry_from(3, add_two(counts + 2, fours, more_fours), counts);
    }
    NOT_UNROLLED for (; n_bits; n_bits--) carry_from(0, load_words(panel + *places++), counts);
    transpose_bits(counts, DIGITS);
}

/* Fill in the merits of a pass for its query `q`: the bits in common, plus each row's bias. */
NOINLINE void pass_bits(Pass *pass, int q, SetBits bits) {
    Floats best = floats_of(-INFINITY);
    for (int64_t p = 0; p < pass->n_panels; p++) {
        const uint32_t *panel = pass->codes + p * pass->n_steps * BIT_PANEL_ROWS;
        const float *so_far = pass->biases + p * BIT_PANEL_ROWS;
        Floats *merits = pass->merits[q] + 32 * p;
        int64_t done = 0;
        do {
            Words counts[DIGITS];
            count_run(panel, bits.places + done, min_int(RUN_BITS, bits.count - done), counts);
            UNROLLED for (int bit = 0; bit < 32; bit++) {
                Ints common = (Ints)(counts[bit % 8] >> bit / 8 * 8 & 0xff);
                merits[bit] = load_floats(so_far + bit * WORD_LANES) +
                              __builtin_convertvector(common, Floats);
                best = max_floats(best, merits[bit]);
            }
            so_far = (const float *)merits;
        } while ((done += RUN_BITS) < bits.count);
    }
    pass->best[q] = best;
}
