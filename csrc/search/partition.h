/* Order rows as a k-d tree would, so that each run of `cell_rows` is compact, and so is each
 * aligned run of 2, 4, 8... cells. The order affects speed only. */
#pragma once

#include "common/ranking.h"

typedef struct {
    const Matrix *points;
    const double *factors; /* of the gaps, or NULL */
    int64_t cell_rows;
    double *spreads, *samples; /* scratch: one row and three rows */
} Partition;

/* Judge each feature by the smaller of two gaps in a sample, which a far outlier cannot inflate. */
static int64_t widest_feature(const Partition *self, const Ranked *items, int64_t count) {
    int64_t width = self->points->width, padded = round_up(width, GROUP);
    int64_t n_samples = min_int(count / 8 + 4, 96);
    memset(self->spreads, 0, (size_t)padded * sizeof(double));
    for (int64_t i = 0; i < n_samples; i++) {
        double *a = self->samples + i % 3 * padded, *b = self->samples + (i + 1) % 3 * padded;
        double *c = self->samples + (i + 2) % 3 * padded;
        read_row(self->points, items[scatter(i, count)].row, a);
        for (int64_t j = 0; i >= 2 && j < padded; j += DOUBLE_LANES) {
            Doubles x = load_doubles(a + j), y = load_doubles(b + j), z = load_doubles(c + j);
            Doubles gap = min_doubles(abs_doubles(x - y), abs_doubles(x - z));
            store_doubles(self->spreads + j, load_doubles(self->spreads + j) + gap);
        }
    }
    for (int64_t j = 0; self->factors && j < width; j++) self->spreads[j] *= self->factors[j];
    int64_t widest = 0;
    for (int64_t j = 1; j < width; j++)
        if (self->spreads[j] > self->spreads[widest]) widest = j;
    return widest;
}

INLINE void rank_by_feature(ValueType type, const Matrix *points, int64_t feature, Ranked *items,
                            int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t row = items[i].row;
        items[i] = rank_of(
            value_at(type, points->values, row * points->width + feature) * scale_of(points, row),
            row);
    }
}

static void split_cells(const Partition *self, Ranked *items, int64_t count) {
    while (count > self->cell_rows) {
        int64_t n_left = self->cell_rows, feature = widest_feature(self, items, count);
        while (2 * n_left < count) n_left *= 2;
        FOR_TYPE(self->points->type, rank_by_feature, self->points, feature, items, count);
        select_ranked(items, count, n_left);
        split_cells(self, items, n_left);
        items += n_left, count -= n_left;
    }
}

static bool partition(const Matrix *points, const double *factors, int32_t *rows, int64_t n_rows,
                      int64_t cell_rows) {
    int64_t padded = round_up(points->width, GROUP);
    Ranked *items = allocate(n_rows, sizeof *items);
    double *scratch = allocate(4 * padded, sizeof *scratch);
    bool fine = items && scratch;
    if (fine) {
        for (int64_t i = 0; i < n_rows; i++) items[i].row = rows[i];
        split_cells(&(Partition){points, factors, cell_rows, scratch, scratch + padded}, items,
                    n_rows);
        for (int64_t i = 0; i < n_rows; i++) rows[i] = (int32_t)items[i].row;
    }
    free(items), free(scratch);
    return fine;
}
