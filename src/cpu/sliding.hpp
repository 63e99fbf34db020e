// What correlation and matching share that is the same on every SIMD target.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/problem.hpp"

namespace tilewise::cpu {

// The most terms that one running sum may take within the error bound.
constexpr std::int64_t max_block_terms = 256;

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

// The length of the parts when `length` is cut into the fewest even ones of at most `limit`.
constexpr std::int64_t even_part(std::int64_t length, std::int64_t limit) {
  return divide_up(length, divide_up(length, limit));
}

// Asks for memory that is needed soon, so that it arrives while the core computes.
inline void prefetch(const void* base, std::int64_t byte_offset) {
  // An integer, since the address may lie outside every object.
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(byte_offset);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-*)
}

constexpr std::int64_t cache_line_bytes = 64;

// A batch as images that each meet `masks` masks in a row, so that they are loaded once for all.
struct Bank {
  Batch images;
  std::int64_t masks = 1;
  std::int64_t mask_stride = 0;
};

inline Bank find_bank(const CorrelateProblem& problem) {
  const int last = problem.batch.rank - 1;
  if (last < 0 || problem.images.batch_strides[last] != 0) return {.images = problem.batch};
  return {.images = {.rank = last, .extents = problem.batch.extents},
          .masks = problem.batch.extents[last],
          .mask_stride = problem.masks.batch_strides[last]};
}

// The two ways to correlate. Each gives a guess of its time on one core, in cycles.
double cycles_along_rows(const CorrelateProblem& problem);
void correlate_along_rows(const CorrelateProblem& problem);

// Infinite where the images or masks are too large for it.
double cycles_across_batch(const CorrelateProblem& problem);
void correlate_across_batch(const CorrelateProblem& problem);

constexpr double nanoseconds_a_cycle = 0.35;

}  // namespace tilewise::cpu
