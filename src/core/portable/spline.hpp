// The interpolating cubic B-spline. A prefilter turns pixels into coefficients, and a value is a
// weighted sum of the four coefficients around it along each axis.
#pragma once

#include "core/portable/inlining.hpp"

namespace tilewise::portable {

inline constexpr double spline_pole = -0.2679491924311227;  // √3 - 2

// What a recursion with that pole makes of a constant 1.
inline constexpr double spline_start = 1 / (1 - spline_pole);

// How far the prefilter must reach for the rest to be lost in rounding.
template <class Real>
inline constexpr int prefilter_reach = sizeof(Real) == 4 ? 13 : 28;

// The prefilter's tap at a distance of up to `reach`. The last one stands for all beyond it too, so
// that a constant stays as it is.
constexpr double prefilter_tap(int distance, int reach) {
  double tap = spline_pole + 2;
  for (int i = 0; i < distance; ++i) tap *= spline_pole;
  return distance == reach ? tap * spline_start : tap;
}

// The weights of the coefficients at -1, 0, 1 and 2 for a position `fraction` in [0, 1]. A Value
// may be a vector of Real.
template <class Value, class Real = Value>
TILEWISE_INLINE void spline_weights(const Value& fraction, Value (&weights)[4]) {
  const Value rest = 1 - fraction;
  weights[0] = rest * rest * rest * (Real{1} / 6);
  weights[1] = Real{2} / 3 + fraction * fraction * (fraction / 2 - 1);
  weights[2] = Real{2} / 3 + rest * rest * (rest / 2 - 1);
  weights[3] = fraction * fraction * fraction * (Real{1} / 6);
}

// Their derivatives by the position.
template <class Real>
TILEWISE_INLINE void spline_slopes(Real fraction, Real (&slopes)[4]) {
  const Real rest = 1 - fraction;
  slopes[0] = -rest * rest / 2;
  slopes[1] = fraction * (Real{1.5} * fraction - 2);
  slopes[2] = rest * (2 - Real{1.5} * rest);
  slopes[3] = fraction * fraction / 2;
}

}  // namespace tilewise::portable
