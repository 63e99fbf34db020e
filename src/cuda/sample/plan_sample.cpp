// Plans for remap and the warps. The result's size is never a constant of their kernels.
#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <cstdlib>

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

// For sample_colours. On an H100, 64 planes of 256² with one field take 227 µs in groups of 8, and
// 243 in 16. Planes that share a matrix are quicker in tiles: 129 µs and not 215 for three of 224².
constexpr int colour_warps = device::SampleColoursShape::threads / warp_size;
constexpr int most_staged_channels = 4;
constexpr int most_block_planes = 8;
constexpr int least_shared_planes = 3;
constexpr int most_block_rounds = 4;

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
  const std::int64_t blocks =
      std::int64_t{arguments.items} * arguments.tiles_across.value * arguments.tiles_down.value;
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

// `is_planar` if several planes share their positions.
void arrange_threads(device::SampleColoursShape& shape, const Operand& images, const Result& result,
                     bool is_planar) {
  const auto channels = static_cast<unsigned>(result.channels);
  const bool is_staged = !is_planar && channels <= most_staged_channels;
  if (is_staged) {
    const std::int64_t span =
        (images.rows + 1) * larger(std::abs(images.row_stride), images.cols * channels);
    shape.channels = narrow(channels);
    shape.has_flat_rows = has_flat_rows(images, channels) && span < INT_MAX ? 1 : 0;
    shape.store_width =
        pack_width(result.data, result.dtype, result.cols * channels, device::widest_access);
  } else if (!is_planar) {
    // A thread has four colours or more, as long as a team still covers a sector.
    const unsigned lanes = std::max(divide_up(channels, 4U), std::min(channels, 8U));
    shape.lanes = std::min(narrow(std::bit_floor(lanes)), warp_size);
  }
  if (result.rows >= 4 && (is_staged || (is_planar && shape.matrix_rows != 0)))
    shape.patch_rows = 4;
  // A result of a few long rows, such as a list of points, has its warps side by side.
  if (result.rows < colour_warps * shape.patch_rows) {
    const std::int64_t strips =
        std::min<std::int64_t>(divide_up(result.cols, warp_size), colour_warps);
    shape.warps_across = narrow(std::bit_floor(static_cast<unsigned>(strips)));
  }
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
  arguments.colours = narrow(colours.count);
  const bool is_planar = colours.count != result.channels;
  arguments.block_colours =
      is_planar ? part_length(colours.count, most_block_planes) : arguments.colours;
  arrange_threads(shape, problem.images, result, is_planar);
  const bool is_lean =
      shape.interpolation <= interpolations::linear && shape.real == types::float32;
  shape.bounds = bounds(limits, Shape::threads, shape.shared_bytes(),
                        registers_of(shape) + (is_lean ? 0 : 16 * words_of(shape.real)));

  arguments.coefficients = coefficients.source;
  arguments.margin = problem.spline.margin;
  arguments.pixel_step = narrow(colours.pixel_step);
  arguments.colour_step = colours.colour_step;
  arguments.colour_groups = divisor(divide_up(arguments.colours, arguments.block_colours));
  arguments.tiles_across = divisor(divide_up(result.cols, shape.warps_across * warp_size));
  const std::int64_t columns =
      colours.items.count() * arguments.colour_groups.value * arguments.tiles_across.value;

  // Preparing a matrix takes as long as a few strips, so tiles are tall if there are enough.
  const int round_rows = colour_warps / shape.warps_across * shape.patch_rows;
  const std::int64_t all_rounds = divide_up(result.rows, round_rows);
  const std::int64_t rounds = std::clamp<std::int64_t>(
      columns * all_rounds / (4 * limits.multiprocessors * shape.bounds.resident_blocks), 1,
      shape.channels != 0 || shape.matrix_rows != 0 ? most_block_rounds : 1);
  arguments.tile_rows = round_rows * narrow(part_length(all_rounds, narrow(rounds)));
  arguments.tiles_down = divisor(divide_up(result.rows, arguments.tile_rows));
  const std::int64_t blocks = columns * arguments.tiles_down.value;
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
    if (small || shape.matrix_rows != 0 || colours.count < least_shared_planes) {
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
