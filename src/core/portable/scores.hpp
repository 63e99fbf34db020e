// What both devices must agree on about `zncc`.
#pragma once

namespace tilewise::portable {

// A spread is a side's Σ (pixel - mean)². Beyond these, squares or products in `Real` have
// overflowed or lost digits to underflow, and `zncc` is NaN.
template <class Real>
inline constexpr double least_spread = sizeof(Real) == 4 ? 0x1p-236 : 0x1p-990;
template <class Real>
inline constexpr double greatest_spread = sizeof(Real) == 4 ? 0x1p252 : 0x1p1023;

}  // namespace tilewise::portable
