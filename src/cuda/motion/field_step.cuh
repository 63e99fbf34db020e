// One of the steps of core/portable/field.hpp, a thread a cell.
#pragma once

#include "core/portable/alignment.hpp"
#include "cuda/device/elements.cuh"
#include "cuda/motion/parameters.hpp"

using namespace tilewise;
using namespace tilewise::device;
namespace portable = tilewise::portable;

constexpr FieldShape shape = TILEWISE_CONSTANTS;

// In the order of FieldProblem's variant.
using Step = Pick<shape.step, portable::MarkOutliers, portable::DropFailures, portable::FillGaps,
                  portable::SpreadVectors, portable::PlaceRegions>::Type;

TILEWISE_KERNEL(FieldShape::threads, 1)
field_step(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  wait_for_previous_kernel();
  const Long index = Long{block_index()} * FieldShape::threads + thread_index();
  if (index >= step.cells.count()) return;
  const Long row = index / step.cells.cols;
  portable::apply<TypeOf<shape.real>>(step, row / step.cells.rows,
                                      static_cast<int>(row % step.cells.rows),
                                      static_cast<int>(index % step.cells.cols));
}
