// The next level of `align`'s pyramid, a thread a pixel.
#pragma once

#include "core/portable/alignment.hpp"
#include "cuda/device/indexing.cuh"
#include "cuda/motion/parameters.hpp"

using namespace tilewise;
using namespace tilewise::device;

constexpr HalveShape shape = TILEWISE_CONSTANTS;

TILEWISE_KERNEL(shape.bounds.threads, 1)
halve(TILEWISE_PARAMETER HalveArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  using Real = TypeOf<shape.real>;
  const Long index = Long{block_index()} * shape.bounds.threads + thread_index();
  if (index >= arguments.outputs) return;
  const int rows = arguments.rows / 2;
  const int cols = arguments.cols / 2;
  const Long row = index / cols;
  const int top = 2 * static_cast<int>(row % rows) - 1;
  const int left = 2 * static_cast<int>(index % cols) - 1;
  const Reader<shape.images> images(arguments.images);
  const auto* image = images.item(static_cast<int>(row / rows));
  static_cast<Real*>(arguments.result)[index] =
      tilewise::portable::halved_pixel<Real>([&](int y, int x) {
        return convert<Real>(
            image[images.offset(extended_index<boundaries::nearest>(top + y, arguments.rows),
                                extended_index<boundaries::nearest>(left + x, arguments.cols))]);
      });
}
