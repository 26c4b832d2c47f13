/* Inverses of small positive definite matrices in float32, several times quicker than LAPACK's.
 *
 * Sweeping row j, whose pivot is d, subtracts v v' / d from the matrix, where v is that row less 1
 * at j, and then 2 from the pivot's place. Once every row is swept, the matrix is minus its
 * inverse. SWEPT_ROWS sweeps are applied at once, and only on and above the diagonal. The diagonal
 * is first scaled to 1, since a large pivot would cancel. */
#pragma once

#include "common/tile.h"

enum { SWEPT_ROWS = 16, SWEEP_HEIGHT = 8, SWEEP_VECTORS = WORD_LANES == 16 ? 2 : 1 };
enum { SWEEP_COLUMNS = SWEEP_VECTORS * WORD_LANES, SWEEP_UNIT = 32 /* a multiple of them all */ };

/* Write the v and -v / d of the rows from `top`. Returns false if a pivot is not positive. */
static bool prepare_sweeps(const float *matrix, int64_t size, int64_t top, float *rows,
                           float *scaled) {
    for (int64_t i = 0; i < top; i++) {
        UNROLLED for (int r = 0; r < SWEPT_ROWS; r++) rows[r * size + i] =
            matrix[i * size + top + r];
    }
    for (int r = 0; r < SWEPT_ROWS; r++) {
        int64_t j = top + r;
        float *row = rows + r * size, above[SWEPT_ROWS];
        memcpy(row + top, matrix + j * size + top, (size_t)(size - top) * sizeof *row);
        for (int64_t i = top; i < j; i++) row[i] = matrix[i * size + j];
        for (int i = 0; i < r; i++) above[i] = scaled[i * size + j];
        for (int64_t column = 0; column < size; column += WORD_LANES) {
            Floats sum = load_floats(row + column);
            for (int i = 0; i < r; i++)
                sum = fma_floats(load_floats(rows + i * size + column), floats_of(above[i]), sum);
            store_words(row + column, (Words)sum);
        }
        if (!(row[j] > 1e-7f)) return false;
        float factor = -1 / row[j];
        row[j] -= 1;
        for (int64_t column = 0; column < size; column += WORD_LANES)
            store_words(scaled + r * size + column, (Words)(load_floats(row + column) * factor));
    }
    return true;
}

#define FOR_SWEEP \
    UNROLLED for (int r = 0; r < SWEEP_HEIGHT; r++) UNROLLED for (int v = 0; v < SWEEP_VECTORS; v++)

static void apply_sweeps(float *matrix, int64_t size, const float *rows, const float *scaled) {
    for (int64_t first = 0; first < size; first += SWEEP_HEIGHT) {
        for (int64_t left = first - first % SWEEP_COLUMNS; left < size; left += SWEEP_COLUMNS) {
            float *corner = matrix + first * size + left;
            Floats sums[SWEEP_HEIGHT][SWEEP_VECTORS];
            FOR_SWEEP sums[r][v] = load_floats(corner + r * size + v * WORD_LANES);
            for (int64_t at = 0; at < SWEPT_ROWS * size; at += size) {
                FOR_SWEEP sums[r][v] = fma_floats(load_floats(rows + at + left + v * WORD_LANES),
                                                  floats_of(scaled[at + first + r]), sums[r][v]);
            }
            FOR_SWEEP store_words(corner + r * size + v * WORD_LANES, (Words)sums[r][v]);
        }
    }
}

/* `work` is size x size, with `count` rounded up to that, and then 2 x SWEPT_ROWS + 1 more rows. */
static bool invert_one(float *matrix, int64_t count, float *work, int64_t size) {
    float *rows = work + size * size, *scaled = rows + SWEPT_ROWS * size;
    float *units = scaled + SWEPT_ROWS * size;
    if (count < size) memset(work, 0, (size_t)(size * size) * sizeof *work);
    for (int64_t i = 0; i < count; i++) units[i] = 1 / sqrtf(matrix[i * count + i]);
    for (int64_t i = 0; i < count; i++) {
        for (int64_t j = 0; j < count; j++)
            work[i * size + j] = matrix[i * count + j] * units[i] * units[j];
    }
    for (int64_t i = count; i < size; i++) work[i * size + i] = 1;
    for (int64_t top = 0; top < count; top += SWEPT_ROWS) {
        if (!prepare_sweeps(work, size, top, rows, scaled)) return false;
        apply_sweeps(work, size, rows, scaled);
        for (int64_t j = top; j < top + SWEPT_ROWS; j++) work[j * size + j] -= 2;
    }
    for (int64_t i = 0; i < count; i++) {
        for (int64_t j = 0; j < i; j++) matrix[i * count + j] = matrix[j * count + i];
        for (int64_t j = i; j < count; j++)
            matrix[i * count + j] = -work[i * size + j] * units[i] * units[j];
    }
    return true;
}

/* Invert each count x count matrix in place. One that is not positive definite, as rounding may
 * have it, becomes the identity. */
static bool invert(float *matrices, int64_t n_matrices, int64_t count) {
    int64_t size = round_up(count, SWEEP_UNIT);
    float *work = allocate((size + 2 * SWEPT_ROWS + 1) * size, sizeof *work);
    if (!work) return false;
    for (; n_matrices; n_matrices--, matrices += count * count) {
        if (invert_one(matrices, count, work, size)) continue;
        for (int64_t i = 0; i < count * count; i++) matrices[i] = i % (count + 1) == 0;
    }
    free(work);
    return true;
}
