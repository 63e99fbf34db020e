find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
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
# The stable ABI applies where a wheel asks for it, from Python 3.12 on. The domain keeps other
# extensions, which may have another C++ library, out of our exceptions.
nanobind_add_module(tilewise_python STABLE_ABI NB_DOMAIN tilewise NOMINSIZE NB_SUPPRESS_WARNINGS
                    ${binding})
get_target_property(nanobind_library tilewise_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)
target_link_libraries(tilewise_python PRIVATE tilewise::tilewise)
target_compile_definitions(tilewise_python PRIVATE TILEWISE_VERSION="${PROJECT_VERSION}")
set_target_properties(tilewise_python PROPERTIES OUTPUT_NAME _core)
# Other extensions in the process may carry their own Highway, fmt or C++ library.
if(NOT WIN32)
  target_link_options(tilewise_python PRIVATE
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

# The build tree holds an importable package: PYTHONPATH=build/python.
if(NOT SKBUILD)
  set(package ${CMAKE_CURRENT_BINARY_DIR}/tilewise)
  set_target_properties(tilewise_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilewise tilewise/*)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilewise/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()

install(TARGETS tilewise_python LIBRARY DESTINATION tilewise COMPONENT python EXCLUDE_FROM_ALL)
if(TILEWISE_BUNDLED_LICENCES)  # A folder, from wheels/common.sh.
  install(DIRECTORY ${TILEWISE_BUNDLED_LICENCES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses
          COMPONENT python EXCLUDE_FROM_ALL)
endif()
