# The emulator compiles kernels while it runs, with the compiler of the machine that built it.
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(emulator)
endif()
add_subdirectory(cpp)
if(TARGET tilewise_column_major)
  add_subdirectory(matlab)
endif()
