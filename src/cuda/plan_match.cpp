#include <algorithm>

#include "cuda/backend.hpp"
#include "cuda/describe.hpp"
#include "cuda/planning.hpp"

namespace tilewise::cuda {
namespace {

using device::MatchArguments;
using device::MatchTilesShape;

// A template's row is summed in one run, which the error bound limits.
constexpr int max_template_side = 192;

constexpr int max_tile_words = 36;
constexpr int max_tile_rows = 36;
constexpr int match_block_bytes = 58000;
constexpr int least_match_threads = 128;
constexpr int most_match_threads = 320;
constexpr int wanted_resident_threads = 512;
constexpr int wanted_threads_when_few = 128;

MatchArguments describe_arguments(const MatchProblem& problem, const Described& regions,
                                  const Described& templates) {
  return {.regions = regions.source,
          .templates = templates.source,
          .result = problem.result.data,
          .out_rows = narrow(problem.result.rows),
          .out_cols = narrow(problem.result.cols),
          .template_rows = narrow(problem.templates.rows),
          .template_cols = narrow(problem.templates.cols),
          .outputs = problem.batch.count() * problem.result.item_size()};
}

// Large maps all get the same tile, and so the same kernel.
int tile_side(std::int64_t side, int most) {
  return side > 8 * most ? most : even_share(side, most);
}

// Returns whether the tile fits in shared memory.
bool choose_tile(MatchTilesShape& shape, const Result& result, const Limits& limits) {
  int most_rows = max_tile_rows;
  int most_cols = max_tile_words / words_of(shape.real);
  if (device::is_centred(shape.metric)) {
    most_rows = std::min(most_rows, shape.template_rows);
    most_cols = std::min(most_cols, shape.template_cols);
  }
  shape.tile_cols = tile_side(result.cols, most_cols);
  shape.tile_rows = tile_side(result.rows, most_rows);
  // Two blocks on a multiprocessor let one load while the other computes.
  while (shape.shared_bytes() > limits.shared_per_block / 2 - 1024 && shape.tile_rows > 8) {
    shape.tile_rows = tile_side(result.rows, shape.tile_rows - 1);
  }
  return shape.shared_bytes() <= limits.shared_per_block;
}

// More shares give more threads for the same shared memory, and cost more shuffles.
int choose_shares(const MatchTilesShape& shape, std::int64_t tiles, const Limits& limits) {
  const std::int64_t resident_tiles = limits.shared_per_multiprocessor / shape.shared_bytes();
  const std::int64_t tiles_each = divide_up(tiles, limits.multiprocessors);
  const auto wants_more = [&](std::int64_t tile_threads) {
    return tiles_each < resident_tiles ? tiles_each * tile_threads < wanted_threads_when_few
                                       : resident_tiles * tile_threads < wanted_resident_threads;
  };
  int shares = 1;
  while (shares < std::min(shape.template_rows, warp_size) &&
         2 * shares * shape.tile_rows <= most_match_threads &&
         wants_more(shares * shape.tile_rows)) {
    shares *= 2;
  }
  return shares;
}

// The fewest tiles that fill a block's warps, while every multiprocessor still gets blocks.
int choose_block_tiles(const MatchTilesShape& shape, std::int64_t tiles, const Limits& limits) {
  const int tasks = shape.tile_tasks();
  const int most = narrow(std::min<std::int64_t>(
      {std::min(match_block_bytes, limits.shared_per_block) / shape.shared_bytes(),
       most_match_threads / tasks, tiles / (4 * limits.multiprocessors)}));
  int best = 1;
  double best_score = 0;
  for (int count = 1; count <= most && best_score < 0.95; ++count) {
    const double score =
        1.0 * count * tasks / std::max(round_up(count * tasks, warp_size), least_match_threads);
    if (score > best_score * 1.05) {
      best = count;
      best_score = score;
    }
  }
  return best;
}

std::optional<Job<MatchArguments>> plan_tiles(const MatchProblem& problem, const Limits& limits) {
  if (std::max(problem.templates.rows, problem.templates.cols) > max_template_side) {
    return std::nullopt;
  }
  const Described regions = describe(problem.batch, problem.regions);
  const Described templates = describe(problem.batch, problem.templates);
  MatchArguments arguments = describe_arguments(problem, regions, templates);
  MatchTilesShape shape{.regions = regions.access,
                        .templates = templates.access,
                        .real = code_of(problem.result.dtype),
                        .metric = code_of(problem.metric),
                        .template_rows = arguments.template_rows,
                        .template_cols = arguments.template_cols};
  if (!choose_tile(shape, problem.result, limits)) return std::nullopt;

  const int across = divide_up(arguments.out_cols, shape.tile_cols);
  const int down = divide_up(arguments.out_rows, shape.tile_rows);
  const std::int64_t tiles = problem.batch.count() * across * down;
  if (tiles > max_items) return std::nullopt;
  arguments.tile_count = narrow(tiles);
  arguments.tiles_across = divisor(across);
  arguments.tiles_down = divisor(down);
  shape.whole_maps = across == 1 && down == 1 ? 1 : 0;
  if (shape.whole_maps == 0) {
    shape.regions.layout = std::min(shape.regions.layout, device::layouts::rows);
    shape.templates.layout = std::min(shape.templates.layout, device::layouts::dense);
    shape.regions.width =
        pack_width(nullptr, problem.regions.dtype,
                   shape.region_cols() | (across > 1 ? shape.tile_cols : 0), shape.regions.width);
  }

  shape.shares = choose_shares(shape, tiles, limits);
  shape.block_tiles = choose_block_tiles(shape, tiles, limits);
  const int tasks = round_up(shape.block_tiles * shape.tile_tasks(), warp_size);
  const int sums = shape.sums_row_by_row() ? 3 * shape.tile_cols : 2 * shape.tile_cols;
  shape.bounds = bounds(limits, std::max(tasks, std::min(least_match_threads, 64)),
                        shape.shared_bytes(), std::max(24 + words_of(shape.real) * (sums + 8), 56));
  return {{make_plan("match_tiles", shape, divide_up(tiles, shape.block_tiles)), arguments}};
}

Job<MatchArguments> plan_direct(const MatchProblem& problem, const Limits& limits) {
  const Described regions = describe(problem.batch, problem.regions, 1);
  const Described templates = describe(problem.batch, problem.templates, 1);
  const MatchArguments arguments = describe_arguments(problem, regions, templates);
  using Shape = device::MatchDirectShape;
  const Shape shape{regions.access, templates.access, code_of(problem.result.dtype),
                    code_of(problem.metric)};
  return {{.kernel = specialise("match_direct", shape),
           .blocks = narrow(std::min<std::int64_t>(arguments.outputs, 64 * limits.multiprocessors)),
           .threads = Shape::threads,
           .shared_bytes = Shape::shared_bytes},
          arguments};
}

}  // namespace

Job<MatchArguments> plan(const MatchProblem& problem, const Limits& limits) {
  if (const auto tiles = plan_tiles(problem, limits)) return *tiles;
  return plan_direct(problem, limits);
}

}  // namespace tilewise::cuda
