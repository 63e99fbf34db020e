#include <algorithm>

#include "core/adjoint/problems.hpp"
#include "cuda/adjoint/parameters.hpp"
#include "cuda/sums/plan_parts.hpp"

namespace tilewise::cuda {
namespace {

using device::MaskSumsShape;

// On an H100, half or twice as much of any of these three costs under 4%.
constexpr int threads = 128;
constexpr int tile_words = 1024;
constexpr int waves = 4;

constexpr int most_terms = 224;  // Of a lane's running sum, before its last run.
constexpr int most_mask_cols = 16;
constexpr int most_mask_rows = 16;
constexpr int most_tile_cols = 64;

// Runs of an odd number of packs keep the lanes of one row on different banks.
void choose_runs(MaskSumsShape& shape, std::int64_t cols, std::int64_t most_cols) {
  if (cols <= 32) {
    shape.run = narrow(round_up(cols, 4));
    return;
  }
  std::int64_t least = 0;
  for (const int run : {28, 20, 12}) {
    const std::int64_t segments = part_length(divide_up(cols, run), most_cols / run);
    const std::int64_t cost = round_up(cols, segments * run) * (run + 4) / run;
    if (least != 0 && cost >= least) continue;
    least = cost;
    shape.run = run;
    shape.segments = narrow(segments);
  }
}

Described with_terms(const MaskAdjointProblem& problem, Operand operand) {
  operand.planes = problem.batch.terms();
  operand.plane_stride = problem.batch.term_stride(operand);
  Described described = describe(problem.batch.items(), operand);
  described.access.layout = std::min(described.access.layout, device::layouts::rows);
  return described;
}

Job<device::MaskSumsArguments> plan(const MaskAdjointProblem& problem, const Limits& limits) {
  const Operand& outputs = problem.gradient;
  const Result& mask = problem.result;
  const Described gradient = with_terms(problem, outputs);
  const Described images = with_terms(problem, problem.images);
  MaskSumsShape shape{.gradient = gradient.access,
                      .images = images.access,
                      .real = code_of(mask.dtype),
                      .boundary = code_of(problem.extension.boundary),
                      .mask_rows = part_length(mask.rows, most_mask_rows),
                      .mask_cols = part_length(mask.cols, most_mask_cols),
                      .shift = narrow(-problem.padding.left & 3),
                      .bounds = {}};
  if (shape.mask_cols < mask.cols) shape.mask_cols = round_up(shape.mask_cols, 4);
  const std::int64_t tile_pixels =
      std::min(tile_words / words_of(shape.real), most_terms * (warp_size / shape.mask_rows));
  const std::int64_t span_rows = outputs.rows + shape.mask_rows - 1;
  choose_runs(shape, outputs.cols, std::max<std::int64_t>(most_tile_cols, tile_pixels / span_rows));
  shape.tile_rows =
      part_length(outputs.rows, std::max(tile_pixels / shape.tile_cols(), std::int64_t{1}));
  shape.is_ragged = outputs.cols % shape.tile_cols() != 0 ? 1 : 0;
  shape.bounds.threads = threads;
  shape.bounds = bounds(limits, threads, shape.shared_bytes(),
                        48 + 5 * shape.mask_cols * words_of(shape.real));

  const std::int64_t blocks_across = divide_up(mask.cols, shape.mask_cols);
  const std::int64_t blocks = divide_up(mask.rows, shape.mask_rows) * blocks_across;
  const std::int64_t tiles_across = divide_up(outputs.cols, shape.tile_cols());
  const std::int64_t tiles = divide_up(outputs.rows, shape.tile_rows) * tiles_across;
  const std::int64_t units = problem.batch.terms() * tiles;
  const std::int64_t sums = problem.batch.items().count() * blocks;
  const std::int64_t gpu_warps =
      std::int64_t{limits.multiprocessors} * shape.bounds.resident_blocks * threads / warp_size;
  // Partial sums stay smaller than the gradient.
  const std::int64_t least_tiles = divide_up(mask.item_size(), shape.tile_rows * shape.tile_cols());
  const std::int64_t part_tiles =
      std::max(divide_up(units, divide_up(waves * gpu_warps, sums)), least_tiles);
  const std::int64_t parts = divide_up(units, part_tiles);
  return {make_plan("mask_sums", shape, divide_up(sums * parts, threads / warp_size)),
          {.gradient = gradient.source,
           .images = images.source,
           .result = mask.data,
           .fill = problem.extension.fill,
           .geometry = geometry_of(problem.images, {.rows = outputs.rows, .cols = outputs.cols},
                                   problem.padding),
           .mask_rows = narrow(mask.rows),
           .mask_cols = narrow(mask.cols),
           .flips = problem.flips ? 1 : 0,
           .warps = narrow(sums * parts),
           .terms = narrow(problem.batch.terms()),
           .part_tiles = narrow(part_tiles),
           .parts = divisor(parts),
           .blocks = divisor(blocks),
           .blocks_across = divisor(blocks_across),
           .tiles = divisor(tiles),
           .tiles_across = divisor(tiles_across)}};
}

}  // namespace

void run(const MaskAdjointProblem& problem, const Queue& queue) {
  launch_in_parts(plan(problem, limits(queue.device)), problem.batch.items().count(),
                  problem.result, queue);
}

}  // namespace tilewise::cuda
