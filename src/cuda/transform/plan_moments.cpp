#include "cuda/transform/plan_moments.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilewise::cuda {
namespace {

using device::MomentsArguments;
using device::MomentsShape;

constexpr int least_run = 32;
constexpr std::int64_t most_between_bytes = std::int64_t{1} << 31;  // Their places fit an int.
constexpr int moments_registers = 64;

struct Lines {
  std::int64_t items;
  std::int64_t lines;    // Of an item.
  std::int64_t outputs;  // Of a line.
  std::int64_t window;
};

// A run starts by summing a whole window, so runs are as long as leaves the GPU enough of them.
void slide(MomentsShape shape, MomentsArguments arguments, const Lines& work, const Queue& queue) {
  const auto [items, lines, outputs, window] = work;
  arguments.outputs = narrow(outputs);
  arguments.window = narrow(window);
  const Limits& card = limits(queue.device);
  shape.bounds = bounds(card, shape.threads, shape.shared_bytes(),
                        moments_registers + 16 * (words_of(shape.real) - 1));
  arguments.lines = divisor(lines);
  arguments.all_lines = narrow(items * lines);
  const std::int64_t gpu_threads =
      std::int64_t{card.multiprocessors} * shape.bounds.resident_blocks * shape.threads;
  const std::int64_t longest = std::clamp<std::int64_t>(
      items * lines * arguments.outputs / gpu_threads, std::max(least_run, arguments.window / 8),
      4 * std::max(least_run, arguments.window));
  arguments.run = narrow(round_up(part_length(arguments.outputs, longest), shape.at_once));
  arguments.runs = divisor(divide_up(arguments.outputs, arguments.run));
  const std::int64_t warps = divide_up(items * lines, warp_size) * arguments.runs.value;
  Job job{make_plan("window_moments", shape, divide_up(warps, shape.threads / warp_size)),
          arguments};
  job.plan.starts_early = true;
  launch(job, queue);
}

// Gives false for results and templates that the scan does not take.
bool scan(const TransformProblem& problem, const Batch& distinct, void* roots,
          const device::TransformArguments& given, const Queue& queue) {
  using device::ScanShape;
  constexpr int segment = ScanShape::segment_cols;
  const int reach = narrow(problem.masks.cols - 1);
  if (problem.result.dtype != DType::float32 || reach > (ScanShape::most_segments - 1) * segment) {
    return false;
  }
  const Described regions = describe(distinct, problem.images, ScanShape::lane_cols);
  ScanShape shape{
      .regions = regions.access,
      .segments = std::min({divide_up(given.cols, segment), divide_up(3 * reach + 1, segment),
                            ScanShape::most_segments}),
      .is_about_template = problem.metric == Metric::ssd ? 1 : 0};
  shape.regions.layout = std::min(shape.regions.layout, device::layouts::rows);
  const Limits& card = limits(queue.device);
  shape.bounds = bounds(card, shape.threads, shape.shared_bytes(), 40 + 44 * shape.segments);

  device::ScanArguments arguments{device::Geometry{given}};
  arguments.regions = regions.source;
  arguments.roots = static_cast<float*>(roots);
  arguments.items = narrow(distinct.count());
  const int most_cols = shape.strip_cols() - reach;
  arguments.strip_outputs = given.out_cols <= most_cols
                                ? most_cols
                                : most_cols / ScanShape::lane_cols * ScanShape::lane_cols;
  arguments.strips = divisor(divide_up(given.out_cols, arguments.strip_outputs));
  arguments.pixels = static_cast<double>(problem.masks.pixels());
  arguments.share = 1 / arguments.pixels;
  arguments.order = given.order;
  arguments.mask_states = given.mask_states;
  arguments.marks = given.marks;

  // One run for each warp that the GPU holds, unless rounding errors would pile up.
  constexpr int block_warps = ScanShape::threads / warp_size;
  const std::int64_t strips = distinct.count() * arguments.strips.value;
  const std::int64_t runs = std::max<std::int64_t>(
      card.multiprocessors * shape.bounds.resident_blocks * block_warps / strips, 1);
  arguments.run = narrow(std::clamp<std::int64_t>(divide_up(given.out_rows, runs),
                                                  2 + given.mask_rows / 32, 256 + given.mask_rows));
  arguments.runs = divisor(divide_up(given.out_rows, arguments.run));
  Job job{make_plan("scan_moments", shape, divide_up(strips * arguments.runs.value, block_warps)),
          arguments};
  job.plan.starts_early = true;
  launch(job, queue);
  return true;
}

}  // namespace

