// Refining a shift with the template's gradients.
//
// Gauss-Newton steps that are blind to gain and offset end where Σ g(p) r(p + d) = 0. Here r is the
// region's cubic B-spline, and g the template's gradient less whatever a constant and the template
// itself explain. The sum is linear in the spline's coefficients. So a back end correlates g with
// them once, at the 5 x 5 whole shifts within reach, and the steps need no further pixel.
#pragma once

#include "core/portable/motion/peak.hpp"
#include "core/portable/spline.hpp"

namespace tilewise::portable {

// The coefficients of a line are two recursions over its pixels, forwards and back. They
// interpolate exactly wherever they start, and forget that start within `spline_run_in`.
inline constexpr int spline_run_in = 4;

inline constexpr int spline_reach = 2;
inline constexpr int spline_taps = 2 * spline_reach + 1;

// Pixels that a back end loads around the window, mirrored at the region's edge, and around the
// template, repeating its edge.
inline constexpr int region_margin = spline_reach + spline_run_in;
inline constexpr int template_margin = 2;

// A gradient is the difference across 4 pixels plus this many times that across 2. The smoothing
// mutes the finest detail, which a spline moves too little: on solar granulation a plain central
// difference errs by 0.011 pixel, and this by 0.004.
inline constexpr int near_difference_weight = 2;

// Sums over a template's pixels t and gradients g. Back ends scale the template to Σ |t| = 1, so
// that no product of two pixels overflows or underflows.
template <class Real>
struct GradientSums {
  Real pixels = 0;
  Real squares = 0;
  Xy<Real> gradients{};
  Xy<Real> products{};
};

// g - gain t - offset has no part along the template or a constant.
template <class Real>
struct Blinding {
  Xy<Real> gain;
  Xy<Real> offset;

  Blinding(const GradientSums<Real>& sums, const Search& search) {
    const Real share = 1 / (static_cast<Real>(search.template_rows) * search.template_cols);
    const Real mean = sums.pixels * share;
    gain = (sums.products - sums.gradients * mean) * (1 / (sums.squares - sums.pixels * mean));
    offset = sums.gradients * share - gain * mean;
  }
};

// The whole position of the map that is nearest to a shift.
template <class Real>
Xy<int> nearest_position(const Xy<Real>& shift, const Search& search) {
  const Xy<Real> place = shift + search.middle<Real>();
  return {static_cast<int>(rint(place.x)), static_cast<int>(rint(place.y))};
}

// The cubic B-spline and its slope at each tap, for an offset within a pixel.
template <class Real>
struct SplineWeights {
  Real values[spline_taps];
  Real slopes[spline_taps];

  explicit SplineWeights(Real offset) {
    for (int tap = 0; tap < spline_taps; ++tap) {
      const Real distance = offset - static_cast<Real>(tap - spline_reach);
      const Real outer = max(2 - fabs(distance), Real{0});
      const Real inner = max(1 - fabs(distance), Real{0});
      const Real fall = 3 * (outer * outer - 4 * inner * inner);
      values[tap] = outer * outer * outer - 4 * inner * inner * inner;
      slopes[tap] = distance < 0 ? fall : -fall;
    }
  }
};

// `correlations` are the 5 x 5 sums around the position nearest to `start`, in row order. Returns
// `start` itself if the steps stray by a pixel or do not settle.
template <class Real>
Xy<Real> refined_shift(const Xy<Real>& start, const Search& search, const Xy<Real>* correlations) {
  constexpr int max_steps = 8;
  constexpr Real settled = 1e-3F;  // The error after a step is about the square of its length.
  const Xy<int> position = nearest_position(start, search);
  const Xy<Real> whole = Xy<Real>{static_cast<Real>(position.x), static_cast<Real>(position.y)} -
                         search.middle<Real>();
  Xy<Real> offset = start - whole;
  for (int steps = 0; steps < max_steps; ++steps) {
    const SplineWeights<Real> across(offset.x);
    const SplineWeights<Real> down(offset.y);
    Xy<Real> residual{};
    Xy<Real> by_x{};
    Xy<Real> by_y{};
    for (int i = 0; i < spline_taps; ++i) {
      Xy<Real> value{};
      Xy<Real> slope{};
      for (int j = 0; j < spline_taps; ++j) {
        value = value + correlations[i * spline_taps + j] * across.values[j];
        slope = slope + correlations[i * spline_taps + j] * across.slopes[j];
      }
      residual = residual + value * down.values[i];
      by_x = by_x + slope * down.values[i];
      by_y = by_y + value * down.slopes[i];
    }
    // An axis with one position has no equation.
    const Xy<Real> scale{search.cols > 1 ? 1 / by_x.x : 0, search.rows > 1 ? 1 / by_y.y : 0};
    const Xy<Real> step = solve_jointly<Real>({residual.x * scale.x, residual.y * scale.y},
                                              {by_y.x * scale.x, by_x.y * scale.y});
    offset = offset - step;
    if (scale.x < 0 || scale.y < 0 || !is_within_a_pixel(offset)) break;
    if (step.squared() < settled * settled) return whole + offset;
  }
  return start;
}

}  // namespace tilewise::portable
