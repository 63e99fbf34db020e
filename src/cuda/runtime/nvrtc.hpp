// Finds and opens NVRTC, NVIDIA's run-time compiler, which needs neither a driver nor a GPU.
#pragma once

#include <cstddef>
#include <span>

namespace tilewise::cuda {

// X(name, parameters) for every entry point; all return 0 on success.
#define TILEWISE_NVRTC_FUNCTIONS(X)                                                              \
  X(nvrtcVersion, (int* major, int* minor))                                                      \
  X(nvrtcGetNumSupportedArchs, (int* count))                                                     \
  X(nvrtcGetSupportedArchs, (int* archs))                                                        \
  X(nvrtcCreateProgram, (void** program, const char* source, const char* name, int header_count, \
                         const char* const* header_texts, const char* const* header_names))      \
  X(nvrtcDestroyProgram, (void** program))                                                       \
  X(nvrtcCompileProgram, (void* program, int option_count, const char* const* options))          \
  X(nvrtcGetProgramLogSize, (void* program, std::size_t* bytes))                                 \
  X(nvrtcGetProgramLog, (void* program, char* log))                                              \
  X(nvrtcGetCUBINSize, (void* program, std::size_t* bytes))                                      \
  X(nvrtcGetCUBIN, (void* program, char* cubin))

struct Nvrtc {
  int version = 0;       // As the driver's: 12040 stands for 12.4.
  int driver_major = 0;  // Of the driver that it was chosen for.

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TILEWISE_DECLARE(name, parameters) int(*name) parameters = nullptr;
  TILEWISE_NVRTC_FUNCTIONS(TILEWISE_DECLARE)
#undef TILEWISE_DECLARE

  // The architecture to compile for so that a card of `arch` runs the result. Throws if this NVRTC
  // has none.
  [[nodiscard]] int target_for(int arch) const;
};

// An NVRTC whose cubins a driver for CUDA `driver_major` can load. It is the newest that serves
// cards of all `archs` among those that the process has, else on the library path, else in the
// toolkit's folder; failing that, the one that serves most. Throws if there is none.
Nvrtc open_nvrtc(int driver_major, std::span<const int> archs = {});

}  // namespace tilewise::cuda
