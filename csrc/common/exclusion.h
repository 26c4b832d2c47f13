/* Which pairs a reduction leaves out: those of a masked reference, and those within a group. */
#pragma once

#include "common/simd.h"

/* The number by which the caller knows a row of the space. */
INLINE int64_t number_of(const Space *space, int64_t row) {
    return space->numbers ? space->numbers[row] : row;
}

INLINE int64_t next_twin(const Space *space, int64_t row) {
    return space->next_twin ? space->next_twin[row] : -1;
}

INLINE int64_t group_of(const Exclusion *exclusion, int64_t number) {
    return exclusion->reference_groups ? exclusion->reference_groups[number] : number;
}

INLINE bool is_masked(const Exclusion *exclusion, int64_t number) {
    return exclusion->mask && !exclusion->mask[number];
}

INLINE bool is_left_out(const Exclusion *exclusion, int64_t query, int64_t number) {
    return is_masked(exclusion, number) ||
           (exclusion->query_groups &&
            exclusion->query_groups[query] == group_of(exclusion, number));
}

/* A masked row need not be scored, unless it stands for twins. */
INLINE bool is_worth_scoring(const Space *space, const Job *job, int64_t row) {
    if (!job->exclusion.mask) return true;
    return !is_masked(&job->exclusion, number_of(space, row)) || next_twin(space, row) >= 0;
}
