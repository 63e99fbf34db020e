#include <algorithm>
#include <cmath>

#include "cuda/box/parameters.hpp"
#include "cuda/box/plan_lines.hpp"
#include "cuda/planning/job.hpp"

namespace tilewise::cuda {
namespace {

using device::BoxArguments;

// A sum passes through at most one addition for each row and each column of its window, and the
// error bound allows 256.
constexpr int max_window_side = 128;
constexpr int max_period_words = 132;

// The rest was tuned on an H100; percentages are shares of the floor.
constexpr int max_small_side = 256;
constexpr int box_block_bytes = 18000;
constexpr int max_box_small_bytes = 75000;
constexpr int box_thread_bytes = 160;
constexpr int box_segment_words = 32;

// Stored straight from the columns, rows of 28 bytes reach 61% and rows of 184 bytes 83%. Through
// shared memory they reach 97% and 69%.
constexpr int least_direct_row_bytes = 160;

constexpr int strip_cols = 256;
constexpr int strip_step_rows = 16;
constexpr int strip_segment_cols = 16;

// Short bands keep the GPU on one stretch of memory, and find the rows that they share in the L2
// cache: with windows of 5, bands of 32 rows are a tenth faster than bands of 128. Taller windows
// need far taller bands.
constexpr int band_divisor = 4;
constexpr int least_band_rows = 32;

// Integer sums use 32 bits where those hold them, or are meant to wrap.
int sum_type(const BoxProblem& problem) {
  if (!is_integer(problem.result.dtype)) return code_of(problem.result.dtype);
  const double largest = std::max(std::ldexp(1.0, 8 * size_of(problem.images.dtype)),
                                  std::abs(problem.extension.fill));
  const bool fits =
      largest * static_cast<double>(problem.window.rows * problem.window.cols) < 0x1p31;
  return fits || problem.result.dtype == DType::int32 ? types::uint32 : types::int64;
}

std::optional<Job<BoxArguments>> plan_small(const BoxProblem& problem,
                                            const device::BoxShape& common,
                                            const BoxArguments& arguments, const Limits& limits) {
  if (std::max({arguments.rows, arguments.cols, arguments.out_rows, arguments.out_cols}) >
      max_small_side) {
    return std::nullopt;
  }
  device::BoxSmallShape shape{common, device::Geometry{arguments}};
  // Short rows would leave in pieces of sectors, so they are gathered in shared memory first.
  shape.store_width =
      shape.out_cols * device::bytes_of(shape.result) < least_direct_row_bytes ? 1 : 0;
  if (shape.shared_bytes() > std::min(max_box_small_bytes, limits.shared_per_block)) {
    return std::nullopt;
  }

  const int words = words_of(shape.sum);
  shape.segment_cols = round_up(part_length(shape.out_cols, box_segment_words / words), 4);
  shape.segment_rows = part_length(shape.out_rows, box_segment_words / words);
  const int images = std::clamp(box_block_bytes / shape.shared_bytes(), 1, 128);
  shape.block_images = images < 4 ? images : images / 4 * 4;
  if (shape.store_width != 0) {
    shape.store_width = pack_width(problem.result.data, problem.result.dtype,
                                   shape.block_images * problem.result.item_size());
  }
  const int threads = std::clamp(round_up(shape.shared_bytes() / box_thread_bytes, 64), 128, 384);
  const int segment = std::max(shape.segment_cols, shape.segment_rows);
  shape.bounds = bounds(limits, threads, shape.shared_bytes(), std::max(32 + words * segment, 48));
  return {
      {make_plan("box_small", shape, divide_up(arguments.items, shape.block_images)), arguments}};
}

// A band starts by reading a window's worth of rows that give no output. There must still be enough
// bands to fill the GPU, in whole waves.
int choose_band_rows(const device::BoxStripsShape& shape, int out_rows, std::int64_t strips,
                     const Limits& limits) {
  const std::int64_t gpu_blocks =
      std::int64_t{limits.multiprocessors} * shape.bounds.resident_blocks;
  const int wanted_rows = std::max(shape.period() * shape.period() / band_divisor, least_band_rows);
  const std::int64_t waves =
      std::max<std::int64_t>(strips * out_rows / wanted_rows / gpu_blocks, 1);
  const std::int64_t bands = std::max<std::int64_t>(waves * gpu_blocks / strips, 1);
  return std::max(narrow(divide_up(out_rows, bands)), shape.cycle_rows());
}

std::optional<Job<BoxArguments>> plan_strips(const device::BoxShape& common, BoxArguments arguments,
                                             const Limits& limits) {
  device::BoxStripsShape shape{common};
  const int words = words_of(shape.sum);
  if (shape.period() * words > max_period_words) return std::nullopt;
  shape.images.layout = std::min(shape.images.layout, device::layouts::rows);
  // Bands decide the order of the sums, which must not depend on the images' alignment. So they
  // are chosen for the most shared memory that any alignment takes.
  shape.images.width = 4;
  shape.skew = 3;
  shape.max_step_rows = strip_step_rows;
  const bool is_converted = device::bytes_of(shape.images.type) != device::bytes_of(shape.sum);
  // Long segments read each pixel fewer times, if neither conversion nor the column needs the
  // registers.
  const bool has_room = words == 1 && !is_converted && shape.period() <= 32;
  shape.segment_cols = has_room ? 2 * strip_segment_cols : strip_segment_cols;
  // Converted pixels load synchronously, so they want more and smaller blocks to wait behind.
  const int most_cols = words == 1 && !is_converted ? strip_cols : strip_cols / 2;
  shape.bounds.threads = arguments.out_cols > 4 * most_cols
                             ? most_cols
                             : round_up(part_length(arguments.out_cols, most_cols + 64), warp_size);
  while (shape.shared_bytes() > limits.shared_per_block) shape.max_step_rows /= 2;
  const int registers = 40 + words * (shape.period() + shape.segment_cols + 8);
  shape.bounds = bounds(limits, shape.bounds.threads, shape.shared_bytes(), registers);
  shape.images.width = common.images.width;
  shape.skew = -arguments.left & (shape.images.width - 1);

  arguments.strips = divisor(divide_up(arguments.out_cols, shape.bounds.threads));
  const std::int64_t strips = std::int64_t{arguments.items} * arguments.strips.value;
  arguments.band_rows = choose_band_rows(shape, arguments.out_rows, strips, limits);
  arguments.bands = divisor(divide_up(arguments.out_rows, arguments.band_rows));
  return {{make_plan("box_strips", shape, strips * arguments.bands.value), arguments}};
}

// Gives nothing for a window too large for one pass.
std::optional<Job<BoxArguments>> plan(const BoxProblem& problem, const Limits& limits) {
  if (std::max(problem.window.rows, problem.window.cols) > max_window_side) return std::nullopt;
  const Described images = describe(problem.batch, problem.images);
  const device::BoxShape common{.images = images.access,
                                .sum = sum_type(problem),
                                .result = code_of(problem.result.dtype),
                                .mean = problem.mean ? 1 : 0,
                                .boundary = boundary_code(problem.extension),
                                .window_rows = narrow(problem.window.rows),
                                .window_cols = narrow(problem.window.cols)};
  BoxArguments arguments{geometry_of(problem.images, problem.result, problem.padding)};
  arguments.images = images.source;
  arguments.result = problem.result.data;
  arguments.fill = problem.extension.fill;
  arguments.items = narrow(problem.batch.count());
  if (const auto small = plan_small(problem, common, arguments, limits)) return small;
  return plan_strips(common, arguments, limits);
}

}  // namespace

void run(const BoxProblem& problem, const Queue& queue) {
  if (const auto job = plan(problem, limits(queue.device))) return launch(*job, queue);
  sum_in_two_passes(problem, sum_type(problem), queue);
}

}  // namespace tilewise::cuda
