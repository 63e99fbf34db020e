// The formulas of match's metrics.
#pragma once

#include "core/portable/scores.hpp"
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

template <class Real>
TILEWISE_DEVICE bool is_measurable(double spread) {
  return spread > portable::least_spread<Real> && spread < portable::greatest_spread<Real>;
}

using portable::clamped_correlation;

// From Σ r' t', the window's moments and Σ t'². `share` is 1 / n.
template <int metric, class Real>
TILEWISE_DEVICE Real centred_score(Real covariance, const Moments& window, double share,
                                   Real pattern_spread, bool skips_flat) {
  const double spread = window.spread(share);
  const auto narrowed = static_cast<Real>(spread);
  if constexpr (metric == metrics::zssd) {
    const Real score = narrowed + pattern_spread - 2 * covariance;
    return score < 0 ? 0 : score;
  }
  // A spread may lie beyond a float's range, though its root does not. Where the squares have
  // underflowed to 0, the other sums tell that from a flat window.
  Real scale = not_a_number<Real>();
  if (narrowed > 0x1p-100F && narrowed < 0x1p100F) {
    scale = rsqrt(narrowed);
  } else if (is_measurable<Real>(spread)) {
    scale = static_cast<Real>(rsqrt(spread));
  } else if (!skips_flat && spread == 0 && window.sum == 0 && covariance == 0) {
    scale = 0;
  }
  // A flat template has a covariance and a spread of exactly 0, which gives NaN.
  return clamped_correlation(covariance * scale * rsqrt(pattern_spread));
}

}  // namespace tilewise::device
