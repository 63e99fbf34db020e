tilewise_require(GTest "libgtest-dev libgmock-dev")

# Tests may also include the library's private headers.
function(tilewise_test_settings name)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE tilewise fmt::fmt)
  # Optimising GoogleTest's macros takes longer than running them.
  target_compile_options(${name} PRIVATE -O0)
endfunction()

function(tilewise_test_program name)
  add_executable(${name} ${ARGN})
  tilewise_test_settings(${name})
endfunction()

function(tilewise_test name)
  tilewise_test_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

# The public API. On a machine with a GPU, TILEWISE_TEST_DEVICE=cuda sends the operations there.
add_library(operations_test OBJECT operations_test.cpp)
tilewise_test_settings(operations_test)
target_link_libraries(operations_test PUBLIC GTest::gmock_main)
tilewise_test(api_tests adjoint_test.cpp errors_test.cpp motion_test.cpp threads_test.cpp)
target_link_libraries(api_tests PRIVATE operations_test)

# Without -fstack-reuse=none, GCC 12 gets the cubic warp for AVX2 wrong at -O2, though not at -O3.
# This program's own copy of that file takes the place of the library's.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release)
  tilewise_test_program(warps_at_o2 ${PROJECT_SOURCE_DIR}/src/cpu/sample/resample.cpp)
  target_compile_options(warps_at_o2 PRIVATE -O2)
  target_compile_definitions(warps_at_o2
                             PRIVATE "HWY_DISABLED_TARGETS=(~(HWY_AVX2|HWY_EMU128|HWY_SCALAR))")
  target_link_libraries(warps_at_o2 PRIVATE operations_test hwy::hwy)
  add_test(NAME warps_at_o2 COMMAND warps_at_o2 --gtest_filter=*Remap*:*Warp*)
  set_tests_properties(warps_at_o2 PROPERTIES ENVIRONMENT TILEWISE_SIMD=AVX2
                                              SKIP_REGULAR_EXPRESSION "TILEWISE_SIMD is 'AVX2'")
endif()

# It fails unless it finds the slopes of the frames that it makes.
tilewise_test_program(wavefront_sensor ${PROJECT_SOURCE_DIR}/examples/cpp/wavefront_sensor.cpp)
add_test(NAME wavefront_sensor COMMAND wavefront_sensor)

if(NOT TARGET emulator)
  return()
endif()

# The CUDA back end on the emulator.
tilewise_test(emulated_tests emulator_test.cpp runtime_test.cpp staging_test.cpp startup_test.cpp
              warm_call_test.cpp)
target_link_libraries(emulated_tests PRIVATE emulated_driver)
target_compile_definitions(emulated_tests PRIVATE EMULATED_NVRTC="$<TARGET_FILE:emulated_nvrtc>")
target_link_options(emulated_tests PRIVATE LINKER:--wrap=dlopen)
add_dependencies(emulated_tests emulator)
set(on_emulator LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/emulator)
set_tests_properties(
  emulated_tests PROPERTIES ENVIRONMENT_MODIFICATION "${on_emulator}"
                            ENVIRONMENT "TILEWISE_EMULATOR_CARD=sm_90;TILEWISE_EMULATOR_GPUS=2")

foreach(card sm_75 sm_90)
  add_test(NAME operations_on_emulated_${card} COMMAND api_tests --gtest_filter=Operations.*)
  set_tests_properties(
    operations_on_emulated_${card}
    PROPERTIES ENVIRONMENT_MODIFICATION "${on_emulator}"
               ENVIRONMENT "TILEWISE_TEST_DEVICE=cuda;TILEWISE_EMULATOR_CARD=${card}")
endforeach()

# Plans, and the real toolkit where there is one.
tilewise_test(plan_tests adjoint_plans_test.cpp plans_test.cpp recorded_plans.cpp)
target_compile_definitions(plan_tests
                           PRIVATE TILEWISE_WORKLOADS="${PROJECT_SOURCE_DIR}/bench/workloads.txt")
tilewise_test_program(inspect_kernel inspect_kernel.cpp)
find_path(TILEWISE_CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(TILEWISE_CUDA_HEADERS)
  tilewise_test(cuda_headers_test cuda_headers_test.cpp)
  target_include_directories(cuda_headers_test SYSTEM PRIVATE ${TILEWISE_CUDA_HEADERS})
endif()

if(TEST plan_tests)
  set_tests_properties(plan_tests PROPERTIES COST 100)  # The longest starts first.
endif()
