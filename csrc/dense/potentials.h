/* Each class's sum of potentials, with no matrix of distances. Lanes are queries and references
 * come in order, so a query's sums do not depend on the batch.
 *
 * Terms are relative to the potential at the nearest reference so far, which keeps a far query from
 * underflowing. When a nearer one turns up, the sums are rescaled. Linear and compact terms
 * cannot underflow, and stay as they are. */
#pragma once

#include "common/exclusion.h"
#include "dense/rough.h"

enum { STRIP_ROWS = 96 }; /* a multiple of every ROUGH_ROWS */

INLINE bool is_compact(Kernel kernel) {
    return kernel == CAP || kernel == QUARTER_COSINE || kernel == TOPHAT;
}

/* A potential as seen from the nearest reference. */
typedef struct {
    Exponent exponent;
    Doubles nearest, unit, start, top;
} Relative;

INLINE Relative relative_to(Kernel kernel, const Potential *potential, Doubles nearest) {
    Exponent exponent = exponent_of(potential->power);
    Doubles width = doubles_of(potential->width), far = max_doubles(nearest, width);
    Relative self = {.exponent = exponent, .nearest = nearest, .unit = 1 / width};
    if (kernel == EXPONENTIAL) { /* with no nearest yet, no distance may equal it */
        self.start = power_doubles(true, nearest * self.unit, exponent);
        self.nearest = choose((Longs)(nearest < INFINITY), nearest, doubles_of(NAN));
    }
    if (kernel == INVERSE) self.top = far;
    if (is_compact(kernel)) self.top = width;
    if (kernel == POWER) { /* in units of `far`, no power overflows unless its term is 0 */
        self.unit = 1 / far;
        self.start = power_doubles(true, width * self.unit, exponent);
        self.top = self.start + power_doubles(true, nearest * self.unit, exponent);
    }
    return self;
}

INLINE Doubles compact_term(Kernel kernel, const Relative *self, Doubles distance) {
    Doubles ratio = distance / self->top;
    Doubles term = kernel == TOPHAT ? doubles_of(1)
                   : kernel == CAP  ? 1 - power_doubles(true, ratio, self->exponent)
                                    : quarter_sine_doubles(1 - ratio);
    return (Doubles)((Longs)term & (Longs)(distance < self->top));
}

/* The first half of computing a term: the term itself or, if EXPONENTIAL, its logarithm. A pair
 * that is left out has an infinite distance, and a term of 0. */
INLINE Doubles start_term(Kernel kernel, const Relative *self, Doubles distance) {
    if (is_compact(kernel)) return compact_term(kernel, self, distance);
    Doubles term;
    if (kernel == INVERSE) {
        term = power_doubles(true, self->top / max_doubles(distance, self->top), self->exponent);
    } else if (kernel == LINEAR) {
        term = distance * self->unit;
    } else {
        Doubles raised = power_doubles(true, distance * self->unit, self->exponent);
        if (kernel == EXPONENTIAL) /* the nearest has a term of 1, even if its power overflows */
            return (Doubles)((Longs)(self->start - raised) & (Longs)(distance != self->nearest));
        term = self->top / (self->start + raised);
    }
    return (Doubles)((Longs)term & (Longs)(distance < INFINITY));
}

INLINE Doubles finish_term(Kernel kernel, Doubles started) {
    return kernel == EXPONENTIAL ? exp_doubles(true, started) : started;
}

typedef struct {
    Lanes *distances;
    int64_t n_rows;
    const int64_t *labels;
    const double *weights;
    int64_t n_classes;
    bool rough;
} Strip;

/* `sums` is one vector of the first class's Lanes. */
INLINE void add_finished(Kernel kernel, bool rough, const Strip *strip, const Doubles *terms,
                         Doubles *sums) {
    const int64_t *labels = strip->labels, n_rows = strip->n_rows;
    const double *weights = strip->weights;
    for (int64_t i = 0; i < n_rows; i++) {
        Doubles term = rough ? rough_exp_doubles(terms[i]) : finish_term(kernel, terms[i]);
        sums[labels[i] * TILE_VECTORS] += weights ? term * weights[i] : term;
    }
}

/* Out of line, so that its constants stay in registers. */
NOINLINE void add_exponentials(const Strip *strip, const Doubles *terms, Doubles *sums) {
    strip->rough ? add_finished(EXPONENTIAL, true, strip, terms, sums)
                 : add_finished(EXPONENTIAL, false, strip, terms, sums);
}

