// Our declarations of the driver and NVRTC against NVIDIA's. Built only where the toolkit is.
#include <cuda.h>
#include <gtest/gtest.h>
#include <nvrtc.h>

#include <cstddef>
#include <cstring>
#include <vector>

#include "cuda/runtime/driver_api.hpp"
#include "cuda/runtime/nvrtc.hpp"

namespace tilewise::cuda::api {
namespace {

template <class Result, class... Parameters>
std::vector<std::size_t> sizes(Result (* /*function*/)(Parameters...)) {
  static_assert(!(std::is_floating_point_v<Parameters> || ...));
  return {sizeof(Result), sizeof(Parameters)...};
}

#define TEXT_AFTER_MACROS(name) #name

// A name that the header turns into another is an outdated version of that function.
#define COMPARE(name, parameters)               \
  EXPECT_STREQ(#name, TEXT_AFTER_MACROS(name)); \
  EXPECT_EQ(sizes(ours.name), sizes(static_cast<decltype(&::name)>(nullptr))) << #name;

TEST(CudaHeaders, FunctionsHaveTheSameNamesAndParameterSizes) {
  {
    const Driver ours;
    TILEWISE_DRIVER_FUNCTIONS(COMPARE)
  }
  const Nvrtc ours;
  TILEWISE_NVRTC_FUNCTIONS(COMPARE)
}

static_assert(success == CUDA_SUCCESS);
static_assert(out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(not_initialized == CUDA_ERROR_NOT_INITIALIZED);
static_assert(stub_library == CUDA_ERROR_STUB_LIBRARY);
static_assert(no_device == CUDA_ERROR_NO_DEVICE);
static_assert(multiprocessor_count == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(max_threads_per_multiprocessor == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
static_assert(compute_capability_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(compute_capability_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(max_shared_per_multiprocessor ==
              CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
static_assert(max_shared_per_block_optin == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(memory_pools_supported == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
static_assert(max_dynamic_shared_bytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(programmatic_stream_serialization ==
              CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(pool_release_threshold == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
static_assert(capture_mode_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(stream_non_blocking == CU_STREAM_NON_BLOCKING);
static_assert(event_disable_timing == CU_EVENT_DISABLE_TIMING);

static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, block) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));

TEST(CudaHeaders, PoolPropertiesHaveTheSameBytes) {
  CUmemPoolProps theirs{};
  theirs.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  theirs.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  theirs.location.id = 3;
  const PoolProperties ours{.location_id = 3};
  EXPECT_EQ(std::memcmp(&ours, &theirs, sizeof(ours)), 0);
}

}  // namespace
}  // namespace tilewise::cuda::api
