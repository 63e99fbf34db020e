// Checks every memory access of a kernel, and holds asynchronous copies back as long as it may.
//
// Kernels are compiled with GCC's thread and undefined-behaviour sanitizers but without their
// libraries: the linker's --wrap sends the calls that the compiler inserts to the end of this file.
#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "device_memory.hpp"
#include "grid.hpp"

namespace emulator {
namespace {

using Conflict = RaceDetector::Conflict;
enum class Kind : std::uint8_t { read, write };

// Shared memory lies in the middle, so that an index far outside is still known for what it is.
constexpr std::int64_t shared_margin = 4 << 20;
alignas(128) std::array<unsigned char, 2 * shared_margin> shared_zone;

std::int64_t shared_offset(const void* address) {
  return reinterpret_cast<std::intptr_t>(address) -
         reinterpret_cast<std::intptr_t>(shared_memory());
}

bool is_shared(const void* address) {
  return std::abs(shared_offset(address)) < shared_margin - 16;
}

const char* name(Kind kind) { return kind == Kind::read ? "read" : "write"; }

void check_shared(const void* address, int bytes, Kind kind, const void* code) {
  const std::int64_t offset = shared_offset(address);
  if (offset < 0 || offset + bytes > grid->launch.shared_bytes) {
    fault_at(code, fmt::format("a {} of {} bytes at {} is outside the {} bytes of shared memory",
                               name(kind), bytes, offset, grid->launch.shared_bytes));
  }
  const int thread = grid->running->index;
  const Conflict conflict = kind == Kind::read
                                ? grid->races.read(thread, static_cast<int>(offset), bytes)
                                : grid->races.write(thread, static_cast<int>(offset), bytes);
  if (conflict == Conflict::none) return;
  if (kind == Kind::write && conflict == Conflict::with_write) {
    grid->rival_write = {.address = address,
                         .code = code,
                         .before = std::string(static_cast<const char*>(address), bytes)};
    return;
  }
  fault_at(code, fmt::format("race: no barrier between this {} of shared byte {} and another "
                             "thread's {}",
                             name(kind), offset, kind == Kind::read ? "write" : "read"));
}

void check_global(const void* address, int bytes, Kind kind, const void* code) {
  if (!grid->running->may_touch_memory && !(grid->running->may_read_early && kind == Kind::read)) {
    fault_at(code, fmt::format("a global {} before wait_for_previous_kernel", name(kind)));
  }
  if (is_out_of_bounds(address, bytes)) {
    fault_at(code, fmt::format("a global {} of {} bytes is out of bounds", name(kind), bytes));
  }
}

void check(const void* address, int bytes, Kind kind, const void* code) {
  // A copy announces its write and then its read, and only then happens.
  if (kind == Kind::write) settle_rival_write();
  if (is_shared(address)) {
    check_shared(address, bytes, kind, code);
  } else if (!is_private(address)) {
    check_global(address, bytes, kind, code);
  }
}

void check_copy(const void* shared, const void* global, int bytes, int alignment,
                const void* code) {
  settle_rival_write();
  if (is_shared(global) || is_private(global)) {
    fault_at(code, "an asynchronous copy whose global side is not global memory");
  }
  const auto bits = reinterpret_cast<std::uintptr_t>(shared) |
                    reinterpret_cast<std::uintptr_t>(global) | static_cast<unsigned>(bytes);
  if (bits % alignment != 0) fault_at(code, "a misaligned asynchronous copy");
}

// How the undefined-behaviour sanitizer starts each of its reports.
struct Location {
  const char* file;
  unsigned line;
};

[[noreturn]] void fault_undefined(const Location* where, const char* what, const void* code) {
  fault_at(code, fmt::format("{} in line {}", what, where->line));
}

}  // namespace

// Aligned to 16 and no further, as promised.
unsigned char* shared_memory() { return shared_zone.data() + shared_margin + 16; }

void settle_rival_write() {
  RivalWrite& write = grid->rival_write;
  if (write.address == nullptr) return;
  if (std::memcmp(write.address, write.before.data(), write.before.size()) != 0) {
    fault_at(write.code,
             fmt::format("race: no barrier between two threads' writes to shared byte {}",
                         shared_offset(write.address)));
  }
  write.address = nullptr;
}

// The copy may land at any time up to the wait, so it counts as a write at both ends.
void load_async(void* shared, const void* global, int bytes) {
  const void* code = __builtin_return_address(0);
  check_copy(shared, global, bytes, bytes, code);
  check_global(global, bytes, Kind::read, code);
  check_shared(shared, bytes, Kind::write, code);
  // Where another thread's write is already there, the landing shows whether the two agree.
  if (grid->rival_write.address == nullptr) std::memset(shared, poison, bytes);
  Thread& thread = *grid->running;
  thread.loads.push_back(
      {.to = shared, .from = global, .bytes = bytes, .group = thread.load_groups});
}

void commit_loads() { ++grid->running->load_groups; }

void wait_for_loads(int pending) {
  const void* code = __builtin_return_address(0);
  Thread& thread = *grid->running;
  auto load = thread.loads.begin();
  for (; load != thread.loads.end() && load->group < thread.load_groups - pending; ++load) {
    check(load->to, load->bytes, Kind::write, code);
    RivalWrite& rival = grid->rival_write;
    const bool rival_has_not_landed =
        rival.before.find_first_not_of(static_cast<char>(poison)) == std::string::npos;
    if (rival_has_not_landed) rival.address = nullptr;
    std::memcpy(load->to, load->from, load->bytes);
  }
  thread.loads.erase(thread.loads.begin(), load);
}

void publish_to_bulk_stores() { grid->races.publish(grid->running->index); }

void store_bulk(void* global, const void* shared, int bytes) {
  const void* code = __builtin_return_address(0);
  check_copy(shared, global, bytes, 16, code);
  check_global(global, bytes, Kind::write, code);
  check_shared(shared, bytes, Kind::read, code);
  if (!grid->races.is_published(static_cast<int>(shared_offset(shared)), bytes)) {
    fault_at(code, "a bulk store of memory whose writer has not called publish_to_bulk_stores");
  }
  grid->running->bulk_stores.push_back({.to = global, .from = shared, .bytes = bytes});
}

void wait_for_bulk_stores(int pending) {
  std::vector<AsyncCopy>& stores = grid->running->bulk_stores;
  for (; std::ssize(stores) > pending; stores.erase(stores.begin())) {
    const AsyncCopy& store = stores.front();
    check_shared(store.from, store.bytes, Kind::read, __builtin_return_address(0));
    std::memcpy(store.to, store.from, store.bytes);
  }
}

void read_inputs_early() { grid->running->may_read_early = true; }
void wait_for_previous_kernel() { grid->running->may_touch_memory = true; }

extern "C" {

#define EMULATOR_ACCESS(kind, suffix, bytes, ...)                                     \
  void __wrap___tsan_##kind##suffix(const void* address __VA_OPT__(, ) __VA_ARGS__) { \
    check(address, static_cast<int>(bytes), Kind::kind, __builtin_return_address(0)); \
  }
#define EMULATOR_ACCESSES(kind) \
  EMULATOR_ACCESS(kind, 1, 1)   \
  EMULATOR_ACCESS(kind, 2, 2)   \
  EMULATOR_ACCESS(kind, 4, 4)   \
  EMULATOR_ACCESS(kind, 8, 8)   \
  EMULATOR_ACCESS(kind, 16, 16) \
  EMULATOR_ACCESS(kind, _range, size, std::size_t size)

EMULATOR_ACCESSES(read)
EMULATOR_ACCESSES(write)

void __wrap___tsan_init() {}

void __wrap___ubsan_handle_type_mismatch_v1_abort(const Location* where) {
  fault_undefined(where, "a misaligned access", __builtin_return_address(0));
}

void __wrap___ubsan_handle_out_of_bounds_abort(const Location* where) {
  fault_undefined(where, "an index beyond an array", __builtin_return_address(0));
}

}  // extern "C"

}  // namespace emulator
