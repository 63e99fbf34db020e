// For the kernels that sum over a long axis. If there are too few outputs to fill the GPU, they
// cut that axis into parts and write partial[item, part, pixel], which add_parts then adds up.
#pragma once

#include "cuda/device/parameters.hpp"

namespace tilewise::device {

struct WeightedSumShape {
  PackAccess stack{};
  Access weights{};
  int real = types::float32;
  int thread_packs = 1;
  int planes_at_once = 1;
  int store_width = 1;
  Bounds bounds{};  // Blocks may be smaller.

  [[nodiscard]] constexpr int thread_pixels() const { return thread_packs * stack.width; }
};

// A move down the stack, in bytes.
struct Step {
  Long pixels = 0;
  Long weights = 0;
};

struct WeightedSumArguments {
  Source stack{};
  Source weights{};
  void* result = nullptr;
  Long planes = 0;
  Step step{};  // From one of a thread's planes to the next.
  Long plane_packs = 0;
  Long row_packs = 0;
  int items = 0;
  int block_items = 1;
  Divisor apart{};  // The planes in a step.
  Divisor lanes{};  // Threads along a plane.
  Divisor depth{};  // Threads along the stack.
  Divisor tiles{};  // Blocks along a plane.
  Divisor parts{};  // Blocks along the stack.
};

struct DotShape {
  PackAccess a{};
  PackAccess b{};  // Of the same width.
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
  Divisor groups{};  // Blocks for each part.
  Divisor parts{};
};

struct PartsShape {
  int real = types::float32;
  int width = 1;  // Pixels in a pack.
  int lanes = 1;  // Threads to a pack: a power of two.
  Bounds bounds{};

  [[nodiscard]] constexpr int shared_bytes() const {
    return widest_access * bounds.threads / warp_size;
  }
};

struct PartsArguments {
  const void* partial_sums = nullptr;
  void* result = nullptr;
  int parts = 0;
  int packs = 0;  // Of all items.
  Divisor item_packs{};
};

}  // namespace tilewise::device
