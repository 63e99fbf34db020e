// What all ways to compute `match` must agree on.
#pragma once

#include "core/portable/arithmetic.hpp"
#include "core/portable/codes.hpp"

namespace tilewise {

// Whether a metric removes each side's mean.
constexpr bool is_centred(int metric) { return metric == metrics::zncc || metric == metrics::zssd; }

namespace portable {

// A spread is a side's Σ (pixel - mean)². Beyond these, squares or products in `Real` have
// overflowed or lost digits to underflow, and `zncc` is NaN.
template <class Real>
inline constexpr double least_spread = sizeof(Real) == 4 ? 0x1p-236 : 0x1p-990;
template <class Real>
inline constexpr double greatest_spread = sizeof(Real) == 4 ? 0x1p252 : 0x1p1023;

// The comparisons let NaN through.
template <class Real>
Real clamped_correlation(Real score) {
  return score > 1 ? 1 : (score < -1 ? -1 : score);
}

// A square that does not underflow to 0, which would pass for a flat side.
inline double square_of(double value) {
  constexpr double least = 0x1p-1022;
  return value * value < least ? min(fabs(value), least) : value * value;
}

// A sum that keeps what each addition rounds away (Knuth), so terms may also be taken out again.
struct CarefulSum {
  double rounded = 0;
  double rest = 0;

  void add(double term) {
    const double next = rounded + term;
    const double taken = next - rounded;
    rest += (rounded - (next - taken)) + (term - taken);
    rounded = next;
  }

  [[nodiscard]] double total() const { return rounded + rest; }
};

}  // namespace portable
}  // namespace tilewise
