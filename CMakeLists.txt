cmake_minimum_required(VERSION 3.26)
if(ZIG_TARGET)
  include(cmake/zig.cmake)
endif()
project(nearkin LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_subdirectory(csrc)

find_package(Python REQUIRED COMPONENTS Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(Cython MODULE REQUIRED)
include(UseCython)

cython_transpile(src/nearkin/core/_core.pyx LANGUAGE C OUTPUT_VARIABLE core_source
  CYTHON_ARGS -I "${CMAKE_CURRENT_SOURCE_DIR}/src")
if(SKBUILD_SABI_VERSION) # free-threaded Python has no stable ABI
  set(stable_abi USE_SABI ${SKBUILD_SABI_VERSION})
endif()
python_add_library(_core MODULE "${core_source}" ${stable_abi} WITH_SOABI)
target_link_libraries(_core PRIVATE nearkin_kernels)
install(TARGETS _core DESTINATION nearkin/core)
