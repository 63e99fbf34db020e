#include <algorithm>
#include <cstddef>

#include "core/picture/resize.hpp"
#include "cuda/planning/colours.hpp"
#include "cuda/planning/job.hpp"
#include "cuda/resize/parameters.hpp"

namespace tilewise::cuda {
namespace {

using device::ResizeShape;

constexpr std::int64_t most_table_bytes = 8 << 20;  // Unless one output needs more.
constexpr int most_chunk_bytes = 4096;
constexpr int least_chunk_bytes = 2048;
constexpr int least_tile_cols = 8;
constexpr int most_thread_weights = 16;
constexpr int most_running_terms = 128;

device::ResizeTable table_of(const portable::ResizeAxis& axis, std::int64_t first,
                             std::int64_t outputs) {
  return {
      .axis = axis, .first = narrow(first), .outputs = narrow(outputs), .pitch = axis.most_taps()};
}

// For each output. It keeps the next table aligned.
std::int64_t table_bytes(const portable::ResizeAxis& axis, DType real) {
  return round_up(std::int64_t{axis.most_taps()} * size_of(real), 8) +
         std::int64_t{sizeof(portable::Taps)};
}

void place(device::ResizeTable& table, void* memory) {
  table.taps = static_cast<portable::Taps*>(memory);
  table.weights = table.taps + table.outputs;
}

Plan plan_weights(const device::ResizeArguments& arguments, DType real) {
  using Shape = device::ResizeWeightsShape;
  const bool is_long = std::max(arguments.down.pitch, arguments.across.pitch) > most_thread_weights;
  const Shape shape{code_of(real), is_long ? warp_size : 1};
  const std::int64_t outputs = std::int64_t{arguments.down.outputs} + arguments.across.outputs;
  return {.kernel = specialise("resize_weights", shape),
          .blocks = narrow(divide_up(outputs, Shape::threads / shape.lanes)),
          .threads = Shape::threads};
}

Plan plan_tiles(const ResizeProblem& problem, device::ResizeArguments& arguments,
                const Limits& limits) {
  const Result& result = problem.result;
  const Described images = describe_colours(problem.batch, problem.images, result.channels);
  const int taps = std::max(arguments.down.pitch, arguments.across.pitch);
  const bool may_have_zeros = problem.down.interpolation == Interpolation::cubic;
  ResizeShape shape{.images = images.access,
                    .real = code_of(problem.real),
                    .result = code_of(result.dtype),
                    .skips_zeros = may_have_zeros && !is_integer(problem.images.dtype) ? 1 : 0,
                    .compensates = taps > most_running_terms ? 1 : 0};
  shape.images.layout = std::min(shape.images.layout, device::layouts::rows);

  // A tile reads about one chunk, unless that would leave it next to no columns.
  const double scale = static_cast<double>(problem.across.pixels) / problem.across.outputs;
  shape.chunk = (scale > 1.5 ? most_chunk_bytes : least_chunk_bytes) / size_of(problem.real);
  const bool is_lean = problem.real == DType::float32 && shape.compensates == 0;
  // Enlarging reads little, and a block mostly waits for its tables. On an H100, colour photos by
  // 1.5 take 387 µs in these tall tiles, and 487 in the usual ones.
  if (is_lean && scale < 0.9 && problem.down.pixels < problem.down.outputs) {
    shape.chunk = ResizeShape::threads;
    shape.tile_rows *= 4;
  }
  shape.resident_blocks =
      bounds(limits, ResizeShape::threads, shape.shared_bytes(), is_lean ? 64 : 128)
          .resident_blocks;
  const double rim =
      (arguments.across.pitch + scale + 1) * static_cast<double>(result.channels) + 8;
  const double fitting =
      rim < shape.chunk / 2.0 ? (shape.chunk - rim) / scale : ResizeShape::threads / scale;
  const auto least = static_cast<double>(
      std::clamp<std::int64_t>(result.channels, least_tile_cols, ResizeShape::threads));
  const auto most_cols = static_cast<int>(std::clamp<double>(fitting, least, ResizeShape::threads));
  const std::int64_t cols = arguments.across.outputs * result.channels;
  arguments.tile_cols = part_length(cols, most_cols);
  arguments.images = images.source;
  arguments.result_rows = narrow(result.rows);
  arguments.result_cols = narrow(result.cols * result.channels);
  arguments.channels = divisor(result.channels);
  arguments.tiles_across = divisor(divide_up(cols, arguments.tile_cols));
  arguments.tiles_down = divisor(divide_up(arguments.down.outputs, shape.tile_rows));
  return {.kernel = specialise("resize_tiles", shape),
          .blocks = narrow(problem.batch.count() * arguments.tiles_across.value *
                           arguments.tiles_down.value),
          .threads = ResizeShape::threads,
          .shared_bytes = shape.shared_bytes(),
          .starts_early = true};
}

Job<device::ResizeArguments> plan_nearest(const ResizeProblem& problem) {
  const Result& result = problem.result;
  const Described images = describe(problem.batch, problem.images, 1);
  ResizeShape shape{
      .images = images.access, .real = code_of(problem.real), .result = code_of(result.dtype)};
  shape.images.layout = device::layouts::strided;
  const device::ResizeArguments arguments{
      .down = table_of(problem.down, problem.first.rows, result.rows),
      .across = table_of(problem.across, problem.first.cols, result.cols),
      .images = images.source,
      .result = result.data,
      .result_rows = narrow(result.rows),
      .result_cols = narrow(result.cols * result.channels),
      .items = narrow(problem.batch.count()),
      .channels = divisor(result.channels),
      .tiles_across = divisor(divide_up(result.cols * result.channels, warp_size)),
      .tiles_down = divisor(divide_up(result.rows, warp_size))};
  const std::int64_t warps =
      problem.batch.count() * arguments.tiles_across.value * arguments.tiles_down.value;
  return {{.kernel = specialise("resize_nearest", shape),
           .blocks = narrow(divide_up(warps, ResizeShape::threads / warp_size)),
           .threads = ResizeShape::threads},
          arguments};
}

}  // namespace

void run(const ResizeProblem& problem, const Queue& queue) {
  if (problem.down.interpolation == Interpolation::nearest)
    return launch(plan_nearest(problem), queue);
  const Result& result = problem.result;
  const Size bytes(table_bytes(problem.down, problem.real),
                   table_bytes(problem.across, problem.real));
  const Size part(part_length(result.rows, larger(most_table_bytes / bytes.rows, 1)),
                  part_length(result.cols, larger(most_table_bytes / bytes.cols, 1)));
  const auto tables = allocate_scratch(part.rows * bytes.rows + part.cols * bytes.cols, queue);
  for (std::int64_t top = 0; top < result.rows; top += part.rows) {
    for (std::int64_t left = 0; left < result.cols; left += part.cols) {
      Result rest = result;
      advance(rest, (top * result.cols + left) * result.channels);
      device::ResizeArguments arguments{
          .down = table_of(problem.down, problem.first.rows + top,
                           std::min(part.rows, result.rows - top)),
          .across = table_of(problem.across, problem.first.cols + left,
                             std::min(part.cols, result.cols - left)),
          .result = rest.data};
      place(arguments.down, tables.get());
      place(arguments.across, static_cast<std::byte*>(tables.get()) + part.rows * bytes.rows);
      const Plan tiles = plan_tiles(problem, arguments, limits(queue.device));
      launch(plan_weights(arguments, problem.real), &arguments, nullptr, queue);
      launch(tiles, &arguments, nullptr, queue);
    }
  }
}

}  // namespace tilewise::cuda
