// How match and locate cut their score maps into tiles, and share a tile among threads.
#pragma once

#include <cstdint>
#include <optional>

#include "core/problem.hpp"
#include "cuda/match/parameters.hpp"
#include "cuda/runtime/plan.hpp"

namespace tilewise::cuda {

enum class MatchBlocks : std::uint8_t {
  of_tiles,  // A block takes consecutive tiles.
  of_items,  // A block takes consecutive items, and the same tile of each at a time.
};

// Completes a shape that has its operands, metric and template size, for `items` maps of the
// result's size. Gives nothing if no tile fits in shared memory.
std::optional<device::MatchTilesShape> choose_tiling(const device::MatchTilesShape& given,
                                                     std::int64_t items, const Result& result,
                                                     MatchBlocks blocks, const Limits& limits);

// How `match` cuts its maps into tiles, for templates that fit in shared memory.
struct TiledMatch {
  device::MatchTilesShape shape;
  device::MatchArguments arguments;
};
std::optional<TiledMatch> tile_match(const MatchProblem& problem, MatchBlocks blocks,
                                     const Limits& limits);

}  // namespace tilewise::cuda
