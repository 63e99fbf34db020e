#include "cuda/separable/plan.hpp"

#include <algorithm>

#include "core/choice.hpp"
#include "core/picture/filter.hpp"
#include "cuda/planning/colours.hpp"
#include "cuda/planning/job.hpp"
#include "cuda/separable/parameters.hpp"

namespace tilewise::cuda {
namespace {

using device::SeparableArguments;
using device::SeparableShape;

// Tuned on an H100, with 8192² pixels. Memory limits short masks, which want many small blocks:
// 17² takes 196 µs in tiles of 16 rows, and 227 in 32. Tall masks read fewer rows twice in tall
// tiles: 65² takes 433 and 417 µs.
constexpr int short_column_words = 16;
constexpr int tall_column_words = 32;
constexpr int block_threads = 128;
constexpr int most_thread_rows = 4;
constexpr int least_span_cols = 256;
constexpr int most_block_bytes = 56'000;

// Tiles of this many rows, where larger ones would leave multiprocessors idle.
constexpr int few_rows = 8;

struct Problem : SeparableProblem {
  DType real = result.dtype;
  std::int64_t divisor = 1;
};

bool is_tall(const SeparableShape& shape) { return shape.mask_rows > device::most_unrolled_taps; }

// Columns beside a tile are summed again by its neighbour, so tiles are several masks wide.
int choose_tile_cols(const SeparableShape& shape, int out_cols) {
  const int halo = shape.halo_cols();
  const int span =
      round_up(std::max(least_span_cols, halo + std::min(4 * halo, 512)), block_threads);
  const int cols = (span - halo) / 8 * 8;  // Whole sectors.
  return out_cols > 4 * cols ? cols : round_up(part_length(out_cols, cols), 4);
}

// A result a few tiles high gets tiles that divide it evenly. No choice here changes a sum's order.
SeparableShape choose_tiles(const Problem& problem, const Limits& limits) {
  SeparableShape shape{.real = code_of(problem.real),
                       .result = code_of(problem.result.dtype),
                       .channels = narrow(problem.result.channels),
                       .divides = problem.divisor != 1 ? 1 : 0,
                       .mask_rows = narrow(problem.window.rows),
                       .mask_cols = narrow(problem.window.cols)};
  const int out_rows = narrow(problem.result.rows);
  const int out_cols = narrow(problem.result.cols) * shape.channels;
  shape.tile_cols = choose_tile_cols(shape, out_cols);
  const std::int64_t strips = problem.batch.count() * divide_up(out_cols, shape.tile_cols);
  const int room = std::min(most_block_bytes, limits.shared_per_block);
  shape.tile_rows =
      (is_tall(shape) ? tall_column_words : short_column_words) / words_of(shape.real);
  if (strips * divide_up(out_rows, shape.tile_rows) < limits.multiprocessors) {
    shape.tile_rows = few_rows;
  }
  while (shape.shared_bytes() > room) shape.tile_rows -= most_thread_rows;
  if (out_rows <= 8 * shape.tile_rows) shape.tile_rows = part_length(out_rows, shape.tile_rows);
  shape.thread_rows = part_length(shape.tile_rows, most_thread_rows);
  shape.tile_rows = round_up(shape.tile_rows, shape.thread_rows);
  shape.block_tiles =
      std::max(std::min(least_span_cols / shape.span_cols(), room / shape.shared_bytes()), 1);
  return shape;
}

Job<SeparableArguments> plan(const Problem& problem, const Limits& limits) {
  const Described images = describe(problem.batch, problem.images, 1);
  const Described factors = describe(problem.batch, problem.factors, 1);
  const Result& result = problem.result;
  SeparableShape shape = choose_tiles(problem, limits);
  shape.images = images.access;
  shape.images.layout = device::layouts::strided;
  shape.factors = factors.access;
  shape.factors.layout = device::layouts::rows;
  shape.boundary = boundary_code(problem.extension);
  const int width = pack_width(result.data, result.dtype, result.cols * result.channels);
  shape.stores_packs = width >= device::full_width(shape.real) ? 1 : 0;
  shape.adds_in_blocks = problem.factors.cols > max_running_weights ? 1 : 0;
  const int registers =
      is_tall(shape) || shape.halo_cols() > 32 ? 128 : 32 + 32 * words_of(shape.real);
  shape.bounds = bounds(limits, block_threads, shape.shared_bytes(), registers);

  SeparableArguments arguments{flat_geometry(problem.images, result, problem.padding)};
  arguments.images = images.source;
  arguments.factors = factors.source;
  arguments.result = result.data;
  arguments.fill = problem.extension.fill;
  arguments.refills = problem.refills ? 1 : 0;
  arguments.divisor = narrow(problem.divisor);
  arguments.tiles_across = divisor(divide_up(arguments.out_cols, shape.tile_cols));
  arguments.tiles_down = divisor(divide_up(result.rows, shape.tile_rows));
  arguments.tiles =
      narrow(problem.batch.count() * arguments.tiles_across.value * arguments.tiles_down.value);
  return {make_plan("separable", shape, divide_up(arguments.tiles, shape.block_tiles)), arguments};
}

// What the same mask costs as a CorrelateProblem.
struct WholeMask {
  double instructions;  // For an output.
  double nanoseconds;   // However few the outputs are.
};

WholeMask as_whole_mask(Size mask) {
  constexpr double of_transform = 240;
  const auto weights = static_cast<double>(mask.rows * mask.cols);
  if (weights <= 256 && std::max(mask.rows, mask.cols) <= 32) {
    return {std::min(1.3 * weights + 20, of_transform), 0};
  }
  return {std::min(4 * weights, of_transform), 3000};  // Chunks, or kernels, follow each other.
}

}  // namespace

SeparableTimes times_of(const SeparableProblem& problem, const Queue& queue) {
  const std::int64_t element = size_of(problem.result.dtype);
  if (problem.factors.cols * element > device::max_host_bytes) return {.factored = never};
  const Limits& card = limits(queue.device);
  const SeparableShape shape = choose_tiles({problem}, card);

  // In instructions an output, of which moving it through memory is worth so many.
  const double traffic = 22.0 * static_cast<double>(element);
  const double outputs = static_cast<double>(problem.batch.count() * problem.result.item_size());
  const double nanoseconds = outputs / (220.0 * card.multiprocessors);
  const double term = words_of(shape.real);
  const double down = (term * shape.mask_rows + 5.0 * shape.span_rows() / shape.tile_rows + 3) *
                      shape.span_cols() / shape.tile_cols;
  const double factored = 1.3 * (down + 1.2 * term * shape.mask_cols + 6);
  const WholeMask whole = as_whole_mask(problem.window);
  const double multiplied =
      whole.nanoseconds + nanoseconds * std::max(traffic, term * whole.instructions);
  // A larger mask would be uploaded, which waits and cannot be captured.
  const bool fits = problem.window.rows * problem.window.cols * element <= device::max_host_bytes;
  return {.factored = nanoseconds * std::max(1.1 * traffic, factored),
          .multiplied = fits ? multiplied : never};
}

void run(const SeparableProblem& problem, const Queue& queue) {
  run_with<Problem>({problem}, &Problem::factors, plan, queue);
}

bool suits_separable(const PictureFilterProblem& problem) {
  // A tile is several times as wide as this, and must fit in shared memory.
  constexpr int most_halo_bytes = 1024;
  return problem.masks.cols <= max_running_weights &&
         problem.window.cols * problem.result.channels * size_of(problem.real) <= most_halo_bytes;
}

void run_separable(const PictureFilterProblem& problem, const Queue& queue) {
  const SeparableProblem planar{problem.batch,  problem.images,  problem.masks,    problem.result,
                                problem.window, problem.padding, problem.extension};
  run_with<Problem>({planar, problem.real, problem.divisor}, &Problem::factors, plan, queue);
}

}  // namespace tilewise::cuda
