// Correlates pictures with a small mask and a constant boundary, with no shared memory.
//
// A thread has one pack of neighbouring outputs in each of a few rows, and the mask in registers.
// It reads the aligned packs under them straight from global memory, and converts each once. Lanes
// go along the rows, and on into the next patch or image, so none idles.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/rounding.cuh"
#include "cuda/filter/parameters.hpp"

namespace tilewise::device {

constexpr CorrelatePacksShape shape = TILEWISE_CONSTANTS;
constexpr int width = shape.images.width;
constexpr int span = width + (shape.mask_cols - 1) * shape.channels;
constexpr int packs = divide_up(shape.skew + span, width);
using Out = TypeOf<shape.result>;
using Element = TypeOf<shape.images.type>;

// Gives zeros if it `skips`. The choice is made on whole words, or halves would each get their own.
TILEWISE_DEVICE Pack<float, width> read_unless(bool skips, const Element* from) {
  using Words = Pack<unsigned, larger(width * int{sizeof(Element)} / 4, 1)>;
  const Words words = skips ? Words{} : *reinterpret_cast<const Words*>(from);
  Pack<Element, width> pack;
  memcpy(&pack, &words, sizeof(pack));
  return convert_pack<float>(pack);
}

TILEWISE_DEVICE void correlate_patch(const CorrelatePacksArguments& arguments,
                                     const void* host_bytes) {
  const int task = block_index() * shape.bounds.threads + thread_index();
  if (task >= arguments.patches) return;
  const Division across = divide(task, arguments.patches_across);
  const auto [item, patch_row] = divide(across.quotient, arguments.patches_down);
  const int top = patch_row * shape.patch_rows;
  const int left = across.remainder * width;

  const Reader<shape.masks> masks(arguments.masks, host_bytes);
  float weights[shape.mask_rows][shape.mask_cols];
  TILEWISE_UNROLL
  for (int i = 0; i < shape.mask_rows * shape.mask_cols; ++i) {
    const Long offset = shape.masks.layout >= layouts::dense
                            ? i
                            : masks.offset(i / shape.mask_cols, i % shape.mask_cols);
    weights[i / shape.mask_cols][i % shape.mask_cols] = convert<float>(masks.item(item)[offset]);
  }
  const int first_col = left - arguments.left - shape.skew;
  const Reader<shape.images> reader(arguments.images);
  const Element* from = reader.item(item) + reader.offset(top - arguments.top, first_col);
  Out* to = static_cast<Out*>(arguments.result) +
            (Long{item} * arguments.out_rows + top) * arguments.out_cols + left;

  float sums[shape.patch_rows][width] = {};
  TILEWISE_UNROLL
  for (int y = 0; y < shape.patch_rows + shape.mask_rows - 1; ++y) {
    float pixels[packs * width];
    TILEWISE_UNROLL
    for (int k = 0; k < packs; ++k) {
      const bool is_fill = !is_inside(top - arguments.top + y, arguments.rows) ||
                           !is_inside(first_col + k * width, arguments.cols);
      const auto pack = read_unless(is_fill, from + k * width);
      TILEWISE_UNROLL
      for (int x = 0; x < width; ++x) {
        const bool has_value = shape.boundary == boundaries::constant && is_fill;
        pixels[k * width + x] = has_value ? static_cast<float>(arguments.fill) : pack.values[x];
      }
    }
    from = stepped(from, static_cast<int>(arguments.images.row_stride));
    TILEWISE_UNROLL
    for (int k = 0; k < shape.patch_rows; ++k) {
      if (!is_inside(y - k, shape.mask_rows)) continue;
      TILEWISE_UNROLL
      for (int j = 0; j < shape.mask_cols; ++j) {
        TILEWISE_UNROLL
        for (int x = 0; x < width; ++x)
          sums[k][x] += weights[y - k][j] * pixels[shape.skew + x + j * shape.channels];
      }
    }
    if (const int done = y - shape.mask_rows + 1; done >= 0) {
      if (top + done < arguments.out_rows) store_result(to, rounded_pack<Out, width>(sums[done]));
      to = stepped(to, arguments.out_cols);
    }
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
correlate_packs(TILEWISE_PARAMETER CorrelatePacksArguments arguments,
                TILEWISE_PARAMETER HostBytes<shape.masks.in_parameters> host) {
  correlate_patch(arguments, host.data());
}
