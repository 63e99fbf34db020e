# A script that writes FILES into OUTPUT, as the C++ definition of `kernel_files`. Each is named by
# its path as includes spell it.
list(LENGTH FILES count)
foreach(path IN LISTS FILES)
  cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${ROOT} OUTPUT_VARIABLE name)
  string(REGEX REPLACE "^(src|include)/" "" name ${name})
  file(READ ${path} text)
  string(APPEND names "\"${name}\",\n")
  string(APPEND texts "R\"embedded(${text})embedded\",\n")
endforeach()

file(
  WRITE ${OUTPUT}
  "// Written by cmake/embed_kernels.cmake.
#include \"cuda/runtime/kernel_files.hpp\"

static const char* const names[] = {\n${names}};
static const char* const texts[] = {\n${texts}};
const tilewise::cuda::KernelFiles tilewise::cuda::kernel_files{${count}, names, texts};
")
