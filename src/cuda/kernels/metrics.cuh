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

  TILEWISE_DEVICE void operator+=(const Moments& other) {
    sum += other.sum;
    squares += other.squares;
  }
};

// `products` is Σ d e over the window's d and the template's e; `share` is 1 / n.
template <int metric, class Real>
TILEWISE_DEVICE Real centred_score(double products, const Moments& window, const Moments& pattern,
                                   double share) {
  const double window_mean = window.sum * share;
  const double covariance = products - window_mean * pattern.sum;
  const double window_spread = window.squares - window_mean * window.sum;
  const double pattern_spread = pattern.squares - pattern.sum * share * pattern.sum;
  // The comparisons let NaN through.
  if constexpr (metric == metrics::zssd) {
    const auto score = static_cast<Real>(window_spread + pattern_spread - 2 * covariance);
    return score < 0 ? 0 : score;
  } else {
    if (window.squares == 0 || pattern.squares == 0) return not_a_number<Real>();
    const Real score = static_cast<Real>(covariance) * rsqrt(static_cast<Real>(window_spread)) *
                       rsqrt(static_cast<Real>(pattern_spread));
    return score > 1 ? 1 : (score < -1 ? -1 : score);
  }
}

}  // namespace tilewise::device
