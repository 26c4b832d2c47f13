/* Training loops in which each step depends on the one before. */
#pragma once

#include "common/exact.h"
#include "common/ranking.h"

/* A sweep of Hart's rule over `order`: keep each row whose nearest kept row has another label and
 * is not at distance 0. A row remembers its `best` among the kept rows that it has `seen`, and
 * in a tie that is one of another label, since all that tie would share a vote. */
static bool condense(const Space *space, const int64_t *labels, const int64_t *order,
                     int64_t n_order, int64_t *kept, int64_t *n_kept, int64_t *seen, Ranked *best) {
    double *values = allocate(space->references.width + GROUP, sizeof *values);
    if (!values) return false;
    for (int64_t i = 0; i < n_order; i++) {
        int64_t row = order[i];
        if (seen[row] < 0) continue; /* kept */
        Query query = read_query(space, &space->references, row, values);
        for (; seen[row] < *n_kept; seen[row]++) {
            int64_t other = kept[seen[row]];
            Ranked pair =
                rank_of(exact_distance(space, query, other), labels[other] == labels[row]);
            if (seen[row] == 0 || ranks_before(pair, best[row])) best[row] = pair;
        }
        bool agrees = best[row].row; /* it holds that in the place of a row number */
        if (!agrees && value_of(best[row]) > 0) kept[(*n_kept)++] = row, seen[row] = -1;
    }
    free(values);
    return true;
}

/* Visit `points` in `order`, correct `weights` in place, and return the number of corrections.
 * `weights` has a row for each class. Where a point's class leads its best rival (the lowest among
 * equals) by `margin` or less, `rate` times the point moves from the rival to the class. */
static int64_t perceptron_epoch(const Matrix *points, const int64_t *labels, const int64_t *order,
                                int64_t n_order, double *weights, int64_t n_classes, double margin,
                                double rate) {
    int64_t width = points->width, n_corrections = 0;
    for (int64_t i = 0; i < n_order; i++) {
        const double *point = row_at(points, order[i]);
        int64_t own = labels[order[i]], rival = -1;
        double own_score = 0, rival_score = 0;
        for (int64_t c = 0; c < n_classes; c++) {
            double score = fold_row(FLOAT64, PRODUCT, point, weights + c * width, width, NULL, 1,
                                    exponent_of(1));
            if (c == own) {
                own_score = score;
            } else if (rival < 0 || score > rival_score) {
                rival = c, rival_score = score;
            }
        }
        if (rival < 0 || own_score - rival_score > margin) continue;
        for (int64_t j = 0; j < width; j++) {
            weights[own * width + j] += rate * point[j];
            weights[rival * width + j] -= rate * point[j];
        }
        n_corrections++;
    }
    return n_corrections;
}
