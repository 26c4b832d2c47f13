/* The inner loop of the screen: a few queries against a panel of references, all in registers.
 *
 * A panel holds PANEL_ROWS references, one to a lane, four bytes of each at every step. A query's
 * four bytes are broadcast. Each norm is turned into a score that grows with closeness:
 *
 *   L2    q.x                |q - x|^2 = |q|^2 + |x|^2 - 2 q.x
 *   L1    sum of min(q, x)   |q - x|   = sum q + sum x - 2 sum min(q, x), for unsigned codes
 *   LINF  -max |q - x|
 *
 * Steps are taken in runs, in accumulators that may be narrow, and widened after each run. */
#pragma once

#include "common/simd.h"

enum { PANEL_ROWS = TILE_VECTORS * WORD_LANES, RUN_STEPS = 16, RUN_FEATURES = 4 * RUN_STEPS };

typedef Words Tile[TILE_QUERIES][TILE_VECTORS];

#define FOR_TILE(n_queries) \
    UNROLLED for (int q = 0; q < n_queries; q++) UNROLLED for (int v = 0; v < TILE_VECTORS; v++)

/* Without halves, 32-bit sums hold MAX_CODED_FEATURES products, so one run takes them all. */
INLINE bool needs_runs(Norm norm) { return norm != LINF && DOT_IN_HALVES; }

INLINE Words add_bytes(Words sums, Bytes bytes) {
    return dot_step(sums, (Words)bytes, words_of(0x01010101));
}

INLINE Words tile_step(Norm norm, Words sums, Words references, Words query) {
    Bytes x = (Bytes)references, q = (Bytes)query;
    switch (norm) {
        case L2:
            return dot_step(sums, references, query);
        case L1:
            return add_bytes(sums, min_bytes(x, q));
        default:
            return (Words)max_bytes((Bytes)sums, max_bytes(x, q) - min_bytes(x, q));
    }
}

INLINE Words tile_widen(Norm norm, Words sums) {
    if (norm == LINF) {
        sums = (Words)max_bytes((Bytes)sums, (Bytes)(sums >> 16));
        return -((Words)max_bytes((Bytes)sums, (Bytes)(sums >> 8)) & 0xff);
    }
    return dot_widen(sums);
}

/* Query q's words start at `words + q * stride`. With L2, the word for each run that cancels the
 * references' offset follows its `n_steps` words of codes. */
INLINE void tile_run(Norm norm, int n_queries, const uint32_t *panel, const uint32_t *words,
                     int64_t stride, int64_t n_steps, int64_t first, int64_t last, Tile out) {
    Tile sums;
    FOR_TILE(n_queries)
    sums[q][v] = words_of(norm == L2 ? words[q * stride + n_steps + first / RUN_STEPS] : 0);
    int64_t step = first;
    do {
        FOR_TILE(n_queries) {
            Words references = load_words(panel + step * PANEL_ROWS + v * WORD_LANES);
            sums[q][v] =
                tile_step(norm, sums[q][v], references, words_of(words[q * stride + step]));
        }
    } while (++step < last);
    FOR_TILE(n_queries) out[q][v] = tile_widen(norm, sums[q][v]);
}

/* The scores of a tile. */
INLINE void tile_scores(Norm norm, int n_queries, bool one_run, const uint32_t *panel,
                        const uint32_t *words, int64_t stride, int64_t n_steps, Tile scores) {
    tile_run(norm, n_queries, panel, words, stride, n_steps, 0,
             one_run ? n_steps : min_int(RUN_STEPS, n_steps), scores);
    for (int64_t first = RUN_STEPS; !one_run && first < n_steps; first += RUN_STEPS) {
        __asm__("" : : "r"(scores) : "memory"); /* the registers are better spent on the run */
        Tile run;
        tile_run(norm, n_queries, panel, words, stride, n_steps, first,
                 min_int(first + RUN_STEPS, n_steps), run);
        FOR_TILE(n_queries)
        scores[q][v] += run[q][v];
    }
}

enum { MAX_PASS_ROWS = 1024 };

/* One tile of queries over some panels. A pair's merit is score + bias * bias_weight. */
typedef struct {
    const uint32_t *codes;
    const float *biases;
    int64_t n_steps, n_panels;
    const uint32_t *words;
    int64_t stride;
    float bias_weights[TILE_QUERIES];
    Floats best[TILE_QUERIES]; /* the highest merit in each lane */
    Floats merits[TILE_QUERIES][MAX_PASS_ROWS / WORD_LANES + 2]; /* 2 apart in the cache */
} Pass;

INLINE void pass_panels(Norm norm, int first, int n_queries, bool one_run, Pass *restrict pass) {
    const uint32_t *codes = pass->codes, *words = pass->words + first * pass->stride;
    const float *biases = pass->biases;
    int64_t n_steps = pass->n_steps, n_panels = pass->n_panels, stride = pass->stride;
    UNROLLED for (int q = 0; q < n_queries; q++) pass->best[first + q] = floats_of(-INFINITY);
    for (int64_t panel = 0; panel < n_panels; panel++) {
        Tile scores;
        tile_scores(norm, n_queries, one_run, codes, words, stride, n_steps, scores);
        UNROLLED for (int q = 0; q < n_queries; q++) {
            Floats best = pass->best[first + q], weight = floats_of(pass->bias_weights[first + q]);
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                Floats merit = fma_floats(load_floats(biases + v * WORD_LANES), weight,
                                          __builtin_convertvector((Ints)scores[q][v], Floats));
                pass->merits[first + q][panel * TILE_VECTORS + v] = merit;
                best = max_floats(best, merit);
            }
            pass->best[first + q] = best;
        }
        __asm__("" : : "r"(pass) : "memory"); /* the registers are better spent on the tile */
        codes += n_steps * PANEL_ROWS, biases += PANEL_ROWS;
    }
}

INLINE void pass_with_norm(Norm norm, bool alone, Pass *pass) {
    bool one_run = !needs_runs(norm) || pass->n_steps <= RUN_STEPS;
    if (alone) {
        one_run ? pass_panels(norm, 0, 1, true, pass) : pass_panels(norm, 0, 1, false, pass);
        return;
    }
    /* The longer steps of the other norms need registers of their own. */
    const int at_once = norm == L2 ? TILE_QUERIES : TILE_QUERIES / 2;
    for (int first = 0; first < TILE_QUERIES; first += at_once) {
        one_run ? pass_panels(norm, first, at_once, true, pass)
                : pass_panels(norm, first, at_once, false, pass);
    }
}

/* Fill in the merits of one query if `alone`, otherwise of TILE_QUERIES. */
NOINLINE void run_pass(Norm norm, bool alone, Pass *pass) {
    FOR_NORM(norm, pass_with_norm, alone, pass);
}
