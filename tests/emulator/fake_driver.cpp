// The entry points of libcuda.so.1. They refuse what NVIDIA documents as an error.
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "cards.hpp"
#include "control.hpp"
#include "cuda/runtime/driver_api.hpp"
#include "device_memory.hpp"
#include "grid.hpp"
#include "settings.hpp"
#include "streams.hpp"

namespace api = tilewise::cuda::api;
using namespace api;  // NOLINT(google-build-using-namespace): the list of functions needs it.

// Declared from the library's own list, so the two cannot differ.
#define EMULATOR_DECLARE(name, parameters) extern "C" Status name parameters;
TILEWISE_DRIVER_FUNCTIONS(EMULATOR_DECLARE)

namespace {

constexpr Status invalid_value = 1;
constexpr Status invalid_device = 101;
constexpr Status invalid_image = 200;
constexpr Status invalid_context = 201;
constexpr Status not_found = 500;
constexpr Status launch_failed = 719;
constexpr Status capture_unsupported = 900;

struct LoadedKernel {
  const emulator::KernelEntry* entry = nullptr;
  Context context = nullptr;
  int shared_limit = 48 * 1024;
};

struct Machine {
  std::mutex mutex;
  emulator::Streams streams;
  std::map<std::string_view, std::int64_t> counts{
      {"launches", 0}, {"modules", 0}, {"uploaded", 0}, {"pinned", 0}, {"waits", 0}};
  std::map<void*, std::vector<char>> pinned;
  std::deque<LoadedKernel> kernels;
  std::array<char, 16> contexts{};  // Only their addresses matter.
  std::string fault;                // Of work that has run, until a call reports it.
  bool skips_kernels = false;
};

auto& machine = *new Machine;
thread_local std::vector<Context> context_stack;
thread_local int capture_mode = 0;
thread_local std::string last_error;

Status refuse(Status status, std::string_view why) {
  last_error = why;
  return status;
}

// Runs the body of a call that needs a context. Unlike a GPU's, a fault is reported only once.
template <class Body>
Status in_context(const Body& body) {
  if (context_stack.empty()) return refuse(invalid_context, "no context is current");
  const std::scoped_lock lock(machine.mutex);
  const Status status = body();
  return machine.fault.empty() ? status : refuse(launch_failed, std::exchange(machine.fault, ""));
}

// The same for a call that is unsafe while any stream is being captured.
template <class Body>
Status outside_capture(const Body& body) {
  return in_context([&] {
    if (capture_mode != capture_mode_relaxed && machine.streams.any_is_capturing()) {
      return refuse(capture_unsupported, "an unsafe call during a capture");
    }
    return body();
  });
}

Status queue(Stream stream, std::function<void()> work) {
  return in_context([&] {
    machine.streams.queue(stream, std::move(work));
    return success;
  });
}

Status queue_on_memory(Stream stream, Pointer data, std::size_t bytes, std::function<void()> work) {
  return queue(stream, [=] {
    if (emulator::is_out_of_bounds(data, bytes)) {
      machine.fault = "a copy or fill is out of bounds";
    } else {
      work();
    }
  });
}

Status wait_for(const emulator::Event& event) {
  if (event.stream && event.stream->is_capturing) {
    return refuse(capture_unsupported, "a wait for a capturing stream");
  }
  ++machine.counts["waits"];
  event.wait();
  return success;
}

Status allocate(Pointer* data, std::size_t bytes) {
  if (bytes == 0) return refuse(invalid_value, "an allocation of 0 bytes");
  *data = emulator::allocate(bytes);
  return *data != nullptr ? success : out_of_memory;
}

// A card that is not in the table has the limits of the one before it.
const tilewise::cuda::Limits& card_limits() {
  static const tilewise::cuda::Limits limits = [] {
    const auto arch = static_cast<int>(emulator::setting("CARD", 90));
    tilewise::cuda::Limits chosen = emulator::cards.front();
    for (const auto& card : emulator::cards) {
      if (card.arch <= arch) chosen = card;
    }
    chosen.arch = arch;
    chosen.multiprocessors = static_cast<int>(emulator::setting("MULTIPROCESSORS", 2));
    return chosen;
  }();
  return limits;
}

int device_count() { return static_cast<int>(emulator::setting("GPUS", 1)); }

// Empty if the launch is within the limits.
std::string_view launch_error(const LaunchConfig& config, const LoadedKernel& kernel) {
  const emulator::KernelEntry& entry = *kernel.entry;
  const unsigned threads = config.block[0];
  if (kernel.context != context_stack.back()) return "the kernel belongs to another context";
  if (config.grid[0] < 1 || config.grid[0] > 0x7FFFFFFFU) return "a bad number of blocks";
  if (threads < 1 || threads > emulator::max_threads) return "a bad number of threads";
  if (std::cmp_greater(threads, entry.max_threads)) return "more threads than the kernel's bound";
  if (std::cmp_greater(config.shared_bytes, kernel.shared_limit)) return "too much shared memory";
  if (entry.max_threads * entry.blocks_per_multiprocessor >
      card_limits().threads_per_multiprocessor) {
    return "the kernel's bounds exceed a multiprocessor's threads";
  }
  if (entry.argument_bytes + entry.host_bytes > emulator::max_parameter_bytes) {
    return "more than 4 KB of parameters";
  }
  if (config.attribute_count > 0 && card_limits().arch < 90) return "an early start before sm_90";
  return "";
}

}  // namespace

