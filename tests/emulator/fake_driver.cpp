// The driver's start, devices and contexts, and the tests' controls.
#include <fmt/format.h>

#include "control.hpp"
#include "device_memory.hpp"
#include "machine.hpp"

using namespace emulator::driver;

namespace {

int device_count() { return static_cast<int>(emulator::setting("GPUS", 1)); }

int arch_of(int device) {
  const int arch = card_limits().arch;
  return device == 0 ? static_cast<int>(emulator::setting("FIRST_CARD", arch)) : arch;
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

Status cuDeviceGetName(char* name, int capacity, int device) {
  *fmt::format_to_n(name, capacity - 1, "Emulated sm_{}", arch_of(device)).out = '\0';
  return success;
}

Status cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  *bytes = emulator::capacity();
  return success;
}

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
  const tilewise::cuda::Limits& limits = card_limits();
  const std::map<int, int> values{
      {multiprocessor_count, limits.multiprocessors},
      {max_threads_per_multiprocessor, limits.threads_per_multiprocessor},
      {compute_capability_major, arch_of(device) / 10},
      {compute_capability_minor, arch_of(device) % 10},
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
