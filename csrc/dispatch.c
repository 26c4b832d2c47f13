/* Which builds of the kernels this CPU can run. */
#include "nearkin.h"

extern const Kernels portable_kernels, avx2_kernels, avxvnni_kernels, avx512_kernels, neon_kernels;

enum { MAX_TABLES = 8 };

#if defined(__x86_64__)
#include <cpuid.h>

/* __builtin_cpu_supports needs a runtime library that Clang does not link on every system. */
typedef struct {
    uint32_t eax, ebx, ecx, edx;
} Registers;

static Registers cpuid(uint32_t leaf, uint32_t subleaf) {
    Registers found = {0}; /* and so they stay, for a leaf that the CPU lacks */
    __get_cpuid_count(leaf, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
    return found;
}

static bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

/* The vector registers that the system keeps when it switches threads. */
enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };
static uint32_t kept_registers(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

/* Fill `joined`, once, from a whole build and one of screen_kernels.c. */
static const Kernels *with_screen(Kernels *joined, const Kernels *whole, const Kernels *screen) {
    if (joined->name) return joined;
    *joined = *whole;
#define TAKE(kernel) joined->kernel = screen->kernel;
    SCREEN_KERNELS(TAKE);
    joined->name = screen->name;
    return joined;
}

enum { AVX_VNNI = 1 << 4 }; /* older compilers have no name for it */

static int list_vector_tables(const Kernels **tables) {
    static Kernels vnni;
    int count = 0;
    Registers extended = cpuid(7, 0);
    if (!has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT) ||
        !has_all(extended.ebx, bit_AVX2) || !has_all(kept_registers(), YMM_STATE))
        return 0;
    if (has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
        has_all(extended.ecx, bit_AVX512VNNI) && has_all(kept_registers(), ZMM_STATE))
        tables[count++] = &avx512_kernels;
    if (has_all(cpuid(7, 1).eax, AVX_VNNI))
        tables[count++] = with_screen(&vnni, &avx2_kernels, &avxvnni_kernels);
    tables[count++] = &avx2_kernels;
    return count;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static int list_vector_tables(const Kernels **tables) {
    tables[0] = &neon_kernels;
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
}

#elif defined(__aarch64__) && defined(__APPLE__)
static int list_vector_tables(const Kernels **tables) {
    tables[0] = &neon_kernels; /* every Arm Mac has the dot product */
    return 1;
}

#else
static int list_vector_tables(const Kernels **tables) {
    (void)tables;
    return 0;
}
#endif

const Kernels *nearkin_kernels(int position) {
    const Kernels *tables[MAX_TABLES];
    int count = list_vector_tables(tables);
    tables[count++] = &portable_kernels;
    return position < count ? tables[position] : NULL;
}
