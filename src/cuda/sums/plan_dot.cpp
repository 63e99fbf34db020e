#include <algorithm>
#include <bit>
#include <cstdlib>

#include "cuda/planning/job.hpp"
#include "cuda/sums/plan_multiply.hpp"
#include "cuda/sums/plan_parts.hpp"

namespace tilewise::cuda {
namespace {

// Tuned on an H100, where an item does best in one round of loads: a geometric mean of 82% of the
// floor over random shapes, against 78% in four rounds.
constexpr int dot_threads = 128;
constexpr int words_at_once = 32;  // Of each operand.
constexpr int max_packs_at_once = 16;
constexpr int waves_of_parts = 4;

// Leaves room for the indices that the last round of loads computes and does not use.
bool needs_long_offsets(const Operand& operand) {
  const std::int64_t span =
      operand.rows * std::abs(operand.row_stride) + operand.cols * std::abs(operand.col_stride);
  return std::max(span, operand.pixels()) >= std::int64_t{1} << 30;
}

Job<device::DotArguments> plan(const DotProblem& problem, const Limits& limits) {
  const bool is_flat = problem.a.has_dense_planes() && problem.b.has_dense_planes();
  const Described a =
      describe_as_if_aligned(problem.batch, is_flat ? flattened(problem.a) : problem.a, 16);
  const Described b =
      describe_as_if_aligned(problem.batch, is_flat ? flattened(problem.b) : problem.b, 16);
  const int width = std::min(a.access.width, b.access.width);
  device::DotShape shape{.a = {a.access, is_aligned(problem.a, width)},
                         .b = {b.access, is_aligned(problem.b, width)},
                         .real = code_of(problem.result.dtype)};
  shape.a.width = shape.b.width = width;
  shape.a.layout = std::min(shape.a.layout, device::layouts::dense);
  shape.b.layout = std::min(shape.b.layout, device::layouts::dense);
  shape.long_offsets = needs_long_offsets(problem.a) || needs_long_offsets(problem.b) ? 1 : 0;

  const std::int64_t packs = problem.a.pixels() / width;
  const int pack_words =
      divide_up(width * std::max(size_of(problem.a.dtype), size_of(problem.b.dtype)), 4);
  const int at_once = std::min(words_at_once / pack_words, max_packs_at_once);
  // Narrow loads are bound by instructions, and fewer lanes need fewer shuffles.
  const int rounds = width * size_of(problem.a.dtype) < 4 ? 2 : 1;
  const std::int64_t lanes =
      std::min<std::int64_t>(divide_up(packs, at_once * rounds), dot_threads);
  shape.lanes = narrow(std::bit_ceil(static_cast<unsigned>(lanes)));
  const std::int64_t lane_packs = divide_up(packs, shape.lanes);
  shape.packs_at_once = lane_packs > 4 * at_once ? at_once : part_length(lane_packs, at_once);
  const int shared_bytes = dot_threads / warp_size * device::bytes_of(shape.real);
  shape.bounds =
      bounds(limits, dot_threads, shared_bytes, 32 + 2 * shape.packs_at_once * pack_words);

  // Few large items are cut into parts, each with several rounds of loads.
  const std::int64_t blocks = divide_up(problem.batch.count(), dot_threads / shape.lanes);
  const std::int64_t gpu_blocks =
      std::int64_t{limits.multiprocessors} * shape.bounds.resident_blocks;
  const std::int64_t parts = std::max<std::int64_t>(
      std::min(gpu_blocks * waves_of_parts / blocks, lane_packs / (4 * at_once)), 1);
  const std::int64_t part_packs =
      round_up(divide_up(packs, parts), shape.lanes * shape.packs_at_once);

  const device::DotArguments arguments{.a = a.source,
                                       .b = b.source,
                                       .result = problem.result.data,
                                       .packs = packs,
                                       .part_packs = part_packs,
                                       .items = narrow(problem.batch.count()),
                                       .row_packs = divisor(is_flat ? 1 : problem.a.cols / width),
                                       .groups = divisor(blocks),
                                       .parts = divisor(divide_up(packs, part_packs))};
  return {{.kernel = specialise("dot", shape),
           .blocks = narrow(blocks * arguments.parts.value),
           .threads = dot_threads,
           .shared_bytes = shared_bytes},
          arguments};
}

}  // namespace

void run(const DotProblem& problem, const Queue& queue) {
  const auto product = as_product(problem);
  if (product && multiply_if_quicker(*product, queue)) return;
  launch_in_parts(plan(problem, limits(queue.device)), problem.batch.count(), problem.result,
                  queue);
}

}  // namespace tilewise::cuda
