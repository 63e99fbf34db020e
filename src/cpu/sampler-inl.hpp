// Sampling an image at one tile's worth of positions. Included once for each target.
#if defined(TILEWISE_CPU_SAMPLER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_SAMPLER_INL
#undef TILEWISE_CPU_SAMPLER_INL
#else
#define TILEWISE_CPU_SAMPLER_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <optional>
#include <type_traits>

#include "core/boundary.hpp"
#include "cpu/affine-inl.hpp"
#include "cpu/interpolate-inl.hpp"
#include "cpu/load.hpp"
#include "cpu/patch.hpp"
#include "cpu/scratch.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

inline constexpr std::int64_t max_tile_points = 1024;

struct Interval {
  double low;
  double high;

  bool operator==(const Interval&) const = default;
};

// Holds all of a tile's positions that are not NaN.
struct Bounds {
  Interval x;
  Interval y;
  bool has_nan = false;
};

// Where a tile's samples go. Its positions are in row-major order, `point_stride` to a row.
template <class Real>
struct Destination {
  Size size;
  std::int64_t point_stride;
  Real* out;
  std::int64_t out_stride;

  [[nodiscard]] std::int64_t points() const { return size.rows * point_stride; }
};

// `Positions` has a Tag of float or double, its Vector, and `get(first, x, y)`, which may be asked
// for whole vectors past the last point and still stays within the bounds.
template <class Real>
class Sampler {
 public:
  Sampler(const Batch& batch, const Operand& images, Interpolation interpolation,
          const Extension& extension)
      : batch_(batch),
        images_(images),
        extension_(extension),
        taps_(1 << static_cast<int>(interpolation)),
        index_(capacity),
        fraction_x_(capacity),
        fraction_y_(capacity),
        staged_(max_staged_pixels) {}

  template <class Positions>
  void sample(std::int64_t item, const Positions& positions, const Bounds& bounds,
              const Destination<Real>& to) const {
    const std::int64_t offset = batch_.offset(images_.batch_strides, item);
    const Bounds near{clamped(bounds.x, images_.cols), clamped(bounds.y, images_.rows)};
    if (!bounds.has_nan && only_fill(near)) {
      for (std::int64_t y = 0; y < to.size.rows; ++y) {
        std::fill_n(to.out + y * to.out_stride, to.size.cols, fill_as<Real>(extension_));
      }
      return;
    }
    using Position = hn::TFromD<typename Positions::Tag>;
    const std::optional<Window> window =
        has_fractions<Position>(near) ? open_window(offset, near, to.points()) : std::nullopt;
    if (!window) {
      sample_patches(offset, positions, to);
      return;
    }
    if (bounds.has_nan || near.x != bounds.x || near.y != bounds.y || taps_ == 1) {
      locate<true>(positions, near, *window, to.points());
    } else {
      locate<false>(positions, near, *window, to.points());
    }
    blend(window->pixels, window->stride, to);
  }

 private:
  static constexpr std::int64_t capacity = max_tile_points + full_lanes<float>;
  static constexpr std::int64_t max_staged_pixels = 32 * capacity;

  // A rectangle of the extended image with dense rows, in place or staged.
  struct Window {
    const Real* pixels;
    std::int64_t stride;
  };

  [[nodiscard]] Interval reach(std::int64_t size) const {
    return {-static_cast<double>(reach_of(taps_)), static_cast<double>(size - 1 + reach_of(taps_))};
  }

  // Unless the extension repeats, nothing changes beyond the image's reach.
  [[nodiscard]] Interval clamped(const Interval& positions, std::int64_t size) const {
    if (period_of(size, extension_.boundary) > 0) return positions;
    const auto [low, high] = reach(size);
    return {std::clamp(positions.low, low, high), std::clamp(positions.high, low, high)};
  }

  [[nodiscard]] bool only_fill(const Bounds& near) const {
    const auto misses = [&](const Interval& positions, std::int64_t size) HWY_ATTR {
      return positions.high <= reach(size).low || positions.low >= reach(size).high;
    };
    return extension_.boundary == Boundary::constant &&
           (misses(near.x, images_.cols) || misses(near.y, images_.rows));
  }

  // Whether the positions are so small that all whole numbers round them are exact, as Position and
  // as int32.
  template <class Position>
  static bool has_fractions(const Bounds& near) {
    constexpr double limit = std::is_same_v<Position, float> ? 0x1p23 : 0x1p30;
    const auto fits = [](const Interval& positions) HWY_ATTR {
      return -limit < positions.low && positions.low <= positions.high && positions.high < limit;
    };
    return fits(near.x) && fits(near.y);
  }

  [[nodiscard]] std::optional<Window> open_window(std::int64_t offset, const Bounds& near,
                                                  std::int64_t points) const {
    const auto whole = [](double position)
                           HWY_ATTR { return static_cast<std::int64_t>(std::floor(position)); };
    const std::int64_t span = std::max(taps_, 2);  // The nearest pixel may be the next one.
    const Rect rect{.top = whole(near.y.low) - taps_before(taps_),
                    .left = whole(near.x.low) - taps_before(taps_),
                    .rows = whole(near.y.high) - whole(near.y.low) + span,
                    .cols = whole(near.x.high) - whole(near.x.low) + span};
    const bool inside = rect.top >= 0 && rect.top + rect.rows <= images_.rows && rect.left >= 0 &&
                        rect.left + rect.cols <= images_.cols;
    if (inside && has_rows_of<Real>(images_) &&
        rect.rows * std::abs(images_.row_stride) + rect.cols <=
            std::numeric_limits<std::int32_t>::max()) {
      const auto* image = static_cast<const Real*>(images_.data) + offset;
      return Window{image + rect.top * images_.row_stride + rect.left, images_.row_stride};
    }
    if (rect.rows * rect.cols > std::min(max_staged_pixels, 64 * points)) return std::nullopt;
    load_rect(images_, offset, rect, extension_, staged_.data(), rect.cols);
    return Window{staged_.data(), rect.cols};
  }

