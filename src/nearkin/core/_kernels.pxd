# csrc/nearkin.h, as Cython sees it.
from libc.stdint cimport int32_t, int64_t, uint32_t, uint8_t, uint64_t


cdef extern from "nearkin.h" nogil:
    ctypedef bint bool
    ctypedef enum ValueType:
        UINT8, INT8, FLOAT16, FLOAT32, FLOAT64
    ctypedef enum Base:
        EUCLIDEAN, COSINE, MINKOWSKI, UNEQUAL, HAMMING, TANIMOTO, INNER_PRODUCT, GIVEN
        SQEUCLIDEAN, MANHATTAN
    ctypedef enum Norm:
        L2, L1, LINF, SHARES, BITS
    ctypedef enum Reduction:
        NEAREST, WITHIN, VOTES
    ctypedef enum Kernel:
        LINEAR
    enum:
        SPARSE_PADDING, ROUGH_RUN "SUM_RUN"
        LEAF_ROWS, BRANCHES, MAX_KEYS, MAX_CODED_FEATURES, MAX_TREE_FEATURES
        CURVE_KNOTS

    ctypedef struct Matrix:
        const void *values
        int64_t n_rows, width
        ValueType type
        const double *scales
    ctypedef struct Sparse:
        const int64_t *offsets
        const int32_t *columns
        const double *values
        int64_t n_rows, longest
    ctypedef struct MeasuredRows:
        Sparse entries
        int64_t width
        double *sizes
        double *slacks
    ctypedef struct ListsData "Lists":
        Base base
        const double *weights
        const MeasuredRows *rows
        Sparse by_column
        Matrix dense
        const int32_t *dense_places
    ctypedef struct SpaceData "Space":
        Matrix references
        Base base
        double parameter, longest
        Norm norm
        double stretch
        const int32_t *next_twin
        const int64_t *numbers
        const double *weights
        const double *factors
    ctypedef struct Exclusion:
        const int64_t *query_groups
        const int64_t *reference_groups
        const uint8_t *mask
    ctypedef struct Ballots:
        const int64_t *cells
        const double *amounts
        int64_t n_cells, width
    ctypedef struct Voters:
        const int64_t *labels
        const double *weights
        int64_t n_classes
    ctypedef struct Ranked:
        uint64_t key
        int64_t row
    ctypedef struct Potential:
        Kernel kernel
        double width, power
    ctypedef struct JobData "Job":
        Reduction reduction
        Matrix queries, coordinates
        const MeasuredRows *sparse_queries
        const double *slacks
        const int32_t *order
        int64_t n_queries, part, n_parts
        const int32_t *chosen
        int64_t n_chosen
        Exclusion exclusion
        bool resumes
        int64_t k
        double *distances
        int64_t *rows
        const double *radii
        int64_t *counts
        Ranked *pairs
        int64_t n_pairs, pair_capacity
        Ballots ballots
        double *tallies
        Voters voters
        Potential potential
        void *chain_sums
        bool spoilt_ballot
        int64_t screened, scored
    ctypedef struct TreeData "Tree":
        int64_t n_rows
        const int32_t *rows
        double *leaves
        double *boxes
    ctypedef struct Block:
        pass
    ctypedef struct Sketch:
        float step
    ctypedef struct Sketches:
        const double *centre
        double scale
        Sketch *rows
        uint32_t *words
    ctypedef struct ScreenData "Screen":
        int64_t width
        const int32_t *keys
        int64_t n_keys
        Block **blocks
        int64_t n_blocks
        bool projected
        const double *factors
        Sketches sketches
    ctypedef struct Candidate:
        pass
    ctypedef struct GraphData "Graph":
        Candidate *lists
        int64_t capacity
        int32_t *lengths
        double *reaches
        double unit
    ctypedef struct Span:
        int64_t first, last

    ctypedef struct Kernels:
        const char *name
        int64_t panel_rows
        bool (*all_finite)(const Matrix *) noexcept nogil
        bool (*column_sums)(const Matrix *, const double *, const double *, const double *, bool,
                            double *) noexcept nogil
        bool (*link_twins)(const Matrix *, int32_t *) noexcept nogil
        bool (*partition)(const Matrix *, const double *, int32_t *, int64_t,
                          int64_t) noexcept nogil
        int64_t (*tree_nodes)(int64_t) noexcept nogil
        void (*build_tree)(const Matrix *, TreeData *) noexcept nogil
        size_t (*block_bytes)(Norm, int64_t, int64_t) noexcept nogil
        bool (*encode_block)(Norm, const ScreenData *, const Matrix *, const double *, int32_t *,
                          int64_t, Block *) noexcept nogil
        int64_t (*sketch_words)(int64_t) noexcept nogil
        bool (*draw_sketches)(const SpaceData *, const Sketches *, int64_t, int64_t) noexcept nogil
        bool (*scan)(const SpaceData *, JobData *) noexcept nogil
        bool (*search_tree)(const SpaceData *, const TreeData *, JobData *) noexcept nogil
        bool (*search_screen)(const SpaceData *, const ScreenData *, JobData *) noexcept nogil
        void (*start_graph)(const SpaceData *, const JobData *, const GraphData *) noexcept nogil
        bool (*link_blocks)(const SpaceData *, const ScreenData *, const GraphData *, JobData *,
                            Span, Span) noexcept nogil
        void (*place_pairs)(const JobData *, const int64_t *, double *, int64_t *) noexcept nogil
        bool (*matrix)(const SpaceData *, const Matrix *, int64_t, int64_t, bool,
                       double *) noexcept nogil
        bool (*potential_sums)(const SpaceData *, const Matrix *, const Exclusion *, Voters,
                            const Potential *, int64_t, double *, double *, const double *,
                            double *) noexcept nogil
        bool (*rough_matrix)(const SpaceData *, const Matrix *, const double *, int64_t, int64_t,
                             float *) noexcept nogil
        void (*measure_sparse)(Base, const double *, MeasuredRows *, double *) noexcept nogil
        bool (*search_lists)(const SpaceData *, const ListsData *, JobData *) noexcept nogil
        bool (*sparse_matrix)(const ListsData *, const MeasuredRows *, int64_t, int64_t,
                              double *) noexcept nogil
        bool (*charged_sums)(const Matrix *, double, const Matrix *, double *) noexcept nogil
        bool (*local_weights)(const SpaceData *, const int64_t *, const Matrix *, double,
                           const double *, double *) noexcept nogil
        bool (*invert)(float *, int64_t, int64_t) noexcept nogil
        void (*bend)(const Matrix *, const double *, const double *, double *) noexcept nogil
        bool (*project)(const Matrix *, const double *, const Matrix *, double *) noexcept nogil
        bool (*project_roughly)(const Matrix *, const double *, const double *, const float *,
                                int64_t, float *, double *) noexcept nogil
        bool (*measure_rows)(const Matrix *, const double *, double *, int64_t *) noexcept nogil
        void (*unit_rows)(const Matrix *, bool, double *) noexcept nogil
        bool (*condense)(const SpaceData *, const int64_t *, const int64_t *, int64_t, int64_t *,
                      int64_t *, int64_t *, Ranked *) noexcept nogil
        int64_t (*perceptron_epoch)(const Matrix *, const int64_t *, const int64_t *, int64_t,
                                 double *, int64_t, double, double) noexcept nogil

    const Kernels *nearkin_kernels(int)
