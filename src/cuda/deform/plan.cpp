// A kernel's arguments are its step. No size is a constant, so one set of kernels serves all calls.
#include <type_traits>
#include <variant>

#include "core/deform/problem.hpp"
#include "cuda/deform/parameters.hpp"
#include "cuda/motion/parameters.hpp"
#include "cuda/planning/job.hpp"

namespace tilewise::cuda {
namespace {

using device::CellColumns;
using device::CellTile;

int blocks_of(const portable::Cells& cells, int rows, int cols) {
  return narrow(cells.items * divide_up(cells.rows, rows) * divide_up(cells.cols, cols));
}

template <class Step>
Plan plan(const Step& step, const device::DeformShape& shape) {
  Plan plan{.kernel = specialise("deform_cells", shape),
            .blocks = blocks_of(step.cells, CellTile::rows, CellTile::cols),
            .threads = CellTile::threads,
            .starts_early = true};
  if constexpr (deform::OverWindows<Step>) {
    plan.kernel.name = "deform_windows";
    plan.shared_bytes = CellTile::shared_bytes<typename Step::Sums>;
  } else if constexpr (std::is_same_v<Step, deform::Reveal>) {
    plan.kernel.name = "deform_reveal";
    plan.blocks = blocks_of(step.cells, CellTile::rows * CellTile::revealed_rows, CellTile::cols);
  }
  return plan;
}

Plan plan(const deform::SumCells& step, device::DeformShape shape) {
  shape.has_wide_cells = step.cell.x > warp_size ? 1 : 0;
  return {.kernel = specialise("deform_sums", shape),
          .blocks = blocks_of(step.cells, 1, CellColumns::block_cells(step.cell.x)),
          .threads = CellColumns::threads,
          .shared_bytes = CellColumns::shared_bytes,
          .starts_early = true};
}

Plan plan(const deform::TakeGauge& step, const device::DeformShape& shape) {
  return {.kernel = specialise("deform_gauge", shape),
          .blocks = narrow(step.cells.items),
          .threads = deform::TakeGauge::samples,
          .shared_bytes = device::team_bytes,
          .starts_early = true};
}

}  // namespace

void run(const DeformProblem& problem, const Queue& queue) {
  const device::DeformShape shape{static_cast<int>(problem.step.index()), code_of(problem.real)};
  std::visit([&](const auto& step) { launch(plan(step, shape), &step, nullptr, queue); },
             problem.step);
}

}  // namespace tilewise::cuda
