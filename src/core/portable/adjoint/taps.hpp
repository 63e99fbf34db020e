// The pixels that a sample reads, with their weights and the weights' slopes.
#pragma once

#include "core/portable/boundary.hpp"
#include "core/portable/perspective.hpp"
#include "core/portable/spline.hpp"

namespace tilewise::portable {

constexpr int tap_count(Interpolation interpolation) {
  if (interpolation == Interpolation::nearest) return 1;
  return interpolation == Interpolation::linear ? 2 : 4;
}

// Calls `body(place)` for each place in [first, end) of an extended axis at which a pixel stands.
template <class Index, class Body>
TILEWISE_INLINE void for_each_place(Index pixel, Index size, Boundary boundary, Index first,
                                    Index end, const Body& body) {
  if (boundary == Boundary::constant) return body(pixel);
  const Index period = period_of(size, boundary);
  if (period == 0) {
    if (pixel > 0) first = larger(first, pixel);
    if (pixel < size - 1) end = smaller(end, pixel + 1);
  }
  const Index twin = period - pixel - (boundary == Boundary::reflect ? 1 : 0);
  const bool has_twin = period > size && twin != pixel && twin != period;
  TILEWISE_ROLLED
  for (int i = 0; i < (has_twin ? 2 : 1); ++i) {
    const Index phase = i == 0 ? pixel : twin;
    Index place = first + (period == 0 ? 0 : extended_index(phase - first, period, Boundary::wrap));
    TILEWISE_ROLLED
    for (; place < end; place += larger(period, 1)) body(place);
  }
}

// A position that has been raised by a `nudge`, as those of a Warp are.
struct Sample {
  Xy<double> position;
  Xy<double> nudge;
};

// A warp's matrix as the derivatives use it. It is all doubles, so that an array can hold it.
struct alignas(16) Mapping {
  static constexpr int doubles = 20;

  Affine matrix;  // From the result to the image.
  Affine back;    // Its inverse, unless it is a homography.
  AffineRow last;
  Xy<double> nudge;
  double horizon;
  double scale;  // Of this matrix against the given one, or against its inverse.
  double unused;

  template <bool is_perspective>
  [[nodiscard]] Sample at(double x, double y) const {
    if constexpr (!is_perspective) return {matrix.at(x, y), nudge};
    const Perspective homography{{matrix, last}, nudge.x, horizon};
    if (homography.is_at_infinity(x, y)) return {{nan(""), nan("")}, nudge};
    return {homography.at(x, y), nudge};
  }

  // The gradient by the matrix's product with (x, y, 1), from that by the position.
  template <bool is_perspective, class Real>
  void pull_back(double x, double y, const Sample& sample, const Xy<Real>& gradient,
                 Real (&product)[3]) const {
    const Real factor = is_perspective ? 1 / static_cast<Real>(last.at(x, y)) : 1;
    product[0] = gradient.x * factor;
    product[1] = gradient.y * factor;
    product[2] = is_perspective ? -(product[0] * static_cast<Real>(sample.position.x) +
                                    product[1] * static_cast<Real>(sample.position.y))
                                : 0;
  }

  // How the position moves as the matrix does.
  [[nodiscard]] Xy<double> push_forward(double x, double y, const Sample& sample,
                                        const Projective& change) const {
    const Xy<double> product = change.affine.at(x, y);
    return (product - sample.position * change.last.at(x, y)) * (1 / last.at(x, y));
  }
};
static_assert(sizeof(Mapping) == Mapping::doubles * sizeof(double));

// Along one axis.
template <class Real, int count>
struct AxisTaps {
  int first;          // In the extended axis.
  int pixels[count];  // -1 for the fill.
  Real weights[count];
  Real slopes[count];

