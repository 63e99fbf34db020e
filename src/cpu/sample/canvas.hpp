// Where a tile's samples go: straight into the result, or a colour at a time through a buffer.
#pragma once

#include <cstdint>
#include <vector>

#include "core/picture/colours.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/sample/patch.hpp"
#include "cpu/simd/store.hpp"

namespace tilewise::cpu {

inline constexpr std::int64_t max_tile_points = 1024;

// With room for a vector after the last point.
inline constexpr std::int64_t tile_capacity = max_tile_points + 16;

// What remap and the warps have in common.
struct Sampling {
  Colours colours;
  Operand images;
  Spline spline;
  Result result;
  Interpolation interpolation;
  Extension extension;
  bool keeps_labels;  // As `disguise_labels` returns it.

  [[nodiscard]] bool is_spline() const { return interpolation == Interpolation::spline; }

  // What the taps are read from.
  [[nodiscard]] const Operand& source() const { return is_spline() ? spline.coefficients : images; }
};

// A tile of some colours of one item. Its positions are in row-major order, `point_stride` to a
// row.
struct Destination {
  std::int64_t item;
  std::int64_t first_colour;
  std::int64_t colours;
  std::int64_t first_pixel;  // Within the item.
  Size size;
  std::int64_t point_stride;

  [[nodiscard]] std::int64_t points() const { return size.rows * point_stride; }
};

// The points of a tile whose values are not blended. Most tiles have none.
struct Exceptions {
  std::vector<std::int64_t> zeros;  // Of labels, where others have NaN.
  std::vector<std::int64_t> fills;  // At infinity.

  // Whole positions, at which a spline has the pixel's own value.
  std::vector<std::int64_t> wholes;
  std::vector<double> x;
  std::vector<double> y;

  [[nodiscard]] bool empty() const { return zeros.empty() && fills.empty() && wholes.empty(); }
};

template <class Real>
class Canvas {
 public:
  explicit Canvas(const Sampling& sampling)
      : sampling_(sampling),
        is_direct_(sampling.result.dtype == dtype_of<Real>() && sampling.result.channels == 1),
        buffer_(is_direct_ ? 0 : 4 * tile_capacity) {}

  // For up to four interleaved colours.
  [[nodiscard]] Real* buffer() const { return buffer_.data(); }

  [[nodiscard]] Place place(const Destination& to, std::int64_t colour) const {
    const Colours& colours = sampling_.colours;
    const Result& result = sampling_.result;
    return Place::in(result,
                     to.item * colours.count * result.rows * result.cols +
                         colour * colours.colour_step + to.first_pixel * colours.pixel_step,
                     result.cols * colours.pixel_step, colours.pixel_step);
  }

  // `draw(i, out, stride)` writes the samples of the tile's i-th colour.
  template <class Draw>
  void paint(const Destination& to, const Exceptions& exceptions, const Draw& draw) const {
    for (std::int64_t i = 0; i < to.colours; ++i) {
      const Place target = place(to, to.first_colour + i);
      Real* out = is_direct_ ? static_cast<Real*>(target.data) : buffer_.data();
      const std::int64_t stride = is_direct_ ? target.row_stride : to.point_stride;
      draw(i, out, stride);
      if (!exceptions.empty()) amend(to, exceptions, to.first_colour + i, out, stride);
      if (!is_direct_) store_rect(out, stride, to.size, target);
    }
  }

 private:
  void amend(const Destination& to, const Exceptions& exceptions, std::int64_t colour, Real* out,
             std::int64_t stride) const {
    const auto set = [&](std::int64_t point, Real value) {
      const std::int64_t x = point % to.point_stride;
      if (point < to.points() && x < to.size.cols)
        out[point / to.point_stride * stride + x] = value;
    };
    const Operand& images = sampling_.images;
    const std::int64_t count = std::ssize(exceptions.wholes);
    const Scratch<Real> pixels(3 * count);
    const std::int64_t offset = sampling_.colours.items.offset(images.batch_strides, to.item) +
                                colour * images.plane_stride;
    load_patches(
        {images, offset, sampling_.extension, 1, exceptions.x.data(), exceptions.y.data(), count},
        pixels.data(), &pixels[count], &pixels[2 * count]);
    for (std::int64_t i = 0; i < count; ++i) set(exceptions.wholes[i], pixels[i]);
    for (const std::int64_t point : exceptions.zeros) set(point, 0);
    for (const std::int64_t point : exceptions.fills)
      set(point, static_cast<Real>(sampling_.extension.fill));
  }

  const Sampling& sampling_;
  bool is_direct_;
  Scratch<Real> buffer_;
};

}  // namespace tilewise::cpu
