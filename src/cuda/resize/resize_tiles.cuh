// Resizes images of any size, a block a tile of the result.
//
// First a warp has a row or a few of the tile, and sums down the columns that it reads, from global
// into shared memory. Then a thread has a column of the tile, and sums along all its rows with each
// weight. A span that does not fit in shared memory comes in chunks.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/rounding.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/resize/parameters.hpp"

namespace tilewise::device {

constexpr ResizeShape shape = TILEWISE_CONSTANTS;
constexpr int tile_rows = shape.tile_rows;
using Real = TypeOf<shape.real>;
using Out = TypeOf<shape.result>;
using portable::Taps;

class Sum {
 public:
  TILEWISE_DEVICE void add(Real weight, Real value) {
    if constexpr (shape.compensates != 0) {
      long_.add(weight * value);
    } else {
      plain_ += weight * value;
    }
  }
  TILEWISE_DEVICE Real total() const { return shape.compensates != 0 ? long_.total() : plain_; }

 private:
  Real plain_ = 0;
  LongSum<Real> long_;
};

TILEWISE_DEVICE const Real* weights_of(const ResizeTable& table, int output) {
  return static_cast<const Real*>(table.weights) + Long{output} * table.pitch;
}

// For row `y` of the result, `count` elements from `start` on.
TILEWISE_DEVICE void sum_down(const ResizeArguments& arguments, int item, int y, int start,
                              int count, Real* to) {
  constexpr int width = shape.images.width;
  constexpr int at_once = width == 4 ? 2 : 4;
  const Reader<shape.images> reader(arguments.images);
  const Taps taps = arguments.down.taps[y];
  const Real* weights = weights_of(arguments.down, y);
  const auto* first = reader.item(item) + reader.offset(taps.first, 0);
  TILEWISE_UNROLL_BY(1)
  for (int x = thread_index() % warp_size * width; x < count; x += at_once * warp_size * width) {
    const TypeOf<shape.images.type>* from[at_once];
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k) {
      const int col = start + smaller(x + k * warp_size * width, count - width);
      const auto [pixel, colour] = divide(col, arguments.channels);
      from[k] = first + (shape.images.layout == layouts::strided
                             ? reader.offset(0, pixel) + colour * reader.plane_stride()
                             : col);
    }
    Sum sums[at_once * width];
    TILEWISE_UNROLL_BY(2)
    for (int i = 0; i < taps.count; ++i) {
      const Real weight = weights[i];
      if (shape.skips_zeros != 0 && weight == 0) continue;
      TILEWISE_UNROLL
      for (int k = 0; k < at_once; ++k) {
        const auto pack = convert_pack<Real>(load_pack<width>(from[k] + reader.offset(i, 0)));
        TILEWISE_UNROLL
        for (int j = 0; j < width; ++j) sums[k * width + j].add(weight, pack.values[j]);
      }
    }
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k) {
      Pack<Real, width> pack;
      TILEWISE_UNROLL
      for (int j = 0; j < width; ++j) pack.values[j] = sums[k * width + j].total();
      if (x + k * warp_size * width < count) store_pack(to + x + k * warp_size * width, pack);
    }
  }
}

TILEWISE_DEVICE void resize_tile(const ResizeArguments& arguments) {
  const Division across = divide(block_index(), arguments.tiles_across);
  const auto [item, tile_row] = divide(across.quotient, arguments.tiles_down);
  const int channels = arguments.channels.value;
  const int out_cols = arguments.across.outputs * channels;
  const int top = tile_row * tile_rows;
  const int left = across.remainder * arguments.tile_cols;
  const int rows = smaller(arguments.down.outputs - top, tile_rows);
  const int cols = smaller(out_cols - left, arguments.tile_cols);
  const auto [x, colour] = divide(left + smaller(thread_index(), cols - 1), arguments.channels);

  wait_for_previous_kernel();
  const Taps* all_taps = arguments.across.taps;
  const Taps last = all_taps[divide(left + cols - 1, arguments.channels).quotient];
  const int begin =
      all_taps[divide(left, arguments.channels).quotient].first * channels & -shape.images.width;
  const int end = round_up((last.first + last.count) * channels, shape.images.width);
  const Taps taps = all_taps[x];
  const Real* weights = weights_of(arguments.across, x);
  Real* columns = shared_at<Real>(0);
  const int warp = thread_index() / warp_size;

  Sum sums[tile_rows];
  int tap = thread_index() < cols ? 0 : taps.count;
  TILEWISE_UNROLL_BY(1)
  for (int start = begin; start < end; start += shape.chunk) {
    const int count = smaller(end - start, shape.chunk);
    if (start != begin) sync_block();
    TILEWISE_UNROLL_BY(1)
    for (int y = warp; y < rows; y += ResizeShape::threads / warp_size) {
      sum_down(arguments, item, top + y, start, count, columns + y * shape.chunk);
    }
    sync_block();
    TILEWISE_UNROLL_BY(1)
    for (int at = (taps.first + tap) * channels + colour - start; tap < taps.count && at < count;
         ++tap, at += channels) {
      const Real weight = weights[tap];
      if (shape.skips_zeros != 0 && weight == 0) continue;
      TILEWISE_UNROLL
      for (int y = 0; y < tile_rows; ++y) {
        if (y < rows) sums[y].add(weight, columns[y * shape.chunk + at]);
      }
    }
  }
  if (thread_index() >= cols) return;
  Out* to = static_cast<Out*>(arguments.result) +
            (Long{item} * arguments.result_rows + top) * arguments.result_cols +
            (left + thread_index());
  TILEWISE_UNROLL
  for (int y = 0; y < tile_rows; ++y, to += arguments.result_cols) {
    if (y < rows) *to = rounded<Out>(sums[y].total());
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(ResizeShape::threads, shape.resident_blocks)
resize_tiles(TILEWISE_PARAMETER ResizeArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  resize_tile(arguments);
}
