#pragma once

#include "core/portable/resize.hpp"
#include "core/problem.hpp"

namespace tilewise {

struct ResizeProblem {
  Batch batch;
  Operand images;
  Result result;
  DType real = DType::float32;  // As in RemapProblem.
  portable::ResizeAxis down;
  portable::ResizeAxis across;
  Size first = 0;  // Where the result is a band of a larger one: its first row and column there.
};

}  // namespace tilewise
