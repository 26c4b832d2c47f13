/* The interface of the native core: plain structures, and one table of functions for each
 * instruction set. Nothing here touches Python or starts a thread. The caller checks shapes and
 * ranges; a function that returns false ran out of memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/heap.h"

typedef enum { UINT8, INT8, FLOAT16, FLOAT32, FLOAT64 } ValueType;

typedef struct {
    const void *values; /* row after row */
    int64_t n_rows, width;
    ValueType type;
    const double *scales; /* multiply the rows as they are read, to length 1; NULL but for cosine */
} Matrix;

/* Sparse rows, as in CSR. The columns of a row never descend. */
typedef struct {
    const int64_t *offsets;
    const int32_t *columns;
    const double *values;
    int64_t n_rows, longest;
} Sparse;

enum { SPARSE_PADDING = 64 }; /* arrays by sparse row go on, with zeros, to a multiple of this */

/* Sparse rows with what measure_sparse found; see sparse/pairs.h. */
typedef struct {
    Sparse entries;
    int64_t width;
    double *sizes, *slacks; /* a slack is a row's share of a formula's relative error */
    double least_size, most_slack;
    bool whole; /* all are small whole numbers, with no weights */
} MeasuredRows;

/* In the order of nearkin.core.base_distance.BaseName. */
typedef enum {
    EUCLIDEAN,
    SQEUCLIDEAN,
    COSINE,
    MANHATTAN,
    CHEBYSHEV,
    MINKOWSKI,
    CANBERRA,
    UNEQUAL,
    HAMMING,
    TANIMOTO,
    INNER_PRODUCT,
    GIVEN,
} Base;

/* How the features of a pair are folded into one number. */
typedef enum { L2, L1, LINF, SHARES, BITS, LP, DIFFERENT, PRODUCT } Norm;

typedef struct {
    Matrix references;
    Base base;
    double parameter;
    double longest;           /* INNER_PRODUCT: no reference is longer */
    Norm norm;                /* what a tree or screen measures: one up to BITS */
    double stretch;           /* that norm is at most `stretch` times a Minkowski distance */
    const int32_t *next_twin; /* the next identical row or -1; NULL if twins are not linked */
    const int64_t *numbers;   /* by which the caller knows the rows, ascending; NULL: from 0 on */
    /* For each feature, padded with zeros to a multiple of 8; both are NULL without weights. */
    const double *weights; /* of its term in `norm`: with L2 the squared gap, otherwise the gap */
    const double *factors; /* of its gap */
} Space;

/* The pairs to leave out. Any array may be NULL; those of references are indexed by number. */
typedef struct {
    const int64_t *query_groups;     /* a pair is left out where the groups are equal */
    const int64_t *reference_groups; /* NULL: a reference's group is its number */
    const uint8_t *mask;             /* a reference is left out where this is 0 */
} Exclusion;

/* What each reference, by number, adds to which columns of a tally. Cells are checked as used. */
typedef struct {
    const int64_t *cells;  /* references x n_cells */
    const double *amounts; /* the same shape; NULL: all 1 */
    int64_t n_cells, width;
} Ballots;

typedef struct {
    const int64_t *labels;
    const double *weights; /* NULL: all 1 */
    int64_t n_classes;
} Voters;

/* A row with a float64 whose bits are arranged to sort as an integer. */
typedef struct {
    uint64_t key;
    int64_t row;
} Ranked;

typedef enum { EXPONENTIAL, POWER, INVERSE, LINEAR, CAP, QUARTER_COSINE, TOPHAT } Kernel;

typedef struct {
    Kernel kernel;
    double width, power;
} Potential;

typedef struct ChainSum ChainSum;

typedef enum { NEAREST, WITHIN, VOTES } Reduction;

