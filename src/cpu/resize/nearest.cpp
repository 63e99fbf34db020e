#include "cpu/resize/nearest.hpp"

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/parallel.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t tile_rows = 128;
constexpr std::int64_t tile_elements = 4096;

template <int Bytes>
void gather(const std::byte* from, const std::int64_t* offsets, std::int64_t count, std::byte* to) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * Bytes, from + offsets[i] * Bytes, Bytes);
}

void copy_tile(const ResizeProblem& problem, const TileCursor& cursor) {
  const Operand& images = problem.images;
  const Result& result = problem.result;
  const Rect tile = cursor.rect();
  const std::int64_t count = tile.cols * result.channels;
  const Scratch<std::int64_t> offsets(count);
  for (std::int64_t x = 0; x < tile.cols; ++x) {
    const int col = problem.across.taps(static_cast<int>(problem.first.cols + tile.left + x)).first;
    for (std::int64_t colour = 0; colour < result.channels; ++colour) {
      offsets[x * result.channels + colour] =
          col * images.col_stride + colour * images.plane_stride;
    }
  }
  const int bytes = size_of(result.dtype);
  const auto copy = bytes == 1   ? gather<1>
                    : bytes == 2 ? gather<2>
                    : bytes == 4 ? gather<4>
                                 : gather<8>;
  const std::int64_t image = problem.batch.offset(images.batch_strides, cursor.item());
  const std::int64_t row_bytes = result.cols * result.channels * bytes;
  auto* to = static_cast<std::byte*>(result.data) + cursor.first_pixel() * result.channels * bytes;
  for (std::int64_t y = 0, last = -1; y < tile.rows; ++y, to += row_bytes) {
    const int row = problem.down.taps(static_cast<int>(problem.first.rows + tile.top + y)).first;
    if (row == last) {
      std::memcpy(to, to - row_bytes, count * bytes);
    } else {
      copy(static_cast<const std::byte*>(images.data) + (image + row * images.row_stride) * bytes,
           offsets.data(), count, to);
    }
    last = row;
  }
}

}  // namespace

void copy_nearest(const ResizeProblem& problem) {
  const Result& result = problem.result;
  const Tiling tiling{
      .item = {result.rows, result.cols},
      .tile = {part_length(result.rows, tile_rows),
               part_length(result.cols, divide_up(tile_elements, result.channels))}};
  parallel_for(problem.batch.count() * tiling.per_item(),
               50 + 0.4 * static_cast<double>(tiling.tile_pixels() * result.channels),
               [&](std::int64_t begin, std::int64_t end) {
                 for (TileCursor cursor(tiling, begin); begin < end; ++begin, cursor.advance())
                   copy_tile(problem, cursor);
               });
}

}  // namespace tilewise::cpu