extern "C" {

Status cuDriverGetVersion(int* version) {
  *version = static_cast<int>(emulator::setting("DRIVER", 13000));
  return success;
}

// The real NVRTC asks for this to reach its disk cache, and does without.
Status cuGetExportTable(const void** /*table*/, const void* /*id*/) { return invalid_value; }

Status cuGetErrorString(Status /*status*/, const char** text) {
  *text = last_error.c_str();
  return success;
}

Status cuInit(unsigned /*flags*/) { return device_count() > 0 ? success : no_device; }

Status cuDeviceGetCount(int* count) {
  *count = device_count();
  return success;
}

Status cuDeviceGet(int* device, int index) {
  *device = index;
  return index >= 0 && index < device_count() ? success : refuse(invalid_device, "no such device");
}

Status cuDeviceGetName(char* name, int capacity, int /*device*/) {
  *fmt::format_to_n(name, capacity - 1, "Emulated sm_{}", card_limits().arch).out = '\0';
  return success;
}

Status cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  *bytes = emulator::capacity();
  return success;
}

Status cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const tilewise::cuda::Limits& limits = card_limits();
  const std::map<int, int> values{
      {multiprocessor_count, limits.multiprocessors},
      {max_threads_per_multiprocessor, limits.threads_per_multiprocessor},
      {compute_capability_major, limits.arch / 10},
      {compute_capability_minor, limits.arch % 10},
      {max_shared_per_multiprocessor, limits.shared_per_multiprocessor},
      {max_shared_per_block_optin, limits.shared_per_block},
      {memory_pools_supported, static_cast<int>(emulator::setting("POOLS", 1))}};
  if (!values.contains(attribute)) return refuse(invalid_value, "an unknown attribute");
  *value = values.at(attribute);
  return success;
}

Status cuDevicePrimaryCtxRetain(Context* context, int device) {
  *context = &machine.contexts.at(device);
  return success;
}

Status cuDevicePrimaryCtxRelease_v2(int /*device*/) { return success; }

Status cuCtxGetCurrent(Context* context) {
  *context = context_stack.empty() ? nullptr : context_stack.back();
  return success;
}

Status cuCtxPushCurrent_v2(Context context) {
  context_stack.push_back(context);
  return success;
}

Status cuCtxPopCurrent_v2(Context* context) {
  if (context_stack.empty()) return refuse(invalid_context, "no context is current");
  *context = context_stack.back();
  context_stack.pop_back();
  return success;
}

Status cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return success;
}

// The fake NVRTC's cubin is the path of a shared library.
Status cuModuleLoadData(Module* loaded, const void* image) {
  return outside_capture([&] {
    const std::string_view path = static_cast<const char*>(image);
    if (!path.starts_with('/')) return refuse(invalid_image, "a cubin from the real NVRTC");
    *loaded = dlopen(static_cast<const char*>(image), RTLD_NOW);
    ++machine.counts["modules"];
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    return *loaded != nullptr ? success : refuse(invalid_image, dlerror());
  });
}

Status cuModuleGetFunction(Function* function, Module loaded, const char* name) {
  return in_context([&] {
    const auto* entry = static_cast<emulator::KernelEntry*>(dlsym(loaded, "emulated_kernel"));
    if (std::string_view(entry->name) != name) return refuse(not_found, "no such kernel");
    machine.kernels.push_back({.entry = entry, .context = context_stack.back()});
    *function = &machine.kernels.back();
    return success;
  });
}

Status cuFuncSetAttribute(Function function, int attribute, int value) {
  return in_context([&] {
    if (attribute != max_dynamic_shared_bytes) return success;
    if (value > card_limits().shared_per_block) return refuse(invalid_value, "too much to opt in");
    static_cast<LoadedKernel*>(function)->shared_limit = value;
    return success;
  });
}

Status cuLaunchKernelEx(const LaunchConfig* config, Function function, void** parameters,
                        void** /*extra*/) {
  return in_context([&] {
    const auto& kernel = *static_cast<const LoadedKernel*>(function);
    const std::string_view error = launch_error(*config, kernel);
    if (!error.empty())
      return refuse(invalid_value, fmt::format("{}: {}", kernel.entry->name, error));
    ++machine.counts["launches"];
    if (machine.skips_kernels) return success;

    emulator::Launch launch{.kernel = kernel.entry,
                            .blocks = static_cast<int>(config->grid[0]),
                            .threads = static_cast<int>(config->block[0]),
                            .shared_bytes = static_cast<int>(config->shared_bytes),
                            .starts_early = config->attribute_count > 0};
    std::memcpy(launch.arguments.data(), parameters[0], kernel.entry->argument_bytes);
    std::memcpy(launch.host_bytes.data(), parameters[1], kernel.entry->host_bytes);
    machine.streams.queue(config->stream, [launch] {
      if (machine.fault.empty()) machine.fault = emulator::run(launch);
    });
    return success;
  });
}

