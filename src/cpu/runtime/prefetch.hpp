#pragma once

#include <cstdint>

#include "core/problem.hpp"
#include "cpu/runtime/blocks.hpp"

namespace tilewise::cpu {

// Fetches evenly spaced runs of memory, a share in each step of a loop. A core has room for about
// a dozen requests and stands still when it is given more at once, so steps should be small.
class Prefetcher {
 public:
  struct Runs {  // In bytes.
    std::int64_t start = 0;
    std::int64_t length = 0;
    std::int64_t stride = 0;
    std::int64_t count = 1;
  };

  Prefetcher() = default;
  Prefetcher(const void* base, const Runs& runs, std::int64_t steps)
      : base_(base),
        runs_(runs.stride == runs.length ? Runs{runs.start, runs.length * runs.count} : runs),
        next_(runs.start),
        step_bytes_(divide_up(runs.length * runs.count, steps)),
        due_(runs.start) {}

  void step() {
    if (runs_.count == 0) return;
    due_ += step_bytes_;
    for (; next_ < due_; next_ += cache_line_bytes) prefetch(base_, next_);
    if (due_ < runs_.start + runs_.length) return;
    next_ = due_ = runs_.start += runs_.stride;
    --runs_.count;
  }

 private:
  const void* base_ = nullptr;
  Runs runs_{.count = 0};
  std::int64_t next_ = 0;
  std::int64_t step_bytes_ = 0;
  std::int64_t due_ = 0;
};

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