  TILEWISE_INLINE void weigh(Real f, bool is_spline) {
    const Real g = 1 - f;
    if constexpr (count == 1) {
      weights[0] = 1;
      slopes[0] = 0;
    } else if constexpr (count == 2) {
      weights[0] = g;
      weights[1] = f;
      slopes[0] = -1;
      slopes[1] = 1;
    } else if (is_spline) {
      spline_weights(f, weights);
      spline_slopes(f, slopes);
    } else {
      weights[0] = Real{-0.5} * f * g * g;
      weights[1] = g * (1 + f * (1 - Real{1.5} * f));
      weights[2] = f * (1 + g * (1 - Real{1.5} * g));
      weights[3] = Real{-0.5} * f * f * g;
      slopes[0] = g * (1 - Real{1.5} * g);
      slopes[1] = f * (Real{4.5} * f - 5);
      slopes[2] = g * (5 - Real{4.5} * g);
      slopes[3] = f * (Real{1.5} * f - 1);
    }
  }

  // False if the position is NaN, or stands for it.
  TILEWISE_INLINE bool find(double position, double nudge, int size, Boundary boundary,
                            bool is_spline) {
    if (!(fabs(position) < 0x1p30)) {
      const int period = period_of(size, boundary);
      position = period != 0 ? fmod(position, static_cast<double>(period)) : position;
      if (position != position) return false;
      if (period == 0) position = position < 0 ? -count : smaller(position, size + 4.0);
      if (position >= 0x1p30 && period != 0) position -= period;
      if (position < -0x1p30) position += period;
    }
    int whole = static_cast<int>(position);
    whole -= position < whole ? 1 : 0;
    const double fraction = position - whole;
    first = count == 1 ? whole + (fraction >= 0.5 ? 1 : 0) : whole - (count / 2 - 1);
    weigh(fraction <= 2 * nudge ? 0 : static_cast<Real>(fraction - nudge), is_spline);
    TILEWISE_UNROLL
    for (int i = 0; i < count; ++i) pixels[i] = extended_index(first + i, size, boundary);
    return true;
  }
};

// What is sampled: images, or the coefficients of their spline.
struct Sampled {
  Xy<int> size;
  int origin;  // Both coordinates of the first pixel.
};

template <class Real, int count>
struct SampleTaps {
  AxisTaps<Real, count> x;
  AxisTaps<Real, count> y;

  TILEWISE_INLINE bool find(const Sample& sample, const Sampled& image, Boundary boundary,
                            bool is_spline) {
    const Xy<double>& at = sample.position;
    return x.find(at.x - image.origin, sample.nudge.x, image.size.x, boundary, is_spline) &&
           y.find(at.y - image.origin, sample.nudge.y, image.size.y, boundary, is_spline);
  }

  [[nodiscard]] bool is_inside(int i, int j) const { return (y.pixels[i] | x.pixels[j]) >= 0; }

  // The sample's derivatives by x and y. `tap(i, j)` is the value at y.pixels[i] and x.pixels[j].
  template <class Tap>
  [[nodiscard]] TILEWISE_INLINE Xy<Real> slopes(const Tap& tap) const {
    // The slopes add up to 0, so one pixel can come off all. A flat image then has exactly none.
    const Real own = tap(0, 0);
    Xy<Real> sum{0, 0};
    TILEWISE_UNROLL
    for (int i = 0; i < count; ++i) {
      Real value = 0;
      Real slope = 0;
      TILEWISE_UNROLL
      for (int j = i == 0 ? 1 : 0; j < count; ++j) {
        const Real pixel = tap(i, j) - own;
        value += x.weights[j] * pixel;
        slope += x.slopes[j] * pixel;
      }
      sum.x += y.weights[i] * slope;
      sum.y += y.slopes[i] * value;
    }
    return sum;
  }
};

// The change of a sample that moves. Without a slope there is none, wherever it goes.
template <class Real>
Real along(const Xy<Real>& slopes, const Xy<double>& move) {
  if (slopes.x == 0 && slopes.y == 0) return 0;
  return slopes.x * static_cast<Real>(move.x) + slopes.y * static_cast<Real>(move.y);
}

}  // namespace tilewise::portable
