// Whether views share memory.
#pragma once

#include "tilewise/view.hpp"

namespace tilewise::ops {

// These may say true of a contrived layout that they cannot clear quickly, never falsely false.
bool overlap(const ConstView& a, const ConstView& b);
bool overlaps_itself(const ConstView& view);

}  // namespace tilewise::ops
