// How transforms leave the outputs that they cannot vouch for to the direct kernels.
#pragma once

#include "cuda/device/elements.cuh"

namespace tilewise::device {

// A marked output is a NaN with these high bits.
inline constexpr unsigned mark_bits = 0x7FFD0B7AU;

template <class Real>
TILEWISE_DEVICE void mark(Real* output) {
  reinterpret_cast<unsigned*>(output + 1)[-1] = mark_bits;
}

template <class Real>
TILEWISE_DEVICE bool is_marked(const Real* output) {
  return reinterpret_cast<const unsigned*>(output + 1)[-1] == mark_bits;
}

}  // namespace tilewise::device
