#include "grid.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <span>

#include "device_memory.hpp"

namespace emulator {

Grid* grid = nullptr;

namespace {

namespace context = boost::context::detail;
using State = Thread::State;

// The odd cache line keeps the stacks' tops from competing for one set of the cache.
constexpr std::size_t stack_bytes = 256 * 1024 + 64;

context::fcontext_t scheduler = nullptr;
std::array<unsigned long long, warp_size> lane_values{};
bool block_vote = false;
thread_local bool is_in_kernel = false;
auto& failure = *new std::string;
const void* failed_code = nullptr;

char* stacks() {
  static void* const memory = mmap(nullptr, stack_bytes * max_threads, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return static_cast<char*>(memory);
}

void pause(State state) {
  settle_rival_write();
  grid->running->state = state;
  scheduler = context::jump_fcontext(scheduler, nullptr).fctx;
}

void thread_main(context::transfer_t from) {
  scheduler = from.fctx;
  grid->launch.kernel->call(grid->launch.arguments.data(), grid->launch.host_bytes.data());
  if (!grid->running->bulk_stores.empty()) fault("it returned before its bulk stores had ended");
  pause(State::returned);
}

void resume(Thread& thread) {
  grid->running = &thread;
  thread.fibre = context::jump_fcontext(thread.fibre, nullptr).fctx;
}

// Lets the waiting threads go on, or fails if they wait in different places. Returns one of them.
const Thread* release_together(std::span<Thread> threads, State barrier) {
  const auto first = std::ranges::find(threads, barrier, &Thread::state);
  if (first == threads.end()) return nullptr;
  for (Thread& thread : threads) {
    if (thread.state == State::returned) continue;
    if (thread.state != barrier || thread.site.line != first->site.line ||
        std::strcmp(thread.site.file, first->site.file) != 0) {
      failure = fmt::format("divergent barrier: thread {} waits at {}:{} and thread {} at {}:{}",
                            first->index, first->site.file, first->site.line, thread.index,
                            thread.site.file, thread.site.line);
      return nullptr;
    }
    thread.state = State::ready;
  }
  return &*first;
}

// Runs a warp as far as it gets alone, so that it is as far ahead of the others as it can be.
void run_warp(std::span<Thread> lanes, bool backwards) {
  while (true) {
    for (std::size_t i = 0; i < lanes.size() && failure.empty(); ++i) {
      Thread& thread = lanes[backwards ? lanes.size() - 1 - i : i];
      if (thread.state == State::ready) resume(thread);
    }
    const Thread* met = failure.empty() ? release_together(lanes, State::at_warp_barrier) : nullptr;
    if (met == nullptr) return;
    lane_values.fill(met->absent);
    for (const Thread& thread : lanes) {
      if (thread.state == State::ready) lane_values[thread.index % warp_size] = thread.value;
    }
    if (met->orders_memory) grid->races.warp_barrier(met->index / warp_size);
  }
}

void run_block(std::span<Thread> threads, bool backwards) {
  const int count = static_cast<int>(threads.size());
  std::memset(shared_memory(), poison, grid->launch.shared_bytes);
  for (int i = 0; i < count; ++i) {
    Thread& thread = threads[i];
    thread.index = i;
    thread.state = State::ready;
    thread.fibre =
        context::make_fcontext(stacks() + (i + 1) * stack_bytes, stack_bytes, thread_main);
    thread.may_touch_memory = !grid->launch.starts_early;
    thread.may_read_early = false;
    thread.loads.clear();
  }
  const int warps = (count + warp_size - 1) / warp_size;
  do {
    grid->races.block_barrier();
    for (int i = 0; i < warps && failure.empty(); ++i) {
      const int first = (backwards ? warps - 1 - i : i) * warp_size;
      run_warp(threads.subspan(first, std::min(warp_size, count - first)), backwards);
    }
    block_vote = std::ranges::any_of(threads, [](const Thread& thread) {
      return thread.state == State::at_block_barrier && thread.value != 0;
    });
  } while (failure.empty() && release_together(threads, State::at_block_barrier) != nullptr);
}

// While it lives, a kernel's crash ends the launch and not the process.
class CrashHandler {
 public:
  explicit CrashHandler(int signal) : signal_(signal) {
    struct sigaction action{};
    action.sa_flags = SA_NODEFER;  // The handler never returns to unblock the signal.
    action.sa_handler = [](int raised) {
      if (is_in_kernel) fault(raised == SIGFPE ? "a division by zero" : "an illegal address");
      static_cast<void>(std::signal(raised, SIG_DFL));
    };
    sigaction(signal, &action, &previous_);
  }
  ~CrashHandler() { sigaction(signal_, &previous_, nullptr); }
  CrashHandler(const CrashHandler&) = delete;
  CrashHandler& operator=(const CrashHandler&) = delete;

 private:
  int signal_;
  struct sigaction previous_{};
};

// A line for each of the inlined calls that led to an instruction.
std::string source_lines(const void* code) {
  Dl_info library{};
  if (code == nullptr || dladdr(code, &library) == 0) return "";
  const std::string command =
      fmt::format("addr2line --inlines --basenames -e '{}' {:#x}", library.dli_fname,
                  static_cast<const char*>(code) - static_cast<const char*>(library.dli_fbase) - 1);
  std::FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  if (pipe == nullptr) return "";
  std::array<char, 2048> lines{};
  const std::size_t length = std::fread(lines.data(), 1, lines.size(), pipe);
  pclose(pipe);
  return ", at\n" + std::string(lines.data(), length);
}

}  // namespace

std::string run(const Launch& launch) {
  Grid state{.launch = launch, .races = RaceDetector(launch.shared_bytes)};
  std::vector<Thread> threads(launch.threads);
  grid = &state;
  failure.clear();
  failed_code = nullptr;

  const CrashHandler bad_address(SIGSEGV);
  const CrashHandler bad_division(SIGFPE);
  is_in_kernel = true;
  // No order is promised, so take an unusual one: odd blocks downwards, then even blocks upwards.
  const int odd_blocks = launch.blocks / 2;
  for (int i = 0; i < launch.blocks && failure.empty(); ++i) {
    state.block = i < odd_blocks ? 2 * (odd_blocks - i) - 1 : 2 * (i - odd_blocks);
    run_block(threads, state.block % 2 == 0);
  }
  is_in_kernel = false;
  grid = nullptr;

  if (failure.empty()) return "";
  return fmt::format("emulated kernel {}, block {} of {}, {}{}", launch.kernel->name, state.block,
                     launch.blocks, failure, source_lines(failed_code));
}

bool is_private(const void* address) {
  const auto is_within = [address](const void* begin, std::size_t bytes) {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(begin) <
           bytes;
  };
  const KernelEntry& kernel = *grid->launch.kernel;
  return is_within(stacks() + grid->running->index * stack_bytes, stack_bytes) ||
         is_within(&grid->launch, sizeof(Launch)) ||
         is_within(kernel.image_begin, kernel.image_end - kernel.image_begin);
}

void fault_at(const void* code, const std::string& what) {
  failure = fmt::format("thread {}: {}", grid->running->index, what);
  failed_code = code;
  context::jump_fcontext(scheduler, nullptr);
  __builtin_unreachable();
}

void fault(const char* what) { fault_at(nullptr, what); }

int thread_index() { return grid->running->index; }
int block_index() { return grid->block; }
int block_count() { return grid->launch.blocks; }

bool meet_block(bool condition, Site site) {
  Thread& thread = *grid->running;
  thread.site = site;
  thread.value = condition ? 1 : 0;
  pause(State::at_block_barrier);
  return block_vote;
}

const unsigned long long* meet_warp(unsigned long long value, unsigned long long absent,
                                    bool orders_memory, Site site) {
  Thread& thread = *grid->running;
  thread.site = site;
  thread.value = value;
  thread.absent = absent;
  thread.orders_memory = orders_memory;
  pause(State::at_warp_barrier);
  return lane_values.data();
}

}  // namespace emulator
