// One tile of a correlation, for images and masks of any size.
//
// A block loads one tile of the extended image and applies a few masks of the bank to it in turn.
// A thread keeps a segment of one output row in registers; lanes go down the rows. A large mask
// comes in chunks, each with its own tile of the image, and the chunks' sums are compensated.
// Interleaved colours are one wide image, whose terms lie a pixel apart.
#pragma once

#include "core/portable/trust.hpp"
#include "cuda/device/load_extended.cuh"
#include "cuda/device/rounding.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/filter/parameters.hpp"
#include "cuda/match/metrics.cuh"

namespace tilewise::device {

template <CorrelateTilesShape shape>
class TileCorrelator {
 public:
  using Real = TypeOf<shape.real>;
  using Out = TypeOf<shape.result>;
  using Segment = Real[shape.segment_cols];
  static constexpr int threads = shape.bounds.threads;

  TILEWISE_DEVICE TileCorrelator(const CorrelateArguments& arguments, const void* host_bytes,
                                 int number)
      : arguments_(arguments), mask_reader_(arguments.masks, host_bytes) {
    const Division part = divide(number, arguments.bank_parts);
    const Division across = divide(part.quotient, arguments.tiles_across);
    const Division down = divide(across.quotient, arguments.tiles_down);
    image_ = down.quotient;
    first_item_ = image_ * arguments.bank + part.remainder * shape.bank;
    bank_ = smaller(arguments.bank - part.remainder * shape.bank, shape.bank);
    tile_.top = down.remainder * shape.tile_rows;
    tile_.left = across.remainder * shape.tile_cols();
    tile_.rows = smaller(arguments.out_rows - tile_.top, shape.tile_rows);
    tile_.cols = smaller(arguments.out_cols - tile_.left, shape.tile_cols());
    const Division task = divide<shape.tile_rows>(thread_index());
    y_ = task.remainder;
    x_ = task.quotient * shape.segment_cols;
  }

  TILEWISE_DEVICE void apply_bank() const {
    constexpr Rectangle whole_mask{0, 0, shape.mask_rows, shape.mask_cols};
    load(whole_mask);
    TILEWISE_UNROLL_BY(1)
    for (int mask = 0; mask < bank_; ++mask) {
      Segment sums = {};
      add_products(mask, whole_mask, sums);
      if (mask > 0) sync_block();
      store(mask, sums);
    }
  }

  TILEWISE_DEVICE int item() const { return first_item_; }
  TILEWISE_DEVICE const Rectangle& tile() const { return tile_; }

  // Weights that meet only zero padding are left out, and on request those that meet only zeros.
  template <bool skips_black = false>
  TILEWISE_DEVICE void apply_in_chunks() const {
    const auto needed = [](int start, int outputs, int weights, int pixels) -> portable::Range {
      if constexpr (shape.boundary != boundaries::zero) return {0, weights};
      return {portable::weights_inside(start + outputs - 1, weights, pixels).begin,
              portable::weights_inside(start, weights, pixels).end};
    };
    const auto rows =
        needed(tile_.top - arguments_.top, tile_.rows, arguments_.mask_rows, arguments_.rows);
    const auto cols =
        needed(tile_.left - arguments_.left, tile_.cols, arguments_.mask_cols, arguments_.cols);
    LongSum<Real> totals[shape.segment_cols];
    for (int top = rows.begin; top < rows.end; top += shape.mask_rows) {
      for (int left = cols.begin / shape.mask_cols * shape.mask_cols; left < cols.end;
           left += shape.mask_cols) {
        const Rectangle chunk{top, left, smaller(rows.end - top, shape.mask_rows),
                              smaller(cols.end - left, shape.mask_cols)};
        load(chunk);
        if (skips_black && !any_in_block(has_terms(chunk))) continue;
        Segment sums = {};
        add_products(0, chunk, sums);
        TILEWISE_UNROLL
        for (int x = 0; x < shape.segment_cols; ++x) totals[x].add(sums[x]);
        sync_block();
      }
    }
    Segment sums;
    TILEWISE_UNROLL
    for (int x = 0; x < shape.segment_cols; ++x) sums[x] = totals[x].total();
    store(0, sums);
  }

 private:
  TILEWISE_DEVICE bool has_outputs() const { return y_ < tile_.rows && x_ < tile_.cols; }

  // Whether this thread's share of what is loaded could give a term other than 0.
  TILEWISE_DEVICE bool has_terms(const Rectangle& chunk) const {
    const Real* masks = shared_at<Real>(shape.masks_start());
    bool found = false;
    const auto [first_row, lane] = divide<warp_size>(thread_index());
    for (int y = first_row; y < tile_.rows + chunk.rows - 1; y += threads / warp_size) {
      for (int x = lane; x < tile_.cols + chunk.cols - 1; x += warp_size) {
        found |= shared_at<Real>(0)[y * shape.pitch() + shape.skew + x] != 0;
        if (y < chunk.rows && x < chunk.cols) found |= masks[y * shape.mask_pitch() + x] * 0 != 0;
      }
    }
    return found;
  }

