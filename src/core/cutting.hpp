// For code that cuts a problem into parts.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/problem.hpp"

namespace tilewise {

constexpr std::int64_t part_count(std::int64_t total, std::int64_t most) {
  return (total + most - 1) / most;
}

// The length of as few and as equal parts as have at most `most`. Parts of nearly equal size tend
// to share a plan, and so a compiled kernel.
constexpr std::int64_t part_length(std::int64_t total, std::int64_t most) {
  return part_count(total, part_count(total, most));
}

// Moves the start of an operand, a result or a view.
template <class Array>
void advance(Array& array, std::int64_t elements) {
  const auto* start = static_cast<const std::byte*>(array.data) + elements * size_of(array.dtype);
  array.data = const_cast<std::byte*>(start);
}

// The results from that item of the batch on.
inline Result from_item(Result result, std::int64_t item) {
  advance(result, item * result.item_size());
  return result;
}

inline std::int64_t result_bytes(const Batch& batch, const Result& result) {
  return batch.count() * result.item_size() * size_of(result.dtype);
}

}  // namespace tilewise
