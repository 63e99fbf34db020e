tilewise_require(GTest "libgtest-dev libgmock-dev")

# A program that may also include the library's private headers.
function(tilewise_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE tilewise fmt::fmt)
endfunction()

function(tilewise_test name)
  tilewise_test_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE GTest::gmock_main)
  # Optimising GoogleTest's macros takes longer than running them.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

tilewise_test_program(inspect_kernel inspect_kernel.cpp)

tilewise_test(emulated_tests emulator_test.cpp staging_test.cpp)
target_link_libraries(emulated_tests PRIVATE emulated_driver)
add_dependencies(emulated_tests emulator)
set_tests_properties(emulated_tests PROPERTIES ENVIRONMENT_MODIFICATION
  LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/emulator)
