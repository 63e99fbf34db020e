// Follows a kernel's source, and exports the kernel named by EMULATED_KERNEL.
#pragma once

#include "hooks.hpp"

namespace emulator {

// From the linker.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], _end[];

template <class Arguments, class HostBytes>
EMULATOR_UNCHECKED void call(const void* arguments, const void* host_bytes) {
  ::EMULATED_KERNEL(*static_cast<const Arguments*>(arguments),
                    *static_cast<const HostBytes*>(host_bytes));
}

template <class Arguments, class HostBytes>
constexpr KernelEntry entry_of(void (*)(Arguments, HostBytes)) {
  return {.name = EMULATED_KERNEL_NAME,
          .call = call<Arguments, HostBytes>,
          .argument_bytes = sizeof(Arguments),
          .host_bytes = sizeof(HostBytes),
          .max_threads = emulated_max_threads,
          .blocks_per_multiprocessor = emulated_blocks_per_multiprocessor,
          .image_begin = __ehdr_start,
          .image_end = _end};
}

}  // namespace emulator

extern "C" [[gnu::visibility("default")]] constinit const emulator::KernelEntry emulated_kernel =
    emulator::entry_of(::EMULATED_KERNEL);
