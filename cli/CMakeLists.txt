# The tilewise command. It is built wherever its libraries are found.
find_package(CLI11 2.1 QUIET)
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(formats QUIET IMPORTED_TARGET libpng libtiff-4>=4.5 matio>=1.5.19 zlib)
endif()
if(NOT CLI11_FOUND OR NOT formats_FOUND)
  message(STATUS "The tilewise command is left out. On Debian or Ubuntu it needs: "
                 "apt install libcli11-dev libmatio-dev libpng-dev libtiff-dev pkg-config")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(tilewise_command ${sources})
target_include_directories(tilewise_command PRIVATE .)
target_link_libraries(tilewise_command PRIVATE tilewise::tilewise CLI11::CLI11 fmt::fmt PkgConfig::formats)
target_compile_definitions(tilewise_command PRIVATE TILEWISE_VERSION="${PROJECT_VERSION}")
set_target_properties(
  tilewise_command PROPERTIES OUTPUT_NAME tilewise RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
                              INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
# Optimising CLI11 takes longer than compiling the rest of the command.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)

install(TARGETS tilewise_command)

# tests/cli/fuzz/run.sh links these with Clang. Here they only keep compiling.
if(TILEWISE_BUILD_TESTS)
  file(GLOB fuzzers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/cli/fuzz/*.cpp)
  add_library(fuzz_entry_points OBJECT ${fuzzers})
  target_include_directories(fuzz_entry_points PRIVATE .)
  target_link_libraries(fuzz_entry_points PRIVATE tilewise::tilewise)
endif()
