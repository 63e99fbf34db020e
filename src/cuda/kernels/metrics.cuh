// The formulas of match's metrics.
#pragma once

#include "elements.cuh"
#include "match_parameters.hpp"

namespace tilewise::device {

// Adds one pixel's term to a sum. The centred metrics start from the sum of products.
template <int metric, class Real>
TILEWISE_DEVICE Real add_term(Real sum, Real pixel, Real pattern) {
  if constexpr (metric == metrics::ssd) {
    return sum + (pixel - pattern) * (pixel - pattern);
  } else if constexpr (metric == metrics::sad) {
    return sum + fabs(pixel - pattern);
  } else {
    return sum + pixel * pattern;
  }
}

// Σ d and Σ d² over a window, where d is a pixel less a value within the window's own range. That
// keeps Σ d² under n + 1 times the squared deviations from the mean, so float64 can afford the
// cancellation; and Σ d² is zero exactly if the window is flat.
struct alignas(16) Moments {
  double sum;
  double squares;

  TILEWISE_DEVICE static Moments of(double d) { return {d, d * d}; }

  // The squared deviations from the mean; `share` is 1 / n.
  TILEWISE_DEVICE double spread(double share) const { return squares - sum * share * sum; }

  TILEWISE_DEVICE void operator+=(const Moments& other) {
    sum += other.sum;
    squares += other.squares;
  }
};

// The square of a float may lie beyond a float's range, though its root does not.
template <class Real>
TILEWISE_DEVICE Real inverse_root(double square) {
  const auto narrowed = static_cast<Real>(square);
  if (is_same<Real, float> && !(narrowed > 0x1p-100F && narrowed < 0x1p100F)) {
    return static_cast<Real>(rsqrt(square));
  }
  return rsqrt(narrowed);
}

// From Σ r' t', Σ r'² and Σ t'². The comparisons let NaN through.
template <int metric, class Real>
TILEWISE_DEVICE Real centred_score(Real covariance, double window_spread, Real pattern_spread) {
  if constexpr (metric == metrics::zssd) {
    const Real score = static_cast<Real>(window_spread) + pattern_spread - 2 * covariance;
    return score < 0 ? 0 : score;
  } else {
    // A flat side has a covariance and a spread of exactly 0, which gives NaN.
    const Real score = covariance * inverse_root<Real>(window_spread) * rsqrt(pattern_spread);
    return score > 1 ? 1 : (score < -1 ? -1 : score);
  }
}

}  // namespace tilewise::device
