/* A block: a few hundred nearby references, coded with a centre and a step of their own. That keeps
 * 8 bits sharp under large offsets, a dominant feature, or tight distant clusters. */
#pragma once

#include "common/lengths.h"
#include "common/ranking.h"
#include "screen/bits.h"
#include "screen/codes.h"

struct Block {
    int64_t n_rows;
    double scale;  /* codes per unit of the coordinates */
    double error;  /* the largest rounding error of a row, in codes */
    double slack;  /* the largest error of a row's coordinates, in their units */
    double radius; /* L2: the length of the longest row of codes; BITS: the most bits set */
    double centre_length;
    double fewest; /* BITS: the fewest bits set */
    double lows[MAX_KEYS], middles[MAX_KEYS], highs[MAX_KEYS];
    /* These point into the memory that follows the header. */
    double *centre;
    int32_t *rows;
    float *biases; /* minus half of each row's size */
    uint32_t *codes;
};

/* A row that needs a step this many times the median is sent on to another block. */
enum { OUTLIER_FACTOR = 4, FEWEST_ROWS_TO_JUDGE = 32, CENTRE_LEVELS = 4 };

/* Lay a block out, if there is one, and return its size. */
static size_t lay_out_block(Norm norm, int64_t width, int64_t n_rows, Block *block) {
    int64_t slots = round_up(n_rows, panel_rows_of(norm));
    int64_t centre = round_up(sizeof(Block), 64);
    int64_t rows = centre + (norm == BITS ? 0 : round_up(width, GROUP) * 8);
    int64_t biases = rows + round_up(slots * 4, 64), codes = biases + round_up(slots * 4, 64);
    if (block) {
        char *start = (char *)block;
        *block = (Block){.centre = (double *)(start + centre),
                         .rows = (int32_t *)(start + rows),
                         .biases = (float *)(start + biases),
                         .codes = (uint32_t *)(start + codes)};
    }
    return (size_t)round_up(codes + slots * count_steps(width) * 4, 64);
}

static size_t block_bytes(Norm norm, int64_t width, int64_t n_rows) {
    return lay_out_block(norm, width, n_rows, NULL);
}

INLINE void add_row(Norm norm, Block *block, int64_t width, int32_t row, const uint32_t *words,
                    double size) {
    int64_t position = block->n_rows++, n_steps = count_steps(width);
    int64_t height = panel_rows_of(norm);
    uint32_t *lane = block->codes + position / height * n_steps * height + position % height;
    for (int64_t step = 0; step < n_steps; step++) lane[step * height] = words[step];
    block->rows[position] = row;
    block->biases[position] = (float)(-size / 2);
}

/* Fill the last panel with rows that only a threshold of minus infinity lets through. */
static void pad_block(Norm norm, Block *block, int64_t width, uint32_t *words) {
    int64_t n_rows = block->n_rows;
    memset(words, 0, (size_t)count_steps(width) * sizeof *words);
    while (block->n_rows % panel_rows_of(norm)) add_row(norm, block, width, -1, words, 1e30);
    if (norm == BITS) slice_panels(block->codes, block->n_rows * count_steps(width));
    block->n_rows = n_rows;
}

/* Read a row for coding. A few principal components are much larger than the rest and would set a
 * coarse step for all, so a Hadamard rotation spreads them out. It changes no distance. */
static void read_coordinates(const Screen *screen, const Matrix *points, int64_t row, double *out) {
    read_row(points, row, out);
    if (!screen->projected) return;
    for (int64_t span = GROUP; span < screen->width; span *= 2) {
        for (int64_t i = 0; i + span + GROUP <= screen->width; i += GROUP) {
            if (i & span) continue;
            UNROLLED for (int v = 0; v < GROUP; v += DOUBLE_LANES) {
                Doubles a = load_doubles(out + i + v), b = load_doubles(out + i + span + v);
                store_doubles(out + i + v, (a + b) * M_SQRT1_2);
                store_doubles(out + i + span + v, (a - b) * M_SQRT1_2);
            }
        }
    }
}

/* The median of three medians of three... of sampled rows: a centre that outliers cannot move.
 * `out` has room for 2 * level + 1 padded rows. */
static void find_centre(const Screen *screen, const Matrix *points, const int32_t *rows,
                        int64_t n_rows, int level, int64_t seed, double *out) {
    int64_t padded = round_up(points->width, GROUP);
    if (level == 0) {
        read_coordinates(screen, points, rows[scatter(seed, n_rows)], out);
        return;
    }
    for (int i = 0; i < 3; i++)
        find_centre(screen, points, rows, n_rows, level - 1, 3 * seed + i, out + i * padded);
    for (int64_t j = 0; j < padded; j += DOUBLE_LANES) {
        Doubles a = load_doubles(out + j), b = load_doubles(out + padded + j);
        Doubles c = min_doubles(max_doubles(a, b), load_doubles(out + 2 * padded + j));
        store_doubles(out + j, max_doubles(min_doubles(a, b), c));
    }
}

/* A scale at which the squares of typical gaps neither overflow nor underflow. */
static double working_scale(const Screen *screen, const Matrix *points, const int32_t *rows,
                            int64_t n_rows, const double *centre, double *values) {
    Ranked gaps[9];
    int64_t count = 0;
    for (int i = 0; i < 9; i++) {
        read_coordinates(screen, points, rows[n_rows * i / 9], values);
        double gap = fold_row(FLOAT64, LINF, centre, values, points->width, screen->factors, 1,
                              exponent_of(1));
        if (gap > 0) insert_ranked(gaps, count++, rank_of(gap, i));
    }
    return count ? 1 / value_of(gaps[count / 2]) : 1;
}

