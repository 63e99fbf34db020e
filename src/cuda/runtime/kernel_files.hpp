// The text of src/cuda/kernels/, which cmake/embed_kernels.cmake compiles into the library.
#pragma once

namespace tilewise::cuda {

// Plain arrays, as NVRTC takes them.
struct KernelFiles {
  int count;
  const char* const* names;
  const char* const* texts;
};

extern const KernelFiles kernel_files;

}  // namespace tilewise::cuda
