find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "tilewise needs Python's headers. On Debian or Ubuntu: apt install python3-dev")
endif()
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "tilewise needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()

file(GLOB binding CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(tilewise_python NOMINSIZE NB_SUPPRESS_WARNINGS ${binding})
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(tilewise_python PRIVATE tilewise::tilewise)
target_compile_definitions(tilewise_python PRIVATE TILEWISE_VERSION="${PROJECT_VERSION}")
# Other extensions in the process may carry their own Highway or fmt.
target_link_options(tilewise_python PRIVATE LINKER:--exclude-libs,ALL)

# The build tree holds an importable package: PYTHONPATH=build/python.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tilewise)
set_target_properties(tilewise_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilewise tilewise/*)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilewise/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

install(TARGETS tilewise_python LIBRARY DESTINATION tilewise COMPONENT python EXCLUDE_FROM_ALL)
if(TILEWISE_BUNDLED_LICENCES)  # A folder, from `./dev wheel`.
  install(DIRECTORY ${TILEWISE_BUNDLED_LICENCES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses
          COMPONENT python EXCLUDE_FROM_ALL)
endif()
