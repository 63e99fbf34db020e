find_package(GTest REQUIRED)

# The column-major calls from C++, on the CPU and on a GPU if there is one.
tilewise_test(column_major_tests column_major_test.cpp)
target_link_libraries(column_major_tests PRIVATE tilewise_column_major)

if(NOT package_is_for_octave)
  return()
endif()
find_program(TILEWISE_OCTAVE octave-cli REQUIRED)

function(octave_test name code)
  add_test(NAME octave_${name}
           COMMAND ${TILEWISE_OCTAVE} --norc --no-history --quiet
                   --path ${PROJECT_BINARY_DIR}/matlab --path ${CMAKE_CURRENT_SOURCE_DIR}
                   --eval ${code})
  set_tests_properties(octave_${name} PROPERTIES FAIL_REGULAR_EXPRESSION warning:)
endfunction()

foreach(name errors examples geometry gpu memory motion sums)
  octave_test(${name} "run_tests test_${name}")
endforeach()
octave_test(clear_and_exit clear_and_exit)
set_tests_properties(octave_gpu PROPERTIES ENVIRONMENT_MODIFICATION
                     LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/emulator)
