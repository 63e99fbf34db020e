// The weights of `resize` along one axis. Places are counted in whole numbers, so a weight that is
// 0 in exact arithmetic is 0, and both devices take the same pixels.
#pragma once

#include "core/portable/arithmetic.hpp"
#include "tilewise/enums.hpp"

namespace tilewise::portable {

// The pixels that one output reads.
struct Taps {
  int first;
  int count;
};

// In units of 1 / (2 outputs) of a pixel, pixel x has its centre at (2 x + 1) outputs, and output i
// at (2 i + 1) pixels.
struct ResizeAxis {
  int pixels = 1;
  int outputs = 1;
  Interpolation interpolation = Interpolation::linear;  // Any but `spline`.
  bool antialias = true;

  // The distance at which `linear` ends.
  [[nodiscard]] constexpr Long unit() const {
    return 2 * Long{antialias ? larger(pixels, outputs) : outputs};
  }

  // Weights are 0 from this distance on.
  [[nodiscard]] constexpr Long reach() const {
    if (interpolation == Interpolation::area) return Long{pixels} + outputs;
    return interpolation == Interpolation::cubic ? 2 * unit() : unit();
  }

  // No output reads more pixels.
  [[nodiscard]] constexpr int most_taps() const {
    if (interpolation == Interpolation::nearest || pixels == outputs) return 1;
    return static_cast<int>(smaller(divide_up(reach(), outputs), pixels));
  }

  // Neither end moves back from one output to the next. Of `cubic`, some may have a weight of 0.
  [[nodiscard]] constexpr Taps taps(int output) const {
    if (pixels == outputs) return {output, 1};
    const Long centre = (2 * Long{output} + 1) * pixels;
    const Long step = 2 * Long{outputs};
    if (interpolation == Interpolation::nearest) return {static_cast<int>(centre / step), 1};
    const Long first = larger(centre - reach() + outputs, 0) / step;
    const Long end = smaller((centre + reach() + outputs - 1) / step, pixels);
    return {static_cast<int>(first), static_cast<int>(end - first)};
  }

  // Of one of those pixels, before an output's weights are divided by their sum.
  template <class Real>
  [[nodiscard]] constexpr Real weight(int output, int pixel) const {
    if (interpolation == Interpolation::nearest) return 1;
    const Long offset = (2 * Long{pixel} + 1) * outputs - (2 * Long{output} + 1) * pixels;
    const Long distance = offset < 0 ? -offset : offset;
    if (interpolation == Interpolation::area) {
      return static_cast<Real>(smaller(reach() - distance, 2 * Long{smaller(pixels, outputs)}));
    }
    // Keys' polynomials in factors, which keep the small weights accurate.
    const Real scale = 1 / static_cast<Real>(unit());
    const Real to_one = static_cast<Real>(unit() - distance) * scale;
    if (interpolation == Interpolation::linear) return to_one;
    const Real t = static_cast<Real>(distance) * scale;
    if (distance < unit()) return to_one * (1 + t * (1 - Real{1.5} * t));
    const Real to_two = static_cast<Real>(2 * unit() - distance) * scale;
    return Real{0.5} * to_one * to_two * to_two;
  }
};

}  // namespace tilewise::portable
