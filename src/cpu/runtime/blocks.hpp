// Cache lines.
#pragma once

#include <cstdint>

#include "core/portable/arithmetic.hpp"

namespace tilewise::cpu {

// Asks for memory that is needed soon, so that it arrives while the core computes.
// Unless it is inlined first, GCC 12 finds no effect in it, and drops calls from inlined functions.
[[gnu::always_inline]] inline void prefetch(const void* base, std::int64_t byte_offset) {
  // An integer, since the address may lie outside every object.
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(byte_offset);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-*)
}

constexpr std::int64_t cache_line_bytes = 64;

}  // namespace tilewise::cpu
