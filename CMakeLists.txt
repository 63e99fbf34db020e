cmake_minimum_required(VERSION 3.22)
project(
  tilewise
  VERSION 0.2.0
  DESCRIPTION "Batches of 2-D arrays on NVIDIA GPUs and SIMD CPUs"
  LANGUAGES CXX)

option(TILEWISE_BUILD_TESTS "Build the C++ tests and the GPU emulator" OFF)
option(TILEWISE_BUILD_PYTHON "Build the Python extension" OFF)
option(TILEWISE_BUILD_MATLAB "Build the package for MATLAB or Octave, if one is found" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The kernels use GNU extensions, and GCC for Windows misaligns AVX vectors on the stack.
if(WIN32 AND NOT (MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL Clang))
  message(FATAL_ERROR "On Windows, tilewise needs Clang for MinGW-w64: see docs/install.md")
endif()

include(cmake/dependencies.cmake)

add_compile_options(-Wall -Wextra -Wshadow)
# Loops that are to become vectors join their conditions without branches.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-bitwise-instead-of-logical>)
# GCC may give two live arrays one place on the stack (as in its bug 90348). At -O2, version 12 does
# so in the cubic warp, whose pixels then come out wrong.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fstack-reuse=none>)

add_library(tilewise)
add_library(tilewise::tilewise ALIAS tilewise)
target_compile_features(tilewise PUBLIC cxx_std_20)
target_include_directories(
  tilewise
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE src)
target_link_libraries(tilewise PRIVATE ${dependencies} Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(tilewise PRIVATE TILEWISE_VERSION="${PROJECT_VERSION}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX /src/core/system/)
string(TOLOWER src/core/system/${CMAKE_SYSTEM_NAME}.cpp system_source)
target_sources(tilewise PRIVATE ${sources} ${system_source} ${fetched_objects})

# These take half of most files' time to compile. A compiler cache does better without this.
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_precompile_headers(tilewise PRIVATE <algorithm> <array> <cmath> <functional> <memory>
                            <optional> <span> <string> <vector> <fmt/format.h>)
endif()

# NVRTC compiles the kernels at run time, so the library holds their text.
file(GLOB kernels CONFIGURE_DEPENDS src/cuda/*/*.cuh src/cuda/*/*parameters.hpp src/core/portable/*.hpp
     src/core/portable/*/*.hpp include/tilewise/enums.hpp)
add_custom_command(
  OUTPUT kernel_files.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DROOT=${PROJECT_SOURCE_DIR}
          -DOUTPUT=kernel_files.cpp -P ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake
  DEPENDS ${kernels} cmake/embed_kernels.cmake
  VERBATIM)
target_sources(tilewise PRIVATE kernel_files.cpp)
include(cmake/cpu.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()

if(TILEWISE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWISE_BUILD_MATLAB AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(matlab)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()
if(TILEWISE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
