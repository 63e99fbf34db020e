// The part of NVIDIA's driver API that we use, declared here so that building needs no toolkit.
// tests/cpp/cuda_headers_test.cpp compares it with cuda.h.
#pragma once

#include <array>
#include <cstddef>

namespace tilewise::cuda::api {

using Status = int;
using Context = void*;
using Module = void*;
using Function = void*;
using Stream = void*;
using Event = void*;
using Pool = void*;
using Pointer = void*;  // CUdeviceptr, a 64-bit integer, is passed the same way.

inline constexpr Status success = 0;
inline constexpr Status out_of_memory = 2;
inline constexpr Status not_initialized = 3;
inline constexpr Status stub_library = 34;
inline constexpr Status no_device = 100;

// Attributes of a device.
inline constexpr int multiprocessor_count = 16;
inline constexpr int max_threads_per_multiprocessor = 39;
inline constexpr int compute_capability_major = 75;
inline constexpr int compute_capability_minor = 76;
inline constexpr int max_shared_per_multiprocessor = 81;
inline constexpr int max_shared_per_block_optin = 97;
inline constexpr int memory_pools_supported = 115;

// Attributes of a function.
inline constexpr int max_dynamic_shared_bytes = 8;

inline constexpr int programmatic_stream_serialization = 6;
inline constexpr int pool_release_threshold = 4;
inline constexpr int capture_mode_relaxed = 2;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_disable_timing = 2;

struct LaunchAttribute {
  int id = 0;
  alignas(8) std::array<int, 16> value{};
};

struct LaunchConfig {
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  Stream stream = nullptr;
  LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

struct PoolProperties {
  int allocation_type = 1;  // Pinned, which is to say not managed.
  int handle_types = 0;
  int location_type = 1;  // A device.
  int location_id = 0;
  std::array<std::size_t, 9> unused{};
};

// X(name, parameters) for every entry point; all return a Status. The names are the symbols that
// cuda.h of 12.0 resolves to: most of those without "_v2" still exist, and take 32-bit sizes.
#define TILEWISE_DRIVER_FUNCTIONS(X)                                                        \
  X(cuGetErrorString, (Status status, const char** text))                                   \
  X(cuInit, (unsigned flags))                                                               \
  X(cuDeviceGetCount, (int* count))                                                         \
  X(cuDeviceGet, (int* device, int index))                                                  \
  X(cuDeviceGetName, (char* name, int capacity, int device))                                \
  X(cuDeviceTotalMem_v2, (std::size_t* bytes, int device))                                  \
  X(cuDeviceGetAttribute, (int* value, int attribute, int device))                          \
  X(cuDevicePrimaryCtxRetain, (api::Context * context, int device))                         \
  X(cuCtxGetCurrent, (api::Context * context))                                              \
  X(cuCtxPushCurrent_v2, (api::Context context))                                            \
  X(cuCtxPopCurrent_v2, (api::Context * context))                                           \
  X(cuCtxSynchronize, ())                                                                   \
  X(cuThreadExchangeStreamCaptureMode, (int* mode))                                         \
  X(cuModuleLoadData, (Module * loaded, const void* image))                                 \
  X(cuModuleGetFunction, (Function * function, Module loaded, const char* name))            \
  X(cuFuncSetAttribute, (Function function, int attribute, int value))                      \
  X(cuLaunchKernelEx,                                                                       \
    (const LaunchConfig* config, Function function, void** parameters, void** extra))       \
  X(cuMemAlloc_v2, (Pointer * data, std::size_t bytes))                                     \
  X(cuMemFree_v2, (Pointer data))                                                           \
  X(cuMemHostAlloc, (void** data, std::size_t bytes, unsigned flags))                       \
  X(cuMemFreeHost, (void* data))                                                            \
  X(cuMemPoolCreate, (Pool * pool, const PoolProperties* properties))                       \
  X(cuMemPoolSetAttribute, (Pool pool, int attribute, void* value))                         \
  X(cuMemAllocFromPoolAsync, (Pointer * data, std::size_t bytes, Pool pool, Stream stream)) \
  X(cuMemFreeAsync, (Pointer data, Stream stream))                                          \
  X(cuMemcpyHtoDAsync_v2, (Pointer to, const void* from, std::size_t bytes, Stream stream)) \
  X(cuMemcpyDtoHAsync_v2, (void* to, Pointer from, std::size_t bytes, Stream stream))       \
  X(cuMemsetD8Async, (Pointer data, unsigned char value, std::size_t bytes, Stream stream)) \
  X(cuStreamCreate, (Stream * stream, unsigned flags))                                      \
  X(cuStreamDestroy_v2, (Stream stream))                                                    \
  X(cuStreamIsCapturing, (Stream stream, int* capturing))                                   \
  X(cuStreamSynchronize, (Stream stream))                                                   \
  X(cuStreamWaitEvent, (Stream stream, Event event, unsigned flags))                        \
  X(cuEventCreate, (Event * event, unsigned flags))                                         \
  X(cuEventDestroy_v2, (Event event))                                                       \
  X(cuEventRecord, (Event event, Stream stream))                                            \
  X(cuEventSynchronize, (Event event))

struct Driver {
  int version = 0;  // 12040 stands for CUDA 12.4.

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TILEWISE_DECLARE(name, parameters) Status(*name) parameters = nullptr;
  TILEWISE_DRIVER_FUNCTIONS(TILEWISE_DECLARE)
#undef TILEWISE_DECLARE
};

}  // namespace tilewise::cuda::api
