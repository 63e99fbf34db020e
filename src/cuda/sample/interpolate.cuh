// The value of an extended image between its pixels.
#pragma once

#include "core/portable/spline.hpp"
#include "cuda/sample/coordinates.cuh"

namespace tilewise::device {

// Positions from here on are moved closer before they become ints.
inline constexpr float far_away = 0x1p29F;

// False for NaN.
template <class Coordinate>
TILEWISE_DEVICE bool is_near(const Point<Coordinate>& point) {
  return fabs(point.x) < far_away && fabs(point.y) < far_away;
}

template <auto shape, int interpolation = shape.interpolation>
struct Interpolator {
  using Real = TypeOf<shape.real>;
  static constexpr int taps = smaller(1 << interpolation, 4);

  // Along one axis: the first pixel that a sample reads, and how far the position lies beyond the
  // pixel at or before it.
  struct Span {
    int first;
    Real fraction;
    bool is_whole;
  };

  // The position is nearer than `far_away`.
  template <class Coordinate>
  TILEWISE_DEVICE static Span span_at(Coordinate position) {
    int whole = 0;
    const Coordinate fraction = position - round_down(position, whole);
    if constexpr (taps == 1) return {whole + (fraction >= Coordinate{0.5}), 0, true};
    return {whole - (taps / 2 - 1), static_cast<Real>(fraction), static_cast<Real>(fraction) == 0};
  }

  template <class Coordinate>
  TILEWISE_DEVICE static Point<Span> spans_at(const Point<Coordinate>& point) {
    return {span_at(point.x), span_at(point.y)};
  }

  // A nudge is too small to show in float32.
  TILEWISE_DEVICE static Point<Span> spans_at(const NudgedPoint& point) {
    const auto along = [](double position, double nudge) {
      Span span = span_at(position);
      span.is_whole = span.fraction <= (is_same<Real, float> ? static_cast<Real>(twice(nudge))
                                                             : static_cast<Real>(2 * nudge));
      if constexpr (is_same<Real, double>) span.fraction -= nudge;
      return span;
    };
    return {along(point.x, point.nudge.x), along(point.y, point.nudge.y)};
  }

  TILEWISE_DEVICE static bool meets_image(const Span& x, const Span& y, int rows, int cols) {
    return is_inside(x.first + taps - 1, cols + taps - 1) &&
           is_inside(y.first + taps - 1, rows + taps - 1);
  }

  // Whether a sample reads only fill. Its weights may not add up to exactly 1, so it is not
  // blended.
  TILEWISE_DEVICE static bool is_all_fill(const Span& x, const Span& y, int rows, int cols) {
    return shape.boundary == boundaries::constant && !meets_image(x, y, rows, cols);
  }

  // `tap(i, j)` is the pixel at (y.first + i, x.first + j).
  template <class Tap>
  TILEWISE_DEVICE static Real blend(const Span& x, const Span& y, const Tap& tap) {
    return blend_axis(y, [&](int i) { return blend_axis(x, [&](int j) { return tap(i, j); }); });
  }

  // Finds the taps of a point, and calls `use(sample)`. That may call `sample(row_at)` for any
  // number of images, whose pixels are `row_at(row)(col)` and are read inside the image only.
  template <bool known_near = false, class Position, class Use>
  TILEWISE_DEVICE static void prepare(Position point, int rows, int cols, Real fill,
                                      const Use& use) {
    if (!known_near && !is_near(point)) {
      point.x = bring_near(point.x, cols);
      point.y = bring_near(point.y, rows);
      if (point.x != point.x || point.y != point.y) {
        return use([](const auto&) { return not_a_number<Real>(); });
      }
    }
    const Point<Span> spans = spans_at(point);
    const Span& x = spans.x;
    const Span& y = spans.y;
    if (is_all_fill(x, y, rows, cols)) return use([fill](const auto&) { return fill; });
    if constexpr (has_fill(shape.boundary)) {
      use([&](const auto& row_at) {
        return blend(x, y, [&](int i, int j) {
          const bool inside = is_inside(y.first + i, rows) && is_inside(x.first + j, cols);
          return inside ? row_at(y.first + i)(x.first + j)
                        : (shape.boundary == boundaries::zero ? 0 : fill);
        });
      });
    } else {
      int source_rows[taps];
      int source_cols[taps];
      extend(y.first, rows, source_rows);
      extend(x.first, cols, source_cols);
      use([&](const auto& row_at) {
        return blend(x, y, [&](int i, int j) { return row_at(source_rows[i])(source_cols[j]); });
      });
    }
  }

