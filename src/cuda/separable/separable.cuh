// Correlates with a column and then a row, for images of any size.
//
// A block has one tile of the result, or several narrow ones. First a thread has a column of a
// tile, which it reads straight from global memory and sums in registers, so a tall mask takes no
// shared memory. Then it has 16 bytes of a few rows, with the lanes along them, and reads those
// sums from shared memory.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/rounding.cuh"
#include "cuda/separable/parameters.hpp"

namespace tilewise::device {

constexpr SeparableShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
constexpr int width = full_width(shape.real);
using Real = TypeOf<shape.real>;
using Out = TypeOf<shape.result>;
using Element = TypeOf<shape.images.type>;

// Sliding sums of `outputs` neighbours on each of a few lines. `read(line, start, i)` gives the
// value at start + i, where `start` is a multiple of the chunk and `i` a constant. Each value is
// read once. A sum's terms lie `step` apart.
template <int lines, int outputs, int step = 1>
class Slider {
 public:
  Real sums[lines][outputs] = {};

  template <int taps, class Read>
  TILEWISE_DEVICE Slider(Constant<taps>, const Real* weights, const Read& read) {
    constexpr int in_chunks = taps > most_unrolled_taps ? (taps - 1) / chunk_taps * chunk_taps : 0;
    TILEWISE_UNROLL
    for (int line = 0; line < lines; ++line) {
      TILEWISE_UNROLL
      for (int i = 0; i < outputs; ++i) held_[line][i] = read(line, 0, i);
    }
    TILEWISE_UNROLL_BY(1)  // Two chunks a round save 4%, but take twice as long to compile.
    for (int start = 0; start < in_chunks; start += chunk_taps) {
      add<chunk_taps, chunk_taps * step>(start, weights, read);
    }
    add<taps - in_chunks, (taps - in_chunks - 1) * step>(in_chunks, weights, read);
  }

 private:
  // Adds so many terms to each sum, and reads `fresh` more values for them and for the next.
  template <int taps, int fresh, class Read>
  TILEWISE_DEVICE void add(int start, const Real* weights, const Read& read) {
    TILEWISE_UNROLL
    for (int line = 0; line < lines; ++line) {
      Real values[outputs + fresh];
      TILEWISE_UNROLL
      for (int i = 0; i < outputs + fresh; ++i) {
        values[i] = i < outputs ? held_[line][i] : read(line, start * step, i);
      }
      TILEWISE_UNROLL
      for (int i = 0; i < outputs; ++i) {
        Real sum = shape.adds_in_blocks != 0 ? 0 : sums[line][i];
        TILEWISE_UNROLL
        for (int tap = 0; tap < taps; ++tap) sum += weights[start + tap] * values[i + tap * step];
        sums[line][i] = shape.adds_in_blocks != 0 ? sums[line][i] + sum : sum;
        held_[line][i] = values[fresh + i];
      }
    }
  }

  Real held_[lines][outputs];
};

class TileFilter {
 public:
  TILEWISE_DEVICE TileFilter(const SeparableArguments& arguments, const void* host_bytes)
      : arguments_(arguments), images_(arguments.images), factors_(arguments.factors, host_bytes) {}

  TILEWISE_DEVICE void run() const {
    for_each<shape.span_rows()>([&](const Tile& tile, int y) { find_row(tile, y); });
    sync_block();
    for_each<shape.span_cols()>([&](const Tile& tile, int x) { sum_down_column(tile, x); });
    sync_block();
    sum_along_rows();
    if constexpr (shape.stores_packs == 0) {
      sync_block();
      for_each<shape.tile_cols>([&](const Tile& tile, int x) { store_column(tile, x); });
    }
  }

 private:
  static constexpr int row_of_fill = -0x7FFFFFFF;  // In the high word of a row's offset.

  struct Tile {
    int number;  // In the block.
    int item;
    int top;
    int left;
    int rows;
    int cols;  // 0 past the last tile.

    TILEWISE_DEVICE Real* sums() const {
      return shared_at<Real>(0) + number * shape.tile_rows * shape.pitch();
    }
    TILEWISE_DEVICE Long* row_offsets() const {
      return shared_at<Long>(shape.offsets_start()) + number * shape.offsets_pitch();
    }
  };

  TILEWISE_DEVICE Tile tile_at(int number) const {
    if constexpr (shape.block_tiles == 1) number = 0;
    const int index = block_index() * shape.block_tiles + number;
    const Division across = divide(index, arguments_.tiles_across);
    const Division down = divide(across.quotient, arguments_.tiles_down);
    const int top = down.remainder * shape.tile_rows;
    const int left = across.remainder * shape.tile_cols;
    const bool exists = shape.block_tiles == 1 || index < arguments_.tiles;
    return {number,
            down.quotient,
            top,
            left,
            smaller(arguments_.out_rows - top, shape.tile_rows),
            exists ? smaller(arguments_.out_cols - left, shape.tile_cols) : 0};
  }

  // Shares so many tasks of each tile among the threads.
  template <int tasks, class Body>
  TILEWISE_DEVICE void for_each(const Body& body) const {
    TILEWISE_UNROLL_BY(1)
    for (int task = thread_index(); task < shape.block_tiles * tasks; task += threads) {
      const auto [number, index] = divide<tasks>(task);
      const Tile tile = tile_at(number);
      if (tile.cols > 0) body(tile, shape.block_tiles == 1 ? task : index);
    }
  }

