// The cache of compiled kernels, and their launch.
#include "cuda/runtime/launch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <future>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/choice.hpp"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/compiler.hpp"

namespace tilewise::cuda {
namespace {

constexpr int shared_bytes_without_opt_in = 48 * 1024;

struct Key {
  int device = 0;
  Kernel kernel;

  bool operator==(const Key&) const = default;
};

struct KeyHash {
  std::size_t operator()(const Key& key) const {
    std::size_t hash = std::hash<std::string_view>()(key.kernel.name) + key.device;
    for (int i = 0; i < key.kernel.constant_count; ++i) {
      hash = hash * 1000003 + static_cast<std::uint32_t>(key.kernel.constants[i]);
    }
    return hash;
  }
};

struct Entry {
  std::atomic<api::Function> function = nullptr;
  std::atomic<bool> has_opted_in = false;
  std::mutex compiling;  // Holds up only the threads that want this very kernel.
};

Entry& entry_of(const Key& key) {
  struct Cache {
    std::mutex mutex;
    std::unordered_map<Key, Entry, KeyHash> entries;
  };
  static auto& cache = *new Cache;  // Never destroyed, so that calls during exit work.
  const std::scoped_lock lock(cache.mutex);
  return cache.entries[key];
}

void load(const Kernel& kernel, int device, Entry& entry) {
  const std::scoped_lock lock(entry.compiling);
  if (entry.function != nullptr) return;
  const Card& gpu = card(device);
  const ContextScope scope(gpu);
  const OutsideCapture outside_capture;
  const Compiled compiled = compile(nvrtc(), kernel.name, source_of(kernel), gpu.limits.arch);
  api::Module loaded = nullptr;
  api::Function function = nullptr;
  check(driver().cuModuleLoadData(&loaded, compiled.cubin.data()), "load a kernel");
  check(driver().cuModuleGetFunction(&function, loaded, std::string(kernel.name).c_str()),
        "load a kernel");
  entry.function = function;
}

// NVRTC parses one program at a time, but optimises them side by side, which takes far longer.
void load_all(const std::vector<Kernel>& kernels, int device) {
  std::vector<std::future<void>> loads;
  for (const Kernel& kernel : kernels) {
    // The first is this thread's, as is any for which no thread can start.
    const auto where =
        loads.empty() ? std::launch::deferred : std::launch::async | std::launch::deferred;
    loads.push_back(std::async(where, [&kernel, device] {
      load(kernel, device, entry_of({.device = device, .kernel = kernel}));
    }));
  }
  for (std::future<void>& loaded : loads) loaded.get();
}

// Asks for the card's maximum, so that plans which share a kernel cannot undo each other's request.
void opt_in_to_shared_memory(api::Function function, const Limits& limits) {
  const OutsideCapture outside_capture;
  check(
      driver().cuFuncSetAttribute(function, api::max_dynamic_shared_bytes, limits.shared_per_block),
      "reserve shared memory");
}

}  // namespace

void compile_together(const Queue& queue, const std::function<void(const Queue&)>& steps) {
  std::vector<Kernel> missing;
  Queue noting = queue;
  noting.missing = &missing;
  steps(noting);
  if (missing.empty()) return;
  load_all(missing, queue.device);
  steps(queue);
}

void launch(const Plan& plan, const void* arguments, const void* host_bytes, const Queue& queue) {
  const Card& gpu = card(queue.device);
  Entry& entry = entry_of({.device = queue.device, .kernel = plan.kernel});
  if (entry.function == nullptr) {
    if (queue.missing == nullptr) {
      load(plan.kernel, queue.device, entry);
    } else if (std::ranges::count(*queue.missing, plan.kernel) == 0) {
      queue.missing->push_back(plan.kernel);
    }
  }
  if (queue.missing != nullptr && !queue.missing->empty()) return;

  if (is_plan_shown()) {
    fmt::print(stderr, "tilewise: launch: {} of {} blocks, {} threads, {} shared bytes\n",
               plan.kernel.name, plan.blocks, plan.threads, plan.shared_bytes);
  }

  const ContextScope scope(gpu);
  const api::Function function = entry.function;
  if (plan.shared_bytes > shared_bytes_without_opt_in && !entry.has_opted_in) {
    opt_in_to_shared_memory(function, gpu.limits);
    entry.has_opted_in = true;
  }

  api::LaunchAttribute early{.id = api::programmatic_stream_serialization, .value = {1}};
  const bool starts_early = plan.starts_early && gpu.can_start_early;
  const api::LaunchConfig config{.grid = {static_cast<unsigned>(plan.blocks), 1, 1},
                                 .block = {static_cast<unsigned>(plan.threads), 1, 1},
                                 .shared_bytes = static_cast<unsigned>(plan.shared_bytes),
                                 .stream = queue.stream,
                                 .attributes = starts_early ? &early : nullptr,
                                 .attribute_count = starts_early ? 1U : 0U};

  // The driver copies as many bytes as the kernel declares, and writes none.
  alignas(16) static constexpr std::array<char, 16> no_host_bytes{};
  std::array<const void*, 2> parameters{arguments,
                                        host_bytes != nullptr ? host_bytes : no_host_bytes.data()};
  check(
      driver().cuLaunchKernelEx(&config, function, const_cast<void**>(parameters.data()), nullptr),
      "launch a kernel");
}

}  // namespace tilewise::cuda
