// Cuts a batch into chunks of bounded size, with no CUDA call.
#pragma once

#include <cstdint>

#include "core/problem.hpp"

namespace tilewise::cuda {

// A chunk has one index along the batch axes before some axis, a range along that, and all of the
// later ones, so each result is one run of memory, which the next chunk's continue. The first
// chunk is the largest.
class Chunks {
 public:
  // As few chunks as keep each one's packed host inputs and result within `max_bytes`. A single
  // item may exceed that.
  Chunks(const Arrays& arrays, std::int64_t max_bytes);

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] Arrays operator[](std::int64_t index) const;

 private:
  // `length` steps along the axis, from the item `first` of the whole batch on.
  [[nodiscard]] Arrays slice(std::int64_t first, std::int64_t length) const;

  Arrays arrays_;
  int axis_ = 0;
  std::int64_t length_ = 1;
  std::int64_t count_ = 1;
};

// Of all results.
std::int64_t received_bytes(const Arrays& arrays);

// What the GPU must hold to solve these arrays at once, beyond the inputs that it has already.
std::int64_t staged_bytes(const Arrays& arrays);

}  // namespace tilewise::cuda
