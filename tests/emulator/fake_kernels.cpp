// The driver's modules and launches.
#include <dlfcn.h>
#include <fmt/format.h>

#include <cstring>

#include "grid.hpp"
#include "machine.hpp"

using namespace emulator::driver;

namespace {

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

// The fake NVRTC's cubin is the path of a shared library.
Status cuModuleLoadData(Module* loaded, const void* image) {
  return outside_capture([&] {
    const std::string_view path = static_cast<const char*>(image);
    if (!path.starts_with('/')) return refuse(invalid_image, "a cubin from the real NVRTC");
    *loaded = dlopen(static_cast<const char*>(image), RTLD_NOW);
    ++machine.counts["modules"];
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

}  // extern "C"
