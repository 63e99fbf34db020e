// Completes a correlation that was transformed. A few blocks go through the tiles of the result.
// Outputs whose window holds a pixel that is not finite become NaN, and a tile that has other
// marked outputs is summed directly.
#pragma once

#include "cuda/device/marks.cuh"
#include "cuda/filter/tile_correlator.cuh"

namespace tilewise::device {

constexpr CorrelateTilesShape shape = TILEWISE_CONSTANTS;
using Correlator = TileCorrelator<shape>;
using Real = Correlator::Real;
using Columns = unsigned long long;  // NOLINT(google-runtime-int): a bit for each of a tile's.
constexpr int threads = shape.bounds.threads;
constexpr int warps = threads / warp_size;
constexpr int at_once = 6;  // Rows whose loads overlap.

// For row `lane` of the tile, the outputs that a pixel which is not finite reaches. Warps take the
// rows of pixels in turn.
TILEWISE_DEVICE Columns spoilt_outputs(const CorrelateArguments& arguments,
                                       const Correlator& correlator) {
  const Rectangle& tile = correlator.tile();
  const Reader<shape.images> reader(arguments.images);
  const auto* image = reader.item(correlator.item() / arguments.bank);
  const auto [warp, lane] = divide<warp_size>(thread_index());
  Columns spoilt = 0;
  const int rows = tile.rows + arguments.mask_rows - 1;
  for (int first = warp * at_once; first < rows; first += warps * at_once) {
    Columns reached[at_once] = {};
    for (int x = lane; x < tile.cols + arguments.mask_cols - 1; x += warp_size) {
      const int col =
          extended_index<shape.boundary>(tile.left - arguments.left + x, arguments.cols);
      const Columns windows = (~Columns{0} >> larger(63 - x, 0)) &
                              (~Columns{0} << larger(x - arguments.mask_cols + 1, 0));
      TILEWISE_UNROLL
      for (int k = 0; k < at_once; ++k) {
        const int y = tile.top - arguments.top + smaller(first + k, rows - 1);
        const int row = extended_index<shape.boundary>(y, arguments.rows);
        const Real pixel = (row | col) < 0 ? static_cast<Real>(arguments.fill)
                                           : convert<Real>(image[reader.offset(row, col)]);
        reached[k] |= pixel * 0 == 0 ? 0 : windows;
      }
    }
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k) {
      if (!any_in_warp(reached[k] != 0)) continue;
      TILEWISE_UNROLL_BY(1)
      for (int distance = warp_size / 2; distance > 0; distance /= 2) {
        reached[k] |= shuffle_xor(reached[k], distance);
      }
      if (is_inside(smaller(first + k, rows - 1) - lane, arguments.mask_rows)) spoilt |= reached[k];
    }
  }
  Columns* slots = shared_at<Columns>(0);
  slots[thread_index()] = spoilt;
  sync_block();
  for (int other = 0; other < warps; ++other) spoilt |= slots[other * warp_size + lane];
  sync_block();
  return spoilt;
}

TILEWISE_DEVICE void repair(const CorrelateArguments& arguments, const void* host_bytes) {
  const Marks marks = *arguments.marks;
  if (marks.has_marked_outputs == 0 && marks.has_dropped_pixels == 0) return;
  const auto [warp, lane] = divide<warp_size>(thread_index());
  TILEWISE_UNROLL_BY(1)
  for (int number = block_index(); number < arguments.tile_count; number += block_count()) {
    const Correlator correlator(arguments, host_bytes, number);
    const Rectangle& tile = correlator.tile();
    const Columns spoilt =
        marks.has_dropped_pixels != 0 ? spoilt_outputs(arguments, correlator) : 0;
    Real* first = static_cast<Real*>(arguments.result) + tile.left +
                  (Long{correlator.item()} * arguments.out_rows + tile.top) * arguments.out_cols;
    bool has_marks = false;
    TILEWISE_UNROLL_BY(4)
    for (int y = warp; y < tile.rows; y += warps) {
      const Columns in_row = shuffle(spoilt, y);
      TILEWISE_UNROLL
      for (int left = 0; left < shape.tile_cols(); left += warp_size) {
        const int x = left + lane;
        if (x >= tile.cols) continue;
        Real* output = first + (Long{y} * arguments.out_cols + x);
        if ((in_row >> x & 1) != 0) {
          *output = not_a_number<Real>();
        } else if (marks.has_marked_outputs != 0) {
          has_marks |= is_marked(output);
        }
      }
    }
    if (!any_in_block(has_marks)) continue;
    correlator.apply_in_chunks</*skips_black=*/true>();
    sync_block();
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
repair_tiles(TILEWISE_PARAMETER CorrelateArguments arguments,
             TILEWISE_PARAMETER HostBytes<shape.masks.in_parameters> host) {
  static_assert(shape.tile_cols() <= 64 && shape.tile_rows <= warp_size);
  wait_for_previous_kernel();
  repair(arguments, host.data());
}
