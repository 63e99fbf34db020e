// Plans for remap and the warps. The result's size is never a constant of their kernels.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/picture/colours.hpp"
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

// For sample_colours.
constexpr int most_staged_channels = 4;
constexpr int most_block_planes = 16;
constexpr int least_shared_planes = 3;

int registers_of(const SampleShape& shape) {
  const int extra = shape.interpolation >= interpolations::cubic ? 16 : 0;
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
  arguments.tiles = arguments.items * arguments.tiles_across.value * arguments.tiles_down.value;
  if (has_matrices) {
    // The last blocks of a launch should be short.
    const int waves = arguments.tiles / (limits.multiprocessors * shape.bounds.resident_blocks);
    arguments.block_tiles = std::clamp(waves / 8, 1, device::SampleTilesShape::most_block_tiles);
  }
  const int blocks = divide_up(arguments.tiles, arguments.block_tiles);
  return {make_plan(has_matrices ? "warp_tiles" : "remap_tiles", shape, blocks), arguments};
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

// What all kernels take, for the items of this batch.
struct Common {
  SampleShape shape;
  SampleArguments arguments;
};

template <class Problem>
Common describe_images(const Problem& problem, const Batch& batch, const Described& coordinates) {
  const Described images = describe(batch, problem.images);
  // The bits of a label may be those of -0.
  const bool is_zero = !std::signbit(problem.extension.fill);
  return {{.images = images.access,
           .coordinates = coordinates.access,
           .real = code_of(problem.real),
           .interpolation = code_of(problem.interpolation),
           .boundary =
               is_zero ? boundary_code(problem.extension) : code_of(problem.extension.boundary)},
          {.images = images.source,
           .coordinates = coordinates.source,
           .result = problem.result.data,
           .fill = problem.extension.fill,
           .items = narrow(batch.count()),
           .out_rows = divisor(problem.result.rows),
           .out_cols = divisor(problem.result.cols),
           .rows = narrow(problem.images.rows),
           .cols = narrow(problem.images.cols)}};
}

Common describe_common(const RemapProblem& problem, const Batch& batch) {
  Common common = describe_images(problem, batch, describe_points(batch, problem.points));
  common.shape.origin = problem.origin;
  return common;
}

Common describe_common(const WarpProblem& problem, const Batch& batch) {
  Common common = describe_images(problem, batch, describe(batch, problem.matrices, 1));
  common.shape.matrix_rows = narrow(problem.matrices.rows);
  common.shape.invert = problem.invert ? 1 : 0;
  common.arguments.band = problem.band;
  return common;
}

template <class Problem>
Job<device::SampleColoursArguments> plan_colours(const Problem& problem, const Colours& colours,
                                                 bool is_perspective, bool keeps_labels,
                                                 const Limits& limits) {
  using Shape = device::SampleColoursShape;
  const Result& result = problem.result;
  const Common common = describe_common(problem, colours.items);
  const Described coefficients = describe(colours.items, problem.spline.coefficients, 1);
  Shape shape{common.shape};
  shape.images.width = 1;
  shape.images.layout = std::min(shape.images.layout, device::layouts::rows);
  shape.coefficients = {.type = shape.real,
                        .layout = device::layouts::rows,
                        .batch_rank = coefficients.access.batch_rank};
  shape.result = code_of(result.dtype);
  shape.is_perspective = is_perspective ? 1 : 0;
  shape.keeps_labels = keeps_labels ? 1 : 0;
  device::SampleColoursArguments arguments{common.arguments};
  arguments.block_colours = arguments.colours = narrow(colours.count);
  if (colours.count == result.channels && colours.count <= most_staged_channels) {
    shape.channels = arguments.colours;
    shape.has_flat_rows = has_flat_rows(problem.images, result.channels) ? 1 : 0;
    shape.store_width =
        pack_width(result.data, result.dtype, result.cols * result.channels, device::widest_access);
    shape.tile_rows = 32;
    shape.patch_cols = 8;
  } else if (colours.count == result.channels) {
    shape.lanes = std::min(
        narrow(std::bit_floor(divide_up(static_cast<unsigned>(colours.count), 4U))), warp_size);
    shape.lanes = std::max(
        shape.lanes, std::min(narrow(std::bit_floor(static_cast<unsigned>(colours.count))), 8));
    shape.tile_rows = 4;
  } else {
    arguments.block_colours = part_length(colours.count, most_block_planes);
    shape.tile_rows = arguments.block_colours > 4 ? 8 : 32;
    shape.patch_cols = shape.matrix_rows != 0 ? 8 : 32;
  }
  shape.bounds = bounds(limits, Shape::threads, shape.shared_bytes(),
                        registers_of(shape) + 16 * words_of(shape.real));

  arguments.coefficients = coefficients.source;
  arguments.margin = problem.spline.margin;
  arguments.pixel_step = narrow(colours.pixel_step);
  arguments.colour_step = colours.colour_step;
  arguments.colour_groups = divisor(divide_up(arguments.colours, arguments.block_colours));
  arguments.tiles_across = divisor(divide_up(result.cols, Shape::tile_cols));
  arguments.tiles_down = divisor(divide_up(result.rows, shape.tile_rows));
  const std::int64_t blocks = colours.items.count() * arguments.colour_groups.value *
                              arguments.tiles_across.value * arguments.tiles_down.value;
  return {make_plan("sample_colours", shape, blocks), arguments};
}

template <class Problem>
void sample(Problem problem, Operand Problem::* coordinates, bool is_perspective,
            const Queue& queue) {
  const Limits& card = limits(queue.device);
  const Reachable reachable(problem.batch, problem.*coordinates, queue);
  const bool keeps_labels = disguise_labels(problem);
  Problem grouped = problem;
  const Colours colours = find_colours(grouped, problem.*coordinates);
  const bool is_plain = problem.result.channels == 1 && problem.result.dtype == problem.real &&
                        problem.interpolation != Interpolation::spline && !is_perspective &&
                        !keeps_labels;
  if (is_plain) {
    const auto [shape, arguments] = describe_common(problem, problem.batch);
    const std::optional small = plan_small(shape, arguments, card);
    if (small || colours.count < least_shared_planes) {
      return launch(small ? *small : plan_tiles(shape, arguments, card), queue,
                    reachable.parameter());
    }
  }
  launch(plan_colours(grouped, colours, is_perspective, keeps_labels, card), queue,
         reachable.parameter());
}

}  // namespace

void run(const RemapProblem& problem, const Queue& queue) {
  sample(problem, &RemapProblem::points, false, queue);
}

void run(const WarpProblem& problem, const Queue& queue) {
  sample(problem, &WarpProblem::matrices, problem.is_perspective, queue);
}

}  // namespace tilewise::cuda
