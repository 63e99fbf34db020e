#include <algorithm>
#include <limits>

#include "cuda/backend.hpp"
#include "cuda/describe.hpp"
#include "cuda/planning.hpp"

namespace tilewise::cuda {
namespace {

using device::MatchArguments;
using device::MatchTilesShape;

// A template's row is summed in one run, which the error bound limits.
constexpr int max_template_side = 192;

// Registers for a thread's sums; and blocks of which at least three fit on a multiprocessor.
constexpr int max_tile_words = 36;
constexpr int max_tile_rows = 36;
constexpr int match_block_bytes = 76000;
constexpr int least_match_threads = 64;
constexpr int most_match_threads = 384;
constexpr int max_block_tiles = 16;

// The terms of `estimate_time`. On an H100, halving or doubling one of them changes the geometric
// mean over random shapes by less than a point.
constexpr int half_speed_warps = 8;
constexpr int half_speed_blocks = 2;
constexpr int warp_overhead = 150;  // Instructions.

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

void set_bounds(MatchTilesShape& shape, const Limits& limits) {
  const int tasks = round_up(shape.block_tiles * shape.tile_tasks(), warp_size);
  const int sums = shape.sums_row_by_row() ? 3 * shape.tile_cols : 2 * shape.tile_cols;
  shape.bounds = bounds(limits, std::max(tasks, least_match_threads), shape.shared_bytes(),
                        std::max(24 + words_of(shape.real) * (sums + 8), 56));
}

// A rough time for all tiles: the instructions that a multiprocessor issues, stretched where it
// has few warps to hide latency or few blocks to overlap loads with arithmetic.
double estimate_time(const MatchTilesShape& shape, int tiles_each) {
  const bool subtracts =
      shape.metric == device::metrics::ssd || shape.metric == device::metrics::sad;
  const int row =
      words_of(shape.real) *
      (shape.template_cols * shape.tile_cols * (subtracts ? 2 : 1) + shape.region_cols());
  const int warp = divide_up(shape.template_rows, shape.shares) * row + warp_overhead +
                   (shape.shares > 1 ? 4 * shape.tile_cols : 0);
  const int pixels = shape.block_tiles * shape.region_rows() * shape.region_cols() +
                     shape.block_templates() * shape.template_rows * shape.template_cols;
  const int preparation = pixels * (device::is_centred(shape.metric) ? 16 : 3) / warp_size;
  const int warps = shape.bounds.threads / warp_size;
  const double blocks = 1.0 * tiles_each / shape.block_tiles;
  const double resident = std::min<double>(blocks, shape.bounds.resident_blocks);
  return blocks * (warps * warp + preparation) * (1 + half_speed_warps / (resident * warps)) *
         (1 + half_speed_blocks / resident);
}

// More shares give more threads for the same shared memory, and cost more shuffles. More tiles
// fill a block's last warp.
MatchTilesShape choose_block(MatchTilesShape shape, std::int64_t tiles, int item_tiles,
                             const Limits& limits) {
  // The batch's size counts only in a few coarse steps, since each step is another kernel.
  int tiles_each = 1;
  while (tiles_each < 256 && 2 * tiles_each * limits.multiprocessors < tiles) tiles_each *= 4;

  MatchTilesShape best;
  double best_time = std::numeric_limits<double>::infinity();
  for (shape.block_tiles = 1; shape.block_tiles <= std::min(tiles_each, max_block_tiles);
       ++shape.block_tiles) {
    shape.one_template =
        shape.templates.batch_rank == 0 || item_tiles % shape.block_tiles == 0 ? 1 : 0;
    if (shape.block_tiles > 1 &&
        shape.shared_bytes() > std::min(match_block_bytes, limits.shared_per_block))
      break;
    for (shape.shares = 1; shape.shares <= std::min(2 * shape.template_rows - 1, warp_size) &&
                           shape.block_tiles * shape.tile_tasks() <= most_match_threads;
         shape.shares *= 2) {
      set_bounds(shape, limits);
      const double time = estimate_time(shape, tiles_each);
      if (time < best_time) {
        best = shape;
        best_time = time;
      }
    }
  }
  return best;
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

std::optional<TiledMatch> tile_match(const MatchProblem& problem, MatchBlocks blocks,
                                     const Limits& limits) {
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

  shape = blocks == MatchBlocks::of_items ? choose_block(shape, problem.batch.count(), 1, limits)
                                          : choose_block(shape, tiles, across * down, limits);
  return {{shape, arguments}};
}

Job<MatchArguments> plan(const MatchProblem& problem, const Limits& limits) {
  const std::optional<TiledMatch> tiled = tile_match(problem, MatchBlocks::of_tiles, limits);
  if (!tiled) return plan_direct(problem, limits);
  const auto& [shape, arguments] = *tiled;
  return {make_plan("match_tiles", shape, divide_up(arguments.tile_count, shape.block_tiles)),
          arguments};
}

}  // namespace tilewise::cuda
