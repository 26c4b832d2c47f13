/* For fewer than GROUP features: a tree of boxes over rows in k-d order. Lanes are the branches of
 * a node or the rows of a leaf, so one step measures them all. */
#pragma once

#include "search/leaf.h"

enum { MAX_LEVELS = 12, LEAF_VECTORS = LEAF_ROWS / DOUBLE_LANES };

typedef struct {
    int64_t n_children[MAX_LEVELS]; /* of all nodes of a level together; level 0 holds leaves */
    int64_t first_node[MAX_LEVELS + 1];
    int top;
} Levels;

static Levels tree_levels(int64_t n_rows) {
    Levels levels = {.n_children = {divide_up(n_rows, LEAF_ROWS)}};
    for (;; levels.top++) {
        int64_t n_nodes = divide_up(levels.n_children[levels.top], BRANCHES);
        levels.first_node[levels.top + 1] = levels.first_node[levels.top] + n_nodes;
        if (n_nodes == 1) return levels;
        levels.n_children[levels.top + 1] = n_nodes;
    }
}

static int64_t tree_nodes(int64_t n_rows) {
    Levels levels = tree_levels(n_rows);
    return levels.first_node[levels.top + 1];
}

/* The lows of a node's branches along a feature; the highs follow. */
INLINE double *lows_of(const Tree *tree, int64_t width, int64_t node, int64_t feature) {
    return tree->boxes + (node * width + feature) * 2 * BRANCHES;
}

static void build_tree(const Matrix *points, Tree *tree) {
    int64_t width = points->width;
    Levels levels = tree_levels(tree->n_rows);
    for (int64_t i = 0; i < round_up(tree->n_rows, LEAF_ROWS); i++) {
        int64_t row = tree->rows[min_int(i, tree->n_rows - 1)];
        double *lane = tree->leaves + i / LEAF_ROWS * width * LEAF_ROWS + i % LEAF_ROWS;
        for (int64_t j = 0; j < width; j++) lane[j * LEAF_ROWS] = scaled_value(points, row, j);
    }
    for (int level = 0; level <= levels.top; level++) {
        for (int64_t child = 0; child < round_up(levels.n_children[level], BRANCHES); child++) {
            int64_t node = levels.first_node[level] + child / BRANCHES;
            for (int64_t j = 0; j < width; j++) {
                Doubles low = doubles_of(INFINITY), high = -low;
                if (child < levels.n_children[level]) {
                    /* A node's highs and lows bound it; spare branches repeat the first. */
                    const double *ends =
                        level ? lows_of(tree, width, levels.first_node[level - 1] + child, j)
                              : tree->leaves + (child * width + j) * LEAF_ROWS;
                    for (int i = 0; i < (level ? 2 * BRANCHES : LEAF_ROWS); i += DOUBLE_LANES) {
                        low = min_doubles(low, load_doubles(ends + i));
                        high = max_doubles(high, load_doubles(ends + i));
                    }
                }
                double *lows = lows_of(tree, width, node, j), *highs = lows + BRANCHES;
                bool spare = child >= levels.n_children[level];
                lows[child % BRANCHES] = spare ? lows[0] : -max_lane(-low);
                highs[child % BRANCHES] = spare ? highs[0] : max_lane(high);
            }
        }
    }
}

typedef struct {
    const Tree *tree;
    Levels levels;
} Walk;

/* Offer the rows of a leaf that are within `limit`, and return the new limit. */
INLINE double score_leaf(Norm norm, const double *weights, const Space *space, const Tree *tree,
                         Job *job, Query query, Collector *collector, int64_t leaf, double limit) {
    Doubles folded[LEAF_VECTORS] = {0};
    const double *lanes = tree->leaves + leaf * space->references.width * LEAF_ROWS;
    int64_t j = 0;
    do {
        UNROLLED for (int v = 0; v < LEAF_VECTORS; v++, lanes += DOUBLE_LANES) folded[v] =
            fold_feature(norm, false, folded[v], doubles_of(query.values[j]), load_doubles(lanes),
                         weights, j);
    } while (++j < space->references.width);
    double sums[LEAF_ROWS];
    UNROLLED for (int v = 0; v < LEAF_VECTORS; v++)
        store_doubles(sums + v * DOUBLE_LANES, folded[v]);
    int64_t n_rows = min_int(LEAF_ROWS, tree->n_rows - leaf * LEAF_ROWS);
    /* Below GROUP features, this is exact_distance's own order. */
    return offer_leaf(norm, space, job, query, collector,
                      (Leaf){sums, tree->rows + leaf * LEAF_ROWS, n_rows, true}, limit);
}

/* A bound on a branch, with the branch's number in place of its lowest bits. Non-negative doubles
 * sort as integers, and clearing those bits only lowers the bound. */
typedef int64_t Branch;

INLINE void measure_branches(Norm norm, const double *weights, const Tree *tree, int64_t width,
                             int64_t node, const double *query, Branch *branches) {
    Doubles sums[BRANCHES / DOUBLE_LANES] = {0};
    for (int64_t j = 0; j < width; j++) {
        const double *lows = lows_of(tree, width, node, j);
        UNROLLED for (int v = 0; v < BRANCHES / DOUBLE_LANES; v++) {
            Doubles low = load_doubles(lows + v * DOUBLE_LANES), at = doubles_of(query[j]);
            Doubles high = load_doubles(lows + BRANCHES + v * DOUBLE_LANES);
            sums[v] = fold_feature(norm, true, sums[v], at, min_doubles(max_doubles(at, low), high),
                                   weights, j);
        }
    }
    memcpy(branches, sums, sizeof sums);
    UNROLLED for (int i = 0; i < BRANCHES; i++) branches[i] = (branches[i] & -BRANCHES) | i;
}

INLINE void walk(Norm norm, const double *weights, const Space *space, const Walk *self, Job *job,
                 Query query, Collector *collector) {
    const Levels *levels = &self->levels;
    Branch waiting[MAX_LEVELS][BRANCHES];
    double limit = folded_limit(norm, space, collector);
    int64_t node = 0; /* counted within its level */
    for (int level = levels->top;;) {
        measure_branches(norm, weights, self->tree, space->references.width,
                         levels->first_node[level] + node, query.values, waiting[level]);
        for (int64_t i = levels->n_children[level] - node * BRANCHES; i < BRANCHES; i++)
            waiting[level][i] = INT64_MAX;
        for (;;) {
            Branch nearest = waiting[level][0];
            UNROLLED for (int i = 1; i < BRANCHES; i++) nearest =
                min_int(nearest, waiting[level][i]);
            if ((nearest & -BRANCHES) > (Branch)bits_of(limit)) {
                if (++level > levels->top) return;
                node /= BRANCHES;
                continue;
            }
            waiting[level][nearest % BRANCHES] = INT64_MAX;
            int64_t child = node * BRANCHES + nearest % BRANCHES;
            if (level > 0) {
                node = child, level--;
                break;
            }
            limit =
                score_leaf(norm, weights, space, self->tree, job, query, collector, child, limit);
        }
    }
}

static void walk_one(const Space *space, const void *self, Job *job, Query query,
                     Collector *collector) {
    const double *weights = space->weights;
    space->norm == SHARES ? walk(SHARES, NULL, space, self, job, query, collector)
    : weights             ? FOR_NORM(space->norm, walk, weights, space, self, job, query, collector)
                          : FOR_NORM(space->norm, walk, NULL, space, self, job, query, collector);
}

static bool search_tree(const Space *space, const Tree *tree, Job *job) {
    return search_each(space, &(Walk){tree, tree_levels(tree->n_rows)}, job, walk_one);
}
