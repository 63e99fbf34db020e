// Runs a kernel: one block after another, with a fibre a thread.
#pragma once

#include <array>
#include <boost/context/detail/fcontext.hpp>
#include <cstdint>
#include <string>
#include <vector>

#include "hooks.hpp"
#include "race_detector.hpp"

namespace emulator {

inline constexpr int max_parameter_bytes = 4096;

struct Launch {
  const KernelEntry* kernel = nullptr;
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  bool starts_early = false;
  alignas(64) std::array<char, max_parameter_bytes> arguments{};
  alignas(64) std::array<char, max_parameter_bytes> host_bytes{};
};

// Returns what went wrong, or nothing. Only one launch runs at a time.
std::string run(const Launch& launch);

// The rest is the state of the running launch, which the scheduler and the memory checks share.

struct AsyncCopy {
  void* to = nullptr;
  const void* from = nullptr;
  int bytes = 0;
  int group = 0;
};

struct Thread {
  enum class State : std::uint8_t { ready, at_warp_barrier, at_block_barrier, returned };

  int index = 0;
  State state = State::ready;
  boost::context::detail::fcontext_t fibre = nullptr;

  // What it brought to the barrier where it waits.
  Site site{};
  unsigned long long value = 0;
  unsigned long long absent = 0;
  bool orders_memory = false;

  bool may_touch_memory = false;
  bool may_read_early = false;
  int load_groups = 0;
  std::vector<AsyncCopy> loads;
  std::vector<AsyncCopy> bulk_stores;
};

// Threads may write one place without a barrier if all write the same, which shows only afterwards.
struct RivalWrite {
  const void* address = nullptr;
  const void* code = nullptr;
  std::string before;
};

struct Grid {
  const Launch& launch;
  RaceDetector races;
  int block = 0;
  Thread* running = nullptr;
  RivalWrite rival_write{};
};

extern Grid* grid;

// Whether this is the running thread's stack, or the kernel's parameters or constants.
bool is_private(const void* address);

// As `fault`, with the source lines of the instruction before `code`.
[[noreturn]] void fault_at(const void* code, const std::string& what);

// Faults if the running thread's last write changed what another thread wrote.
void settle_rival_write();

}  // namespace emulator
