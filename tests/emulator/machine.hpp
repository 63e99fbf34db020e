// The state behind the entry points of libcuda.so.1, which refuse what NVIDIA documents as an
// error.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cards.hpp"
#include "cuda/runtime/driver_api.hpp"
#include "hooks.hpp"
#include "settings.hpp"
#include "streams.hpp"

namespace api = tilewise::cuda::api;
using namespace api;

// Declared from the library's own list, so the two cannot differ.
#define EMULATOR_DECLARE(name, parameters) extern "C" Status name parameters;
TILEWISE_DRIVER_FUNCTIONS(EMULATOR_DECLARE)

namespace emulator::driver {

inline constexpr Status invalid_value = 1;
inline constexpr Status invalid_device = 101;
inline constexpr Status invalid_image = 200;
inline constexpr Status invalid_context = 201;
inline constexpr Status not_found = 500;
inline constexpr Status launch_failed = 719;
inline constexpr Status capture_unsupported = 900;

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

inline auto& machine = *new Machine;
inline thread_local std::vector<Context> context_stack;
inline thread_local int capture_mode = 0;
inline thread_local std::string last_error;

inline Status refuse(Status status, std::string_view why) {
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

// A card that is not in the table has the limits of the one before it.
inline const tilewise::cuda::Limits& card_limits() {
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

}  // namespace emulator::driver