INLINE void add_terms(Kernel kernel, const Potential *potential, const Strip *strip, int v,
                      Doubles before, Doubles nearest, Lanes *sums) {
    Relative relative = relative_to(kernel, potential, nearest);
    if (kernel != LINEAR && !is_compact(kernel) && doubles_above(before, nearest)) {
        Doubles shrunk = finish_term(kernel, start_term(kernel, &relative, before));
        Doubles factor = choose((Longs)(before > nearest), shrunk, doubles_of(1));
        for (int64_t c = 0; c < strip->n_classes; c++) sums[c][v] *= factor;
    }
    Doubles terms[STRIP_ROWS];
    if (relative.exponent.whole == 1) { /* the usual case, in a loop of its own with no power */
        relative.exponent.whole = 1;
        for (int64_t i = 0; i < strip->n_rows; i++)
            terms[i] = start_term(kernel, &relative, strip->distances[i][v]);
    } else {
        for (int64_t i = 0; i < strip->n_rows; i++)
            terms[i] = start_term(kernel, &relative, strip->distances[i][v]);
    }
    /* Two short loops let the CPU overlap more rows than one long chain of steps would. */
    if (kernel != EXPONENTIAL) {
        add_finished(kernel, false, strip, terms, (Doubles *)sums + v);
    } else {
        add_exponentials(strip, terms, (Doubles *)sums + v);
    }
}

static void add_strip(const Potential *potentials, int64_t n_potentials, const Strip *strip,
                      int64_t n_lanes, Lanes nearest, Lanes *sums) {
    Lanes least;
    memcpy(least, nearest, sizeof least);
    for (int64_t i = 0; i < strip->n_rows; i++) {
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) least[v] =
            min_doubles(strip->distances[i][v], least[v]);
    }
    for (int v = 0; v * DOUBLE_LANES < n_lanes; v++) {
        Doubles before = nearest[v], now = nearest[v] = least[v];
        for (int64_t p = 0; p < n_potentials; p++) {
            const Potential *potential = potentials + p;
            Lanes *own = sums + p * strip->n_classes;
            switch (potential->kernel) {
                case EXPONENTIAL:
                    add_terms(EXPONENTIAL, potential, strip, v, before, now, own);
                    break;
                case POWER:
                    add_terms(POWER, potential, strip, v, before, now, own);
                    break;
                case INVERSE:
                    add_terms(INVERSE, potential, strip, v, before, now, own);
                    break;
                case LINEAR:
                    add_terms(LINEAR, potential, strip, v, before, now, own);
                    break;
                case CAP:
                    add_terms(CAP, potential, strip, v, before, now, own);
                    break;
                case QUARTER_COSINE:
                    add_terms(QUARTER_COSINE, potential, strip, v, before, now, own);
                    break;
                default:
                    add_terms(TOPHAT, potential, strip, v, before, now, own);
            }
        }
    }
}

INLINE double *lane_of(Lanes lanes, int64_t lane) { return (double *)lanes + lane; }

/* Fill in the distances that the tile could not give, which are all of them if it has no tile. */
static void complete_strip(const Space *space, const Matrix *queries, int64_t first_query,
                           int64_t n_lanes, int64_t first_row, Strip *strip, double *values) {
    bool tiled = has_dense_tile(space);
    if (!tiled) memset(strip->distances, 0, (size_t)strip->n_rows * sizeof(Lanes));
    for (int64_t lane = 0; lane < n_lanes; lane++) {
        Query query = read_query(space, queries, first_query + lane, values);
        for (int64_t i = 0; i < strip->n_rows; i++) {
            double *distance = lane_of(strip->distances[i], lane);
            if (!tiled || isnan(*distance)) *distance = exact_distance(space, query, first_row + i);
        }
    }
}

static void leave_out(const Space *space, const Exclusion *exclusion, int64_t first_query,
                      int64_t n_lanes, int64_t first_row, Strip *strip) {
    Longs own[TILE_VECTORS] = {0};
    if (exclusion->query_groups)
        memcpy(own, exclusion->query_groups + first_query, (size_t)n_lanes * 8);
    for (int64_t i = 0; i < strip->n_rows; i++) {
        int64_t number = number_of(space, first_row + i);
        bool silent = is_masked(exclusion, number) || (strip->weights && strip->weights[i] == 0);
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
            Longs out = (Longs){0} - (int64_t)silent;
            if (exclusion->query_groups) out |= (Longs)(own[v] == group_of(exclusion, number));
            strip->distances[i][v] = choose(out, doubles_of(INFINITY), strip->distances[i][v]);
        }
    }
}

