// Correlates images whose channels come last, each with a mask of its own.
//
// Lanes go across the channels, so neighbours read and write neighbouring elements. A thread keeps
// a patch of one channel's outputs in registers, and reads each pixel under it once, straight from
// global memory. The masks of the block's channels lie in shared memory.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/rounding.cuh"
#include "cuda/filter/parameters.hpp"

namespace tilewise::device {

constexpr CorrelateChannelsShape shape = TILEWISE_CONSTANTS;
constexpr int threads = CorrelateChannelsShape::threads;
constexpr int span_cols = shape.patch_cols + shape.mask_cols - 1;
constexpr int weight_pitch = shape.lanes + 1;
using Real = TypeOf<shape.real>;
using Out = TypeOf<shape.result>;
using Element = TypeOf<shape.images.type>;

TILEWISE_DEVICE void load_masks(const CorrelateChannelsArguments& arguments, const void* host_bytes,
                                int item, int first_channel) {
  constexpr int weights = shape.mask_rows * shape.mask_cols;
  const Reader<shape.masks> reader(arguments.masks, host_bytes);
  const auto* masks = reader.item(item) + first_channel * reader.plane_stride();
  const int count = smaller(arguments.channels - first_channel, shape.lanes) * weights;
  TILEWISE_UNROLL_BY(4)
  for (int index = thread_index(); index < count; index += threads) {
    const auto [lane, weight] = divide<weights>(index);
    const auto [i, j] = divide<shape.mask_cols>(weight);
    shared_at<Real>(0)[weight * weight_pitch + lane] =
        convert<Real>(masks[lane * reader.plane_stride() + reader.offset(i, j)]);
  }
  sync_block();
}

TILEWISE_DEVICE void correlate_patch(const CorrelateChannelsArguments& arguments,
                                     const void* host_bytes) {
  const Division group = divide(block_index(), arguments.channel_groups);
  const auto [item, patch_group] = divide(group.quotient, arguments.patch_groups);
  load_masks(arguments, host_bytes, item, group.remainder * shape.lanes);
  const auto [slot, lane] = divide<shape.lanes>(thread_index());
  const int channel = group.remainder * shape.lanes + lane;
  const int patch = patch_group * (threads / shape.lanes) + slot;
  if (channel >= arguments.channels || patch >= arguments.patches) return;
  const Division place = divide(patch, arguments.patches_across);
  const int top = place.quotient * shape.patch_rows;
  const int left = place.remainder * shape.patch_cols;

  constexpr int col_of_fill = -0x7FFFFFFF;
  int offsets[span_cols];
  TILEWISE_UNROLL
  for (int x = 0; x < span_cols; ++x) {
    const int col = extended_index<shape.boundary>(left - arguments.left + x, arguments.cols);
    offsets[x] =
        opaque(col < 0 ? col_of_fill : col * static_cast<int>(arguments.images.col_stride));
  }
  const Reader<shape.images> reader(arguments.images);
  const Element* image = reader.item(item) + channel * reader.plane_stride();
  const Real fill = shape.boundary == boundaries::zero ? 0 : static_cast<Real>(arguments.fill);
  const Real* weights = shared_at<Real>(0) + lane;
  Real sums[shape.patch_rows][shape.patch_cols] = {};
  TILEWISE_UNROLL_BY(shape.patch_rows > 1 ? shape.patch_rows + shape.mask_rows : 1)
  for (int y = 0; y < shape.patch_rows + shape.mask_rows - 1; ++y) {
    const int row = extended_index<shape.boundary>(top - arguments.top + y, arguments.rows);
    const Element* from = image + reader.offset(row, 0);
    Real pixels[span_cols];
    TILEWISE_UNROLL
    for (int x = 0; x < span_cols; ++x) {
      const bool is_fill = has_fill(shape.boundary) && (row < 0 || offsets[x] == col_of_fill);
      pixels[x] = is_fill ? fill : convert<Real>(*stepped(from, offsets[x]));
    }
    TILEWISE_UNROLL
    for (int k = 0; k < shape.patch_rows; ++k) {
      if (!is_inside(y - k, shape.mask_rows)) continue;
      TILEWISE_UNROLL
      for (int j = 0; j < shape.mask_cols; ++j) {
        const Real weight = weights[((y - k) * shape.mask_cols + j) * weight_pitch];
        TILEWISE_UNROLL
        for (int x = 0; x < shape.patch_cols; ++x) sums[k][x] += weight * pixels[x + j];
      }
    }
  }

  Out* to =
      static_cast<Out*>(arguments.result) + channel +
      ((Long{item} * arguments.out_rows + top) * arguments.out_cols + left) * arguments.channels;
  TILEWISE_UNROLL
  for (int y = 0; y < shape.patch_rows; ++y, to += arguments.out_cols * arguments.channels) {
    if (top + y >= arguments.out_rows) break;
    TILEWISE_UNROLL
    for (int x = 0; x < shape.patch_cols; ++x) {
      if (left + x < arguments.out_cols)
        *stepped(to, x * arguments.channels) = rounded<Out>(sums[y][x]);
    }
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
correlate_channels(TILEWISE_PARAMETER CorrelateChannelsArguments arguments,
                   TILEWISE_PARAMETER HostBytes<shape.masks.in_parameters> host) {
  correlate_patch(arguments, host.data());
}
