/* Which builds of the kernels this CPU can run. */
#include "nearkin.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels, avx512_bitalg_kernels,
    neon_kernels;

const Kernels *nearkin_kernels(int position) {
    const Kernels *tables[3];
    int count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        tables[count++] =
            __builtin_cpu_supports("avx512bitalg") ? &avx512_bitalg_kernels : &avx512_kernels;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        tables[count++] = &avx2_kernels;
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) tables[count++] = &neon_kernels;
#elif defined(__aarch64__) && defined(__APPLE__)
    tables[count++] = &neon_kernels;
#endif
    tables[count++] = &portable_kernels;
    return position < count ? tables[position] : NULL;
}
