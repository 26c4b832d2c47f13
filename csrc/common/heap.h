/* Whatever is allocated is released with free, on every system.
 *
 * Windows has no aligned_alloc, and its aligned blocks need a free of their own. Taking all blocks
 * from that family leaves no way to pair them wrongly. */
#pragma once

#include <stdlib.h>

#ifdef _WIN32
#include <malloc.h>

#define aligned_alloc(alignment, bytes) _aligned_malloc(bytes, alignment)
#define malloc(bytes) _aligned_malloc(bytes, 16)
#define calloc(count, bytes) _aligned_recalloc(NULL, count, bytes, 16)
#define realloc(block, bytes) _aligned_realloc(block, bytes, 16)
#define free(block) _aligned_free(block)
#endif
