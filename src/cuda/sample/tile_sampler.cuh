// Samples one tile of the result from an image of any size.
//
// A gather along a slanted line touches a cache line a pixel. So the block loads the tile's
// footprint, the rectangle of the extended image that it reads, and gathers from shared memory with
// no tests for the boundary. A footprint that does not fit is read from global memory.
#pragma once

#include "cuda/device/load_extended.cuh"
#include "cuda/sample/interpolate.cuh"

namespace tilewise::device {

// The least and the greatest first pixel that a set of samples reads along each axis.
struct alignas(16) Footprint {
  static constexpr int limit = 1 << 30;

  int left = limit;
  int right = -limit;
  int top = limit;
  int bottom = -limit;

  TILEWISE_DEVICE void include(const Footprint& other) {
    left = smaller(left, other.left);
    right = larger(right, other.right);
    top = smaller(top, other.top);
    bottom = larger(bottom, other.bottom);
  }

  // Joins the footprints of each aligned group of lanes.
  template <int lanes>
  TILEWISE_DEVICE void include_lanes() {
    TILEWISE_UNROLL
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      include({shuffle_xor(left, distance), shuffle_xor(right, distance),
               shuffle_xor(top, distance), shuffle_xor(bottom, distance)});
    }
  }
};

template <SampleTilesShape shape>
class TileSampler {
 public:
  using Real = TypeOf<shape.real>;
  using Blender = Interpolator<shape>;
  static constexpr int threads = shape.bounds.threads;

  TILEWISE_DEVICE explicit TileSampler(const SampleArguments& arguments) : arguments_(arguments) {
    const Division across = divide(block_index(), arguments.tiles_across);
    const Division down = divide(across.quotient, arguments.tiles_down);
    item_ = down.quotient;
    tile_.top = down.remainder * arguments.tile_rows;
    tile_.left = across.remainder * arguments.tile_cols.value;
    tile_.rows = smaller(arguments.out_rows.value - tile_.top, arguments.tile_rows);
    tile_.cols = smaller(arguments.out_cols.value - tile_.left, arguments.tile_cols.value);
  }

  TILEWISE_DEVICE int item() const { return item_; }
  TILEWISE_DEVICE const Rectangle& tile() const { return tile_; }

  // A thread keeps to one column of the tile, and its k-th pixel is `k * row_step()` rows down.
  TILEWISE_DEVICE Point<int> first_pixel() const {
    const auto [y, x] = divide(thread_index(), arguments_.tile_cols);
    return {tile_.left + x, tile_.top + y};
  }
  TILEWISE_DEVICE int row_step() const { return divide(threads, arguments_.tile_cols).quotient; }

  TILEWISE_DEVICE int pixel_count() const {
    const auto [y, x] = divide(thread_index(), arguments_.tile_cols);
    if (x >= tile_.cols || y >= smaller(row_step(), tile_.rows)) return 0;
    return divide_up(tile_.rows - y, row_step());
  }

  // A point that is NaN or far away has a footprint that fits nowhere.
  template <class Coordinate>
  TILEWISE_DEVICE static Footprint footprint_of(const Point<Coordinate>& point) {
    constexpr int limit = Footprint::limit - 8;
    if (!is_near(point)) {
      return {-limit, limit, -limit, limit};
    }
    const int x = Blender::span_at(point.x).first;
    const int y = Blender::span_at(point.y).first;
    return {x, x, y, y};
  }

  // All of the block's threads call this. `point_at(k)` is where this thread's k-th pixel lies;
  // `point_again(k)` is the same, for a k that is not a constant.
  template <class PointAt, class PointAgain>
  TILEWISE_DEVICE void sample(const Footprint& footprint, const PointAt& point_at,
                              const PointAgain& point_again) const {
    const Reader<shape.images> reader(arguments_.images);
    const ExtendedImage<Real, TypeOf<shape.images.type>> image{
        reader.item(item_), arguments_.rows, arguments_.cols, static_cast<Real>(arguments_.fill)};
    const int count = pixel_count();
    const Long out_cols = arguments_.out_cols.value;
    const Long step = row_step() * out_cols;
    Real* to = static_cast<Real*>(arguments_.result) + first_pixel().x +
               (Long{item_} * arguments_.out_rows.value + first_pixel().y) * out_cols;

    const int left = footprint.left & -shape.images.width;
    const Rectangle part{footprint.top, left, footprint.bottom - footprint.top + Blender::taps,
                         footprint.right - left + Blender::taps};
    const int pitch = padded_pitch(
        round_up(smaller(part.cols, shape.capacity + 1), shape.images.width), shape.real);
    if (Long{pitch} * part.rows > shape.capacity) {
      TILEWISE_UNROLL_BY(1)
      for (int k = 0; k < count; ++k, to += step) {
        *to = Blender::sample(point_again(k), image.rows, image.cols, image.fill, [&](int y) {
          return [&, y](int x) { return convert<Real>(image.first[reader.offset(y, x)]); };
        });
      }
      return;
    }

    Real* pixels = shared_at<Real>(SampleTilesShape::header_bytes);
    load_extended<shape.boundary, threads, 80, shape.usual_cols>(pixels, pitch, reader, image,
                                                                 part);
    finish_loads();
    const auto sample_at = [&](const auto& point) {
      const auto [x, y] = Blender::spans_at(point);
      const Real* first = pixels + ((y.first - part.top) * pitch + (x.first - part.left));
      const Real value = Blender::blend(x, y, [&](int i, int j) { return first[i * pitch + j]; });
      return Blender::is_all_fill(x, y, image.rows, image.cols) ? image.fill : value;
    };
    // Samples with no branch between them hide each other's latency.
    constexpr int at_once = Blender::taps == 4 ? 2 : 4;
    TILEWISE_UNROLL
    for (int k = 0; k < shape.thread_pixels; k += at_once) {
      if (k + at_once > count) break;
      TILEWISE_UNROLL
      for (int i = 0; i < at_once; ++i, to += step) *to = sample_at(point_at(k + i));
    }
    TILEWISE_UNROLL_BY(1)
    for (int k = count / at_once * at_once; k < count; ++k, to += step)
      *to = sample_at(point_again(k));
  }

 private:
  const SampleArguments& arguments_;
  int item_;
  Rectangle tile_;  // Of the result.
};

}  // namespace tilewise::device
