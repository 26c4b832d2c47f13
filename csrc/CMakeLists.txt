# The kernels, built once for each instruction set of the target, and the choice among them.
add_library(nearkin_kernels STATIC dispatch.c)
target_include_directories(nearkin_kernels PUBLIC .)
if(UNIX)
  target_link_libraries(nearkin_kernels PUBLIC m)
endif()

# Contraction into FMA would make results differ between instruction sets.
set(kernel_options -Wall -Wextra -ffp-contract=off -fno-math-errno)

function(add_kernels name source header)
  add_library(${name}_kernels OBJECT ${source}.c)
  target_compile_definitions(${name}_kernels PRIVATE
    ISA_HEADER="isa/${header}.h" KERNELS=${name}_kernels)
  target_include_directories(${name}_kernels PRIVATE .)
  target_compile_options(${name}_kernels PRIVATE ${kernel_options} ${ARGN})
  target_sources(nearkin_kernels PRIVATE $<TARGET_OBJECTS:${name}_kernels>)
endfunction()

# Ask the compiler, so that cross-compiling needs only CC.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" targets_x86)
check_symbol_exists(__aarch64__ "" targets_arm)

add_kernels(portable kernels portable)
if(NEARKIN_EMULATE_AVX512)
  # For tests on a CPU without it: that folder's immintrin.h is used, in the place of AVX2's build.
  add_kernels(avx2 kernels avx512 -isystem "${NEARKIN_EMULATE_AVX512}" -O1 -DQUICK_BUILD -Wno-psabi)
  target_compile_definitions(nearkin_kernels PRIVATE avx512_kernels=avx2_kernels
    avxvnni_kernels=avx2_kernels)
elseif(targets_x86)
  # Left to pair up scalars, GCC reloads two stores as one vector, which stalls.
  set(avx2 -mavx2 -mfma -mpopcnt -fno-tree-slp-vectorize)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  add_kernels(avx2 kernels avx2 ${avx2})
  add_kernels(avx512 kernels avx512 ${avx512})
  include(CheckCCompilerFlag)
  check_c_compiler_flag(-mavxvnni knows_avxvnni)
  if(knows_avxvnni)
    add_kernels(avxvnni screen_kernels avx2 ${avx2} -mavxvnni -Wno-unused-function)
  else() # older than GCC 11 or Clang 12
    target_compile_definitions(nearkin_kernels PRIVATE avxvnni_kernels=avx2_kernels)
  endif()
elseif(targets_arm AND APPLE) # where every CPU has the dot product
  add_kernels(neon kernels neon)
elseif(targets_arm)
  add_kernels(neon kernels neon -march=armv8.2-a+dotprod)
endif()
