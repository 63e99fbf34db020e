# It borrows the library's own binding of the driver, and so needs no CUDA toolkit.
add_executable(latency latency.cpp)
target_include_directories(latency PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(latency PRIVATE tilewise::tilewise fmt::fmt)
