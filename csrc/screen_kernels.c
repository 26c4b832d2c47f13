/* The screen's kernels alone, for a CPU feature that nothing else gains from. dispatch.c takes the
 * other kernels from the build that this one extends. */
#include "screen/graph.h"

#define ENTRY(kernel) .kernel = kernel,
const Kernels KERNELS = {.name = ISA_NAME, SCREEN_KERNELS(ENTRY)};