  TILEWISE_DEVICE Out* result_at(const Tile& tile, int y, int x) const {
    return static_cast<Out*>(arguments_.result) + (tile.left + x) +
           (Long{tile.item} * arguments_.out_rows + tile.top + y) * arguments_.out_cols;
  }

  TILEWISE_DEVICE void find_row(const Tile& tile, int y) const {
    const int row = extended_index<shape.boundary>(tile.top - arguments_.top + y, arguments_.rows);
    tile.row_offsets()[y] =
        row < 0 ? Long{row_of_fill} << 32 : images_.offset(row, 0) * Long{sizeof(Element)};
  }

  TILEWISE_DEVICE void sum_down_column(const Tile& tile, int x) const {
    if (x >= tile.cols + shape.halo_cols()) return;
    const int col = extended_element<shape.boundary, shape.channels>(
        tile.left - arguments_.left + x, arguments_.cols);
    const Real* weights = factors_.item(tile.item);
    const Real fill = shape.boundary == boundaries::zero ? 0 : static_cast<Real>(arguments_.fill);
    Real* to = tile.sums() + x;
    if (has_fill(shape.boundary) && col < 0) {
      const auto of_fill = [fill](int, int, int) { return fill; };
      const Real sum = shape.boundary == boundaries::zero || arguments_.refills != 0
                           ? fill
                           : Slider<1, 1>(Constant<shape.mask_rows>{}, weights, of_fill).sums[0][0];
      TILEWISE_UNROLL
      for (int y = 0; y < shape.tile_rows; ++y) to[y * shape.pitch()] = sum;
      return;
    }
    const auto* column =
        reinterpret_cast<const char*>(images_.item(tile.item) + images_.offset(0, col));
    const Slider<1, shape.tile_rows> slider(
        Constant<shape.mask_rows>{}, weights, [&](int, int start, int i) {
          const Long offset = from_aligned_row(tile.row_offsets() + start, i);
          if (has_fill(shape.boundary) && static_cast<int>(offset >> 32) == row_of_fill)
            return fill;
          return convert<Real>(*reinterpret_cast<const Element*>(column + offset));
        });
    TILEWISE_UNROLL
    for (int y = 0; y < shape.tile_rows; ++y) to[y * shape.pitch()] = slider.sums[0][y];
  }

  // Results whose rows are not aligned take the place of the sums that they start with, which no
  // later task reads.
  TILEWISE_DEVICE void sum_along_rows() const {
    constexpr int across = shape.tile_cols / width;
    constexpr int down = shape.tile_rows / shape.thread_rows;  // Also a thread's step.
    constexpr int tasks = shape.block_tiles * down * across;
    TILEWISE_UNROLL_BY(1)
    for (int first = 0; first < tasks; first += threads) {
      const auto [line, pack] = divide<across>(first + thread_index());
      const Division place = divide<down>(line);
      const Tile tile = tile_at(place.quotient);
      const int y = place.remainder;
      const int x = pack * width;
      const bool is_live = first + thread_index() < tasks && x < tile.cols && y < tile.rows;
      Real* row = tile.sums() + y * shape.pitch() + x;
      Pack<Real, width> results[shape.thread_rows];
      if (is_live) {
        // Without `opaque`, the compiler splits the 16-byte loads of a short row of weights.
        const Slider<shape.thread_rows, width, shape.channels> slider(
            Constant<shape.mask_cols>{}, factors_.item(tile.item) + shape.mask_rows,
            [from = opaque(static_cast<const Real*>(row))](int k, int start, int i) {
              return from_aligned_row(from + k * down * shape.pitch() + start, i);
            });
        TILEWISE_UNROLL
        for (int i = 0; i < shape.thread_rows * width; ++i) {
          const Real sum = slider.sums[i / width][i % width];
          results[i / width].values[i % width] =
              shape.divides != 0 ? sum / arguments_.divisor : sum;
        }
      }
      if constexpr (shape.stores_packs == 0) sync_block();
      if (!is_live) continue;
      Out* to = result_at(tile, y, x);
      TILEWISE_UNROLL
      for (int k = 0; k < shape.thread_rows; ++k, to += Long{down} * arguments_.out_cols) {
        if constexpr (shape.stores_packs == 0) {
          store_pack(row + k * down * shape.pitch(), results[k]);
        } else if (y + k * down < tile.rows) {
          store_result(to, rounded_pack<Out, width>(results[k].values));
        }
      }
    }
  }

  TILEWISE_DEVICE void store_column(const Tile& tile, int x) const {
    if (x >= tile.cols) return;
    Out* to = result_at(tile, 0, x);
    TILEWISE_UNROLL
    for (int y = 0; y < shape.tile_rows; ++y, to += arguments_.out_cols) {
      if (y < tile.rows) *to = rounded<Out>(tile.sums()[y * shape.pitch() + x]);
    }
  }

  const SeparableArguments& arguments_;
  Reader<shape.images, shape.channels> images_;
  Reader<shape.factors> factors_;
};

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

// The factors' strides are positive, so they start with the parameter.
TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
separable(TILEWISE_PARAMETER SeparableArguments arguments,
          TILEWISE_PARAMETER HostBytes<shape.factors.in_parameters> host) {
  TileFilter(arguments, host.bytes).run();
}
