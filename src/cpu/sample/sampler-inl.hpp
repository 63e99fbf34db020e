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
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <optional>
#include <type_traits>

#include "core/portable/boundary.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/sample/affine-inl.hpp"
#include "cpu/sample/interpolate-inl.hpp"
#include "cpu/sample/patch.hpp"
#include "cpu/sample/split-inl.hpp"
#include "cpu/simd/load.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

inline constexpr std::int64_t max_tile_points = 1024;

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
        taps_(interpolation == Interpolation::nearest  ? 1
              : interpolation == Interpolation::linear ? 2
                                                       : 4),
        index_(capacity),
        fraction_x_(capacity),
        fraction_y_(capacity),
        staged_(max_staged_pixels) {}

  // For the positions of a portable::Warp.
  void set_nudge(const portable::Xy<double>& nudge) {
    nudge_ = {static_cast<Real>(nudge.x), static_cast<Real>(nudge.y)};
  }

  template <class Positions>
  void sample(std::int64_t item, const Positions& positions, const Bounds& bounds,
              const Destination<Real>& to) const {
    const std::int64_t offset = batch_.offset(images_.batch_strides, item);
    const Bounds near{clamped(bounds.x, images_.cols), clamped(bounds.y, images_.rows)};
    const bool only_nan = bounds.x.low > bounds.x.high || bounds.y.low > bounds.y.high;
    if (only_nan || (!bounds.has_nan && only_fill(near))) {
      const Real value =
          only_nan ? std::numeric_limits<Real>::quiet_NaN() : fill_as<Real>(extension_);
      for (std::int64_t y = 0; y < to.size.rows; ++y)
        std::fill_n(to.out + y * to.out_stride, to.size.cols, value);
      return;
    }
    using Position = hn::TFromD<typename Positions::Tag>;
    const std::optional<Window> window =
        can_locate<Position>(near) ? open_any_window(offset, rect_round(near), to.points())
                                   : std::nullopt;
    if (!window) {
      sample_patches(offset, positions, to);
      return;
    }
    const bool is_clamped = near.x != bounds.x || near.y != bounds.y;
    const Care care = bounds.has_nan || (is_clamped && fill_would_round()) ? Care::full
                      : is_clamped                                         ? Care::clamp
                                                                           : Care::none;
    const Locator<Real> locator{near,
                                *window,
                                extension_.boundary,
                                index_.data(),
                                fraction_x_.data(),
                                fraction_y_.data(),
                                next_image(item)};
    locator.locate(positions, to.points(), care, taps_ == 1);
    blend(*window, to);
  }

  // Samples `tile` moved by `shift`, if that needs no position of each point's own.
  [[nodiscard]] bool sample_shifted(std::int64_t item, const Rect& tile,
                                    const portable::Xy<double>& shift,
                                    const Destination<Real>& to) const {
    const auto [x, y] = shift;
    if (!(std::abs(x) + std::abs(y) < 0x1p52)) return false;
    const Split col = split(taps_, x, floor_of(x));
    const Split row = split(taps_, y, floor_of(y));
    const Rect rect{tile.top + row.first_tap, tile.left + col.first_tap, tile.rows + taps_ - 1,
                    tile.cols + taps_ - 1};
    if (fill_would_round() && !is_inside(rect)) return false;
    const std::optional<Window> window =
        open_window(batch_.offset(images_.batch_strides, item), rect, to.points());
    if (!window) return false;
    with_taps([&](auto taps) HWY_ATTR {
      interpolate_shifted<taps()>(
          window->as<Real>(), window->stride,
          {static_cast<Real>(col.fraction), static_cast<Real>(row.fraction)}, nudge_, to.size,
          to.out, to.out_stride);
    });
    return true;
  }

 private:
  static constexpr std::int64_t capacity = max_tile_points + full_lanes<float>;
  static constexpr std::int64_t max_staged_pixels = 32 * capacity;

  // A small image is one tile, and the next tile's pixels are the next item's.
  [[nodiscard]] Upcoming next_image(std::int64_t item) const {
    const bool small = images_.pixels() <= 2 * max_tile_points && item + 1 < batch_.count();
    Upcoming image(images_, batch_.offset(images_.batch_strides, small ? item + 1 : item));
    if (!small) image.col_bytes = 0;
    return image;
  }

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

  [[nodiscard]] bool fill_would_round() const {
    return extension_.boundary == Boundary::constant && extension_.fill != 0;
  }

  static std::int64_t floor_of(double position) {
    return static_cast<std::int64_t>(std::floor(position));
  }

  // The pixels that points within the bounds may tap.
  [[nodiscard]] Rect rect_round(const Bounds& near) const {
    const std::int64_t span = std::max(taps_, 2);  // The nearest pixel may be the next one.
    return {.top = floor_of(near.y.low) - taps_before(taps_),
            .left = floor_of(near.x.low) - taps_before(taps_),
            .rows = floor_of(near.y.high) - floor_of(near.y.low) + span,
            .cols = floor_of(near.x.high) - floor_of(near.x.low) + span};
  }

  [[nodiscard]] bool is_inside(const Rect& rect) const {
    return rect.top >= 0 && rect.top + rect.rows <= images_.rows && rect.left >= 0 &&
           rect.left + rect.cols <= images_.cols;
  }

  [[nodiscard]] bool can_index(const Rect& rect) const {
    return is_inside(rect) && images_.col_stride == 1 &&
           rect.rows * std::abs(images_.row_stride) + rect.cols <=
               std::numeric_limits<std::int32_t>::max();
  }

  [[nodiscard]] Window in_place(std::int64_t offset, const Rect& rect) const {
    offset += rect.top * images_.row_stride + rect.left;
    return {static_cast<const std::byte*>(images_.data) + offset * size_of(images_.dtype),
            images_.row_stride, images_.dtype};
  }

  // A window of Real. Gives nothing if staging would cost more than a patch for each point.
  [[nodiscard]] std::optional<Window> open_window(std::int64_t offset, const Rect& rect,
                                                  std::int64_t points) const {
    if (images_.dtype == dtype_of<Real>() && can_index(rect)) return in_place(offset, rect);
    if (rect.rows * rect.cols > std::min(max_staged_pixels, 32 * points + 1024))
      return std::nullopt;
    load_rect(images_, offset, rect, extension_, staged_.data(), rect.cols);
    return Window{staged_.data(), rect.cols, dtype_of<Real>()};
  }

  // Shrinking an image skips most of its pixels, so narrow ones are not converted beforehand.
  [[nodiscard]] std::optional<Window> open_any_window(std::int64_t offset, const Rect& rect,
                                                      std::int64_t points) const {
    constexpr std::int64_t min_pixels_a_point = 4;
    const DType dtype = images_.dtype;
    const bool is_narrow = dtype == DType::uint8 || dtype == DType::uint16 || dtype == DType::int16;
    if (std::is_same_v<Real, float> && taps_ == 2 && is_narrow &&
        rect.rows * rect.cols > min_pixels_a_point * points) {
      // Two taps are read as four bytes.
      const std::int64_t spare_cols = dtype == DType::uint8 ? 2 : 0;
      if (can_index({rect.top, rect.left, rect.rows, rect.cols + spare_cols}))
        return in_place(offset, rect);
    }
    return open_window(offset, rect, points);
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
    blend({staged_.data(), taps_, dtype_of<Real>()}, to);
  }

  void blend(const Window& window, const Destination<Real>& to) const {
    std::fill_n(&index_[to.points()], full_lanes<Real>, 0);
    const auto blend_as = [&]<int Taps, class Pixel>(std::integral_constant<int, Taps>,
                                                     Pixel) HWY_ATTR {
      const Located<Real, Pixel> points{
          window.as<Pixel>(), window.stride,   index_.data(), fraction_x_.data(),
          fraction_y_.data(), to.point_stride, nudge_};
      interpolate<Taps>(points, to.size, to.out, to.out_stride);
    };
    if constexpr (std::is_same_v<Real, float>) {
      constexpr std::integral_constant<int, 2> linear;
      if (window.dtype == DType::uint8) return blend_as(linear, std::uint8_t{});
      if (window.dtype == DType::uint16) return blend_as(linear, std::uint16_t{});
      if (window.dtype == DType::int16) return blend_as(linear, std::int16_t{});
    }
    with_taps([&](auto taps) HWY_ATTR { blend_as(taps, Real{}); });
  }

  template <class Visitor>
  void with_taps(const Visitor& visitor) const {
    switch (taps_) {
      case 1:
        return visitor(std::integral_constant<int, 1>());
      case 2:
        return visitor(std::integral_constant<int, 2>());
      default:
        return visitor(std::integral_constant<int, 4>());
    }
  }

  const Batch& batch_;
  const Operand& images_;
  Extension extension_;
  int taps_;
  portable::Xy<Real> nudge_{};
  Scratch<std::int32_t> index_;
  Scratch<Real> fraction_x_;
  Scratch<Real> fraction_y_;
  Scratch<Real> staged_;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
