// Resizes by `nearest`, which needs no tables. A thread has one element of a row in each of 32
// rows, and each lane of a warp finds the source of one of those rows.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/rounding.cuh"
#include "cuda/resize/parameters.hpp"

using namespace tilewise;
using namespace tilewise::device;

constexpr ResizeShape shape = TILEWISE_CONSTANTS;

// A label that keeps its type keeps its bits.
template <class Out, class Real, class Element>
TILEWISE_DEVICE Out kept(Element pixel) {
  if constexpr (is_same<Out, Element>) {
    return pixel;
  } else {
    return rounded<Out>(convert<Real>(pixel));
  }
}

TILEWISE_KERNEL(ResizeShape::threads, 4)
resize_nearest(TILEWISE_PARAMETER ResizeArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  using Element = TypeOf<shape.images.type>;
  using Out = TypeOf<shape.result>;
  constexpr int at_once = 8;
  const auto [warp, lane] = divide<warp_size>(thread_index());
  const int task = block_index() * (ResizeShape::threads / warp_size) + warp;
  const Division across = divide(task, arguments.tiles_across);
  const auto [item, tile_row] = divide(across.quotient, arguments.tiles_down);
  if (item >= arguments.items) return;
  const int top = tile_row * warp_size;
  const int rows = smaller(arguments.result_rows - top, warp_size);
  const int col = across.remainder * warp_size + lane;
  const auto [x, colour] = divide(smaller(col, arguments.result_cols - 1), arguments.channels);
  const int own_row =
      arguments.down.axis.taps(arguments.down.first + top + smaller(lane, rows - 1)).first;

  const Reader<shape.images> reader(arguments.images);
  const Element* from =
      reader.item(item) + colour * reader.plane_stride() +
      reader.offset(0, arguments.across.axis.taps(arguments.across.first + x).first);
  Out* to = static_cast<Out*>(arguments.result) +
            (Long{item} * arguments.result_rows + top) * arguments.result_cols + col;
  TILEWISE_UNROLL_BY(1)
  for (int y = 0; y < rows; y += at_once) {
    Element pixels[at_once];
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k) pixels[k] = from[reader.offset(shuffle(own_row, y + k), 0)];
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k, to += arguments.result_cols) {
      if (y + k < rows && col < arguments.result_cols)
        *to = kept<Out, TypeOf<shape.real>>(pixels[k]);
    }
  }
}
