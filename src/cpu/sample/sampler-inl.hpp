// Sampling an image's colours at one tile's worth of positions. Included once for each target.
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
#include <cstring>
#include <limits>
#include <optional>
#include <type_traits>

#include "core/portable/boundary.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/sample/affine-inl.hpp"
#include "cpu/sample/canvas.hpp"
#include "cpu/sample/interpolate-inl.hpp"
#include "cpu/sample/interpolate_bytes-inl.hpp"
#include "cpu/sample/patch.hpp"
#include "cpu/sample/selection.hpp"
#include "cpu/sample/split-inl.hpp"
#include "cpu/sample/windows-inl.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/simd/row_loader-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// `Positions` has a Tag of float or double, its Vector, and `get(first, x, y)`, which may be asked
// for whole vectors past the last point and still stays within the bounds.
template <class Real>
class Sampler {
 public:
  explicit Sampler(const Sampling& sampling)
      : sampling_(sampling),
        batch_(sampling.colours.items),
        images_(sampling.source()),
        extension_(sampling.extension),
        taps_(sampling.interpolation == Interpolation::nearest  ? 1
              : sampling.interpolation == Interpolation::linear ? 2
                                                                : 4),
        has_bytes_(taps_ == 2 && (sampling.result.channels == 3 || sampling.result.channels == 4) &&
                   has_rows_of_bytes(images_, sampling.result.channels, extension_)),
        copier_(copier_for(sampling)),
        canvas_(sampling),
        index_(capacity),
        fraction_x_(capacity),
        fraction_y_(capacity),
        opener_(sampling) {}

  // For the positions of a portable::Warp.
  void set_nudge(const portable::Xy<double>& nudge) {
    nudge_ = {static_cast<Real>(nudge.x), static_cast<Real>(nudge.y)};
  }

