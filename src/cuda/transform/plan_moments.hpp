#pragma once

#include <memory>

#include "cuda/planning/job.hpp"
#include "cuda/transform/tiling.hpp"

namespace tilewise::cuda {

// For each score, the root of its window's sum of squares. Items that share a region share these.
struct Windows {
  std::shared_ptr<void> memory;
  std::int64_t bytes = 0;
  Operand roots;
};

// Takes about `budget` bytes of scratch in all.
Windows measure_windows(const TransformProblem& problem, const device::TransformArguments& given,
                        std::int64_t budget, const Queue& queue);

}  // namespace tilewise::cuda
