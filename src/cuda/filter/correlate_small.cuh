// Correlates images that fit in shared memory, with every size a constant.
//
// A block takes a few whole images and their masks. A thread keeps a segment of one output row in
// registers, for one or two masks, and adds one mask row at a time. The boundary along the row is
// resolved at compile time, so no padding is stored and none that is zero is multiplied. Results
// leave through shared memory, as one dense run.
#pragma once

#include "cuda/device/load_stack.cuh"
#include "cuda/device/rounding.cuh"
#include "cuda/device/store_run.cuh"
#include "cuda/filter/parameters.hpp"

namespace tilewise::device {

constexpr CorrelateSmallShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
using Real = TypeOf<shape.real>;
using Out = TypeOf<shape.result>;

constexpr Stack image_stack{shape.block_images, shape.rows, shape.cols, shape.pitch(),
                            shape.rows * shape.pitch()};
constexpr Stack mask_stack{shape.block_masks(), shape.mask_rows, shape.mask_cols,
                           shape.mask_pitch(), shape.mask_size()};

// A thread's masks lie this many apart, so that neighbouring threads write neighbouring rows.
constexpr int mask_step = shape.bank / shape.thread_masks;

// One thread's segment of an output row, for each of its masks.
template <int first_col>
class RowSums {
 public:
  // Adds a row of the image times a row of each mask.
  TILEWISE_DEVICE void add(const Real* row, const Real* mask_row, Real fill) {
    TILEWISE_UNROLL
    for (int i = 0; i < count + shape.mask_cols - 1; ++i) {
      const int col = extended_index<shape.boundary>(first_col - shape.left + i, shape.cols);
      if (shape.boundary == boundaries::zero && col < 0) continue;
      const Real pixel = col < 0 ? fill : from_aligned_row(row, col);
      TILEWISE_UNROLL
      for (int j = 0; j < shape.mask_cols; ++j) {
        if (!is_inside(i - j, count)) continue;
        TILEWISE_UNROLL
        for (int m = 0; m < shape.thread_masks; ++m) {
          sums_[m][i - j] +=
              from_aligned_row(mask_row + m * mask_step * shape.mask_size(), j) * pixel;
        }
      }
    }
  }

  TILEWISE_DEVICE void store(Out* out_row) const {
    TILEWISE_UNROLL
    for (int m = 0; m < shape.thread_masks; ++m) {
      store_rounded<width_for_pitch<Real>(shape.out_pitch())>(
          out_row + m * mask_step * shape.out_rows * shape.out_pitch() + first_col, sums_[m]);
    }
  }

 private:
  static constexpr int count = smaller(shape.segment_cols, shape.out_cols - first_col);

  Real sums_[shape.thread_masks][count] = {};
};

template <int first_col>
TILEWISE_DEVICE void correlate_row(const Real* image, const Real* fill_row, const Real* masks,
                                   int y, Real fill, Out* out_row) {
  // Lanes that walk the same mask rows share their loads, so they skip rows of zeros only where
  // those are the greater part.
  constexpr bool skips_rows =
      shape.boundary == boundaries::zero && shape.mask_rows > shape.rows && shape.folds == 0;
  const int first_row = y - shape.top;
  const int begin = skips_rows ? larger(-first_row, 0) : 0;
  const int end = skips_rows ? smaller(shape.rows - first_row, shape.mask_rows) : shape.mask_rows;

  RowSums<first_col> sums;
  TILEWISE_UNROLL_BY(shape.rows_at_once)
  for (int i = begin; i < end; ++i) {
    int row = first_row + i;
    if constexpr (shape.folds != 0) {
      if (row == 0 && i > 0) {
        sums.store(out_row + shape.rows * shape.out_pitch());
        sums = {};
      }
      if (row < 0) row += shape.rows;
    } else if constexpr (!skips_rows) {
      row = extended_index<shape.boundary>(row, shape.rows);
    }
    sums.add(shape.reads_fill_row() && row < 0 ? fill_row : image + row * shape.pitch(),
             masks + i * shape.mask_pitch(), fill);
  }
  sums.store(out_row);
}

// A task is an output row of one image for a thread's masks: `line` counts the latter pairs.
struct Task {
  int line;
  int y;
};

// The rows that fold come first, so that most warps have none.
TILEWISE_DEVICE Task task_at(int index) {
  constexpr int folding = shape.folds != 0 ? shape.top : 0;
  constexpr int first_plain = shape.block_images * mask_step * folding;
  if (index < first_plain) {
    const auto [line, y] = divide<larger(folding, 1)>(index);
    return {line, y};
  }
  const auto [line, y] = divide<larger(shape.task_rows() - folding, 1)>(index - first_plain);
  return {line, folding + y};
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
  Out* results = shared_at<Out>(shape.result_start());

  const Reader<shape.images> image_reader(arguments.images);
  load_stack<image_stack, threads>(images, image_reader, image_count,
                                   [&](int i) { return image_reader.item(first_image + i); });
  const Reader<shape.masks> mask_reader(arguments.masks, host_bytes);
  load_stack<mask_stack, threads>(masks, mask_reader,
                                  shape.images_share_masks != 0 ? bank : image_count * bank,
                                  [&](int i) { return mask_reader.item(first_item + i); });
  const auto fill = static_cast<Real>(arguments.fill);
  if constexpr (shape.reads_fill_row()) {
    for (int col = thread_index(); col < shape.cols; col += threads) fill_row[col] = fill;
  }
  finish_loads();

  constexpr int tasks = shape.block_images * shape.image_tasks();
  for_each_segment<shape.segments, tasks, threads>(tasks, [&](auto segment, int index) {
    const Task task = task_at(index);
    const auto [image, mask] = divide<mask_step>(task.line);
    if (image >= image_count) return;
    const int item = image * shape.bank + mask;
    correlate_row<segment.value * shape.segment_cols>(
        images + image * image_stack.item_pitch, fill_row,
        masks + (shape.images_share_masks != 0 ? mask : item) * shape.mask_size(), task.y, fill,
        results + (item * shape.out_rows + task.y) * shape.out_pitch());
  });

  store_run<shape.block_images * shape.bank * shape.out_rows, shape.out_cols, shape.out_pitch(),
            shape.store_width, threads, shape.stores_in_bulk != 0>(
      static_cast<Out*>(arguments.result) + Long{first_item} * (shape.out_rows * shape.out_cols),
      results, image_count * bank * shape.out_rows);
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
correlate_small(TILEWISE_PARAMETER CorrelateArguments arguments,
                TILEWISE_PARAMETER HostBytes<shape.masks.in_parameters> host) {
  correlate_block(arguments, host.data());
}
