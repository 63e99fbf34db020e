#include <algorithm>

#include "cuda/planning/job.hpp"
#include "cuda/sums/plan_multiply.hpp"
#include "cuda/sums/plan_parts.hpp"

namespace tilewise::cuda {
namespace {

using device::WeightedSumArguments;

// Tuned on an H100. 256 frames of 1024² reached 101% of the floor with 128 bytes in flight for each
// thread, and 96% with 64.
constexpr int sum_bytes_at_once = 128;
constexpr int max_planes_at_once = 16;

// Blocks with many threads along the stack are larger, and so leave fewer partial sums: 40,000
// planes of 25 x 20 take 0.8 us less with 1024 threads than with 512.
constexpr int sum_block_threads = 256;
constexpr int deep_block_threads = 1024;
constexpr int deep_lanes = 128;
constexpr int deep_bytes_at_once = 64;  // Leaves registers in which add_parts can start and wait.

// Threads along the stack make up this much contiguous memory, where a plane has less.
constexpr int coalesced_bytes = 256;

device::WeightedSumShape choose_shape(const WeightedSumProblem& problem, const Described& stack,
                                      const Described& weights, int bytes_at_once) {
  device::WeightedSumShape shape{
      .stack = {stack.access, is_aligned(problem.stack, stack.access.width)},
      .weights = weights.access,
      .real = code_of(problem.result.dtype)};
  shape.stack.layout = std::min(shape.stack.layout, device::layouts::dense);
  shape.weights.layout = device::layouts::strided;
  shape.stack.batch_rank = std::max(shape.stack.batch_rank, 1);
  shape.weights.batch_rank = std::max(shape.weights.batch_rank, 1);
  const int pack_bytes = shape.stack.width * size_of(problem.stack.dtype);
  // Narrow packs share a weight's load, where the plane is large enough to stay coalesced.
  const bool is_short = problem.stack.planes < 32;
  if (pack_bytes < (is_short ? 8 : 4) && shape.stack.width <= 2 &&
      problem.stack.pixels() / shape.stack.width >= 64) {
    shape.thread_packs = 4;
  }
  // Counted once converted, as the compiler holds them.
  const int plane_bytes = shape.thread_pixels() == 1
                              ? pack_bytes
                              : shape.thread_pixels() * size_of(problem.result.dtype);
  shape.planes_at_once = std::clamp(bytes_at_once / plane_bytes / (shape.thread_packs > 1 ? 2 : 1),
                                    2, max_planes_at_once);
  while (shape.planes_at_once > 2 && shape.planes_at_once > problem.stack.planes) {
    shape.planes_at_once /= 2;
  }
  shape.store_width = pack_width(problem.result.data, problem.result.dtype, shape.stack.width);
  return shape;
}

int registers_of(const device::WeightedSumShape& shape) {
  const int pack_words = divide_up(shape.stack.width * device::bytes_of(shape.stack.type), 4);
  const int weight_words = words_of(shape.real);
  const int sums = shape.stack.type == shape.real ? 2 : 3;
  return 12 + 2 * shape.thread_packs +
         shape.planes_at_once * (shape.thread_packs * pack_words + weight_words) +
         sums * shape.thread_pixels() * words_of(shape.real);
}

Job<WeightedSumArguments> plan(const WeightedSumProblem& problem, const Limits& limits) {
  const Operand planes = flattened(problem.stack);
  const Described stack = describe_as_if_aligned(problem.batch, planes, 8);
  const Described weights = describe(problem.batch, problem.weights, 1);
  device::WeightedSumShape shape = choose_shape(problem, stack, weights, sum_bytes_at_once);
  WeightedSumArguments arguments{.stack = stack.source,
                                 .weights = weights.source,
                                 .result = problem.result.data,
                                 .planes = problem.stack.planes,
                                 .plane_packs = problem.stack.pixels() / shape.stack.width,
                                 .row_packs = planes.cols / shape.stack.width,
                                 .items = narrow(problem.batch.count())};

  // Threads go along the stack if the planes alone cannot fill the GPU or a cache line.
  const std::int64_t plane_threads = divide_up(arguments.plane_packs, shape.thread_packs);
  const std::int64_t gpu_threads =
      std::int64_t{limits.multiprocessors} *
      std::min(limits.threads_per_multiprocessor, threads_with(registers_of(shape)));
  const std::int64_t most_depth =
      std::max<std::int64_t>(arguments.planes / shape.planes_at_once, 1);
  const std::int64_t wanted_depth = std::clamp<std::int64_t>(
      std::max(gpu_threads / (arguments.items * plane_threads),
               coalesced_bytes / (problem.stack.pixels() * size_of(problem.stack.dtype))),
      1, most_depth);
  const bool is_deep =
      wanted_depth * std::min<std::int64_t>(plane_threads, deep_lanes) > sum_block_threads;
  if (is_deep) shape = choose_shape(problem, stack, weights, deep_bytes_at_once);
  const int registers = registers_of(shape);
  const int threads = is_deep && registers <= 64 ? deep_block_threads : sum_block_threads;

  const int most_lanes = wanted_depth == 1 ? threads : deep_lanes;
  int lanes = part_length(plane_threads, most_lanes);
  if (lanes < plane_threads) lanes = round_up(lanes, 8);
  const int depth = narrow(std::min<std::int64_t>(threads / lanes, wanted_depth));
  arguments.block_items = std::min(threads / (lanes * depth), arguments.items);
  arguments.lanes = divisor(lanes);
  arguments.depth = divisor(depth);
  arguments.tiles = divisor(divide_up(plane_threads, lanes));

  const int thread_bytes = shape.thread_pixels() * device::bytes_of(shape.real);
  shape.bounds = bounds(limits, threads, threads * thread_bytes, registers);
  const std::int64_t blocks =
      std::int64_t{divide_up(arguments.items, arguments.block_items)} * arguments.tiles.value;
  const std::int64_t gpu_blocks =
      std::int64_t{limits.multiprocessors} * shape.bounds.resident_blocks;
  // A second launch costs as much as a few rounds of loads.
  const bool splits = most_depth / depth >= 4;
  const std::int64_t parts =
      splits ? std::clamp<std::int64_t>(gpu_blocks / blocks, 1, most_depth / depth) : 1;
  arguments.parts = divisor(parts);
  const std::int64_t apart = depth * parts;
  arguments.apart = divisor(apart);
  arguments.step = {apart * problem.stack.plane_stride * size_of(problem.stack.dtype),
                    apart * problem.weights.col_stride * size_of(problem.weights.dtype)};

  const int launched = round_up(arguments.block_items * depth * lanes, warp_size);
  return {{.kernel = specialise("weighted_sum", shape),
           .blocks = narrow(blocks * arguments.parts.value),
           .threads = launched,
           .shared_bytes = depth > 1 ? launched * thread_bytes : 0},
          arguments};
}

}  // namespace

void run(const WeightedSumProblem& problem, const Queue& queue) {
  WeightedSumProblem reachable = problem;
  const Reachable weights(problem.batch, reachable.weights, queue);
  const auto product = as_product(reachable);
  if (product && multiply_if_quicker(*product, queue, weights.parameter())) return;
  launch_in_parts(plan(reachable, limits(queue.device)), problem.batch.count(), problem.result,
                  queue, weights.parameter());
}

}  // namespace tilewise::cuda
