// Plans for remap and warp_affine. The result's size is never a constant of their kernels.
#include <algorithm>

#include "cuda/planning/job.hpp"
#include "cuda/sample/parameters.hpp"

namespace tilewise::cuda {
namespace {

using device::SampleArguments;
using device::SampleShape;

// Tuned on an H100: over random warps, blocks of 128 threads lose four points of the floor.
constexpr int sample_threads = 256;
constexpr int sample_registers = 48;
constexpr int sample_block_bytes = 28000;
constexpr int max_sample_small_bytes = 70000;
constexpr int least_team_threads = 16;
constexpr int max_block_pixels = 32768;

// A smaller batch is not worth a kernel for its image size.
constexpr int least_small_items = 32;

// Square tiles have the smallest footprints: on an H200, warps took a third longer with tiles of
// 32 x 64. Threads of remap hold their points in registers, so it has those.
constexpr int sample_tile_cols = 64;
constexpr int warp_thread_bytes = 64;
constexpr int remap_thread_pixels = 8;

// Room for the footprint of a tile at any angle, in percent of its pixels.
constexpr int square_footprint = 235;
constexpr int oblong_footprint = 290;

int registers_of(const SampleShape& shape) {
  const int extra = shape.interpolation == interpolations::cubic ? 16 : 0;
  return sample_registers + 8 * (words_of(shape.real) - 1) + extra * words_of(shape.real);
}

// Picks the teams' height that leaves the fewest threads idle, and a number of images that gives
// each team as many. A team writes at least two sectors at a time, and starting on an image costs a
// thread about half a pixel's work. Finding taps that several images share costs about three
// pixels'.
void choose_teams(SampleArguments& arguments, int threads, int most_images, bool same_positions) {
  const int rows = arguments.out_rows.value;
  const int cols = arguments.out_cols.value;
  const int most_rows = std::min(threads / cols, rows);
  double best_speed = 0;
  for (int team_rows = std::min(divide_up(least_team_threads, cols), most_rows);
       team_rows <= most_rows; ++team_rows) {
    const int teams = std::min(threads / (team_rows * cols), most_images);
    const int rounds = divide_up(rows, team_rows);
    const double speed =
        same_positions ? 1 / (rounds * (1.0 / teams + 3.0 / most_images)) : teams / (rounds + 0.5);
    if (speed <= best_speed) continue;
    best_speed = speed;
    arguments.teams.value = teams;
    arguments.team_rows.value = team_rows;
  }
  arguments.team_rows = divisor(arguments.team_rows.value);
  arguments.teams = divisor(arguments.teams.value);
  arguments.block_images = most_images - most_images % arguments.teams.value;
}

std::optional<Job<SampleArguments>> plan_small(const SampleShape& common, SampleArguments arguments,
                                               const Limits& limits) {
  const int room = std::min(max_sample_small_bytes, limits.shared_per_block);
  const std::int64_t out_pixels = std::int64_t{arguments.out_rows.value} * arguments.out_cols.value;
  if (arguments.items < least_small_items || out_pixels > max_block_pixels ||
      arguments.out_cols.value > sample_threads ||
      std::int64_t{arguments.rows} * arguments.cols > room) {
    return std::nullopt;
  }
  device::SampleSmallShape shape{common, arguments.rows, arguments.cols};
  if (shape.shared_bytes() > room) return std::nullopt;
  shape.max_block_images = std::clamp(sample_block_bytes / shape.shared_bytes(), 1, sample_threads);
  const int threads =
      shape.shared_bytes() > 2 * sample_block_bytes ? 2 * sample_threads : sample_threads;
  shape.bounds = bounds(limits, threads, shape.shared_bytes(), registers_of(shape));

  choose_teams(arguments, threads,
               narrow(std::min<std::int64_t>({shape.max_block_images, max_block_pixels / out_pixels,
                                              divide_up(arguments.items, limits.multiprocessors)})),
               shape.same_positions());
  return {{make_plan("sample_small", shape, divide_up(arguments.items, arguments.block_images)),
           arguments}};
}

Job<SampleArguments> plan_tiles(const SampleShape& common, SampleArguments arguments,
                                const Limits& limits) {
  const bool has_matrices = common.matrix_rows != 0;
  device::SampleTilesShape shape{common};
  shape.images.layout = std::min(shape.images.layout, device::layouts::rows);
  shape.thread_pixels =
      has_matrices ? warp_thread_bytes / device::bytes_of(shape.real) : remap_thread_pixels;
  const int tile_pixels = shape.thread_pixels * sample_threads;
  const bool is_square = tile_pixels == sample_tile_cols * sample_tile_cols;
  shape.capacity = tile_pixels * (is_square ? square_footprint : oblong_footprint) / 100;
  shape.usual_cols = is_square ? 100 : 84;
  const int point_words = has_matrices ? 0 : 8 + 2 * shape.thread_pixels * words_of(shape.real);
  shape.bounds =
      bounds(limits, sample_threads, shape.shared_bytes(), registers_of(shape) + point_words);

  // A result of a few long rows, such as a list of points, gets wider tiles.
  const int out_rows = arguments.out_rows.value;
  const int out_cols = arguments.out_cols.value;
  const int most_cols = std::max(sample_tile_cols, sample_threads / out_rows);
  const int tile_cols = out_cols > 8 * most_cols ? most_cols : part_length(out_cols, most_cols);
  arguments.tile_cols = divisor(tile_cols);
  arguments.tile_rows = part_length(
      out_rows, std::min(sample_threads / tile_cols * shape.thread_pixels, sample_tile_cols));
  arguments.tiles_across = divisor(divide_up(out_cols, tile_cols));
  arguments.tiles_down = divisor(divide_up(out_rows, arguments.tile_rows));
  const std::int64_t blocks =
      std::int64_t{arguments.items} * arguments.tiles_across.value * arguments.tiles_down.value;
  return {make_plan(has_matrices ? "warp_tiles" : "remap_tiles", shape, blocks), arguments};
}

template <class Problem>
Job<SampleArguments> plan_samples(const Problem& problem, const Described& coordinates,
                                  int matrix_rows, bool invert, int origin, const Limits& limits) {
  const Described images = describe(problem.batch, problem.images);
  const SampleShape shape{.images = images.access,
                          .coordinates = coordinates.access,
                          .matrix_rows = matrix_rows,
                          .invert = invert ? 1 : 0,
                          .origin = origin,
                          .real = code_of(problem.result.dtype),
                          .interpolation = code_of(problem.interpolation),
                          .boundary = boundary_code(problem.extension)};
  const SampleArguments arguments{.images = images.source,
                                  .coordinates = coordinates.source,
                                  .result = problem.result.data,
                                  .fill = problem.extension.fill,
                                  .items = narrow(problem.batch.count()),
                                  .out_rows = divisor(problem.result.rows),
                                  .out_cols = divisor(problem.result.cols),
                                  .rows = narrow(problem.images.rows),
                                  .cols = narrow(problem.images.cols)};
  if (const auto small = plan_small(shape, arguments, limits)) return *small;
  return plan_tiles(shape, arguments, limits);
}

Described describe_points(const Batch& batch, const Operand& points) {
  Described described = describe(batch, points, 1);
  described.access.layout = device::layouts::strided;
  if (points.plane_stride == 1) {
    std::int64_t granule =
        (points.rows > 1 ? points.row_stride : 0) | (points.cols > 1 ? points.col_stride : 0);
    for (const std::int64_t stride : points.batch_strides) granule |= stride;
    described.access.width = pack_width(points.data, points.dtype, granule, 2);
  }
  return described;
}

Job<SampleArguments> plan_remap(const RemapProblem& problem, const Limits& limits) {
  return plan_samples(problem, describe_points(problem.batch, problem.points), 0, false,
                      problem.origin, limits);
}

Job<SampleArguments> plan_warp(const WarpProblem& problem, const Limits& limits) {
  Job job = plan_samples(problem, describe(problem.batch, problem.matrices, 1),
                         narrow(problem.matrices.rows), problem.invert, 0, limits);
  job.arguments.band = problem.band;
  return job;
}

}  // namespace

void run(const RemapProblem& problem, const Queue& queue) {
  launch(plan_remap(problem, limits(queue.device)), queue);
}

void run(const WarpProblem& problem, const Queue& queue) {
  run_with(problem, &WarpProblem::matrices, plan_warp, queue);
}

}  // namespace tilewise::cuda
