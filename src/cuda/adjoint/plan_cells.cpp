#include <algorithm>
#include <bit>
#include <cstring>

#include "core/adjoint/problems.hpp"
#include "cuda/adjoint/parameters.hpp"
#include "cuda/planning/job.hpp"

namespace tilewise::cuda {
namespace {

using device::CellShape;

// Of a step that only moves memory, so that a thread has several loads in flight.
constexpr int light_cells = 4;
constexpr int registers = 40;

Job<device::CellArguments> plan(const CellProblem& problem, const Limits& limits) {
  const Result& result = problem.result;
  const bool is_of_matrices = std::holds_alternative<portable::cells::Map>(problem.step);
  CellShape shape{
      .step = static_cast<int>(problem.step.index()),
      .real = code_of(result.dtype),
      .cells_each = problem.terms <= 8 && result.cols >= warp_size ? light_cells : 1,
      .resident_blocks =
          bounds(limits, CellShape::threads, 0, is_of_matrices ? 128 : registers).resident_blocks,
      .inputs = {}};
  device::CellArguments arguments{.inputs = {},
                                  .result = result.data,
                                  .rows = problem.batch.count() * result.rows,
                                  .item_rows = narrow(result.rows),
                                  .cols = narrow(result.cols),
                                  .blocks_across = {}};
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    shape.inputs[i].type = CellShape::absent;
    if (problem.inputs[i].data == nullptr) continue;
    const Described input = describe(problem.batch, problem.inputs[i], 1);
    shape.inputs[i] = input.access;
    shape.inputs[i].layout = device::layouts::strided;  // Few kernels serve all steps.
    shape.inputs[i].batch_rank = std::max(input.access.batch_rank, 1);
    arguments.inputs[i] = input.source;
  }
  std::visit(
      [&](const auto& step) {
        static_assert(sizeof(step) <= sizeof(arguments.step));
        std::memcpy(arguments.step, &step, sizeof(step));
      },
      problem.step);
  const auto threads = static_cast<std::uint64_t>(divide_up(result.cols, shape.cells_each));
  const int lanes = narrow(std::min<std::uint64_t>(std::bit_ceil(threads), warp_size));
  arguments.lane_bits = std::countr_zero(static_cast<unsigned>(lanes));
  arguments.blocks_across = divisor(divide_up(result.cols, lanes * shape.cells_each));
  const std::int64_t down = divide_up(arguments.rows, CellShape::threads / lanes);
  return {{.kernel = specialise("cell_step", shape),
           .blocks = narrow(down * arguments.blocks_across.value),
           .threads = CellShape::threads},
          arguments};
}

}  // namespace

void run(const CellProblem& problem, const Queue& queue) {
  if (problem.inputs[0].data == nullptr) return launch(plan(problem, limits(queue.device)), queue);
  CellProblem reached = problem;
  const Reachable first(reached.batch, reached.inputs[0], queue);
  launch(plan(reached, limits(queue.device)), queue, first.parameter());
}

}  // namespace tilewise::cuda
