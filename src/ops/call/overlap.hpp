// Whether views share memory.
#pragma once

#include <cstdint>

#include "tilewise/view.hpp"

namespace tilewise::ops {

// The addresses of a view's lowest and highest byte.
struct Extremes {
  std::int64_t low = 0;
  std::int64_t high = 0;
};
Extremes extremes(const ConstView& view);

// These may say true of a contrived layout that they cannot clear quickly, never falsely false.
bool overlap(const ConstView& a, const ConstView& b);
bool overlaps_itself(const ConstView& view);

}  // namespace tilewise::ops