  // Loads a chunk of each mask, and the pixels that it covers.
  TILEWISE_DEVICE void load(const Rectangle& chunk) const {
    const Reader<shape.images, shape.channels> reader(arguments_.images);
    load_extended<shape.boundary, threads, shape.tile_rows + shape.mask_rows - 1,
                  shape.skew + shape.tile_cols() + shape.halo_cols()>(
        shared_at<Real>(0), shape.pitch(), reader,
        {reader.item(image_), arguments_.rows, arguments_.cols, static_cast<Real>(arguments_.fill)},
        {tile_.top - arguments_.top + chunk.top,
         tile_.left - arguments_.left + chunk.left - shape.skew, tile_.rows + chunk.rows - 1,
         shape.skew + tile_.cols + (chunk.cols - 1) * shape.channels});

    Real* masks = shared_at<Real>(shape.masks_start());
    constexpr int mask_pixels = shape.mask_rows * shape.mask_cols;
    TILEWISE_UNROLL_BY(1)
    for (int index = thread_index(); index < bank_ * mask_pixels; index += threads) {
      const auto [mask, pixel] = divide<mask_pixels>(index);
      const auto [i, j] = divide<shape.mask_cols>(pixel);
      if (i >= chunk.rows || j >= chunk.cols) continue;
      masks[mask * shape.mask_size() + i * shape.mask_pitch() + j] =
          convert<Real>(mask_reader_.item(
              first_item_ + mask)[mask_reader_.offset(chunk.top + i, chunk.left + j)]);
    }
    finish_loads();
  }

  TILEWISE_DEVICE void add_products(int mask, const Rectangle& chunk, Segment& sums) const {
    if (!has_outputs()) return;
    const Real* row = shared_at<Real>(0) + y_ * shape.pitch() + x_;
    const Real* weights = shared_at<Real>(shape.masks_start()) + mask * shape.mask_size();
    // Unrolled rows give the register allocator room to avoid bank conflicts, but take time to
    // compile.
    constexpr bool is_short = shape.mask_rows * shape.mask_cols * shape.segment_cols <= 1024;
    constexpr int unroll = is_short && shape.chunked == 0 ? shape.mask_rows : 1;
    TILEWISE_UNROLL_BY(unroll)
    for (int i = 0; i < chunk.rows; ++i, row += shape.pitch(), weights += shape.mask_pitch()) {
      Real pixels[shape.segment_cols + shape.halo_cols()];
      TILEWISE_UNROLL
      for (int x = 0; x < shape.segment_cols + shape.halo_cols(); ++x) {
        pixels[x] = from_aligned_row(row, shape.skew + x);
      }
      TILEWISE_UNROLL
      for (int j = 0; j < shape.mask_cols; ++j) {
        if (j >= chunk.cols) break;  // A weight of zero would let NaN in from beyond the window.
        const Real weight = from_aligned_row(weights, j);
        TILEWISE_UNROLL
        for (int x = 0; x < shape.segment_cols; ++x) {
          sums[x] = add_term<shape.metric>(sums[x], pixels[x + j * shape.channels], weight);
        }
      }
    }
  }

  // Goes through shared memory, so that lanes store along the rows.
  TILEWISE_DEVICE void store(int mask, const Segment& sums) const {
    Real* results = shared_at<Real>(shape.result_start());
    if (has_outputs()) {
      store_row<full_width(shape.real)>(results + y_ * shape.out_pitch() + x_, sums);
    }
    sync_block();

    constexpr int warps = threads / warp_size;
    const auto [first_row, lane] = divide<warp_size>(thread_index());
    const int first_col = lane * shape.store_width;
    const Long out_row = Long{first_item_ + mask} * arguments_.out_rows + tile_.top + first_row;
    Out* to = static_cast<Out*>(arguments_.result) + out_row * arguments_.out_cols +
              (tile_.left + first_col);
    const Real* from = results + first_row * shape.out_pitch() + first_col;
    TILEWISE_UNROLL
    for (int row = 0; row < shape.tile_rows;
         row += warps, to += Long{warps} * arguments_.out_cols) {
      const int cols = first_row + row < tile_.rows ? tile_.cols - first_col : 0;
      TILEWISE_UNROLL
      for (int col = 0; col < shape.tile_cols(); col += warp_size * shape.store_width) {
        if (col >= cols) continue;
        const auto pack = load_pack<shape.store_width>(from + row * shape.out_pitch() + col);
        store_result(to + col, rounded_pack<Out, shape.store_width>(pack.values));
      }
    }
  }

  const CorrelateArguments& arguments_;
  Reader<shape.masks> mask_reader_;
  int image_;
  int first_item_;
  int bank_;
  Rectangle tile_;  // Of the result.
  int y_;           // This thread's first output in the tile.
  int x_;
};

}  // namespace tilewise::device
