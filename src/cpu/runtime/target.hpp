// Calling the version of a Highway function that suits the processor, or that TILEWISE_SIMD names.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewise/dtype.hpp"

namespace tilewise::cpu {

// The chosen target's place in a table made by HWY_EXPORT. Throws Error for a bad TILEWISE_SIMD.
std::size_t dispatch_index();

// Of one vector of the chosen target.
std::int64_t lane_count(DType real);

}  // namespace tilewise::cpu

// Stands in for HWY_DYNAMIC_DISPATCH, whose choice is shared with every other user of Highway in
// the process, and which any of them may reset.
#define TILEWISE_DISPATCH(function) \
  (*HWY_DISPATCH_TABLE(function)[::tilewise::cpu::dispatch_index()])
