// Fetching memory while the core computes on something else.
#pragma once

#include <cstdint>

#include "core/problem.hpp"
#include "cpu/blocks.hpp"

namespace tilewise::cpu {

// A row that is needed soon. A loop over another row fetches it in step, since many requests at
// once would stall as the loads themselves do. It may lie anywhere, even outside its array.
struct Upcoming {
  Upcoming(const Operand& operand, std::int64_t offset)
      : data(operand.data),
        first_byte(offset * size_of(operand.dtype)),
        col_bytes(operand.col_stride * size_of(operand.dtype)) {}

  void fetch(std::int64_t col) const { prefetch(data, first_byte + col * col_bytes); }

  const void* data;
  std::int64_t first_byte;
  std::int64_t col_bytes;
};

}  // namespace tilewise::cpu
