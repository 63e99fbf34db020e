// Warps or remaps a batch of images that fit in shared memory.
//
// A block loads a few whole images, whose size is a constant. Its threads form teams, each a few
// rows of the result in size, that take the images in turn. A thread keeps to one column, so a
// position costs two multiply-adds. If all images have the same positions, it finds a pixel's taps
// once, and reads them from each of its images.
#pragma once

#include "cuda/device/load_stack.cuh"
#include "cuda/sample/interpolate.cuh"

namespace tilewise::device {

constexpr SampleSmallShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
constexpr bool has_matrices = shape.matrix_rows != 0;
constexpr bool same_positions = shape.same_positions();
constexpr int images_at_once = shape.interpolation == interpolations::cubic ? 1 : 2;
using Real = TypeOf<shape.real>;
using Blender = Interpolator<shape>;
constexpr Stack stack{shape.max_block_images, shape.rows, shape.cols, shape.pitch(),
                      shape.rows * shape.pitch()};

// With the address of each row in a register, a tap takes one more instruction and not three. With
// a fill, taps are adjacent and take none.
TILEWISE_DEVICE auto rows_of(const Real* image) {
  return [image](int row) {
    const Real* pixels = image + row * shape.pitch();
    if constexpr (!has_fill(shape.boundary)) pixels = opaque(pixels);
    return [pixels](int col) { return pixels[col]; };
  };
}

// A thread's pixels of one image: `count` of them, from (x, y) down in steps of `row_step` rows.
struct Column {
  const Real* image;
  Real* to;
  int x;
  int y;
  int count;
  int row_step;
  int to_step;
  Real fill;

  template <bool all_near>
  TILEWISE_DEVICE void warp(const Warp& positions, const Point<int>& first) {
    double row = first.y + y;
    TILEWISE_UNROLL_BY(1)
    for (int left = count; left > 0; --left, row += row_step, to += to_step) {
      *to = Blender::sample<all_near>(position_of(positions, first.x + x, row), shape.rows,
                                      shape.cols, fill, rows_of(image));
    }
  }

  // Points come from global memory, so several are fetched before the first is used.
  TILEWISE_DEVICE void remap(const Reader<shape.coordinates>& reader, int item) {
    using Coordinate = PointCoordinate<shape>;
    constexpr int at_once = 4;
    const auto* from = reader.item(item) + reader.offset(y, x);
    TILEWISE_UNROLL_BY(1)
    for (int left = count; left > 0; left -= at_once) {
      Point<Coordinate> points[at_once] = {};
      TILEWISE_UNROLL
      for (int k = 0; k < at_once; ++k, from += reader.offset(row_step, 0)) {
        if (k < left) points[k] = read_point<Coordinate, shape.origin>(reader, from);
      }
      TILEWISE_UNROLL
      for (int k = 0; k < at_once; ++k, to += to_step) {
        if (k >= left) break;
        *to = Blender::sample(points[k], shape.rows, shape.cols, fill, rows_of(image));
      }
    }
  }

  // The same pixels of `images` images, each `item_step` after the last.
  template <class PointAt>
  TILEWISE_DEVICE void repeat(int images, int item_step, int item_pixels, const PointAt& point_at) {
    TILEWISE_UNROLL_BY(1)
    for (int left = count; left > 0; --left, y += row_step, to += to_step) {
      Blender::prepare(point_at(x, y), shape.rows, shape.cols, fill, [&](const auto& sample) {
        const Real* pixels = image;
        Real* result = to;
        TILEWISE_UNROLL_BY(images_at_once)
        for (int i = 0; i < images; ++i) {
          *result = sample(rows_of(pixels));
          pixels += item_step * stack.item_pitch;
          result += item_step * item_pixels;
        }
      });
    }
  }
};

// Whether all of the result's positions are near. Its corners bound them.
TILEWISE_DEVICE bool stays_near(const Affine& matrix, const Point<int>& size) {
  return is_near(matrix.at(0, 0)) && is_near(matrix.at(size.x, 0)) &&
         is_near(matrix.at(0, size.y)) && is_near(matrix.at(size.x, size.y));
}

TILEWISE_DEVICE void sample_block(const SampleArguments& arguments, const void* host_bytes) {
  const int first = block_index() * arguments.block_images;
  const int count = smaller(arguments.items - first, arguments.block_images);
  Warp* warps = shared_at<Warp>(0);
  Real* images = shared_at<Real>(shape.images_start());

  const Reader<shape.images> reader(arguments.images);
  load_stack<stack, threads>(images, reader, count, [&](int i) { return reader.item(first + i); });
  const Reader<shape.coordinates> coordinates(arguments.coordinates, host_bytes);
  bool goes_far = false;
  if (has_matrices && thread_index() < (same_positions ? 1 : count)) {
    const Warp warp = read_warp<shape>(arguments, host_bytes, first + thread_index());
    warps[thread_index()] = warp;
    goes_far = !stays_near(warp.matrix, arguments.band.whole);
  }
  commit_loads();
  wait_for_loads();
  goes_far = any_in_block(goes_far);

  const Division across = divide(thread_index(), arguments.out_cols);
  const Division down = divide(across.quotient, arguments.team_rows);
  if (down.quotient >= arguments.teams.value) return;
  const int x = across.remainder;
  const int y = down.remainder;
  const int row_step = arguments.team_rows.value;
  const int rows =
      divide(arguments.out_rows.value - y + row_step - 1, arguments.team_rows).quotient;
  const int item_pixels = arguments.out_rows.value * arguments.out_cols.value;
  Real* results = static_cast<Real*>(arguments.result) + Long{first} * item_pixels +
                  (y * arguments.out_cols.value + x);

  const auto column_of = [&](int item) {
    return Column{.image = images + item * stack.item_pitch,
                  .to = results + item * item_pixels,
                  .x = x,
                  .y = y,
                  .count = rows,
                  .row_step = row_step,
                  .to_step = row_step * arguments.out_cols.value,
                  .fill = static_cast<Real>(arguments.fill)};
  };
  const int teams = arguments.teams.value;
  if constexpr (same_positions) {
    const int own_images = divide(count - down.quotient + teams - 1, arguments.teams).quotient;
    column_of(down.quotient).repeat(own_images, teams, item_pixels, [&](int col, int row) {
      if constexpr (has_matrices) {
        return position_of(*warps, arguments.band.first.x + col, arguments.band.first.y + row);
      } else {
        return read_point<PointCoordinate<shape>, shape.origin>(
            coordinates, coordinates.item(0) + coordinates.offset(row, col));
      }
    });
  } else {
    TILEWISE_UNROLL_BY(1)
    for (int item = down.quotient; item < count; item += teams) {
      if constexpr (!has_matrices) {
        column_of(item).remap(coordinates, first + item);
      } else if (goes_far) {
        column_of(item).warp<false>(Warp(warps[item]), arguments.band.first);
      } else {
        column_of(item).warp<true>(Warp(warps[item]), arguments.band.first);
      }
    }
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
sample_small(TILEWISE_PARAMETER SampleArguments arguments,
             TILEWISE_PARAMETER HostBytes<shape.coordinates.in_parameters> host) {
  sample_block(arguments, host.data());
}
