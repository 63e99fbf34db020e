// As backend.hpp, for the operations that measure motion.
#pragma once

#include "core/motion.hpp"
#include "cuda/backend.hpp"

namespace tilewise::cuda {

void run(const LocateProblem& problem, const Queue& queue);
void run(const FieldProblem& problem, const Queue& queue);
void run(const HalveProblem& problem, const Queue& queue);
void run(const FitProblem& problem, const Queue& queue);

}  // namespace tilewise::cuda