typedef struct {
    double *values, *gaps, *steps;
    Ranked *ranks;
    uint32_t *words;
} Scratch;

INLINE void encode_rows(Norm norm, const Screen *screen, const Matrix *points, const double *slacks,
                        int32_t *rows, int64_t n_rows, Block *block, Scratch scratch) {
    int64_t width = points->width, padded = round_up(width, GROUP);
    find_centre(screen, points, rows, n_rows, CENTRE_LEVELS, 0, scratch.values);
    memcpy(block->centre, scratch.values, (size_t)padded * sizeof(double));
    block->centre_length = length_of(block->centre, padded);
    double scale = working_scale(screen, points, rows, n_rows, block->centre, scratch.values);

    for (int64_t i = 0; i < n_rows; i++) {
        if (i + 4 < n_rows) prefetch_row(points, rows[i + 4]);
        read_coordinates(screen, points, rows[i], scratch.values);
        scratch.steps[i] = measure_gaps(norm, scratch.values, block->centre, screen->factors, scale,
                                        padded, scratch.gaps)
                               .step;
    }
    double cut = INFINITY, step = DBL_MIN;
    if (n_rows >= FEWEST_ROWS_TO_JUDGE) {
        for (int64_t i = 0; i < FEWEST_ROWS_TO_JUDGE; i++)
            scratch.ranks[i] = rank_of(scratch.steps[i * n_rows / FEWEST_ROWS_TO_JUDGE], i);
        select_ranked(scratch.ranks, FEWEST_ROWS_TO_JUDGE, FEWEST_ROWS_TO_JUDGE / 2);
        double median = value_of(scratch.ranks[FEWEST_ROWS_TO_JUDGE / 2]);
        if (median > 0) cut = OUTLIER_FACTOR * median;
    }
    for (int64_t i = 0; i < n_rows; i++)
        if (!(scratch.steps[i] > cut)) step = larger(step, scratch.steps[i]);
    block->scale = step > DBL_MIN ? scale / step : scale;

    for (int64_t key = 0; key < screen->n_keys; key++) {
        block->lows[key] = INFINITY, block->highs[key] = -INFINITY;
    }
    double largest_size = 0;
    bool in_range = block->scale > 1e-300 && block->scale < 1e300;
    for (int64_t i = 0; i < n_rows; i++) {
        if (scratch.steps[i] > cut) continue;
        read_coordinates(screen, points, rows[i], scratch.values);
        Extent extent = measure_gaps(norm, scratch.values, block->centre, screen->factors,
                                     block->scale, padded, scratch.gaps);
        in_range &= extent.step < 1 + 1e-6;
        Coded coded = encode_gaps(norm, false, scratch.gaps, 1, width, scratch.words);
        add_row(norm, block, width, rows[i], scratch.words, coded.size);
        block->error = larger(block->error, coded.error + coded.excess);
        if (slacks) block->slack = larger(block->slack, slacks[rows[i]]);
        largest_size = larger(largest_size, coded.size);
        for (int64_t key = 0; key < screen->n_keys; key++) {
            double value = scaled_value(points, rows[i], screen->keys[key]);
            block->lows[key] = smaller(block->lows[key], value);
            block->highs[key] = larger(block->highs[key], value);
            block->middles[key] += value;
        }
        rows[i] = -1;
    }
    for (int64_t key = 0; key < screen->n_keys; key++) block->middles[key] /= (double)block->n_rows;
    block->radius = sqrt(largest_size);
    /* At the ends of float64's range the codes mean nothing, and every row must be scored. */
    if (!in_range) block->scale = 1, block->error = INFINITY;
}

static void encode_bit_rows(const Matrix *points, int32_t *rows, int64_t n_rows, Block *block,
                            uint32_t *words) {
    block->scale = 1, block->fewest = INFINITY;
    words[count_steps(points->width) - 1] = 0;
    for (int64_t i = 0; i < n_rows; i++) {
        const uint8_t *bits = row_at(points, rows[i]);
        double size = (double)count_bits(bits, bits, points->width).either;
        memcpy(words, bits, (size_t)points->width);
        add_row(BITS, block, points->width, rows[i], words, size);
        block->fewest = smaller(block->fewest, size), block->radius = larger(block->radius, size);
        rows[i] = -1;
    }
}

/* Code `rows` into `block`. Those that it takes become -1; the outliers that it refuses remain. */
static bool encode_block(Norm norm, const Screen *screen, const Matrix *points,
                         const double *slacks, int32_t *rows, int64_t n_rows, Block *block) {
    int64_t width = points->width, padded = round_up(width, GROUP);
    lay_out_block(norm, width, n_rows, block);
    Ranked ranks[FEWEST_ROWS_TO_JUDGE];
    double *values = allocate((2 * CENTRE_LEVELS + 2) * padded + n_rows, sizeof *values);
    uint32_t *words = allocate(count_words(width), sizeof *words);
    bool fine = values && words;
    if (fine) {
        double *gaps = values + (2 * CENTRE_LEVELS + 1) * padded;
        Scratch scratch = {values, gaps, gaps + padded, ranks, words};
        if (norm == BITS) {
            encode_bit_rows(points, rows, n_rows, block, words);
        } else {
            FOR_NORM(norm, encode_rows, screen, points, slacks, rows, n_rows, block, scratch);
        }
        pad_block(norm, block, width, words);
    }
    free(values), free(words);
    return fine;
}
