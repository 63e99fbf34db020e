#include "cuda/runtime/card.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "core/errors.hpp"
#include "cuda/runtime/launch.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tilewise::cuda {
namespace {

constexpr int oldest_arch = 75;

// What the pool holds on to between calls. The rest returns to the driver at a synchronisation.
constexpr std::uint64_t kept_scratch_bytes = std::uint64_t{256} << 20;

int device_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "be counted");
  return count;
}

int handle_of(int device) {
  int handle = 0;
  check(driver().cuDeviceGet(&handle, device), "be found");
  return handle;
}

int attribute(int handle, int which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, handle), "give its limits");
  return value;
}

// Creates no context, which would take time and hundreds of MB on every GPU that is only listed.
Gpu describe_gpu(int device) {
  const int handle = handle_of(device);
  std::array<char, 256> name{};
  std::size_t bytes = 0;
  check(driver().cuDeviceGetName(name.data(), name.size(), handle), "give its name");
  check(driver().cuDeviceTotalMem_v2(&bytes, handle), "give its size");
  return {.name = name.data(),
          .compute_capability = attribute(handle, api::compute_capability_major) * 10 +
                                attribute(handle, api::compute_capability_minor),
          .memory_bytes = static_cast<std::int64_t>(bytes),
          .index = device};
}

// Leaves out any that fails to answer, which must not stop the others.
std::vector<int> supported_archs() {
  std::vector<int> archs;
  for (int device = 0; device < device_count(); ++device) {
    try {
      const int arch = describe_gpu(device).compute_capability;
      if (arch >= oldest_arch) archs.push_back(arch);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a call on that card reports it.
    }
  }
  return archs;
}

Gpu usable_gpu(int device) {
  Gpu gpu = describe_gpu(device);
  const int arch = gpu.compute_capability;
  if (arch < oldest_arch) {
    fail(Error::Kind::device,
         "cuda:{} ({}) has compute capability {}.{}, and 7.5 or later is needed; use {}the CPU",
         device, gpu.name, arch / 10, arch % 10,
         supported_archs().empty() ? "" : "a GPU that info lists, or ");
  }
  static_cast<void>(nvrtc().target_for(arch));
  return gpu;
}

// A pool of our own, since the device's default pool has settings that belong to the application.
api::Pool create_pool(int device) {
  api::Pool pool = nullptr;
  const api::PoolProperties properties{.location_id = device};
  check(driver().cuMemPoolCreate(&pool, &properties), "create a memory pool");
  std::uint64_t threshold = kept_scratch_bytes;
  check(driver().cuMemPoolSetAttribute(pool, api::pool_release_threshold, &threshold),
        "create a memory pool");
  return pool;
}

Card open_card(int device) {
  const Gpu gpu = usable_gpu(device);
  const int handle = handle_of(device);
  Card opened{
      .limits = {
          .arch = gpu.compute_capability,
          .multiprocessors = attribute(handle, api::multiprocessor_count),
          .threads_per_multiprocessor = attribute(handle, api::max_threads_per_multiprocessor),
          .shared_per_multiprocessor = attribute(handle, api::max_shared_per_multiprocessor),
          .shared_per_block = attribute(handle, api::max_shared_per_block_optin)}};
  // Any launch may be captured, and an early start then needs the CUgraphEdgeData of CUDA 12.3.
  opened.can_start_early = opened.limits.arch >= 90 && driver().version >= 12030;
  check(driver().cuDevicePrimaryCtxRetain(&opened.context, handle), "start");

  const ContextScope scope(opened);
  const OutsideCapture outside_capture;
  if (attribute(handle, api::memory_pools_supported) != 0) opened.pool = create_pool(device);
  return opened;
}

struct Slot {
  std::atomic<bool> is_open = false;
  std::mutex opening;
  Card card;
};

}  // namespace

const Card& card(int device) {
  driver();  // Refuses a forked child, also once the slots exist.
  // Never destroyed: other threads, and other destructors, may still call during exit.
  static auto& slots = *new std::vector<Slot>(device_count());
  if (device < 0 || device >= std::ssize(slots)) {
    fail(Error::Kind::device, "there is no cuda:{}; this process sees {} GPU{}, counted from 0",
         device, slots.size(), slots.size() == 1 ? "" : "s");
  }
  Slot& slot = slots[device];
  if (!slot.is_open) {
    const std::scoped_lock lock(slot.opening);
    if (!slot.is_open) slot.card = open_card(device);
    slot.is_open = true;
  }
  return slot.card;
}

const Nvrtc& nvrtc() {
  static const Nvrtc compiler = open_nvrtc(driver().version / 1000, supported_archs());
  return compiler;
}

bool is_capturing(api::Stream stream) {
  int status = 0;
  check(driver().cuStreamIsCapturing(stream, &status), "use the stream");
  return status != 0;
}

ContextScope::ContextScope(const Card& gpu) noexcept {
  api::Context current = nullptr;
  driver().cuCtxGetCurrent(&current);
  pushed_ = current != gpu.context && driver().cuCtxPushCurrent_v2(gpu.context) == api::success;
}

ContextScope::~ContextScope() {
  api::Context popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent_v2(&popped);
}

const Limits& limits(int device) { return card(device).limits; }

void require_device(int device) { card(device); }

std::vector<Gpu> gpus() {
  const int count = device_count();
  std::vector<Gpu> usable;
  std::vector<std::string> obstacles;
  for (int device = 0; device < count; ++device) {
    try {
      usable.push_back(usable_gpu(device));
    } catch (const Error& error) {
      if (std::ranges::count(obstacles, error.what()) == 0) obstacles.emplace_back(error.what());
    }
  }
  if (count == 0) require_device(0);
  if (usable.empty()) fail(Error::Kind::device, "{}", fmt::join(obstacles, ". "));
  return usable;
}

int first_usable_device() {
  static const int device = gpus().front().index;
  return device;
}

}  // namespace tilewise::cuda
