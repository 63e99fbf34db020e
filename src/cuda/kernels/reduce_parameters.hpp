// For the kernels that sum over a long axis. If there are too few outputs to fill the GPU, they
// cut that axis into parts and write partial[item, part, pixel], which weighted_sum then adds up.
#pragma once

#include "parameters.hpp"

namespace tilewise::device {

struct WeightedSumShape {
  Access stack{};
  Access weights{};
  int weighted = 1;  // 0 to add partial sums.
  int real = types::float32;
  int thread_packs = 1;
  int planes_at_once = 1;
  int store_width = 1;
  Bounds bounds{};  // Blocks may be smaller.

  [[nodiscard]] constexpr int thread_pixels() const { return thread_packs * stack.width; }
};

struct WeightedSumArguments {
  Source stack{};
  Source weights{};
  void* result = nullptr;
  Long planes = 0;
  Long part_planes = 0;
  Long plane_packs = 0;
  Long row_packs = 0;
  int items = 0;
  int block_items = 1;
  Divisor lanes{};  // Threads along a plane.
  Divisor depth{};  // Threads along the stack.
  Divisor tiles{};  // Blocks along a plane.
  Divisor parts{};  // Blocks along the stack.
};

struct DotShape {
  Access a{};
  Access b{};  // Of the same width.
  int real = types::float32;
  int lanes = 1;  // Threads to an item: a power of two.
  int packs_at_once = 1;
  int long_offsets = 0;  // Whether an item spans 2^31 elements or more.
  Bounds bounds{};
};

struct DotArguments {
  Source a{};
  Source b{};
  void* result = nullptr;
  Long packs = 0;
  Long part_packs = 0;
  int items = 0;
  Divisor row_packs{};
  Divisor parts{};
};

}  // namespace tilewise::device
