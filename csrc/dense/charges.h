/* Charged potentials, exp(-distance / width). Each query is summed or solved by itself, so that its
 * answer does not depend on the batch. */
#pragma once

#include "dense/matrix.h"

/* Write the potentials of `count` distances, and anything up to a whole vector. */
INLINE void write_potentials(const double *distances, int64_t count, double width, double *out) {
    double rate = -1 / width;
    int64_t i = 0;
    for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES)
        store_doubles(out + i, exp_doubles(true, load_doubles(distances + i) * rate));
    if (i == count) return;
    Doubles rest = {0};
    memcpy(&rest, distances + i, (size_t)(count - i) * sizeof *distances);
    store_doubles(out + i, exp_doubles(true, rest * rate));
}

/* sums = potentials charges'. A row of `charges` is one output's, for every reference. */
static bool charged_sums(const Matrix *distances, double width, const Matrix *charges,
                         double *sums) {
    int64_t count = distances->width, whole = count / DENSE_LANES * DENSE_LANES;
    double *potentials = allocate(count + GROUP, sizeof *potentials);
    if (!potentials) return false;
    for (int64_t query = 0; query < distances->n_rows; query++) {
        write_potentials(row_at(distances, query), count, width, potentials);
        for (int64_t output = 0; output < charges->n_rows; output++) {
            const double *own = row_at(charges, output);
            Lanes totals = {0};
            for (int64_t i = 0; i < whole; i += DENSE_LANES) {
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                    int64_t at = i + v * DOUBLE_LANES;
                    totals[v] = fma_doubles(load_doubles(potentials + at), load_doubles(own + at),
                                            totals[v]);
                }
            }
            for (int v = 1; v < TILE_VECTORS; v++) totals[0] += totals[v];
            double sum = sum_lanes(totals[0]);
            for (int64_t i = whole; i < count; i++) sum += potentials[i] * own[i];
            *sums++ = sum;
        }
    }
    free(potentials);
    return true;
}

/* A symmetric system, of which only the blocks on and above the diagonal are kept. Its right-hand
 * side follows each row, so that factoring the rows also does the first substitution. */
typedef struct {
    double *rows;
    int64_t size, stride; /* a multiple of GROUP, and that plus a vector */
} System;

/* Take the finished rows above `top` out of the GROUP rows from `top`, in registers. */
INLINE void subtract_finished(System system, int64_t top) {
    for (int64_t column = top; column < system.stride; column += DOUBLE_LANES) {
        double *corner = system.rows + top * system.stride + column;
        Doubles sums[GROUP];
        UNROLLED for (int r = 0; r < GROUP; r++) sums[r] = load_doubles(corner + r * system.stride);
        const double *row = system.rows;
        for (int64_t i = 0; i < top; i++, row += system.stride) {
            Doubles negated = -load_doubles(row + column);
            UNROLLED for (int r = 0; r < GROUP; r++) sums[r] =
                fma_doubles(negated, doubles_of(row[top + r]), sums[r]);
        }
        UNROLLED for (int r = 0; r < GROUP; r++) store_doubles(corner + r * system.stride, sums[r]);
    }
}

/* Finish row `j` of Cholesky's upper factor, and return the reciprocal of its pivot. A row that
 * rounding has left without a pivot gets 0, and so no weight. */
INLINE double finish_row(System system, int64_t top, int64_t j) {
    double *row = system.rows + j * system.stride, pivot = row[j], above[GROUP];
    for (int64_t i = top; i < j; i++) {
        above[i - top] = system.rows[i * system.stride + j];
        pivot -= above[i - top] * above[i - top];
    }
    double reciprocal = pivot > 1e-12 ? 1 / sqrt(pivot) : 0;
    for (int64_t column = top; column < system.stride; column += DOUBLE_LANES) {
        Doubles sum = load_doubles(row + column);
        for (int64_t i = top; i < j; i++)
            sum = fma_doubles(load_doubles(system.rows + i * system.stride + column),
                              doubles_of(-above[i - top]), sum);
        store_doubles(row + column, sum * reciprocal);
    }
    return reciprocal;
}

