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

// How a block reads one matrix of a product. All counts are powers of two.
struct FactorShape {
  Access access{};
  int by_terms = 0;  // Whether packs, and neighbouring lanes, go along a line.
  int folds_lines = 0;
  int folds_terms = 0;
  int thread_lines = 1;
  int threads = 1;  // Along this side of the tile.

  [[nodiscard]] constexpr int lines() const { return threads * thread_lines; }
};

struct MultiplyShape {
  FactorShape left{};
  FactorShape right{};
  int real = types::float32;
  int depth = 1;        // Terms in a step.
  int round_terms = 0;  // The most that a running sum takes, or 0 if it takes all.
  int result_rank = 0;
  int store_width = 1;
  int uses_matrix_units = 0;
  Bounds bounds{};

  // How many of a thread's lines are neighbours.
  [[nodiscard]] constexpr int run_of(const FactorShape& factor) const {
    return smaller(factor.thread_lines, full_width(real));
  }
  [[nodiscard]] constexpr int pitch_of(const FactorShape& factor) const {
    return padded_pitch(factor.lines(), real);
  }
  [[nodiscard]] constexpr int stage_bytes() const {
    return depth * (pitch_of(left) + pitch_of(right)) * bytes_of(real);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    const int totals = round_terms != 0 ? left.lines() * right.lines() : 0;
    return 2 * stage_bytes() + totals * bytes_of(real);
  }
};

struct Axis {
  Long stride = 0;
  Long fold_stride = 0;
  Divisor fold_length{};
};

struct Factor {
  Source items{};
  Axis lines{};
  Axis terms{};
  int line_count = 0;
};

struct MultiplyArguments {
  Factor left{};
  Factor right{};
  void* result = nullptr;
  Source result_items{};
  Long result_row_stride = 0;
  Long part_stride = 0;
  int terms = 0;
  int part_terms = 0;
  // Neighbouring blocks go along the side with fewer tiles, whose matrix then stays in the cache.
  int rows_are_near = 0;
  Divisor near_tiles{};
  Divisor far_tiles{};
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
