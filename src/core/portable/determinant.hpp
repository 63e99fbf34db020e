// Determinants of 2 x 2 matrices. Both devices invert with these, and so agree on what is singular.
#pragma once

#ifndef __CUDA_ARCH__
#include <cmath>
#endif

namespace tilewise::portable {

#ifndef __CUDA_ARCH__
using std::fabs, std::fma;
#endif

// a d - b c with the second product's rounding undone (Kahan), so accurate even where it cancels.
inline double determinant(double a, double b, double c, double d) {
  const double rounded = b * c;
  return fma(a, d, -rounded) + fma(-b, c, rounded);
}

// The same, but 0 if the rounding of the four entries can account for all of it: the rows
// (0.1, 0.3) and (0.3, 0.9) are parallel, though not in binary.
inline double significant_determinant(double a, double b, double c, double d) {
  const double value = determinant(a, b, c, d);
  return fabs(value) < 0x1p-51 * fabs(b * c) ? 0 : value;
}

}  // namespace tilewise::portable