/* Write the first `count` unknowns; the other rows are padding. `scratch` holds `size` values. */
static void solve(System system, int64_t count, double *scratch, double *unknowns) {
    for (int64_t top = 0; top < system.size; top += GROUP) {
        subtract_finished(system, top);
        UNROLLED for (int r = 0; r < GROUP; r++) scratch[top + r] =
            finish_row(system, top, top + r);
    }
    for (int64_t j = 0; j < count; j++) unknowns[j] = system.rows[j * system.stride + system.size];
    for (int64_t j = count - 1; j >= 0; j--) {
        double unknown = unknowns[j] *= scratch[j];
        for (int64_t i = 0; i < j; i++) unknowns[i] -= system.rows[i * system.stride + j] * unknown;
    }
}

/* Write the Euclidean distances among a few rows, on and above the diagonal, to rows of `stride`.
 * Unlike `matrix`, it rescales no sum: under a `width` of usual size, any that is out of the safe
 * range has a potential of 0 or 1 anyway. `room` holds the rows as a strip, and then one panel. */
static void write_triangle(const Space *near, double *room, double *out, int64_t stride) {
    int64_t count = near->references.n_rows, padded = round_up(near->references.width, GROUP);
    double *panel = room + round_up(count, TILE_QUERIES) * padded;
    read_strip(&near->references, 0, count, room);
    for (int64_t left = 0; left < count; left += DENSE_LANES) {
        pack_panel(&near->references, left, panel);
        int64_t end = min_int(left + DENSE_LANES, count);
        for (int64_t top = 0; top < end; top += TILE_QUERIES) {
            Lanes tile[TILE_QUERIES];
            fold_space_tile(L2, near, panel, room + top * padded, tile);
            for (int64_t row = top; row < min_int(top + TILE_QUERIES, end); row++) {
                for (int64_t at = max_int(left, row - row % GROUP); at < end; at += DOUBLE_LANES)
                    store_doubles(out + row * stride + at,
                                  sqrt_doubles(tile[row - top][(at - left) / DOUBLE_LANES]));
            }
        }
    }
}

/* How much each of a query's k neighbours weighs in its score: the solution w of
 * (potentials among them + their noises on the diagonal) w = their potentials at the query.
 * `rows`, like `distances` and `weights`, is queries x k. */
static bool local_weights(const Space *space, const int64_t *rows, const Matrix *distances,
                          double width, const double *noises, double *weights) {
    int64_t k = distances->width, size = round_up(k, GROUP), bytes = row_bytes(&space->references);
    System system = {NULL, size, size + DOUBLE_LANES};
    system.rows = allocate(size * system.stride, sizeof(double));
    int64_t padded = round_up(space->references.width, GROUP);
    double *room = allocate((k + TILE_QUERIES + DENSE_LANES) * padded, sizeof *room);
    double *among = allocate(k * size, sizeof *among), *scratch = allocate(size, sizeof *scratch);
    char *gathered = allocate(k * bytes, 1);
    Space near = *space;
    near.references.values = gathered, near.references.n_rows = k;
    bool fine = system.rows && room && among && scratch && gathered;
    bool usual = space->base == EUCLIDEAN && width > 1e-100 && width < 1e100;
    for (int64_t query = 0; fine && query < distances->n_rows; query++, rows += k, weights += k) {
        for (int64_t i = 0; i < k; i++) {
            memcpy(gathered + i * bytes, row_at(&space->references, rows[i]), (size_t)bytes);
            if (query + 1 < distances->n_rows) prefetch_row(&space->references, rows[k + i]);
        }
        if (usual) {
            write_triangle(&near, room, among, size);
        } else if (!(fine = matrix(&near, &near.references, 0, k, false, among))) {
            break;
        }
        memset(system.rows, 0, (size_t)(size * system.stride) * sizeof(double));
        write_potentials(row_at(distances, query), k, width, scratch);
        for (int64_t i = 0; i < k; i++) {
            double *row = system.rows + i * system.stride;
            int64_t first = i - i % GROUP;
            write_potentials(among + i * (usual ? size : k) + first, k - first, width, row + first);
            row[i] = 1 + noises[rows[i]], row[size] = scratch[i];
        }
        solve(system, k, scratch, weights);
    }
    free(system.rows), free(room), free(among), free(scratch), free(gathered);
    return fine;
}
