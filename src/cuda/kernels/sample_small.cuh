// Warps or remaps a batch of images that fit in shared memory.
//
// A block loads a few whole images, whose size is a constant. Its threads form teams, each a few
// rows of the result in size, that take the images in turn. A thread keeps to one column, so a
// position costs two multiply-adds.
#pragma once

#include "interpolate.cuh"
#include "transfer.cuh"

namespace tilewise::device {

constexpr SampleSmallShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
constexpr bool has_matrices = shape.matrix_rows != 0;
using Real = TypeOf<shape.real>;
constexpr Stack stack{shape.max_block_images, shape.rows, shape.cols, shape.pitch(),
                      shape.rows * shape.pitch()};

// Writes a thread's `count` pixels of one image, the k-th from the position `point_at(k)`.
template <class PointAt>
TILEWISE_DEVICE void sample_column(const SampleArguments& arguments, const Real* image, int count,
                                   Real* to, const PointAt& point_at) {
  const int step = arguments.team_rows.value * arguments.out_cols.value;
  const auto sample = [&](const auto& point) {
    return Interpolator<shape>::sample(
        point, shape.rows, shape.cols, static_cast<Real>(arguments.fill),
        [image](int y) { return [row = image + y * shape.pitch()](int x) { return row[x]; }; });
  };
  // Stored points come from global memory, so several are fetched before the first is used.
  constexpr int at_once = has_matrices ? 1 : 4;
  TILEWISE_UNROLL_BY(1)
  for (int first = 0; first < count; first += at_once) {
    decltype(point_at(0)) points[at_once];
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k)
      points[k] = point_at(k == 0 ? first : smaller(first + k, count - 1));
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k, to += step) {
      if (k > 0 && first + k >= count) break;
      *to = sample(points[k]);
    }
  }
}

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

  const Division across = divide(thread_index(), arguments.out_cols);
  const Division down = divide(across.quotient, arguments.team_rows);
  if (down.quotient >= arguments.teams) return;
  const int x = across.remainder;
  const int y = down.remainder;
  const int row_step = arguments.team_rows.value;
  const int rows =
      divide(arguments.out_rows.value - y + row_step - 1, arguments.team_rows).quotient;
  const int item_pixels = arguments.out_rows.value * arguments.out_cols.value;
  Real* results = static_cast<Real*>(arguments.result) + Long{first} * item_pixels +
                  (y * arguments.out_cols.value + x);

  TILEWISE_UNROLL_BY(1)
  for (int item = down.quotient; item < count; item += arguments.teams) {
    const Real* image = images + item * stack.item_pitch;
    Real* to = results + item * item_pixels;
    if constexpr (has_matrices) {
      const Matrix matrix = matrices[item];
      sample_column(arguments, image, rows, to,
                    [&](int k) { return matrix.times(x, y + k * row_step); });
    } else {
      const auto* column = coordinates.item(first + item) + coordinates.offset(y, x);
      const Long step = coordinates.offset(row_step, 0);
      sample_column(arguments, image, rows, to, [&](int k) {
        return read_point<PointCoordinate<shape>, shape.origin>(coordinates, column + k * step);
      });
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