/* `sums` is queries x potentials x classes, relative to the potential at `nearest`. Given a
 * `centre`, distances are rough, and `lengths` gets each query's distance from it. */
static bool potential_sums(const Space *space, const Matrix *queries, const Exclusion *exclusion,
                           Voters voters, const Potential *potentials, int64_t n_potentials,
                           double *sums, double *nearest, const double *centre, double *lengths) {
    const Matrix *references = &space->references;
    bool tiled = has_dense_tile(space), rough = tiled && centre;
    int64_t width = references->width, padded = round_up(width, GROUP);
    int64_t n_panels = divide_up(queries->n_rows, DENSE_LANES);
    int64_t n_sums = n_potentials * voters.n_classes; /* a panel's nearest follows its sums */
    Lanes *totals = allocate(n_panels * (n_sums + 1), sizeof *totals), distances[STRIP_ROWS];
    void *panels = allocate(tiled ? n_panels * DENSE_LANES * width : 0, sizeof(double));
    void *rows = allocate(tiled ? STRIP_ROWS * padded : 0, sizeof(double));
    Rounder rounder;
    bool fine = start_rounder(&rounder, space, centre) && totals && panels && rows;
    double measured[DENSE_LANES + ROUGH_ROWS];
    for (int64_t p = 0; fine && p < n_panels; p++) {
        int64_t first = p * DENSE_LANES, n_lanes = min_int(DENSE_LANES, queries->n_rows - first);
        if (rough) {
            round_panel(&rounder, queries, first, (float *)panels + first * width, measured);
            memcpy(lengths + first, measured, (size_t)n_lanes * sizeof *lengths);
        } else if (tiled) {
            pack_panel(queries, first, (double *)panels + first * width);
        }
        Lanes *own = totals + p * (n_sums + 1);
        memset(own, 0, (size_t)n_sums * sizeof *own);
        for (int v = 0; v < TILE_VECTORS; v++) own[n_sums][v] = doubles_of(INFINITY);
    }
    for (int64_t row = 0; fine && row < references->n_rows; row += STRIP_ROWS) {
        Strip strip = {distances,           min_int(STRIP_ROWS, references->n_rows - row),
                       voters.labels + row, voters.weights ? voters.weights + row : NULL,
                       voters.n_classes,    rough};
        if (tiled && !rough) read_strip(references, row, strip.n_rows, rows);
        for (int64_t i = 0; rough && i < strip.n_rows; i += ROUGH_ROWS)
            round_strip(&rounder, references, row + i, (float *)rows + i * rough_width(space),
                        measured);
        for (int64_t p = 0; p < n_panels; p++) {
            int64_t first = p * DENSE_LANES,
                    n_lanes = min_int(DENSE_LANES, queries->n_rows - first);
            bool doubtful = !tiled;
            for (int64_t i = 0; rough && i < strip.n_rows; i += ROUGH_ROWS)
                doubtful |=
                    widened_distances(space, (float *)panels + first * width,
                                      (float *)rows + i * rough_width(space), distances + i);
            for (int64_t i = 0; tiled && !rough && i < strip.n_rows; i += TILE_QUERIES)
                doubtful |= tile_distances(space, (double *)panels + first * width,
                                           (double *)rows + i * padded, distances + i);
            if (doubtful)
                complete_strip(space, queries, first, n_lanes, row, &strip, rounder.values);
            if (exclusion->query_groups || exclusion->mask || strip.weights)
                leave_out(space, exclusion, first, n_lanes, row, &strip);
            Lanes *own = totals + p * (n_sums + 1);
            add_strip(potentials, n_potentials, &strip, n_lanes, own[n_sums], own);
        }
    }
    for (int64_t i = 0; fine && i < queries->n_rows; i++) {
        Lanes *own = totals + i / DENSE_LANES * (n_sums + 1);
        for (int64_t j = 0; j < n_sums; j++)
            sums[i * n_sums + j] = *lane_of(own[j], i % DENSE_LANES);
        nearest[i] = *lane_of(own[n_sums], i % DENSE_LANES);
    }
    free(totals), free(panels), free(rows), free(rounder.values);
    return fine;
}
