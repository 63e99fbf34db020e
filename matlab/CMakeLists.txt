# The package +tilewise: for MATLAB if that is found, or else for Octave.

# The part that needs neither, and that the C++ tests call.
add_library(tilewise_column_major STATIC EXCLUDE_FROM_ALL mex/functions.cpp mex/layout.cpp)
target_include_directories(tilewise_column_major INTERFACE mex)
target_link_libraries(tilewise_column_major PUBLIC tilewise::tilewise fmt::fmt)

# The build tree holds a usable package: addpath build/matlab.
set(package ${CMAKE_CURRENT_BINARY_DIR}/+tilewise)
set(installed ${CMAKE_INSTALL_DATADIR}/tilewise/matlab/+tilewise)

set(mex_sources mex/arrays.cpp mex/call.cpp mex/gateway.cpp)
find_package(Matlab QUIET)
find_program(TILEWISE_MKOCTFILE mkoctfile)
if(Matlab_FOUND)
  matlab_add_mex(NAME tilewise_mex MODULE SRC ${mex_sources} LINK_TO tilewise_column_major R2018a)
elseif(TILEWISE_MKOCTFILE)
  execute_process(COMMAND ${TILEWISE_MKOCTFILE} -p OCTINCLUDEDIR OUTPUT_VARIABLE octave_headers
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_library(tilewise_mex MODULE ${mex_sources})
  target_include_directories(tilewise_mex SYSTEM PRIVATE ${octave_headers})
  target_link_libraries(tilewise_mex PRIVATE tilewise_column_major)
  set_target_properties(tilewise_mex PROPERTIES PREFIX "" SUFFIX .mex)
  add_library(tilewise_unfilled MODULE mex/unfilled.cpp)
  target_compile_features(tilewise_unfilled PRIVATE cxx_std_17)
  target_include_directories(tilewise_unfilled SYSTEM PRIVATE ${octave_headers}/..)
  set_target_properties(tilewise_unfilled PROPERTIES PREFIX "" OUTPUT_NAME unfilled SUFFIX .oct
                        CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${package}/+internal)
  install(TARGETS tilewise_unfilled LIBRARY DESTINATION ${installed}/+internal)
  add_dependencies(tilewise_mex tilewise_unfilled)
  set(package_is_for_octave ON PARENT_SCOPE)
else()
  message(STATUS "The MATLAB package is not built: it needs MATLAB, or Debian's octave-dev")
  return()
endif()

file(GLOB functions CONFIGURE_DEPENDS +tilewise/*.m)
foreach(function IN LISTS functions)
  cmake_path(GET function FILENAME name)
  set(folder .)
  # Octave 7 warns again and again that a package's dot.m and resize.m shadow its own, though they
  # do not. It finds the same functions in class folders without that warning.
  if(NOT Matlab_FOUND AND name MATCHES "^(dot|resize)\\.m$")
    set(folder @${CMAKE_MATCH_1})
  endif()
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${function} ${package}/${folder}/${name} SYMBOLIC COPY_ON_ERROR)
  install(FILES ${function} DESTINATION ${installed}/${folder})
endforeach()

# The interpreter may carry its own Highway or fmt, and may unload even a locked file at exit, while
# the library's threads still wait in it.
if(NOT WIN32)
  target_link_options(tilewise_mex PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
endif()
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_DATADIR}/tilewise/matlab/+tilewise/+internal
     ${CMAKE_INSTALL_FULL_LIBDIR})
# Octave puts the file's name before its error messages.
set_target_properties(
  tilewise_mex PROPERTIES OUTPUT_NAME tilewise LIBRARY_OUTPUT_DIRECTORY ${package}/+internal
                          INSTALL_RPATH $ORIGIN/${to_libraries})
install(TARGETS tilewise_mex LIBRARY DESTINATION ${installed}/+internal)