  // Splits each position into an index into the window and fractions. Only with `Careful` may
  // positions be NaN or lie beyond `near`, or the interpolation be `nearest`.
  template <bool Careful, class Positions>
  HWY_NOINLINE void locate(Positions positions, const Bounds& near, const Window& window,
                           std::int64_t count) const {
    using D = typename Positions::Tag;
    using V = typename Positions::Vector;
    using Position = hn::TFromD<D>;
    const D d;
    const hn::Rebind<std::int32_t, D> di;
    const hn::Rebind<Real, D> dr;
    const auto set = [&](double value)
                         HWY_ATTR { return hn::Set(d, static_cast<Position>(value)); };
    const V low_x = set(near.x.low);
    const V low_y = set(near.y.low);
    const V high_x = set(near.x.high);
    const V high_y = set(near.y.high);
    const V left = hn::Floor(low_x);
    const V top = hn::Floor(low_y);
    const bool nearest = taps_ == 1;
    const bool constant = extension_.boundary == Boundary::constant;
    const std::int64_t stride = window.stride;
    std::int32_t* index = index_.data();
    Real* fraction_x = fraction_x_.data();
    Real* fraction_y = fraction_y_.data();

    for (std::int64_t i = 0; i < count; i += lanes_of<D>) {
      V x;
      V y;
      positions.get(i, x, y);
      V near_x = x;
      V near_y = y;
      if constexpr (Careful) {
        near_x = hn::IfThenElse(hn::Gt(x, low_x), hn::Min(x, high_x), low_x);
        near_y = hn::IfThenElse(hn::Gt(y, low_y), hn::Min(y, high_y), low_y);
      }
      V col = hn::Floor(near_x);
      V row = hn::Floor(near_y);
      V past_col = hn::Sub(near_x, col);
      V past_row = hn::Sub(near_y, row);
      if constexpr (Careful) {
        if (nearest) {
          col = hn::Add(col, hn::IfThenElseZero(hn::Ge(past_col, set(0.5)), set(1)));
          row = hn::Add(row, hn::IfThenElseZero(hn::Ge(past_row, set(0.5)), set(1)));
          past_col = past_row = hn::Zero(d);
        } else if (constant) {  // A blend of the fill with itself need not give the fill exactly.
          past_row = hn::IfThenElseZero(hn::And(hn::Eq(near_x, x), hn::Eq(near_y, y)), past_row);
          past_col = hn::IfThenElseZero(hn::And(hn::Eq(near_x, x), hn::Eq(near_y, y)), past_col);
        }
        past_row = hn::IfThenElse(hn::Or(hn::IsNaN(x), hn::IsNaN(y)), hn::NaN(d), past_row);
      }
      col = hn::Sub(col, left);
      row = hn::Sub(row, top);
      if constexpr (std::is_same_v<Position, float>) {
        const auto rows =
            hn::Mul(hn::NearestInt(row), hn::Set(di, static_cast<std::int32_t>(stride)));
        hn::Store(hn::Add(rows, hn::NearestInt(col)), di, index + i);
      } else {
        const V elements = hn::MulAdd(row, set(static_cast<double>(stride)), col);
        hn::Store(hn::DemoteTo(di, elements), di, index + i);
      }
      hn::Store(narrowed<Real>(past_col), dr, fraction_x + i);
      hn::Store(narrowed<Real>(past_row), dr, fraction_y + i);
    }
  }

  // For positions that are too scattered, or too large, for a window.
  template <class Positions>
  HWY_NOINLINE void sample_patches(std::int64_t offset, const Positions& positions,
                                   const Destination<Real>& to) const {
    const typename Positions::Tag d;
    const Scratch<double> all_x(capacity);
    const Scratch<double> all_y(capacity);
    const auto store = [&](auto values, double* doubles) HWY_ATTR {
      HWY_ALIGN hn::TFromD<decltype(d)> lanes[lanes_of<decltype(d)>];
      hn::Store(values, d, lanes);
      std::copy_n(lanes, lanes_of<decltype(d)>, doubles);
    };
    for (std::int64_t i = 0; i < to.points(); i += lanes_of<decltype(d)>) {
      typename Positions::Vector x;
      typename Positions::Vector y;
      positions.get(i, x, y);
      store(x, &all_x[i]);
      store(y, &all_y[i]);
    }
    load_patches({images_, offset, extension_, taps_, all_x.data(), all_y.data(), to.points()},
                 staged_.data(), fraction_x_.data(), fraction_y_.data());
    for (std::int32_t i = 0; i < to.points(); ++i) index_[i] = i * taps_ * taps_;
    blend(staged_.data(), taps_, to);
  }

  void blend(const Real* pixels, std::int64_t stride, const Destination<Real>& to) const {
    std::fill_n(&index_[to.points()], full_lanes<Real>, 0);
    const Located<Real> points{
        pixels, stride, index_.data(), fraction_x_.data(), fraction_y_.data(), to.point_stride};
    switch (taps_) {
      case 1:
        return interpolate<1>(points, to.size, to.out, to.out_stride);
      case 2:
        return interpolate<2>(points, to.size, to.out, to.out_stride);
      default:
        return interpolate<4>(points, to.size, to.out, to.out_stride);
    }
  }

  const Batch& batch_;
  const Operand& images_;
  Extension extension_;
  int taps_;
  Scratch<std::int32_t> index_;
  Scratch<Real> fraction_x_;
  Scratch<Real> fraction_y_;
  Scratch<Real> staged_;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
