#pragma once

#include "cuda/planning/job.hpp"

namespace tilewise::cuda {

// For windows of any size. `sum` is the code of the type to add in.
void sum_in_two_passes(const BoxProblem& problem, int sum, const Queue& queue);

}  // namespace tilewise::cuda
