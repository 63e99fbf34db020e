// Warps or remaps a batch of images that fit in shared memory.
//
// A block loads a few whole images, whose size is a constant, and then strides through their
// results as one run, a thread a pixel.
#pragma once

#include "interpolate.cuh"
#include "transfer.cuh"

namespace tilewise::device {

constexpr SampleSmallShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
constexpr bool has_matrices = shape.matrix_rows != 0;
using Real = TypeOf<shape.real>;
using Coordinate = Either<has_matrices, double, PointCoordinate<shape>>;
constexpr Stack stack{shape.max_block_images, shape.rows, shape.cols, shape.pitch(),
                      shape.rows * shape.pitch()};

TILEWISE_DEVICE void sample_block(const SampleArguments& arguments, const void* host_bytes) {
  const int first = block_index() * arguments.block_images;
  const int count = smaller(arguments.items - first, arguments.block_images);
  Matrix* matrices = shared_at<Matrix>(0);
  Real* images = shared_at<Real>(shape.images_start());

  const Reader<shape.images> reader(arguments.images);
  load_stack<stack, threads>(images, reader, count, [&](int i) { return reader.item(first + i); });
  const Reader<shape.coordinates> coordinates(arguments.coordinates, host_bytes);
  if (has_matrices && thread_index() < count) {
    matrices[thread_index()] =
        read_matrix<shape.matrix_rows, shape.invert != 0>(coordinates, first + thread_index());
  }
  finish_loads();

  const int item_pixels = arguments.out_rows.value * arguments.out_cols.value;
  const int pixels = count * item_pixels;
  Real* to = static_cast<Real*>(arguments.result) + Long{first} * item_pixels;
  const auto fill = static_cast<Real>(arguments.fill);

  // Stored points come from global memory, so several are fetched before the first is used.
  constexpr int at_once = has_matrices ? 2 : 4;
  TILEWISE_UNROLL_BY(1)
  for (int start = thread_index(); start < pixels; start += at_once * threads) {
    Point<Coordinate> points[at_once];
    const Real* sources[at_once];
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k) {
      const auto [row, x] = divide(smaller(start + k * threads, pixels - 1), arguments.out_cols);
      const auto [item, y] = divide(row, arguments.out_rows);
      sources[k] = images + item * stack.item_pitch;
      if constexpr (has_matrices) {
        const Point<double> moved = matrices[item].times(x, y);
        points[k] = {static_cast<Coordinate>(moved.x), static_cast<Coordinate>(moved.y)};
      } else {
        points[k] = read_point<Coordinate, shape.origin>(coordinates, first + item, y, x);
      }
    }
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k) {
      const Real value = Interpolator<shape>::sample(
          points[k], shape.rows, shape.cols, fill,
          [&](int row, int col) { return sources[k][row * shape.pitch() + col]; });
      if (start + k * threads < pixels) to[start + k * threads] = value;
    }
  }
}

}  // namespace tilewise::device

using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
sample_small(TILEWISE_PARAMETER SampleArguments arguments,
             TILEWISE_PARAMETER HostBytes<shape.coordinates.in_parameters> host) {
  sample_block(arguments, host.data());
}