/* One thread's share of a search. Every array is indexed by the query's row in `queries`. */
typedef struct {
    Reduction reduction;
    Matrix queries;
    const MeasuredRows *sparse_queries; /* if not NULL, `queries` has no features */
    Matrix coordinates;                 /* the queries as the screen sees them */
    const double *slacks;               /* the rounding error of each row of coordinates, or NULL */
    const int32_t *order;               /* the queries of this share */
    int64_t n_queries;
    int64_t part, n_parts; /* the share of the references */
    const int32_t *chosen; /* the `n_chosen` rows that a scan looks at; NULL: all */
    int64_t n_chosen;
    Exclusion exclusion;

    int64_t k;    /* NEAREST: neighbours of each query; VOTES: radii */
    bool resumes; /* NEAREST: the outputs hold the answer for other references, to improve on */
    double *distances;
    int64_t *rows;
    const double *radii; /* a limit for each query, or NULL for none; VOTES: k, ascending */
    int64_t *counts;     /* of each query: its pairs WITHIN, or its unlisted ties */
    Ranked *pairs;       /* WITHIN: grown with realloc; the caller frees it */
    int64_t n_pairs, pair_capacity;
    Ballots ballots;
    /* They start as zeros. NEAREST: queries x width, or NULL to ignore ties. VOTES: queries x radii
     * x width, with each ballot under the first radius that holds it. */
    double *tallies;
    /* VOTES in a tree: with labels, these take the ballots' place, and vote with a compact
     * potential. */
    Voters voters;
    Potential potential;
    ChainSum *chain_sums; /* allocated on demand; the caller frees it */

    bool spoilt_ballot; /* a cell was outside the tally */
    int64_t screened, scored;
} Job;

enum { SUM_RUN = 16 }; /* terms that a rough distance adds in a row */
enum { LEAF_ROWS = 32, BRANCHES = 8, MAX_TREE_FEATURES = 7 };
enum { CURVE_KNOTS = 64 }; /* a power of 2, for the bisection */
enum { MAX_KEYS = 24, MAX_CODED_FEATURES = 1 << 15 };

typedef struct {
    int64_t n_rows;
    const int32_t *rows;
    double *leaves; /* leaf x feature x LEAF_ROWS */
    double *boxes;  /* node x feature x (low, high) x BRANCHES, level by level from the leaves */
} Tree;

typedef struct Block Block;

typedef struct {
    float step, length, error;
} Sketch;

/* Each row's own codes, of (row - centre) * factors * scale. */
typedef struct {
    const double *centre; /* padded with zeros to a multiple of 8 */
    double scale;
    Sketch *rows; /* NULL if none are stored */
    uint32_t *words;
} Sketches;

typedef struct {
    int64_t width;       /* of the coordinates */
    const int32_t *keys; /* the coordinates on which blocks keep a box */
    int64_t n_keys;
    Block *const *blocks;
    int64_t n_blocks;
    bool projected;        /* the coordinates understate distances, by more than rounding */
    const double *factors; /* the space's, or NULL if a projection has applied them */
    Sketches sketches;     /* for a second look at the pairs that projected codes let through */
} Screen;

typedef struct {
    float at_least; /* its distance in the space's norm, times the graph's `unit` */
    int32_t row;
} Candidate;

/* For each reference, the rows that may be among its nearest and have not been scored yet. */
typedef struct {
    Candidate *lists; /* references x capacity */
    int64_t capacity;
    int32_t *lengths;
    double *reaches;
    double unit;
} Graph;

typedef struct {
    int64_t first, last;
} Span;

/* Sparse references, and for each column the list of those that use it. */
typedef struct {
    Base base;
    const double *weights; /* of each column's term, or NULL */
    const MeasuredRows *rows;
    Sparse by_column;            /* the transpose, times the weights */
    Matrix dense;                /* the commonest columns again, with their zeros */
    const int32_t *dense_places; /* of each column, or -1 */
} Lists;

