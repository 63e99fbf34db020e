# Builds the emulated libcuda.so.1 and libnvrtc.so.13 into <build>/emulator. See README.md.
tilewise_require(Boost libboost-context-dev COMPONENTS context)
find_program(TILEWISE_EMULATOR_COMPILER g++ REQUIRED)
find_library(TILEWISE_REAL_NVRTC nvrtc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES lib64)

add_library(emulated_driver SHARED accesses.cpp device_memory.cpp fake_driver.cpp
                                   fake_kernels.cpp fake_streams.cpp grid.cpp)
set_target_properties(emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_link_libraries(emulated_driver PRIVATE Boost::context)
target_include_directories(emulated_driver INTERFACE ${PROJECT_SOURCE_DIR}/tests)

add_library(emulated_nvrtc SHARED fake_nvrtc.cpp host_compiler.cpp)
set_target_properties(emulated_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)
target_compile_definitions(
  emulated_nvrtc
  PRIVATE EMULATOR_COMPILER="${TILEWISE_EMULATOR_COMPILER}"
          EMULATOR_DRIVER="${PROJECT_BINARY_DIR}/emulator/libcuda.so.1"
          EMULATOR_SOURCE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}"
          EMULATOR_CACHE_FOLDER="${PROJECT_BINARY_DIR}/emulator/cache"
          EMULATOR_REAL_NVRTC="${TILEWISE_REAL_NVRTC}")

foreach(library emulated_driver emulated_nvrtc)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)
  target_compile_features(${library} PRIVATE cxx_std_20)
  target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${library} PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
  # The host's sanitizers do not follow fibres, and the checks run at every access of a kernel.
  target_compile_options(${library} PRIVATE -O2 -fno-sanitize=all -fno-semantic-interposition)
endforeach()

add_custom_target(emulator DEPENDS emulated_driver emulated_nvrtc)
