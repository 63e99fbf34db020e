// Cutting a match into tiles of scores, of which each lane of a vector takes one.
#pragma once

#include <cstdint>

#include "core/problem.hpp"

namespace tilewise::cpu {

constexpr std::int64_t max_tile_side = 36;

// Larger templates are taken in even pieces, of which none is then shorter than a tile.
constexpr std::int64_t max_piece_side = 2 * max_tile_side;

constexpr bool is_zero_mean(Metric metric) {
  return metric == Metric::zncc || metric == Metric::zssd;
}

// All tiles are the same size: the last of a row or column reaches back over its neighbour.
struct MatchPlan {
  Size tile;
  Size tiles;
  std::int64_t groups = 0;  // Of as many tiles as there are lanes.
  double group_cycles = 0;
};

MatchPlan plan_match(const MatchProblem& problem, std::int64_t lanes);

}  // namespace tilewise::cpu