typedef struct {
    const char *name;
    int64_t panel_rows;

    bool (*all_finite)(const Matrix *points);
    bool (*column_sums)(const Matrix *points, const double *units, const double *origins,
                        const double *stretches, bool squared, double *sums);
    bool (*link_twins)(const Matrix *points, int32_t *next_twin);
    bool (*partition)(const Matrix *points, const double *factors, int32_t *rows, int64_t n_rows,
                      int64_t cell_rows);
    int64_t (*tree_nodes)(int64_t n_rows);
    void (*build_tree)(const Matrix *points, Tree *tree);
    size_t (*block_bytes)(Norm norm, int64_t width, int64_t n_rows);
    bool (*encode_block)(Norm norm, const Screen *screen, const Matrix *coordinates,
                         const double *slacks, int32_t *rows, int64_t n_rows, Block *block);
    int64_t (*sketch_words)(int64_t width);
    bool (*draw_sketches)(const Space *space, const Sketches *sketches, int64_t first,
                          int64_t last);

    bool (*scan)(const Space *space, Job *job);
    bool (*search_tree)(const Space *space, const Tree *tree, Job *job);
    bool (*search_screen)(const Space *space, const Screen *screen, Job *job);
    void (*start_graph)(const Space *space, const Job *job, const Graph *graph);
    bool (*link_blocks)(const Space *space, const Screen *screen, const Graph *graph, Job *job,
                        Span visitors, Span hosts);
    void (*place_pairs)(const Job *job, const int64_t *offsets, double *distances, int64_t *rows);

    bool (*matrix)(const Space *space, const Matrix *queries, int64_t first, int64_t last,
                   bool exact, double *distances);
    bool (*potential_sums)(const Space *space, const Matrix *queries, const Exclusion *exclusion,
                           Voters voters, const Potential *potentials, int64_t n_potentials,
                           double *sums, double *nearest, const double *centre, double *lengths);
    bool (*rough_matrix)(const Space *space, const Matrix *queries, const double *centre,
                         int64_t first, int64_t last, float *distances);
    bool (*charged_sums)(const Matrix *distances, double width, const Matrix *charges,
                         double *sums);
    bool (*local_weights)(const Space *space, const int64_t *rows, const Matrix *distances,
                          double width, const double *noises, double *weights);

    void (*measure_sparse)(Base base, const double *weights, MeasuredRows *rows, double *units);
    bool (*search_lists)(const Space *space, const Lists *lists, Job *job);
    bool (*sparse_matrix)(const Lists *lists, const MeasuredRows *queries, int64_t first_query,
                          int64_t last_query, double *distances);

    bool (*invert)(float *matrices, int64_t n_matrices, int64_t count);
    void (*bend)(const Matrix *points, const double *knots, const double *heights, double *out);
    bool (*project)(const Matrix *points, const double *centre, const Matrix *axes, double *out);
    bool (*project_roughly)(const Matrix *points, const double *centre, const double *factors,
                            const float *panels, int64_t n_axes, float *out,
                            double *squared_lengths);
    void (*unit_rows)(const Matrix *points, bool centred, double *out);
    bool (*measure_rows)(const Matrix *points, const double *weights, double *scales,
                         int64_t *n_extreme);

    bool (*condense)(const Space *space, const int64_t *labels, const int64_t *order,
                     int64_t n_order, int64_t *kept, int64_t *n_kept, int64_t *seen, Ranked *best);
    int64_t (*perceptron_epoch)(const Matrix *points, const int64_t *labels, const int64_t *order,
                                int64_t n_order, double *weights, int64_t n_classes, double margin,
                                double rate);
} Kernels;

/* Those that write or read a block's codes, which differ between builds. */
#define SCREEN_KERNELS(each) \
    each(block_bytes) each(encode_block) each(draw_sketches) each(search_screen) each(link_blocks)

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

/* The tables that this CPU can run, fastest first; NULL past the last. It is exported because
 * threadpoolctl knows a library by a symbol. */
EXPORTED const Kernels *nearkin_kernels(int position);
