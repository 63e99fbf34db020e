#include "device_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <utility>

#include "settings.hpp"

namespace emulator {
namespace {

constexpr std::size_t guard_bytes = std::size_t{1} << 20;

// From start to size. Never destroyed, like the driver it stands for.
auto& allocations = *new std::map<std::uintptr_t, std::size_t>;
std::size_t used = 0;
std::size_t peak = 0;

}  // namespace

void* allocate(std::size_t bytes) {
  if (bytes > capacity() || used + bytes > capacity()) return nullptr;
  void* mapping =
      mmap(nullptr, bytes + 2 * guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  char* data = static_cast<char*>(mapping) + guard_bytes;
  mprotect(data, bytes, PROT_READ | PROT_WRITE);
  std::memset(data, poison, bytes);
  allocations[reinterpret_cast<std::uintptr_t>(data)] = bytes;
  used += bytes;
  peak = std::max(peak, used);
  return data;
}

bool release(void* data) {
  const auto found = allocations.find(reinterpret_cast<std::uintptr_t>(data));
  if (found == allocations.end()) return false;
  munmap(static_cast<char*>(data) - guard_bytes, found->second + 2 * guard_bytes);
  used -= found->second;
  allocations.erase(found);
  return true;
}

bool is_out_of_bounds(const void* data, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  auto nearest = allocations.upper_bound(address + guard_bytes);
  if (nearest == allocations.begin()) return false;
  const auto [start, size] = *--nearest;
  if (address >= start + size + guard_bytes) return false;
  return address < start || address + bytes > start + size;
}

std::size_t capacity() { return setting("MEMORY", std::int64_t{4} << 30); }
std::size_t bytes_in_use() { return used; }
std::size_t take_peak_bytes() { return std::exchange(peak, used); }

}  // namespace emulator