Status cuMemAlloc_v2(Pointer* data, std::size_t bytes) {
  return outside_capture([&] { return allocate(data, bytes); });
}

Status cuMemFree_v2(Pointer data) {
  return outside_capture([&] {
    machine.streams.finish_all();
    return emulator::release(data) ? success : refuse(invalid_value, "not an allocation");
  });
}

Status cuMemHostAlloc(void** data, std::size_t bytes, unsigned /*flags*/) {
  return outside_capture([&] {
    std::vector<char> memory(bytes, static_cast<char>(emulator::poison));
    *data = memory.data();
    machine.pinned[*data] = std::move(memory);
    machine.counts["pinned"] += static_cast<std::int64_t>(bytes);
    return success;
  });
}

Status cuMemFreeHost(void* data) {
  return outside_capture([&] {
    machine.streams.finish_all();
    machine.counts["pinned"] -= std::ssize(machine.pinned.at(data));
    machine.pinned.erase(data);
    return success;
  });
}

Status cuMemPoolCreate(Pool* pool, const PoolProperties* properties) {
  *pool = &machine.contexts.at(properties->location_id);
  return outside_capture([] { return success; });
}

Status cuMemPoolSetAttribute(Pool /*pool*/, int /*attribute*/, void* /*value*/) { return success; }

Status cuMemAllocFromPoolAsync(Pointer* data, std::size_t bytes, Pool /*pool*/, Stream /*stream*/) {
  return in_context([&] { return allocate(data, bytes); });
}

Status cuMemFreeAsync(Pointer data, Stream stream) {
  return queue(stream, [data] { emulator::release(data); });
}

Status cuMemcpyHtoDAsync_v2(Pointer to, const void* from, std::size_t bytes, Stream stream) {
  return queue_on_memory(stream, to, bytes, [=] {
    std::memcpy(to, from, bytes);
    machine.counts["uploaded"] += static_cast<std::int64_t>(bytes);
  });
}

Status cuMemcpyDtoHAsync_v2(void* to, Pointer from, std::size_t bytes, Stream stream) {
  return queue_on_memory(stream, from, bytes, [=] { std::memcpy(to, from, bytes); });
}

Status cuMemsetD8Async(Pointer data, unsigned char value, std::size_t bytes, Stream stream) {
  return queue_on_memory(stream, data, bytes, [=] { std::memset(data, value, bytes); });
}

Status cuStreamCreate(Stream* stream, unsigned /*flags*/) {
  return in_context([&] {
    *stream = machine.streams.create();
    return success;
  });
}

Status cuStreamDestroy_v2(Stream stream) {
  return in_context([&] {
    machine.streams.destroy(stream);
    return success;
  });
}

Status cuStreamIsCapturing(Stream stream, int* capturing) {
  return in_context([&] {
    const auto found = machine.streams.find(stream);
    *capturing = found && found->is_capturing ? 1 : 0;
    return success;
  });
}

Status cuStreamSynchronize(Stream stream) {
  return outside_capture([&] { return wait_for(machine.streams.record(stream)); });
}

Status cuStreamWaitEvent(Stream stream, Event event, unsigned /*flags*/) {
  return in_context([&] {
    machine.streams.queue(stream, [now = *static_cast<emulator::Event*>(event)] { now.wait(); });
    return success;
  });
}

Status cuEventCreate(Event* event, unsigned /*flags*/) {
  return in_context([&] {
    *event = new emulator::Event;
    return success;
  });
}

Status cuEventDestroy_v2(Event event) {
  return in_context([&] {
    delete static_cast<emulator::Event*>(event);
    return success;
  });
}

Status cuEventRecord(Event event, Stream stream) {
  return in_context([&] {
    *static_cast<emulator::Event*>(event) = machine.streams.record(stream);
    return success;
  });
}

Status cuEventSynchronize(Event event) {
  return outside_capture([&] { return wait_for(*static_cast<emulator::Event*>(event)); });
}

std::int64_t emulator_count(const char* name) {
  const std::scoped_lock lock(machine.mutex);
  const std::string_view wanted = name;
  if (wanted == "memory") return static_cast<std::int64_t>(emulator::bytes_in_use());
  if (wanted == "peak") return static_cast<std::int64_t>(emulator::take_peak_bytes());
  if (wanted == "unfinished") return machine.streams.unfinished();
  return machine.counts.contains(wanted) ? machine.counts.at(wanted) : -1;
}

void emulator_set_capturing(void* stream, bool is_capturing) {
  const std::scoped_lock lock(machine.mutex);
  machine.streams.find(stream)->is_capturing = is_capturing;
}

void emulator_queue(void* stream, const std::function<void()>& work) {
  const std::scoped_lock lock(machine.mutex);
  machine.streams.queue(stream, work);
}

void emulator_skip_kernels(bool skip) {
  const std::scoped_lock lock(machine.mutex);
  machine.skips_kernels = skip;
}

}  // extern "C"
