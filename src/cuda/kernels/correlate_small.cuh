// Correlates images that fit in shared memory, with every size a constant.
//
// A block takes a few whole images and their masks. A thread keeps a segment of one output row in
// registers, for one or two masks, and adds one mask row at a time. The boundary along the row is
// resolved at compile time, so no padding is stored and none that is zero is multiplied. Results
// leave through shared memory, as one dense run.
#pragma once

#include "correlate_parameters.hpp"
#include "transfer.cuh"

namespace tilewise::device {

constexpr CorrelateSmallShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
using Real = TypeOf<shape.real>;

constexpr Stack image_stack{shape.block_images, shape.rows, shape.cols, shape.pitch(),
                            shape.rows * shape.pitch()};
constexpr Stack mask_stack{shape.block_masks(), shape.mask_rows, shape.mask_cols,
                           shape.mask_pitch(), shape.mask_size()};

// A thread's masks lie this many apart, so that neighbouring threads write neighbouring rows.
constexpr int mask_step = shape.bank / shape.thread_masks;

template <int first_col>
TILEWISE_DEVICE void correlate_row(const Real* image, const Real* fill_row, const Real* masks,
                                   int y, Real fill, Real* out_row) {
  constexpr int count = smaller(shape.segment_cols, shape.out_cols - first_col);
  constexpr bool skips_padding = shape.boundary == boundaries::zero;
  const int first_row = y - shape.top;
  const int begin = skips_padding ? larger(-first_row, 0) : 0;
  const int end =
      skips_padding ? smaller(shape.rows - first_row, shape.mask_rows) : shape.mask_rows;

  Real sums[shape.thread_masks][count] = {};
  TILEWISE_UNROLL_BY(1)
  for (int i = begin; i < end; ++i) {
    const int source_row =
        skips_padding ? first_row + i : extended_index<shape.boundary>(first_row + i, shape.rows);
    const bool is_fill = shape.boundary == boundaries::constant && source_row < 0;
    const Real* row = is_fill ? fill_row : image + source_row * shape.pitch();

    Real weights[shape.thread_masks][shape.mask_cols];
    TILEWISE_UNROLL
    for (int m = 0; m < shape.thread_masks; ++m) {
      const Real* mask_row = masks + m * mask_step * shape.mask_size() + i * shape.mask_pitch();
      TILEWISE_UNROLL
      for (int j = 0; j < shape.mask_cols; ++j) weights[m][j] = from_aligned_row(mask_row, j);
    }

    TILEWISE_UNROLL
    for (int col = 0; col < count + shape.mask_cols - 1; ++col) {
      const int source_col =
          extended_index<shape.boundary>(first_col - shape.left + col, shape.cols);
      if (skips_padding && source_col < 0) continue;
      const Real pixel = source_col < 0 ? fill : from_aligned_row(row, source_col);
      TILEWISE_UNROLL
      for (int j = 0; j < shape.mask_cols; ++j) {
        if (!is_inside(col - j, count)) continue;
        TILEWISE_UNROLL
        for (int m = 0; m < shape.thread_masks; ++m) sums[m][col - j] += weights[m][j] * pixel;
      }
    }
  }

  TILEWISE_UNROLL
  for (int m = 0; m < shape.thread_masks; ++m) {
    store_row<width_for_pitch<Real>(shape.out_pitch())>(
        out_row + m * mask_step * shape.out_rows * shape.out_pitch() + first_col, sums[m]);
  }
}

TILEWISE_DEVICE void correlate_block(const CorrelateArguments& arguments, const void* host_bytes) {
  const Division block = divide(block_index(), arguments.bank_parts);
  const int first_image = block.quotient * shape.block_images;
  const int first_mask = block.remainder * shape.bank;
  const int first_item = first_image * arguments.bank + first_mask;
  const int image_count = smaller(arguments.image_count - first_image, shape.block_images);
  const int bank = smaller(arguments.bank - first_mask, shape.bank);

  Real* images = shared_at<Real>(0);
  Real* fill_row = images + shape.block_images * shape.rows * shape.pitch();
  Real* masks = shared_at<Real>(shape.masks_start());
  Real* results = shared_at<Real>(shape.result_start());

  const Reader<shape.images> image_reader(arguments.images);
  load_stack<image_stack, threads>(images, image_reader, image_count,
                                   [&](int i) { return image_reader.item(first_image + i); });
  const Reader<shape.masks> mask_reader(arguments.masks, host_bytes);
  load_stack<mask_stack, threads>(masks, mask_reader,
                                  shape.images_share_masks != 0 ? bank : image_count * bank,
                                  [&](int i) { return mask_reader.item(first_item + i); });
  const auto fill = static_cast<Real>(arguments.fill);
  if constexpr (shape.boundary == boundaries::constant) {
    for (int col = thread_index(); col < shape.cols; col += threads) fill_row[col] = fill;
  }
  finish_loads();

  for_each_segment<shape.segments, shape.block_images * shape.image_tasks(), threads>(
      image_count * shape.image_tasks(), [&](auto segment, int task) {
        const auto [image, image_task] = divide<shape.image_tasks()>(task);
        const auto [mask, y] = divide<shape.out_rows>(image_task);
        const int item = image * shape.bank + mask;
        correlate_row<segment.value * shape.segment_cols>(
            images + image * image_stack.item_pitch, fill_row,
            masks + (shape.images_share_masks != 0 ? mask : item) * shape.mask_size(), y, fill,
            results + (item * shape.out_rows + y) * shape.out_pitch());
      });
  sync_block();

  store_run<shape.block_images * shape.bank * shape.out_rows, shape.out_cols, shape.out_pitch(),
            shape.store_width, threads>(
      static_cast<Real*>(arguments.result) + Long{first_item} * (shape.out_rows * shape.out_cols),
      results, image_count * bank * shape.out_rows);
}

}  // namespace tilewise::device

using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
correlate_small(TILEWISE_PARAMETER CorrelateArguments arguments,
                TILEWISE_PARAMETER HostBytes<shape.masks.in_parameters> host) {
  correlate_block(arguments, host.data());
}
