# A project of its own that uses tilewise, either installed or from a checkout.
cmake_minimum_required(VERSION 3.22)
project(tilewise_examples LANGUAGES CXX)

set(TILEWISE_CHECKOUT "" CACHE PATH "Build tilewise from this folder instead of finding it")
if(TILEWISE_CHECKOUT)
  add_subdirectory(${TILEWISE_CHECKOUT} tilewise EXCLUDE_FROM_ALL)
else()
  find_package(tilewise 0.1 REQUIRED)
endif()

add_executable(on_host on_host.cpp)
target_link_libraries(on_host PRIVATE tilewise::tilewise)
add_executable(wavefront_sensor wavefront_sensor.cpp)
target_link_libraries(wavefront_sensor PRIVATE tilewise::tilewise)

# Only for the example's own calls: tilewise needs no toolkit to build.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  add_executable(on_gpu on_gpu.cpp)
  target_link_libraries(on_gpu PRIVATE tilewise::tilewise CUDA::cudart_static)
  target_link_libraries(wavefront_sensor PRIVATE CUDA::cudart_static)
  target_compile_definitions(wavefront_sensor PRIVATE WITH_CUDA)
endif()
