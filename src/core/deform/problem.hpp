// The steps that `track` and `points` hand to a back end beyond those of motion.hpp.
// src/ops/deform/deformer.cpp has their order.
#pragma once

#include <variant>

#include "core/portable/deform/steps.hpp"
#include "core/problem.hpp"

namespace tilewise {

struct DeformProblem {
  deform::Steps<std::variant> step;
  DType real = DType::float32;  // Of frames and results. All else is float32.
};

}  // namespace tilewise
