// Box sums of images that fit in shared memory, with every size a constant.
//
// A block takes a few whole images. First a thread sums along a segment of one row, then down a
// segment of one column. The boundary is resolved at compile time, so no padding is stored, however
// large the window.
#pragma once

#include "cuda/box/parameters.hpp"
#include "cuda/device/load_stack.cuh"
#include "cuda/device/store_run.cuh"
#include "cuda/device/window_sums.cuh"

namespace tilewise::device {

constexpr BoxSmallShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
using Sum = TypeOf<shape.sum>;
using Result = TypeOf<shape.result>;

// Sums windows of an extended axis of `size` elements, starting at its index `start`.
template <int window, int start, int size, int count, class Element>
TILEWISE_DEVICE void sum_extended(Sum (&sums)[count], Sum fill, const Element& element) {
  sum_windows<window>(sums, [&](int i) {
    const int source = extended_index<shape.boundary>(start + i, size);
    if (source >= 0) return element(source);
    return shape.boundary == boundaries::zero ? nothing<Sum>() : fill;
  });
}

TILEWISE_DEVICE void sum_along_rows(const Sum* images, int count, Sum fill, Sum* row_sums) {
  constexpr int segments = divide_up(shape.out_cols, shape.segment_cols);
  for_each_segment<segments, shape.block_images * shape.rows, threads>(
      count * shape.rows, [&](auto segment, int row) {
        constexpr int first = segment.value * shape.segment_cols;
        Sum sums[smaller(shape.segment_cols, shape.out_cols - first)];
        sum_extended<shape.window_cols, first - shape.left, shape.cols>(sums, fill, [&](int col) {
          return from_aligned_row(images + row * shape.pitch(), col);
        });
        store_row<full_width(shape.sum)>(row_sums + row * shape.sums_pitch() + first, sums);
      });
}

TILEWISE_DEVICE void sum_down_columns(const Sum* row_sums, int count, Sum fill, Result* results) {
  constexpr int segments = divide_up(shape.out_rows, shape.segment_rows);
  for_each_segment<segments, shape.block_images * shape.out_cols, threads>(
      count * shape.out_cols, [&](auto segment, int task) {
        constexpr int first = segment.value * shape.segment_rows;
        constexpr int rows = smaller(shape.segment_rows, shape.out_rows - first);
        const auto [image, x] = divide<shape.out_cols>(task);
        const Sum* column = row_sums + image * shape.rows * shape.sums_pitch() + x;
        Sum sums[rows];
        sum_extended<shape.window_rows, first - shape.top, shape.rows>(
            sums, fill, [column](int row) { return column[row * shape.sums_pitch()]; });
        Result* to = results + ((image * shape.out_rows + first) * shape.out_cols + x);
        TILEWISE_UNROLL
        for (int y = 0; y < rows; ++y) to[y * shape.out_cols] = finish_window<shape>(sums[y]);
      });
}

TILEWISE_DEVICE void box_block(const BoxArguments& arguments) {
  const int first = block_index() * shape.block_images;
  const int count = smaller(arguments.items - first, shape.block_images);
  Sum* row_sums = shared_at<Sum>(0);
  Sum* images = shared_at<Sum>(shape.images_start());
  const Reader<shape.images> reader(arguments.images);
  constexpr Stack stack{shape.block_images, shape.rows, shape.cols, shape.pitch(),
                        shape.rows * shape.pitch()};
  load_stack<stack, threads>(images, reader, count, [&](int i) { return reader.item(first + i); });
  finish_loads();

  const Sum fill = fill_as<Sum>(arguments.fill);
  sum_along_rows(images, count, fill, row_sums);
  sync_block();

  Result* to =
      static_cast<Result*>(arguments.result) + Long{first} * (shape.out_rows * shape.out_cols);
  Result* staged = shared_at<Result>(shape.images_start());
  sum_down_columns(row_sums, count, fill * shape.window_cols, shape.store_width != 0 ? staged : to);
  if constexpr (shape.store_width != 0) {
    store_run<shape.block_images * shape.out_rows, shape.out_cols, shape.out_cols,
              larger(shape.store_width, 1), threads>(to, staged, count * shape.out_rows);
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
box_small(TILEWISE_PARAMETER BoxArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  box_block(arguments);
}
