#include <algorithm>

#include "cuda/planning/job.hpp"
#include "cuda/sample/parameters.hpp"

namespace tilewise::cuda {
namespace {

// On an H100, an 8192² grid reaches 107% of the floor with this much a block, and 106% with twice.
constexpr int grid_block_bytes = 32768;

Job<device::GridArguments> plan(const GridProblem& problem, const Limits& /*limits*/) {
  using Shape = device::GridShape;
  const Result& result = problem.result;
  const Described matrices = describe(problem.batch, problem.matrices, 1);
  const Shape shape{.matrices = matrices.access,
                    .matrix_rows = narrow(problem.matrices.rows),
                    .real = code_of(result.dtype),
                    .store_width = pack_width(result.data, result.dtype, 0)};

  // Tiny items get shorter runs, in which a thread still prepares only about one matrix.
  const std::int64_t item_points = result.rows * result.cols;
  const int block_points = narrow(std::min<std::int64_t>(
      grid_block_bytes / (2 * size_of(result.dtype)), item_points * Shape::threads));
  const device::GridArguments arguments{.matrices = matrices.source,
                                        .result = result.data,
                                        .points = problem.batch.count() * item_points,
                                        .items = narrow(problem.batch.count()),
                                        .block_points = block_points,
                                        .rows = divisor(result.rows),
                                        .cols = divisor(result.cols),
                                        .band = problem.band};
  return {
      {.kernel = specialise("affine_grid", shape),
       .blocks = narrow(divide_up(arguments.points, block_points)),
       .threads = Shape::threads,
       .shared_bytes = narrow((block_points / item_points + 2) * int{sizeof(portable::Affine)})},
      arguments};
}

}  // namespace

void run(const GridProblem& problem, const Queue& queue) {
  run_with(problem, &GridProblem::matrices, plan, queue);
}

}  // namespace tilewise::cuda
