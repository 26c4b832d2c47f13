/* Every kernel in one translation unit, so that all can be inlined. The build compiles it once for
 * each instruction set, with ISA_HEADER naming the primitives and KERNELS naming the table. */
#include "common/finite.h"
#include "dense/charges.h"
#include "dense/columns.h"
#include "dense/curves.h"
#include "dense/inverse.h"
#include "dense/maps.h"
#include "dense/matrix.h"
#include "dense/potentials.h"
#include "dense/sequential.h"
#include "screen/graph.h"
#include "search/partition.h"
#include "search/scan.h"
#include "search/tree.h"
#include "search/twins.h"
#include "sparse/search.h"

const Kernels KERNELS = {
    .name = ISA_NAME,
    .panel_rows = PANEL_ROWS,
    .all_finite = all_finite,
    .column_sums = column_sums,
    .link_twins = link_twins,
    .partition = partition,
    .tree_nodes = tree_nodes,
    .build_tree = build_tree,
    .block_bytes = block_bytes,
    .encode_block = encode_block,
    .sketch_words = sketch_words,
    .draw_sketches = draw_sketches,
    .scan = scan,
    .search_tree = search_tree,
    .search_screen = search_screen,
    .start_graph = start_graph,
    .link_blocks = link_blocks,
    .place_pairs = place_pairs,
    .matrix = matrix,
    .potential_sums = potential_sums,
    .rough_matrix = rough_matrix,
    .measure_sparse = measure_sparse,
    .search_lists = search_lists,
    .sparse_matrix = sparse_matrix,
    .charged_sums = charged_sums,
    .local_weights = local_weights,
    .invert = invert,
    .bend = bend,
    .project = project,
    .project_roughly = project_roughly,
    .unit_rows = unit_rows,
    .measure_rows = measure_rows,
    .condense = condense,
    .perceptron_epoch = perceptron_epoch,
};
