// The formulas of match's metrics.
#pragma once

#include "cuda/match/bytes.cuh"
#include "cuda/match/parameters.hpp"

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

// The same for the first `count` of four bytes.
template <int metric>
TILEWISE_DEVICE unsigned add_terms(unsigned sum, unsigned pixels, unsigned pattern, int count) {
  if constexpr (metric == metrics::ssd) {
    const unsigned distances = first_bytes(byte_distances(pixels, pattern), count);
    return add_byte_products(sum, distances, distances);
  } else if constexpr (metric == metrics::sad) {
    return add_byte_distances(sum, first_bytes(pixels, count), first_bytes(pattern, count));
  } else {
    return add_byte_products(sum, pixels, first_bytes(pattern, count));
  }
}

// Σ d and Σ d² over a window, where d is a pixel less a value within the window's own range. That
// keeps Σ d² under n + 1 times the squared deviations from the mean, so float64 can afford the
// cancellation; and Σ d² is zero exactly if the window is flat.
struct alignas(16) Moments {
  double sum;
  double squares;

  // Adding to -0.0 changes no number, so unlike with 0.0 the compiler may drop it.
  TILEWISE_DEVICE static Moments none() { return {-0.0, -0.0}; }

  TILEWISE_DEVICE void add(double d) {
    sum += d;
    squares += d * d;
  }

  // The squared deviations from the mean; `share` is 1 / n.
  TILEWISE_DEVICE double spread(double share) const { return squares - sum * share * sum; }
};

// False for a flat side, and where squares or products in `Real` have overflowed or lost digits.
template <class Real>
TILEWISE_DEVICE bool is_measurable(double spread) {
  return is_same<Real, float> ? spread > 0x1p-236 && spread < 0x1p252
                              : spread > 0x1p-990 && spread < 0x1p1023;
}

// A spread may lie beyond a float's range, though its root does not.
template <class Real>
TILEWISE_DEVICE Real inverse_root(double spread) {
  const auto narrowed = static_cast<Real>(spread);
  if (narrowed > 0x1p-100F && narrowed < 0x1p100F) return rsqrt(narrowed);
  return is_measurable<Real>(spread) ? static_cast<Real>(rsqrt(spread)) : not_a_number<Real>();
}

// The comparisons here and below let NaN through.
template <class Real>
TILEWISE_DEVICE Real clamped_correlation(Real score) {
  return score > 1 ? 1 : (score < -1 ? -1 : score);
}

// From Σ r' t', Σ r'² and Σ t'².
template <int metric, class Real>
TILEWISE_DEVICE Real centred_score(Real covariance, double window_spread, Real pattern_spread) {
  if constexpr (metric == metrics::zssd) {
    const Real score = static_cast<Real>(window_spread) + pattern_spread - 2 * covariance;
    return score < 0 ? 0 : score;
  } else {
    // A flat template has a covariance and a spread of exactly 0, which gives NaN.
    return clamped_correlation(covariance * inverse_root<Real>(window_spread) *
                               rsqrt(pattern_spread));
  }
}

}  // namespace tilewise::device
