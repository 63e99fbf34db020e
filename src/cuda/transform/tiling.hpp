// Whether to transform, and in which tiles.
#pragma once

#include <optional>
#include <span>

#include "core/choice.hpp"
#include "core/transform.hpp"
#include "cuda/runtime/plan.hpp"
#include "cuda/transform/parameters.hpp"

namespace tilewise::cuda {

struct Tiling {
  int row_bits = 0;  // Of the real tile.
  int col_bits = 0;
  device::TileOrder order;
  int masks = 0;
  bool shares_pixels = false;  // Whether all masks meet the same tiles, as those of a bank do.
  bool retries = true;  // Whether tiles in doubt are transformed again, before the direct kernel.
  bool starts_wide = false;  // Whether so many would be in doubt that float32 is not even tried.

  // Of the complex points, once it is folded.
  [[nodiscard]] int bits() const { return row_bits + col_bits - 1; }
};

// How blocks share a tile of so many bits. The passes' bits end at `inner_bits`, and from there on
// in ranges of at most `outer_bits`.
struct Blocking {
  int block_bits = 0;
  int thread_bits = 0;
  int inner_bits = 0;
  int outer_bits = 0;
};

Blocking blocking_of(int tile_bits, DType real, const Limits& limits);

// Only a single tile may take more.
std::int64_t scratch_budget(const TransformProblem& problem);

// One of the direct ways, or else a tiling.
struct Method {
  std::size_t direct = 0;
  std::optional<Tiling> tiling;
};

// Smaller masks need no choice, unless one is forced.
bool may_gain_by_transform(const Operand& masks);

// The last of the direct ways is the one that repairs sums of products.
Method choose_method(const TransformProblem& problem, std::span<const Way> direct,
                     const Limits& limits);

}  // namespace tilewise::cuda