  template <bool known_near = false, class Position, class RowAt>
  TILEWISE_DEVICE static Real sample(const Position& point, int rows, int cols, Real fill,
                                     const RowAt& row_at) {
    Real value = 0;
    prepare<known_near>(point, rows, cols, fill, [&](const auto& take) { value = take(row_at); });
    return value;
  }

 private:
  // A whole position takes its pixel as it is, so that a neighbour's NaN cannot come in through a
  // weight of zero.
  template <class Tap>
  TILEWISE_DEVICE static Real blend_axis(const Span& span, const Tap& tap) {
    if constexpr (taps == 1) return tap(0);
    const Real f = span.fraction;
    const Real g = 1 - f;
    const Real own = tap(taps / 2 - 1);
    Real sum = 0;
    if constexpr (interpolation == interpolations::spline) {
      // These are coefficients, which count at a whole position too. A constant stays exact.
      Real weights[4];
      portable::spline_weights(f, weights);
      return own + (weights[0] * (tap(0) - own) + weights[2] * (tap(2) - own) +
                    weights[3] * (tap(3) - own));
    } else if constexpr (taps == 2) {
      sum = g * own + f * tap(1);
    } else if constexpr (taps == 4) {
      // Keys' weights in factors, which keep the small ones accurate.
      const Real outer = Real{-0.5} * f * g;
      sum = outer * g * tap(0) + g * (1 + f * (1 - Real{1.5} * f)) * own +
            f * (1 + g * (1 - Real{1.5} * g)) * tap(2) + outer * f * tap(3);
    }
    return span.is_whole ? own : sum;
  }

  // Finds the pixels of consecutive indices with one division between them.
  TILEWISE_DEVICE static void extend(int first, int size, int (&sources)[taps]) {
    if constexpr (shape.boundary == boundaries::nearest) {
      TILEWISE_UNROLL
      for (int i = 0; i < taps; ++i) sources[i] = smaller(larger(first + i, 0), size - 1);
    } else {
      // Whole periods make the index positive, and a remainder without a sign is cheaper.
      const unsigned period = period_of(size, boundary_of(shape.boundary));
      const unsigned phase =
          (first + round_up(static_cast<unsigned>(2 * far_away), period)) % period;
      TILEWISE_UNROLL
      for (int i = 0; i < taps; ++i) {
        // As unsigned, the index less a period is the smaller one only once it has passed the
        // period.
        const unsigned index = phase + i;
        sources[i] = pixel_at_phase(
            static_cast<int>(size < taps ? index % period : smaller(index, index - period)), size,
            boundary_of(shape.boundary));
      }
    }
  }

  // A position within an int's range that samples the same value, or NaN.
  template <class Coordinate>
  TILEWISE_COLD static Coordinate bring_near(Coordinate position, int size) {
    if (!(fabs(position) >= far_away)) return position;
    if constexpr (has_fill(shape.boundary) || shape.boundary == boundaries::nearest) {
      // Beyond the largest image, and still an int.
      const Coordinate limit = 3 * far_away;
      return position < 0 ? -far_away : smaller(position, limit);
    } else {
      const double period = period_of(size, boundary_of(shape.boundary));
      const double rest = fmod(static_cast<double>(position), period);
      return static_cast<Coordinate>(rest < 0 ? rest + period : rest);
    }
  }
};

}  // namespace tilewise::device
