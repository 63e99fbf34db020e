// Cutting a match into tiles of scores, of which each lane of a vector takes one.
#pragma once

#include <cstdint>

#include "core/problem.hpp"
#include "cpu/filter/sliding.hpp"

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

  [[nodiscard]] double cycles() const { return static_cast<double>(groups) * (500 + group_cycles); }
};

MatchPlan plan_match(const MatchProblem& problem);

// Writes the scores of some items to the start of the result.
void match_in_lanes(const MatchProblem& problem, const MatchPlan& plan, Items items);

}  // namespace tilewise::cpu