  template <class Positions>
  void sample(const Positions& positions, const Bounds& bounds, const Destination& to,
              const Exceptions& exceptions = {}) const {
    const Bounds near{clamped(bounds.x, images_.cols), clamped(bounds.y, images_.rows)};
    const bool only_nan = bounds.x.low > bounds.x.high || bounds.y.low > bounds.y.high;
    if (only_nan || (!bounds.has_nan && only_fill(near))) {
      return fill(only_nan ? std::numeric_limits<Real>::quiet_NaN() : fill_as<Real>(extension_), to,
                  exceptions);
    }
    if (!can_locate<hn::TFromD<typename Positions::Tag>>(near))
      return sample_patches(positions, to, exceptions);
    const Rect rect = rect_round(near);
    const std::int64_t offset = offset_of(to);
    std::optional<Window> window;
    if (!bounds.has_nan && exceptions.empty()) {
      if (has_bytes_) window = opener_.open_bytes(offset, rect);
      if (copier_ != nullptr) window = opener_.open_unconverted(offset, rect);
    }
    const bool is_copied = copier_ != nullptr && window;
    if (!window) window = opener_.open_any_window(offset, rect, to.points());
    if (!window) return sample_patches(positions, to, exceptions);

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
                                next_image(to.item)};
    locator.locate(positions, to.points(), care, taps_ == 1);
    std::fill_n(&index_[to.points()], full_lanes<Real>, 0);
    if (is_copied) return copy_colours(*window, rect, to);
    if (window->channels > 1) return blend_bytes(*window, to);
    blend_colours(*window, rect, to, exceptions);
  }

  // Samples `tile` moved by `shift`, if that needs no position of each point's own.
  [[nodiscard]] bool sample_shifted(const Rect& tile, const portable::Xy<double>& shift,
                                    const Destination& to) const {
    const auto [x, y] = shift;
    if (has_bytes_ || (copier_ != nullptr && sampling_.result.channels > 1) ||
        !(std::abs(x) + std::abs(y) < 0x1p52))
      return false;
    const Split col = split(taps_, x, floor_of(x));
    const Split row = split(taps_, y, floor_of(y));
    const Rect rect{tile.top + row.first_tap, tile.left + col.first_tap, tile.rows + taps_ - 1,
                    tile.cols + taps_ - 1};
    if (fill_would_round() && !opener_.is_inside(rect)) return false;
    const std::optional<Window> first = opener_.open_window(offset_of(to), rect, to.points());
    if (!first) return false;
    paint_windows(*first, rect, to,
                  [&](const Window& window, Real* out, std::int64_t stride) HWY_ATTR {
                    with_taps([&](auto taps) HWY_ATTR {
                      interpolate_shifted<taps()>(
                          window.as<Real>(), window.stride,
                          {static_cast<Real>(col.fraction), static_cast<Real>(row.fraction)},
                          nudge_, to.size, out, stride);
                    });
                  });
    return true;
  }

  // Samples the tile from `corner` on by a matrix that keeps the axes, unless that skips many rows.
  [[nodiscard]] bool sample_scaled(const portable::Affine& matrix, const portable::Xy<int>& corner,
                                   const Destination& to) const {
    const auto [rows, cols] = to.size;
    // Positions are rounded and clamped as in `sample`, since bands cut other tiles.
    const auto at = [&](const portable::AffineRow& row, std::int64_t x, std::int64_t y) HWY_ATTR {
      const auto set = [](std::int64_t whole) HWY_ATTR {
        return hn::Set(AffinePositions::Tag(), static_cast<double>(whole));
      };
      return hn::GetLane(AffinePositions::Axis(row).at(set(corner.x + x), set(corner.y + y)));
    };
    const auto between = [](double a, double b) { return a < b ? Interval{a, b} : Interval{b, a}; };
    const Bounds bounds{between(at(matrix.x, 0, 0), at(matrix.x, cols - 1, 0)),
                        between(at(matrix.y, 0, 0), at(matrix.y, 0, rows - 1))};
    if (has_bytes_ || taps_ == 1 || !can_locate<double>(bounds) || only_fill(bounds)) return false;
    const Bounds near{clamped(bounds.x, images_.cols), clamped(bounds.y, images_.rows)};
    const Rect rect = rect_round(near);
    if (rect.rows > 2 * rows + taps_ || (fill_would_round() && !opener_.is_inside(rect)))
      return false;
    const std::optional<Window> first = opener_.open_window(offset_of(to), rect, to.points());
    if (!first) return false;

    const Scratch<std::int32_t> tops(rows);
    const auto locate = [&](double position, std::int64_t origin, std::int32_t& index,
                            Real& fraction) HWY_ATTR {
      const Split parts = split(taps_, position, floor_of(position));
      index = static_cast<std::int32_t>(parts.first_tap - origin);
      fraction = static_cast<Real>(parts.fraction);
    };
    for (std::int64_t x = 0; x < cols; ++x)
      locate(std::clamp(at(matrix.x, x, 0), near.x.low, near.x.high), rect.left, index_[x],
             fraction_x_[x]);
    for (std::int64_t y = 0; y < rows; ++y)
      locate(std::clamp(at(matrix.y, 0, y), near.y.low, near.y.high), rect.top, tops[y],
             fraction_y_[y]);
    std::fill_n(&index_[cols], full_lanes<Real>, 0);
    paint_windows(*first, rect, to,
                  [&](const Window& window, Real* out, std::int64_t stride) HWY_ATTR {
                    const auto kernel =
                        taps_ == 2 ? interpolate_scaled<2, Real> : interpolate_scaled<4, Real>;
                    kernel(located<Real>(window, to), tops.data(), rect.rows, to.size, out, stride);
                  });
    return true;
  }

 private:
  static constexpr std::int64_t capacity = tile_capacity;

  // A plane of Real is gathered just as quickly.
  static PixelCopier copier_for(const Sampling& sampling) {
    const Result& result = sampling.result;
    const bool suits = sampling.interpolation == Interpolation::nearest &&
                       result.dtype == sampling.images.dtype && result.dtype != DType::boolean &&
                       has_flat_rows(sampling.images, result.channels) &&
                       (result.channels > 1 || result.dtype != dtype_of<Real>());
    return suits ? copier_of(result.channels * size_of(result.dtype)) : nullptr;
  }

  [[nodiscard]] std::int64_t offset_of(const Destination& to) const {
    return batch_.offset(images_.batch_strides, to.item) + to.first_colour * images_.plane_stride;
  }

  // `draw(window, out, stride)` writes one colour from its window of Real.
  template <class Draw>
  void paint_windows(const Window& first, const Rect& rect, const Destination& to,
                     const Draw& draw) const {
    canvas_.paint(to, {}, [&](std::int64_t i, Real* out, std::int64_t stride) HWY_ATTR {
      if (i == 0) return draw(first, out, stride);
      draw(opener_.open_window(offset_of(to) + i * images_.plane_stride, rect, to.points()).value(),
           out, stride);
    });
  }

  HWY_NOINLINE void fill(Real value, const Destination& to, const Exceptions& exceptions) const {
    const Result& result = sampling_.result;
    if (result.channels > 1 && result.channels <= 4 && exceptions.empty()) {
      const std::int64_t cols = to.size.cols * result.channels;
      std::fill_n(canvas_.buffer(), cols, value);
      return store_rect(canvas_.buffer(), 0, {to.size.rows, cols}, flat_place(to));
    }
    canvas_.paint(to, exceptions, [&](std::int64_t, Real* out, std::int64_t stride) HWY_ATTR {
      for (std::int64_t y = 0; y < to.size.rows; ++y)
        std::fill_n(out + y * stride, to.size.cols, value);
    });
  }

  // Of all interleaved colours.
  [[nodiscard]] Place flat_place(const Destination& to) const {
    Place place = canvas_.place(to, 0);
    place.col_stride = 1;
    return place;
  }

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

  // For positions that are too scattered, or too large, for a window.
  template <class Positions>
  HWY_NOINLINE void sample_patches(const Positions& positions, const Destination& to,
                                   const Exceptions& exceptions) const {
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
    blend_patches(all_x.data(), all_y.data(), to, exceptions);
  }

  HWY_NOINLINE void blend_patches(const double* x, const double* y, const Destination& to,
                                  const Exceptions& exceptions) const {
    for (std::int32_t i = 0; i < to.points(); ++i) index_[i] = i * taps_ * taps_;
    std::fill_n(&index_[to.points()], full_lanes<Real>, 0);
    canvas_.paint(to, exceptions, [&](std::int64_t i, Real* out, std::int64_t stride) HWY_ATTR {
      load_patches(
          {images_, offset_of(to) + i * images_.plane_stride, extension_, taps_, x, y, to.points()},
          opener_.buffer(), fraction_x_.data(), fraction_y_.data());
      blend({opener_.buffer(), taps_, dtype_of<Real>()}, to, out, stride);
    });
  }

  // The windows of all colours have one stride, so the points are located once.
  HWY_NOINLINE void blend_colours(const Window& first, const Rect& rect, const Destination& to,
                                  const Exceptions& exceptions) const {
    canvas_.paint(to, exceptions, [&](std::int64_t i, Real* out, std::int64_t stride) HWY_ATTR {
      if (i == 0) return blend(first, to, out, stride);
      blend(opener_.open_any_window(offset_of(to) + i * images_.plane_stride, rect, to.points())
                .value(),
            to, out, stride);
    });
  }

  // Interleaved colours are one pixel.
  HWY_NOINLINE void copy_colours(const Window& first, const Rect& rect,
                                 const Destination& to) const {
    for (std::int64_t i = 0; i < to.colours; i += first.channels) {
      const Window window =
          i == 0 ? first
                 : opener_.open_unconverted(offset_of(to) + i * images_.plane_stride, rect).value();
      copier_({window.pixels, index_.data(), to.point_stride, to.size},
              canvas_.place(to, to.first_colour + i));
    }
  }

  template <class Pixel>
  [[nodiscard]] Located<Real, Pixel> located(const Window& window, const Destination& to) const {
    return {window.as<Pixel>(), window.stride,   index_.data(), fraction_x_.data(),
            fraction_y_.data(), to.point_stride, nudge_};
  }

  HWY_NOINLINE void blend_bytes([[maybe_unused]] const Window& window,
                                [[maybe_unused]] const Destination& to) const {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (std::is_same_v<Real, float>) {
      const Place place = flat_place(to);
      const bool to_bytes = place.dtype == DType::uint8;
      const auto kernel =
          window.channels == 3
              ? (to_bytes ? interpolate_bytes<3, true> : interpolate_bytes<3, false>)
              : (to_bytes ? interpolate_bytes<4, true> : interpolate_bytes<4, false>);
      const std::int64_t stride = to.point_stride * window.channels;
      const Size size(to.size.rows, to.size.cols * window.channels);
      kernel(located<std::uint8_t>(window, to), to.points(), canvas_.buffer());
      if (!to_bytes) return store_rect(canvas_.buffer(), stride, size, place);
      for (std::int64_t y = 0; y < size.rows; ++y) {
        std::uint8_t* row = static_cast<std::uint8_t*>(place.data) + y * place.row_stride;
        std::memcpy(row, reinterpret_cast<const std::uint8_t*>(canvas_.buffer()) + y * stride,
                    size.cols);
        for (std::int64_t x = 0; x < size.cols; x += cache_line_bytes) prefetch(row, size.cols + x);
      }
    }
#endif
  }

  void blend(const Window& window, const Destination& to, Real* out, std::int64_t stride) const {
    if constexpr (std::is_same_v<Real, float>) {
      const auto blend_as = [&]<class Pixel>(Pixel) HWY_ATTR {
        interpolate<2>(located<Pixel>(window, to), to.size, out, stride);
      };
      if (window.dtype == DType::uint8) return blend_as(std::uint8_t{});
      if (window.dtype == DType::uint16) return blend_as(std::uint16_t{});
      if (window.dtype == DType::int16) return blend_as(std::int16_t{});
    }
    const Located<Real> points = located<Real>(window, to);
    if (sampling_.is_spline()) return interpolate<4, true>(points, to.size, out, stride);
    with_taps([&](auto taps) HWY_ATTR { interpolate<taps()>(points, to.size, out, stride); });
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

  const Sampling& sampling_;
  const Batch& batch_;
  const Operand& images_;
  Extension extension_;
  int taps_;
  bool has_bytes_;  // Whether `interpolate_bytes` can read the images.
  PixelCopier copier_;
  Canvas<Real> canvas_;
  portable::Xy<Real> nudge_{};
  Scratch<std::int32_t> index_;
  Scratch<Real> fraction_x_;
  Scratch<Real> fraction_y_;
  WindowOpener<Real> opener_;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
