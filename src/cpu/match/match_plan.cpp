#include "cpu/match/match_plan.hpp"

#include <algorithm>

#include "core/cutting.hpp"
#include "cpu/runtime/blocks.hpp"
#include "cpu/runtime/target.hpp"

namespace tilewise::cpu {
namespace {

MatchPlan tile_by(const MatchProblem& problem, Size limit, std::int64_t lanes) {
  const Result& result = problem.result;
  const Size tile{part_length(result.rows, limit.rows), part_length(result.cols, limit.cols)};
  const Size tiles{divide_up(result.rows, tile.rows), divide_up(result.cols, tile.cols)};
  const auto terms = static_cast<double>(problem.templates.pixels());
  const auto pixels = static_cast<double>((tile.rows + problem.templates.rows - 1) *
                                          (tile.cols + problem.templates.cols - 1));
  return {tile, tiles, divide_up(problem.batch.count() * tiles.rows * tiles.cols, lanes),
          static_cast<double>(tile.rows * tile.cols) * (0.5 * terms + 20) + 8 * (pixels + terms)};
}

}  // namespace

// Smaller tiles load more pixels twice, but may fill idle lanes and threads. The plan decides the
// rounding, so it assumes a fixed number of threads.
MatchPlan plan_match(const MatchProblem& problem) {
  const std::int64_t lanes = lane_count(problem.result.dtype);
  constexpr std::int64_t planned_threads = 8;
  constexpr double cycles_worth_a_thread = 200'000;
  const auto cycles = [](const MatchPlan& plan) {
    const double serial = static_cast<double>(plan.groups) * plan.group_cycles;
    const double parallel =
        static_cast<double>(divide_up(plan.groups, planned_threads)) * plan.group_cycles;
    return serial + std::min(serial, parallel + cycles_worth_a_thread);
  };
  Size limit = max_tile_side;
  if (is_zero_mean(problem.metric)) {
    limit = {std::min(limit.rows, problem.templates.rows),
             std::min(limit.cols, problem.templates.cols)};
  }
  MatchPlan best = tile_by(problem, limit, lanes);
  for (MatchPlan plan = best; plan.groups < 2 * planned_threads && plan.tile != Size{1};) {
    limit = plan.tile;
    // Rows go first, since long ones fill the registers.
    --(limit.rows > 1 && 2 * limit.rows > limit.cols ? limit.rows : limit.cols);
    plan = tile_by(problem, limit, lanes);
    if (cycles(plan) < cycles(best)) best = plan;
  }
  return best;
}

}  // namespace tilewise::cpu