Windows measure_windows(const TransformProblem& problem, const device::TransformArguments& given,
                        std::int64_t budget, const Queue& queue) {
  const Result& result = problem.result;
  const int size = size_of(result.dtype);
  const bool is_about_template = problem.metric == Metric::ssd;
  Windows windows;
  windows.roots = {.dtype = result.dtype,
                   .on_host = false,
                   .rows = result.rows,
                   .cols = result.cols,
                   .row_stride = result.cols};
  Batch distinct = problem.batch;
  std::int64_t items = 1;
  for (int axis = distinct.rank - 1; axis >= 0; --axis) {
    if (!is_about_template && problem.images.batch_strides[axis] == 0) {
      distinct.extents[axis] = 1;
      continue;
    }
    windows.roots.batch_strides[axis] = items * result.item_size();
    items *= distinct.extents[axis];
  }
  windows.bytes = items * result.item_size() * size;
  windows.memory = allocate_scratch(windows.bytes, queue);
  windows.roots.data = windows.memory.get();
  const bool is_scanned = scan(problem, distinct, windows.memory.get(), given, queue);

  // The sums down the columns take three numbers each, so they are taken a piece at a time.
  const std::int64_t cols = problem.images.cols;
  const std::int64_t room = std::clamp<std::int64_t>(budget - windows.bytes, 0, most_between_bytes);
  const std::int64_t most_rows = std::max<std::int64_t>(room / (3 * size * cols) - warp_size, 1);
  const std::int64_t piece_rows = part_length(result.rows, most_rows);
  const std::int64_t piece_items =
      piece_rows < result.rows
          ? 1
          : part_length(items, std::max<std::int64_t>(most_rows / piece_rows, 1));
  const int group = narrow(
      std::bit_floor<std::uint64_t>(std::min<std::int64_t>(piece_items * piece_rows, warp_size)));
  const std::shared_ptr<void> between =
      allocate_scratch(round_up(piece_items * piece_rows, group) * cols * 3 * size, queue);

  const Described regions = describe(distinct, problem.images, 1);
  const int real = code_of(result.dtype);
  MomentsShape first{.regions = regions.access, .real = real, .group = group};
  first.regions.layout = std::min(first.regions.layout, device::layouts::rows);
  const MomentsShape second{.regions = {.type = real},
                            .real = real,
                            .group = group,
                            .is_second = 1,
                            .is_about_template = is_about_template ? 1 : 0};
  MomentsArguments arguments{
      .regions = regions.source,
      .between = between.get(),
      .cols = narrow(cols),
      .root_of_pixels = std::sqrt(static_cast<double>(problem.masks.pixels())),
      .order = given.order,
      .mask_states = given.mask_states,
      .marks = is_scanned ? given.marks : nullptr};
  for (std::int64_t item = 0; item < items; item += piece_items) {
    for (std::int64_t row = 0; row < result.rows; row += piece_rows) {
      const std::int64_t count = std::min(piece_items, items - item);
      const std::int64_t rows = std::min(piece_rows, result.rows - row);
      arguments.roots = static_cast<std::byte*>(windows.memory.get()) +
                        (item * result.rows + row) * result.cols * size;
      arguments.first_item = narrow(item);
      arguments.first_row = narrow(row);
      slide(first, arguments, {count, cols, rows, problem.masks.rows}, queue);
      slide(second, arguments, {count, rows, result.cols, problem.masks.cols}, queue);
    }
  }
  return windows;
}

}  // namespace tilewise::cuda
