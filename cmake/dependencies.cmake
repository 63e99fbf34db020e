# fmt, Highway and oneTBB: the installed ones, or else pinned releases that are built from source.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)  # Unpacked files get today's date.
endif()

# Finds a dependency of the tests, or stops with the name of the package that provides it.
macro(tilewise_require package debian_package)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "tilewise needs ${package}. On Debian or Ubuntu: apt install ${debian_package}")
  endif()
endmacro()

# Builds only a package's static library, and installs nothing of it.
function(tilewise_fetch package target url sha256)
  message(STATUS "${package} is not installed, and is built from source. Debian has lib${target}-dev.")
  # Since SOURCE_SUBDIR does not exist, this only downloads.
  FetchContent_Declare(${package} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${package})
  FetchContent_GetProperties(${package} SOURCE_DIR sources BINARY_DIR objects)

  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # With these, variables override the package's options.
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  foreach(option BUILD_SHARED_LIBS FMT_INSTALL FMT_OS HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES
                 HWY_ENABLE_INSTALL HWY_ENABLE_TESTS TBB_INSTALL TBB_STRICT TBB_TEST TBBMALLOC_BUILD)
    set(${option} OFF)
  endforeach()
  add_subdirectory(${sources} ${objects} EXCLUDE_FROM_ALL)
  target_compile_options(${target} PRIVATE -w)
  get_target_property(headers ${target} INTERFACE_INCLUDE_DIRECTORIES)
  set_target_properties(${target} PROPERTIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "${headers}")
  if(NOT TARGET ${package}::${target})
    add_library(${package}::${target} ALIAS ${target})
  endif()
endfunction()

# Provides the target package::target, and adds to `found_packages` and `dependencies`. A fetched
# library's objects become part of ours, so that an installed tilewise does not need it.
macro(tilewise_depend package target oldest url sha256)
  find_package(${package} ${oldest} QUIET)
  if(${package}_FOUND)
    list(APPEND found_packages ${package})
    list(APPEND dependencies ${package}::${target})
  else()
    if(NOT TARGET ${target})  # A project that includes this one may have built its own.
      tilewise_fetch(${package} ${target} ${url} ${sha256})
      list(APPEND fetched_objects $<TARGET_OBJECTS:${target}>)
    endif()
    list(APPEND dependencies $<BUILD_INTERFACE:${target}>)
  endif()
endmacro()

set(found_packages "")
set(dependencies "")
set(fetched_objects "")
find_package(Threads REQUIRED)
tilewise_depend(fmt fmt "" https://github.com/fmtlib/fmt/archive/12.2.0.tar.gz
                8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0)
tilewise_depend(hwy hwy "" https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
                7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
tilewise_depend(TBB tbb 2021.1 https://github.com/oneapi-src/oneTBB/archive/refs/tags/v2022.1.0.tar.gz
                ed067603ece0dc832d2881ba5c516625ac2522c665d95f767ef6304e34f961b5)
