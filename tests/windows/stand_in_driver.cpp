// An nvcuda.dll with one card. It takes kernels that the real NVRTC compiled, and counts their
// launches, but runs none.
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>

#include "cuda/runtime/driver_api.hpp"
#include "emulator/cards.hpp"

#define EXPORT extern "C" __declspec(dllexport)

using namespace tilewise::cuda;
using namespace tilewise::cuda::api;

namespace {

constexpr Status invalid_value = 1;
constexpr Status invalid_image = 200;
std::atomic<int> launches = 0;

template <class T>
Status give(T* place, T value) {
  *place = value;
  return success;
}

struct Idle {
#define DO_NOTHING(name, parameters) \
  static Status name parameters { return success; }
  TILEWISE_DRIVER_FUNCTIONS(DO_NOTHING)
};

struct StandIn : Idle {
  static Status cuDeviceGetCount(int* count) { return give(count, 1); }

  static Status cuDeviceGetName(char* name, int /*capacity*/, int /*device*/) {
    std::strcpy(name, "Stand-in");
    return success;
  }

  static Status cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
    const Limits& card = emulator::cards[1];
    const std::map<int, int> values{
        {multiprocessor_count, card.multiprocessors},
        {max_threads_per_multiprocessor, card.threads_per_multiprocessor},
        {compute_capability_major, card.arch / 10},
        {compute_capability_minor, card.arch % 10},
        {max_shared_per_multiprocessor, card.shared_per_multiprocessor},
        {max_shared_per_block_optin, card.shared_per_block},
        {memory_pools_supported, 0}};
    return give(value, values.at(attribute));
  }

  static Status cuModuleLoadData(Module* /*loaded*/, const void* image) {
    return std::memcmp(image, "\177ELF", 4) == 0 ? success : invalid_image;
  }

  static Status cuModuleGetFunction(Function* function, Module /*loaded*/, const char* /*name*/) {
    return give<Function>(function, &launches);
  }

  static Status cuLaunchKernelEx() {
    ++launches;
    return success;
  }

  static Status cuMemAlloc_v2(Pointer* data, std::size_t bytes) {
    return give(data, std::calloc(bytes, 1));
  }
  static constexpr auto cuMemHostAlloc = cuMemAlloc_v2;
};

}  // namespace

// Every argument is an integer or a pointer, and Windows passes the first four in registers.
using Word = std::uintptr_t;
#define FORWARD(name, parameters)                                                            \
  EXPORT Status name(Word a, Word b, Word c, Word d) {                                       \
    return reinterpret_cast<Status (*)(Word, Word, Word, Word)>(+StandIn::name)(a, b, c, d); \
  }
TILEWISE_DRIVER_FUNCTIONS(FORWARD)

EXPORT Status cuDriverGetVersion(int* version) {
  return give(version, std::atoi(std::getenv("STAND_IN_VERSION")));
}

EXPORT int launch_count() { return launches; }

// NVRTC asks for this to reach its disk cache, and does without.
EXPORT Status cuGetExportTable() { return invalid_value; }
