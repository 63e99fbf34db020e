// One of the steps of core/portable/motion/field.hpp, a thread a cell.
#pragma once

#include "core/portable/motion/alignment.hpp"
#include "cuda/device/elements.cuh"
#include "cuda/motion/parameters.hpp"

using namespace tilewise;
using namespace tilewise::device;
namespace portable = tilewise::portable;

constexpr FieldShape shape = TILEWISE_CONSTANTS;

// In the order of FieldProblem's variant.
using Step = Pick<shape.step, portable::MarkOutliers, portable::DropFailures, portable::FillGaps,
                  portable::SpreadVectors, portable::ApplyMask, portable::ClearRulings,
                  portable::Publish>::Type;

TILEWISE_KERNEL(FieldShape::threads, 1)
field_step(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  wait_for_previous_kernel();
  const Long index = Long{block_index()} * FieldShape::threads + thread_index();
  if (index >= step.cells.count()) return;
  struct Place {
    Long item;
    int y;
    int x;
  };
  const auto place_of = [&](auto cell) {
    const auto row = cell / step.cells.cols;
    return Place{row / step.cells.rows, static_cast<int>(row % step.cells.rows),
                 static_cast<int>(cell % step.cells.cols)};
  };
  // Dividing 64 bits takes longer than most steps do.
  const Place place = index >> 32 == 0 ? place_of(static_cast<unsigned>(index)) : place_of(index);
  portable::apply<TypeOf<shape.real>>(step, place.item, place.y, place.x);
}
