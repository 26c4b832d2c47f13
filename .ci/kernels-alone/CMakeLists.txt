# The kernels without Python, linked into a program so that a missing symbol shows.
cmake_minimum_required(VERSION 3.26)
include(../../cmake/zig.cmake)
project(kernels LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wframe-larger-than=131072) # a thread may have a stack of only 512 KiB
add_subdirectory(../../csrc csrc)

file(WRITE "${CMAKE_BINARY_DIR}/main.c" "#include \"nearkin.h\"\nint main(void) { return !nearkin_kernels(0); }\n")
add_executable(kernels "${CMAKE_BINARY_DIR}/main.c")
target_link_libraries(kernels PRIVATE nearkin_kernels)
